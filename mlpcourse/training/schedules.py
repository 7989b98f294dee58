"""Learning-rate schedules: functions from `(update, total_updates)` to a factor on the rate. Updates count from 0."""

import math
from collections.abc import Callable
from functools import partial

Schedule = Callable[[int, int], float]


def step_decay(every: int, factor: float, floor: float = 0.0) -> Schedule:
    """Multiply the rate by `factor` at intervals of `every` updates, but never go below the fraction `floor` of it."""
    if every < 1:
        raise ValueError(f"every counts updates and must be at least 1, not {every}.")
    _require_fractions(factor=factor, floor=floor)
    return partial(_step_decay, every, factor, floor)


def cosine(warmup: float = 0.0, floor: float = 0.0) -> Schedule:
    """Rise in a line over the fraction `warmup` of the updates, then fall along a cosine to the fraction `floor`."""
    _require_fractions(warmup=warmup, floor=floor)
    return partial(_cosine, warmup, floor)


def describe(schedule: Schedule | None) -> list[str | float]:
    """What a checkpoint can know of a schedule without calling it."""
    if isinstance(schedule, partial) and schedule.func in (_step_decay, _cosine):
        return [schedule.func.__name__.lstrip("_"), *map(float, schedule.args)]
    return ["a function"] if schedule else []


def _step_decay(every: int, factor: float, floor: float, update: int, total_updates: int) -> float:
    return max(factor ** (update // every), floor)


def _cosine(warmup: float, floor: float, update: int, total_updates: int) -> float:
    rising = round(warmup * total_updates)
    if update < rising:
        return (update + 1) / rising
    progress = (update - rising) / max(total_updates - rising, 1)
    return floor + (1 - floor) * (1 + math.cos(math.pi * progress)) / 2


def _require_fractions(**values: float) -> None:
    for name, value in values.items():
        if not 0 <= value <= 1:
            raise ValueError(f"{name} is a fraction and must lie between 0 and 1, not {value}.")
