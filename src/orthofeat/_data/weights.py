"""Sample weights: their checks, and how many rows they stand for."""

from typing import Any, NamedTuple

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._data.cells import is_blank_text
from orthofeat._data.rows import Part, Raw, Rows


class Weighting(NamedTuple):
    """Whole weights count as repeated rows. Others are scaled to a mean of 1."""

    count: int  # type: ignore[assignment]
    scale: float = 1.0
    are_repeats: bool = True


def checked_weights(weights: Any) -> Array:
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


class _Tally(NamedTuple):
    total: float
    positive: int
    are_whole: bool

    def merge(self, other: "_Tally") -> "_Tally":
        sums = self.total + other.total, self.positive + other.positive
        return _Tally(*sums, self.are_whole and other.are_whole)


def _tally(part: Part[Raw]) -> _Tally:
    weights = np.asarray(part.weights)
    are_whole = np.array_equal(weights, np.floor(weights))
    return _Tally(weights.sum(), int(np.count_nonzero(weights)), are_whole)


def weigh(rows: Rows[Raw]) -> tuple[Rows[Raw], Weighting]:
    """The rows with checked float64 weights, and what the weights amount to."""
    if not rows.weighted:
        return rows, Weighting(rows.n_rows)
    rows = rows.map(_check_part)
    return rows, weighting_of(rows)


def weighting_of(rows: Rows[Raw]) -> Weighting:
    """Of rows with checked weights."""
    total, positive, are_whole = rows.without_inputs().reduce(_tally, _Tally.merge)
    if not positive:
        raise ValueError("sample_weight must contain at least one non-zero weight.")
    if not are_whole or total > 2**52:
        return Weighting(int(positive), float(positive / total), False)
    return Weighting(int(total))
