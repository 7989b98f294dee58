"""Diagrams of a network and of a single neuron."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from numbers import Integral
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgb
from matplotlib.patches import Circle, FancyArrowPatch

from mlpcourse.plots.style import BLUE, GREEN, GREY, INK, ORANGE, RED, axes

Unit = tuple[int, int]
Edge = tuple[int, int, int]
Point = tuple[float, float]

_WIDTH = 6.4  # coordinates are inches, on a figure of the diagram's own


def network(
    sizes: Sequence[int],
    *,
    layers: Sequence[str] | None = None,
    nodes: Mapping[Unit, str] | None = None,
    notes: Mapping[Unit, str] | None = None,
    edges: Mapping[Edge, str] | None = None,
    paths: Sequence[Sequence[Unit]] = (),
    flow: Literal["forward", "backward"] | None = None,
    max_units: int = 8,
    ax: Axes | None = None,
) -> Axes:
    """Draw a fully connected network, with its input on the left.

    As in the book's notation, `(l, j)` is unit `j` of layer `l`. The input is layer 0, and units count from 1.

    Args:
        sizes: The widths from input to output, such as `[57, 30, 10, 2]`.
        layers: A caption under each layer. By default, its role and its width; `[]` gives none.
        nodes: Text inside units, by `(l, j)`.
        notes: Text beside units, by `(l, j)`: under those in the lower half of a layer, over the others.
        edges: Text on connections, by `(l, j, k)`: into unit `j` of layer `l`, from unit `k` of the layer before.
        paths: Routes to highlight, each a list of units in consecutive layers.
        flow: "forward" (blue) or "backward" (red) puts arrowheads on the paths, or without paths on all connections.
        max_units: A wider layer shows its first and last units, with an ellipsis between them.
        ax: Where to draw. By default, a new figure of a fitting size.

    Example:
        >>> network([2, 2, 1], nodes={(0, 1): "$x_1$"}, edges={(1, 2, 1): "0.5"}, paths=[[(0, 1), (1, 2), (2, 1)]])
    """
    if len(sizes) < 2 or not all(isinstance(size, Integral) and size > 0 for size in sizes):
        raise ValueError(f"sizes must be two or more positive whole numbers, such as [2, 5, 2], not {sizes}.")
    if layers and len(layers) != len(sizes):
        raise ValueError(f"There are {len(layers)} captions for {len(sizes)} layers; the input counts as a layer.")
    if flow not in (None, "forward", "backward"):
        raise ValueError(f'flow must be "forward", "backward" or None, not {flow!r}.')
    if max_units < 3:
        raise ValueError(f"max_units must leave room for two units and an ellipsis, but it is {max_units}.")
    nodes, notes, edges = nodes or {}, notes or {}, edges or {}
    captions = _captions(sizes) if layers is None else layers
    columns = [_slots(size, max_units) for size in sizes]
    _require_drawn(columns, [*nodes, *notes, *(unit for path in paths for unit in path)], edges)
    chosen = _steps(paths)

    tallest = max(map(len, columns))
    radius = 0.27 if nodes or tallest <= 3 else 0.15
    pitch = 1.5 if edges or notes else 3.4 * radius if tallest <= 4 else 2.7 * radius
    note_lines = max((text.count("\n") + 1 for text in notes.values()), default=0)
    top = pitch * (tallest - 1) / 2 + radius + 0.08 + 0.22 * note_lines
    bottom = -top - 0.22 * max((text.count("\n") + 1.3 for text in captions), default=0)
    width = min(_WIDTH, (2.5 if edges else 1.6) * (len(sizes) - 1) + 1.2)
    if ax is not None:
        least = (1.8 if edges else 4.6 * radius) * (len(sizes) - 1) + 1.2
        width = min(max((top - bottom) * ax.bbox.width / ax.bbox.height, least), 3 * len(sizes))
    ax = _canvas(ax, width, bottom, top)

    centres: dict[Unit, Point] = {}
    for layer, (x, column) in enumerate(zip(np.linspace(0.6, width - 0.6, len(sizes)), columns)):
        for slot, number in enumerate(column):
            y = pitch * ((len(column) - 1) / 2 - slot)
            if number is None:
                ax.plot([x] * 3, y + 0.6 * radius * np.arange(-1, 2), "o", color=INK, markersize=1.8, gid="ellipsis")
            else:
                centres[layer, number] = (x, y)
        if captions:
            _write(ax, (x, -top - 0.06), captions[layer], va="top", fontsize=10)

    links = [(start, end) for start in centres for end in centres if end[0] == start[0] + 1]
    if flow and not paths:
        chosen = set(links)
    plain = [(centres[start], centres[end]) for start, end in links if (start, end) not in chosen]
    thickness = 1.1 if len(links) < 30 else 0.6
    ax.add_collection(LineCollection(plain, colors=GREY, linewidths=thickness, alpha=0.55, zorder=1))
    accent = BLUE if flow == "forward" else RED
    for start, end in sorted(chosen):
        tail, head = (end, start) if flow == "backward" else (start, end)
        _arrow(ax, centres[tail], centres[head], (radius, radius), accent, 2.2 if paths else 1.3, pointed=bool(flow))

    for unit, (x, y) in centres.items():
        color = GREY if unit[0] == 0 else ORANGE if unit[0] == len(sizes) - 1 else GREEN
        _disc(ax, (x, y), radius, color, nodes.get(unit, ""))
        if unit in notes:
            side = -1 if y < 0 else 1
            va = "top" if y < 0 else "bottom"
            _write(ax, (x, y + side * (radius + 0.06)), notes[unit], va=va, color=accent if flow else INK)
    for (layer, j, k), text in edges.items():
        left, right = np.array(centres[layer - 1, k]), np.array(centres[layer, j])
        crossing = min(sizes[layer - 1], sizes[layer]) > 1  # connections cross half way, so labels stand before that
        _write(ax, left + (0.3 if crossing else 0.5) * (right - left), text, boxed=True)
    return ax


def neuron(
    inputs: Sequence[str] = ("$x_1$", "$x_2$", "$x_3$"),
    *,
    weights: Sequence[str] | None = None,
    bias: str | None = "$b$",
    activation: str = "$f$",
    output: str = "$a$",
    ax: Axes | None = None,
) -> Axes:
    """Draw one neuron: its inputs, their weighted sum, the activation function and the output.

    Args:
        inputs: The text inside each input.
        weights: The text on each input's connection. By default w₁, w₂ and so on.
        bias: The text of the bias, or `None` to leave it out.
        activation: The text inside the activation function, such as `"step"`.
        output: The text at the end of the last arrow.
        ax: Where to draw. By default, a new figure of a fitting size.
    """
    weights = [f"$w_{{{k + 1}}}$" for k in range(len(inputs))] if weights is None else weights
    if not inputs or len(weights) != len(inputs):
        raise ValueError(f"A neuron needs one or more inputs and a weight each, not {len(inputs)} and {len(weights)}.")
    small, large, pitch = 0.27, 0.36, 0.8
    top = max(pitch * (len(inputs) - 1) / 2 + small, 1.1) + 0.08
    ax = _canvas(ax, _WIDTH, -top - 0.3, top)
    total, function, end = (2.75, 0.0), (4.35, 0.0), (5.75, 0.0)

    for k, (name, weight) in enumerate(zip(inputs, weights)):
        x, y = 0.45, pitch * ((len(inputs) - 1) / 2 - k)
        _arrow(ax, (x, y), total, (small, large), GREY)
        _disc(ax, (x, y), small, GREY, name)
        _write(ax, (x + 0.42 * (total[0] - x), 0.58 * y), weight, boxed=True, fontsize=12)
    if bias is not None:
        _arrow(ax, (total[0], 1), total, (0.16, large), GREY)
        _write(ax, (total[0], 1), bias, fontsize=12)
    _disc(ax, total, large, GREEN, r"$\Sigma$", fontsize=16)
    _arrow(ax, total, function, (large, large), GREY)
    _write(ax, ((total[0] + function[0]) / 2, 0.16), "$z$", fontsize=12)
    _disc(ax, function, large, ORANGE, activation)
    _arrow(ax, function, end, (large, 0.2), GREY)
    _write(ax, (end[0] - 0.1, 0), output, ha="left", fontsize=12)
    for x, caption in ((0.45, "inputs"), (1.42, "weights"), (2.75, "weighted sum"), (4.35, "activation")):
        _write(ax, (x, -top - 0.06), caption, va="top", fontsize=10)
    _write(ax, (end[0], -top - 0.06), "output", va="top", fontsize=10)
    return ax


def _captions(sizes: Sequence[int]) -> list[str]:
    roles = ["input", *["hidden"] * (len(sizes) - 2), "output"]
    return [f"{role}\n{size:,}" for role, size in zip(roles, sizes)]


def _slots(size: int, most: int) -> list[int | None]:
    """The numbers of the units drawn, from the top, with `None` where the ellipsis goes."""
    if size <= most:
        return list(range(1, size + 1))
    return [*range(1, most // 2 + 1), None, *range(size - (most - 1) // 2 + 1, size + 1)]


def _require_drawn(columns: list[list[int | None]], units: list[Unit], edges: Mapping[Edge, str]) -> None:
    for layer, number in [*units, *(unit for into, j, k in edges for unit in ((into, j), (into - 1, k)))]:
        if not 0 <= layer < len(columns) or number not in columns[layer]:
            raise ValueError(
                f"Unit {number} of layer {layer} is not drawn. Layers count from 0 and units from 1, "
                "and a layer wider than max_units hides its middle."
            )


def _steps(paths: Sequence[Sequence[Unit]]) -> set[tuple[Unit, Unit]]:
    steps = {step for path in paths for step in pairwise(sorted((layer, number) for layer, number in path))}
    for start, end in steps:
        if end[0] != start[0] + 1:
            raise ValueError(f"A path moves one layer at a time, so it cannot go from {start} to {end}.")
    return steps


def _canvas(ax: Axes | None, width: float, bottom: float, top: float) -> Axes:
    ax = axes(ax, (width, top - bottom))
    ax.set(xlim=(0, width), ylim=(bottom, top), aspect="equal")
    ax.set_axis_off()
    return ax


def _disc(ax: Axes, centre: Point, radius: float, color: str, text: str, fontsize: float = 12) -> None:
    red, green, blue = (0.82 + 0.18 * part for part in to_rgb(color))  # an opaque tint, to hide the lines behind
    ax.add_patch(Circle(centre, radius, facecolor=(red, green, blue), edgecolor=color, linewidth=1.4, zorder=3))
    if text:
        _write(ax, centre, text, fontsize=fontsize)


def _arrow(
    ax: Axes, tail: Point, head: Point, radii: Point, color: str, width: float = 1.4, *, pointed: bool = True
) -> None:
    """An arrow between two discs, from rim to rim."""
    direction = np.subtract(head, tail) / np.hypot(*np.subtract(head, tail))
    start, end = tuple(tail + radii[0] * direction), tuple(head - radii[1] * direction)
    style: dict[str, Any] = {"color": color, "linewidth": width, "mutation_scale": 13, "shrinkA": 0, "shrinkB": 0}
    ax.add_patch(FancyArrowPatch(start, end, arrowstyle="-|>" if pointed else "-", zorder=2, **style))


def _write(ax: Axes, place: Any, text: str, *, boxed: bool = False, **style: Any) -> None:
    # The outline keeps the end of a line from reading as a minus sign.
    box = {"boxstyle": "round,pad=0.22", "facecolor": "white", "edgecolor": GREY, "linewidth": 0.5} if boxed else None
    usual: dict[str, Any] = {"ha": "center", "va": "center", "color": INK, "fontsize": 11, "bbox": box, "zorder": 4}
    ax.text(place[0], place[1], text, **(usual | style))
