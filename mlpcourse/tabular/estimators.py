"""Two scikit-learn estimators that take a table as it is."""

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from functools import partial
from numbers import Integral, Real
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state, check_scalar, column_or_1d
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from mlpcourse.tabular import ensemble, features, schema
from mlpcourse.tabular.columns import kind_of

_FORMAT = 2
_ROWS_AT_ONCE = 20_000
_check_weights = partial(check_array, dtype=float, ensure_2d=False, ensure_non_negative=True, input_name="the weights")
_STRAY = "Column {column.name!r} held {column.kind}s in training, but now has {cell!r}."


@dataclass(eq=False, repr=False)
class _TableModel(BaseEstimator):
    """What the two estimators share. The fitted state is lists, dictionaries and NumPy arrays, and nothing else."""

    random_state: int | np.random.RandomState | None = None
    _: KW_ONLY
    hidden_sizes: Sequence[int] = (128, 128)
    networks: int = 6
    epochs: int | None = None
    lr: float = 0.02
    weight_decay: float = 5.0
    noise: float = 0.15
    dropout: float = 0.25
    relax: bool = True
    progress: bool = True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.get("format_", _FORMAT) > _FORMAT:
            raise ValueError(f"The model has format version {state['format_']}; upgrade mlpcourse to open it.")
        super().__setstate__(_upgraded(state) if state.get("format_") == 1 else state)

    def _fit(self, X: Any, frame: pd.DataFrame, targets: np.ndarray, weights: np.ndarray, outputs: int) -> None:
        """Learn everything first and store it last, so that a fit that fails leaves the model as it was."""
        self._check_hyperparameters()
        rules, values = features.learn_rules(frame, getattr(X, "attrs", {}), targets)
        if not rules:
            raise ValueError(f"Nothing to learn: each column is constant or an identifier (n_samples={len(frame)}).")
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**30))
        trainer = ensemble.Trainer(self, [rule["width"] for rule in rules], outputs, rng)
        inputs = features.encode(values, rules, range(len(frame)), np.float32)
        kinds, networks, shrinkage = trainer.train(inputs, targets, weights)
        if not shrinkage:
            warnings.warn("Cross-validation found no pattern, so every row gets the same prediction.", stacklevel=3)

        validate_data(self, frame if isinstance(X, pd.DataFrame) else X, skip_check_array=True)
        self.ignored_columns_ = frame.columns.difference([rule["column"] for rule in rules], sort=False).tolist()
        self.format_, self.rules_, self.weights_, self.shrinkage_ = _FORMAT, rules, networks, shrinkage
        self.activations_ = [kind.activation for kind in kinds]
        self.regularization_ = float(np.median([kind.weight_decay for kind in kinds]))

    def _check_hyperparameters(self) -> None:
        if np.ndim(self.hidden_sizes) != 1:
            raise ValueError(f"hidden_sizes must list the widths, such as (128, 128), not {self.hidden_sizes!r}.")
        for size in self.hidden_sizes:
            check_scalar(size, "hidden_sizes", Integral, min_val=1)
        check_scalar(self.networks, "networks", Integral, min_val=1)
        check_scalar(1 if self.epochs is None else self.epochs, "epochs", Integral, min_val=1)
        for name in ("lr", "weight_decay", "noise"):
            check_scalar(getattr(self, name), name, Real, min_val=0)
        check_scalar(self.dropout, "dropout", Real, min_val=0, max_val=1, include_boundaries="left")
        check_scalar(self.relax, "relax", (bool, np.bool_))

    def _averaged(self, X: Any) -> np.ndarray:
        """The networks' mean prediction, in float64 so that a row's result does not depend on its neighbours."""
        check_is_fitted(self)
        frame, values, parts = self._training_columns(X), {}, []
        for name, rule in {rule["column"]: rule for rule in reversed(self.rules_)}.items():  # a column's first rule
            values[name] = schema.read(frame[name], rule, _STRAY)
            if change := schema.describe_change(frame[name], values[name], rule, getattr(X, "attrs", {})):
                warnings.warn(f"Column {name!r} {change}. The predictions may be wrong.", stacklevel=3)
        for start in range(0, len(frame), _ROWS_AT_ONCE):
            inputs = features.encode(values, self.rules_, range(len(frame))[start : start + _ROWS_AT_ONCE], float)
            z = np.array([ensemble.forward(inputs, *network) for network in zip(self.weights_, self.activations_)])
            parts.append((softmax(z, axis=2) if z.shape[2] > 1 else z).mean(axis=0))
        return np.concatenate(parts)

    def _training_columns(self, X: Any) -> pd.DataFrame:
        frame, names = _as_frame(X), getattr(self, "feature_names_in_", None)
        if names is not None and isinstance(X, pd.DataFrame):
            if missing := [name for name in names if name not in frame and name not in self.ignored_columns_]:
                raise ValueError(f"X lacks the columns {missing}, which the model was trained on.")
            return frame
        validate_data(self, frame if isinstance(X, pd.DataFrame) else X, reset=False, skip_check_array=True)
        return frame.set_axis([f"x{number}" for number in range(frame.shape[1])] if names is None else names, axis=1)


