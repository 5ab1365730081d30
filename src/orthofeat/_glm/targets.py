"""Checks and encoding of the target, and the summary of it that a fit needs before it starts."""

from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from orthofeat._core.arrays import Array
from orthofeat._data.cells import is_blank_text, is_gap
from orthofeat._data.rows import Part, Raw, Rows


class Target(NamedTuple):
    """The mean and the range of the target, over the rows that have positive weight.

    For classes, `low` and `high` are infinite, and `mean` holds the classes' fractions of the
    weight. With two classes it holds only that of the second.
    """

    mean: Array  # the weighted mean, with an entry for each output of the loss
    low: float = -np.inf
    high: float = np.inf
    ranges: tuple[Array, Array] | None = None  # if y has several columns, the two ends of each

    @property
    def n_classes(self) -> int:
        """The number of classes, or 1 for a target of numbers."""
        return 1 if np.isfinite(self.low) else max(len(self.mean), 2)

    def with_mean_of(self, part: Part[Any]) -> "Target":
        """Return the summary with the mean, or the class fractions, of the rows in `part`."""
        if self.n_classes == 1:
            mean = np.clip([np.average(part.y, weights=part.weights)], self.low, self.high)
            return self._replace(mean=mean)
        fractions = np.bincount(part.y, part.weights, self.n_classes) / part.each_weight().sum()
        return self._replace(mean=fractions[-len(self.mean) :])


def _counted(part: Part[Raw]) -> tuple[Array, Array]:
    """Return y and the weights of the rows that have positive weight."""
    if part.weights is None:
        return part.y, np.broadcast_to(1.0, len(part.y))
    return part.y[part.weights > 0], part.weights[part.weights > 0]


def _checked_1d(y: Array) -> Array:
    """Return `y` as a 1-D array, or raise ValueError if it has gaps or infinite floats."""
    flat: Array = y if y.ndim == 1 and y.dtype.kind != "c" else column_or_1d(y, warn=True)
    if flat.dtype == object and any(map(is_gap, flat)):
        raise ValueError("Input y contains NaN or missing values. Drop those rows.")
    if flat.dtype.kind == "f":
        assert_all_finite(flat, input_name="y")
    return flat


def as_numbers(part: Part[Raw]) -> Part[Raw]:
    """Return the part with y as finite float64 numbers, or raise ValueError.

    A y of several columns keeps its shape.
    """
    has_columns = part.y.ndim == 2 and part.y.shape[1] > 1
    y = _checked_1d(part.y.ravel("K") if has_columns else part.y)
    try:
        if y.dtype.kind in "Mm":
            raise TypeError(f"it has dtype {y.dtype}")
        numbers = (part.y if has_columns else y).astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        is_blank = y.dtype.kind in "OSU" and any(map(is_blank_text, y.tolist()))
        cause = "it has a blank cell. Drop that row" if is_blank else error
        raise ValueError(f"y must hold numbers, but {cause}.") from None
    if y.dtype != numbers.dtype:
        _checked_1d(numbers.ravel("K"))
    return part._replace(y=numbers)


def with_flat_target(part: Part[Raw]) -> Part[Raw]:
    """Return the part with a y of one column as a vector, without scikit-learn's warning."""
    return part._replace(y=part.y[:, 0]) if part.y.shape[1:] == (1,) else part


class _Summary(NamedTuple):
    """The total weight of some rows, and the weighted sum and the range of each numeric target."""

    weight: float
    total: Array
    low: Array
    high: Array

    def merge(self, other: "_Summary") -> "_Summary":
        sums = self.weight + other.weight, self.total + other.total
        return _Summary(*sums, np.minimum(self.low, other.low), np.maximum(self.high, other.high))


def _summarise(part: Part[Raw]) -> _Summary:
    y, weights = _counted(part)
    ends = y.min(axis=0, initial=np.inf), y.max(axis=0, initial=-np.inf)
    total = (y * weights).sum() if y.ndim == 1 else np.ascontiguousarray(weights) @ y
    return _Summary(weights.sum(), *np.atleast_1d(total, *ends))


