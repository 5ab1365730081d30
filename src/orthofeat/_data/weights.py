"""Sample weights: their checks, and how many rows they stand for."""

import operator
from typing import Any, NamedTuple

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._data.rows import Part, Raw, Rows


class Weighting(NamedTuple):
    """Whole weights count as repeated rows. Others are scaled to a mean of 1."""

    count: int  # type: ignore[assignment]
    scale: float = 1.0


def checked_weights(weights: Any) -> Array:
    try:
        array = np.asarray(weights, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must hold numbers: {error}") from None
    if array.ndim != 1:
        raise ValueError(f"sample_weight must be 1-D, but has {array.ndim} dimensions.")
    if not np.isfinite(array).all():
        raise ValueError("sample_weight contains NaN or infinity.")
    if (array < 0).any():
        raise ValueError("sample_weight contains negative values; weights must be 0 or more.")
    return array


def _check_part(part: Part[Raw]) -> Part[Raw]:
    return part._replace(weights=checked_weights(part.weights))


def _tally(part: Part[Raw]) -> Array:
    weights = np.asarray(part.weights)
    return np.array([weights.sum(), np.count_nonzero(weights), np.count_nonzero(weights % 1)])


def weigh(rows: Rows[Raw]) -> tuple[Rows[Raw], Weighting]:
    """The rows with checked float64 weights, and what the weights amount to."""
    if not rows.weighted:
        return rows, Weighting(rows.n_rows)
    rows = rows.map(_check_part)
    total, positive, fractional = rows.reduce(_tally, operator.add)
    if not positive:
        raise ValueError("sample_weight must contain at least one non-zero weight.")
    if fractional or total > 2**52:
        return rows, Weighting(int(positive), float(positive / total))
    return rows, Weighting(int(total))