@dataclass(eq=False, repr=False, kw_only=True)
class MLPClassifier(ClassifierMixin, _TableModel):
    """An average of small MLPs that predicts a class from a data frame or an array.

    The columns may hold numbers, text, booleans, dates, times and missing values. They are matched by name.

    Args:
        random_state: Fixes the initial weights, the order of the rows and the noise.
        hidden_sizes: The widths of each network's hidden layers.
        networks: How many networks are averaged.
        epochs: Passes over the rows. `None` chooses from their number.
        lr: The peak of AdamW's learning rate, which warms up and then falls along a cosine.
        weight_decay: AdamW's weight decay for up to 256 rows. Beyond that it falls as one over the root of the rows.
        noise: The standard deviation of the noise that some of the networks get on their inputs in training.
        dropout: The probability of dropping a hidden unit in the others.
        relax: Whether cross-validation may change the strength of the regularization, and shrink the predictions.
        progress: Whether a fit of over two seconds shows a bar, in a terminal or a live notebook.
        class_weight: `"balanced"`, or a weight for each label. It multiplies the odds of that class.

    Attributes:
        classes_: The labels, in the order of the columns of `predict_proba`.
        ignored_columns_: The columns that were constant, empty, identifiers or row counters.
        regularization_: The networks' median factor on `weight_decay`, from 0.03 to 3.
        shrinkage_: The factor on the networks' outputs: 1 leaves them alone, and 0 predicts the base rate.
    """

    class_weight: dict[Any, float] | Literal["balanced"] | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the labels `y` from the rows of `X`, each of which counts in proportion to its `sample_weight`."""
        frame, labels, weights = _training_rows(X, y, sample_weight)
        if labels.dtype == object and len({isinstance(label, str) for label in labels}) > 1:
            raise ValueError("y mixes text with other labels. Make them all text with y.astype(str).")
        if not isinstance(labels[0], pd.Interval | pd.Period):
            check_classification_targets(labels)
        classes, targets = np.unique(labels, return_inverse=True)
        if len(classes) < 2:
            raise ValueError(f"y holds one class, {classes.tolist()[0]!r}, so there is nothing to tell apart.")
        if len(classes) > max(20, 0.9 * len(labels)):
            raise ValueError(f"y has {len(classes)} classes in {len(labels)} rows. For a number, use MLPRegressor.")
        odds = compute_class_weight(self.class_weight, classes=classes, y=labels)
        odds = _check_weights(1 / np.bincount(targets, weights) if self.class_weight == "balanced" else odds)
        self._fit(X, frame, targets, weights, len(classes))
        for network in self.weights_:  # this minimizes the weighted loss, without the noise of training on it
            [*network.values()][-1][:] += np.log(odds.clip(1e-30))
        self.classes_ = classes
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """For each row, the probability of each of `classes_`."""
        return self._averaged(X)

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest label of each row."""
        likeliest = self._averaged(X).argmax(axis=1)
        return self.classes_[likeliest]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy, for labels of any type."""
        return float(np.average(self.predict(X) == column_or_1d(np.asarray(y)), weights=sample_weight))


class MLPRegressor(RegressorMixin, _TableModel):
    """An average of small MLPs that predicts a number from a data frame or an array, by least squares.

    It takes the same tables and arguments as `MLPClassifier`, but for `class_weight`. The target may have any scale.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the numbers `y` from the rows of `X`, each of which counts in proportion to its `sample_weight`."""
        frame, values, weights = _training_rows(X, y, sample_weight)
        try:  # by way of a list, or dates would pass for nanoseconds
            values = check_array(pd.Series(values).tolist(), dtype=float, ensure_2d=False, input_name="y")
        except (TypeError, ValueError) as error:
            raise ValueError(f"y must hold finite numbers ({error}). For classes, use MLPClassifier.") from None
        low, high = features.usual_range(values)
        if far := values[(values < low) | (values > high)].tolist():
            warnings.warn(f"y has {far}, far from the rest. Training limits y to {low:g} to {high:g}.", stacklevel=2)
        values = values.clip(low, high)
        mean, deviation = float(values.mean()), float(values.std())
        self._fit(X, frame, ((values - mean) / (deviation or 1)).astype(np.float32), weights, 1)
        self.target_mean_, self.target_deviation_ = mean, deviation
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The predicted number for each row."""
        return self._averaged(X)[:, 0] * self.target_deviation_ + self.target_mean_


