"""Sample weights: their checks, and how many rows they stand for."""

from typing import Any, NamedTuple

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._data.cells import is_blank_text
from orthofeat._data.rows import Part, Raw, Rows


class Weighting(NamedTuple):
    """The number of rows that the sample weights stand for.

    Integer weights count as repeated rows. Other weights are scaled so that the positive ones have
    a mean of 1.
    """

    # The sum of the weights after they are multiplied by `scale`.
    count: int  # type: ignore[assignment]
    scale: float = 1.0
    are_repeats: bool = True  # whether a weight of k counts as k copies of the row


def checked_weights(weights: Any) -> Array:
    """Return the weights as a float64 vector, and raise unless all are finite and non-negative."""
    try:
        array = np.asarray(weights, dtype=np.float64)
    except (TypeError, ValueError) as error:
        is_blank = any(map(is_blank_text, np.asarray(weights, object).flat))
        cause = "it has a blank cell." if is_blank else error
        raise ValueError(f"sample_weight must hold numbers: {cause}") from None
    if array.ndim != 1:
        raise ValueError(f"sample_weight must be 1-D, but has {array.ndim} dimensions.")
    if not np.isfinite(array).all():
        raise ValueError("sample_weight contains NaN or infinity.")
    if (array < 0).any():
        raise ValueError("sample_weight contains negative values; weights must be 0 or more.")
    return array


def _check_part(part: Part[Raw]) -> Part[Raw]:
    return part._replace(weights=checked_weights(part.weights))


class _WeightTotals(NamedTuple):
    """The sum of some rows' weights, the number that are positive, and whether all are integers."""

    total: float
    positive: int
    are_whole: bool

    def merge(self, other: "_WeightTotals") -> "_WeightTotals":
        sums = self.total + other.total, self.positive + other.positive
        return _WeightTotals(*sums, self.are_whole and other.are_whole)


def _weight_totals(part: Part[Raw]) -> _WeightTotals:
    weights = np.asarray(part.weights)
    are_whole = np.array_equal(weights, np.floor(weights))
    return _WeightTotals(weights.sum(), int(np.count_nonzero(weights)), are_whole)


def weigh(rows: Rows[Raw]) -> tuple[Rows[Raw], Weighting]:
    """Return the rows with checked float64 weights, and their `Weighting`."""
    if not rows.weighted:
        return rows, Weighting(rows.n_rows)
    rows = rows.map(_check_part)
    return rows, weighting_of(rows)


def weighting_of(rows: Rows[Raw]) -> Weighting:
    """Return the `Weighting` of rows whose weights have already been checked."""
    total, positive, are_whole = rows.without_inputs().reduce(_weight_totals, _WeightTotals.merge)
    if not positive:
        raise ValueError("sample_weight must contain at least one non-zero weight.")
    if not are_whole or total > 2**52:
        return Weighting(int(positive), float(positive / total), False)
    return Weighting(int(total))
