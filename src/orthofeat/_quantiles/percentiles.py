"""NumPy's percentiles, to the last bit, from order statistics."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from orthofeat._core.arrays import Array, DType
from orthofeat._kernels import sort_weighted

# A percentile method: from a count and levels, the ranks to read and how to blend them.
Method = Callable[[float, Array], tuple[Array, Array]]


def percentile_ranks(count: float, levels: Array) -> tuple[Array, Array]:
    """The ranks that ``np.percentile(x, 100 * levels)`` reads, and how it blends them.

    The ranks have shape (2, m). Rounding decides whether a knot falls inside a run of
    ties, so the operations are NumPy's, in NumPy's order.
    """
    position = (count - 1) * (levels * 100 / 100)
    below = np.floor(position)
    return np.stack([below, np.minimum(below + 1, count - 1)]), position - below


def averaged_ranks(count: float, levels: Array) -> tuple[Array, Array]:
    """Like `percentile_ranks`, for NumPy's ``method="averaged_inverted_cdf"``."""
    position = count * (levels * 100 / 100) - 1
    below = np.floor(position)
    return np.clip([below, below + 1], 0, count - 1), np.where(position == below, 0.5, 1.0)


def blend(values: Array, fraction: Array) -> Array:
    """Percentiles from the `values` at `percentile_ranks`, in their original dtype.

    Between its first axis and its last, `values` may have one for several columns.
    """
    low, high = values
    is_near_low = fraction < 0.5
    with np.errstate(over="ignore", invalid="ignore", under="ignore"):
        gap = high - low
        knots: Array = gap * np.where(is_near_low, fraction, fraction - 1)
        knots += np.where(is_near_low, low, high)
        if np.isinf(gap).any():  # NumPy gives NaN there; the ends differ in sign
            knots = np.where(np.isinf(gap), low * (1 - fraction) + high * fraction, knots)
    if not (knots[..., 1:] >= knots[..., :-1]).all():
        knots = np.maximum.accumulate(knots, axis=-1)
    knots += 0.0  # which makes -0.0 and 0.0, whose order a sort leaves open, the same
    return knots


def percentiles(
    at_ranks: Callable[[Array], Array], count: int, levels: Array, method: Method = percentile_ranks
) -> Array:
    if not count:
        return np.full(len(levels), np.nan)
    ranks, fraction = method(count, levels)
    return blend(at_ranks(ranks.astype(np.intp)), fraction)


def sort_values(values: Array, weights: Array | None = None) -> None:
    """Sort float64 `values` in place, with any `weights`. A negative zero becomes zero."""
    if weights is None:
        values.sort()
        values += 0.0
    else:
        sort_weighted(values, weights)


def sort_present(column: Array, dtype: DType) -> Array:
    """A sorted copy of `column`, without its NaNs."""
    values: Array = column[column == column].astype(np.float64, copy=False)
    sort_values(values)
    return values.astype(dtype, copy=False)


@lru_cache(4)
def even_levels(count: int) -> Array:
    """``np.linspace(0, 1, count)``, which every column of a wide table asks for."""
    levels = np.linspace(0, 1, count)
    levels.flags.writeable = False
    return levels