def numeric_target(rows: Rows[Raw]) -> tuple[Rows[Raw], Target]:
    """Return the rows with y as checked numbers, and the summary of y."""
    rows = rows.map(as_numbers)
    weight, total, lows, highs = rows.without_inputs().reduce(_summarise, _Summary.merge)
    low, high = float(lows.min()), float(highs.max())
    if max(-low, high) > 1e140:
        raise ValueError(f"y reaches {max(-low, high):g}, too large to square. Rescale it.")
    if 0 < (spread := (highs - lows).max()) < 1e-140:
        raise ValueError(f"y varies by only {spread:g}, too little to square. Rescale it.")
    ranges = (lows, highs) if len(lows) > 1 else None
    return rows, Target(np.clip(total / weight, lows, highs), low, high, ranges)


class Classes(NamedTuple):
    """The classes of a target. Those whose rows all have zero weight are left out of the fit."""

    labels: Array  # the distinct labels in y, sorted
    have_weight: Array  # for each label, whether any of its rows has positive weight


def as_classes(part: Part[Raw]) -> Part[Raw]:
    """Return the part with checked labels for y, of dtype object only if they are strings."""
    y = _checked_1d(part.y)
    if y.dtype == object and not all(isinstance(label, str) for label in y):
        if all(isinstance(label, Integral | np.bool_) for label in y):
            y = np.array(y.tolist())  # pandas leaves integers as objects once gaps are dropped
        if y.dtype == object:
            raise ValueError(
                "Unknown label type: y holds objects. Use all integers or all strings."
            )
    if y.dtype.kind == "f" and (y != np.round(y)).any():
        check_classification_targets(np.unique(y))
    return part._replace(y=y)


def _class_totals(part: Part[Raw]) -> tuple[Array, Array]:
    """Return the sorted labels of a part's classes, and the total row weight of each."""
    classes = np.unique(part.y)
    return classes, np.bincount(np.searchsorted(classes, part.y), part.weights, len(classes))


def _merge_classes(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
    classes, codes = np.unique(np.concatenate([a[0], b[0]]), return_inverse=True)
    return classes, np.bincount(codes, np.concatenate([a[1], b[1]]), len(classes))


def _as_codes(classes: Array, part: Part[Raw]) -> Part[Raw]:
    # A label that occurs only in rows of zero weight is not in `classes`, and may take any code.
    return part._replace(y=np.minimum(np.searchsorted(classes, part.y), len(classes) - 1))


def class_target(rows: Rows[Raw]) -> tuple[Rows[Raw], Target, Classes]:
    """Return the rows with class codes for y, the summary of y, and the classes.

    Only classes that have weight get a code. If there is just one such class, y is the constant 0.
    """
    rows = rows.map(as_classes)
    labels, weights = rows.without_inputs().reduce(_class_totals, _merge_classes)
    if len(labels) < 2:
        raise ValueError(
            f"y has only one class, {labels.tolist()[0]!r}; a classifier needs at least 2 classes."
        )
    have_weight = weights > 0
    fractions = weights[have_weight] / weights.sum()
    if len(fractions) == 1:
        target = Target(np.zeros(1), 0.0, 0.0)
    else:
        target = Target(fractions[1:] if len(fractions) == 2 else fractions)
    return rows.map(partial(_as_codes, labels[have_weight])), target, Classes(labels, have_weight)


def _class_factors(class_weight: Any, labels: Array, totals: Array) -> Array:
    """Return the factor that `class_weight` gives each class, whose total weights are `totals`."""
    if isinstance(class_weight, str):
        fractions = totals / totals.sum() * np.count_nonzero(totals)
        return np.asarray(1 / np.where(fractions > 0, fractions, np.inf))
    factors: Array = compute_class_weight(class_weight, classes=labels, y=labels)
    if not ((factors >= 0).all() and 0 < factors @ totals < np.inf):
        raise ValueError(
            "class_weight must hold finite numbers, 0 or more, and leave some rows a weight; "
            f"got {class_weight!r}."
        )
    return factors


def _times_factors(labels: Array, factors: Array, part: Part[Raw]) -> Part[Raw]:
    return part._replace(weights=part.each_weight() * factors[np.searchsorted(labels, part.y)])


def with_class_weights(rows: Rows[Raw], class_weight: Any) -> Rows[Raw]:
    """Return the rows with each weight multiplied by its class's, from a dict or "balanced"."""
    rows = rows.map(as_classes)
    labels, totals = rows.without_inputs().reduce(_class_totals, _merge_classes)
    return rows.map(partial(_times_factors, labels, _class_factors(class_weight, labels, totals)))