def _upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """Format 2 from format 1, whose categories match literally, but for the rarer forms of dates and numbers."""
    rules, usual = [], re.compile(r"(?ai)[-+]?\$?[\d.,]* ?[a-z%]*|\d+[-/.]\d+[-/.]\d+([ T][\d:.]+)?")
    for rule in state["rules_"]:
        literal = [name for name in rule.get("names", []) if kind_of(name) in ("text", "time") or usual.fullmatch(name)]
        rules.append(rule | {"unit": "", "convention": None, "literal": literal, "coverage": float(rule["width"] < 20)})
    return state | {"format_": 2, "rules_": rules, "activations_": ["ReLU"] * len(state["weights_"]), "shrinkage_": 1.0}


def _as_frame(x: Any) -> pd.DataFrame:
    if isinstance(x, pd.DataFrame):
        frame = pd.DataFrame(x).set_axis([str(name) for name in x.columns], axis=1)
        if frame.empty:
            raise ValueError(f"X has {len(frame)} rows and {frame.shape[1]} columns; it needs at least one of each.")
        if frame.columns.has_duplicates:
            raise ValueError(f"X has several columns named {frame.columns[frame.columns.duplicated()][0]!r}.")
        return frame
    if type(x[0] if isinstance(x, list) and x else x) is dict:  # a subclass may be a sparse matrix
        raise ValueError("X is made of dictionaries. Pass a data frame, such as pandas.DataFrame([row, another_row]).")
    array = check_array(np.array(x, dtype=object) if isinstance(x, list) else x, dtype=None, ensure_all_finite=False)
    names = getattr(x, "columns", None) or [f"x{number}" for number in range(array.shape[1])]  # Polars has names too
    frame = pd.DataFrame(array, columns=names)
    for name in names if array.dtype.kind == "U" else ():  # NumPy turns numbers into text in an array of text
        with suppress(ValueError):
            frame[name] = frame[name].astype(float)
    return frame


def _training_rows(X: Any, y: Any, sample_weight: Any) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """The inputs, the targets and the weights, without the rows of weight zero."""
    frame = _as_frame(X)
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None.")
    given = y if hasattr(y, "dtype") or hasattr(y, "dtypes") else np.asarray(y, dtype=object)
    targets = pd.Series(column_or_1d(np.asarray(given), warn=True))
    if missing := targets.isna().sum():
        raise ValueError(f"y contains NaN: {missing} rows have no target. Drop them with table.dropna(subset=target).")
    weights = _check_weights(np.ones(len(frame)) if sample_weight is None else sample_weight)
    check_consistent_length(frame, targets, weights)
    if weights.ndim > 1 or not weights.any():
        raise ValueError("sample_weight must have one weight for each row, and not all of them zero.")
    return frame[weights > 0], targets.infer_objects().to_numpy()[weights > 0], weights[weights > 0]
