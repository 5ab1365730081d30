"""Percentiles from order statistics, equal to NumPy's to the last bit."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from orthofeat._core.arrays import FLOAT64, Array, DType
from orthofeat._kernels import blend_pairs

# A percentile method takes a count of values and the levels. It returns the two ranks to read for
# each level, and the fraction by which to interpolate between their values.
Method = Callable[[float, Array], tuple[Array, Array]]


def percentile_ranks(count: float, levels: Array) -> tuple[Array, Array]:
    """Return the ranks that ``np.percentile(x, 100 * levels)`` reads, and its fractions.

    The ranks have shape (2, m), and each percentile lies at its fraction of the way from the lower
    value to the upper one. Rounding decides whether a knot falls inside a run of ties, so the
    operations are NumPy's, in NumPy's order.
    """
    position = (count - 1) * (levels * 100 / 100)
    below = np.floor(position)
    return np.stack([below, np.minimum(below + 1, count - 1)]), position - below


def averaged_ranks(count: float, levels: Array) -> tuple[Array, Array]:
    """Return the ranks and fractions of NumPy's percentile method "averaged_inverted_cdf"."""
    position = count * (levels * 100 / 100) - 1
    below = np.floor(position)
    return np.clip([below, below + 1], 0, count - 1), np.where(position == below, 0.5, 1.0)


def blend(values: Array, pairs: Array, fraction: Array, dtype: DType) -> Array:
    """Return percentiles by interpolating between the `values` at the ranks of a `Method`.

    `pairs` has shape (2, m), and holds the indices in `values` of each percentile's two ranks. The
    difference of each pair is rounded to `dtype`, which the values had in the column.
    """
    knots = np.empty(len(fraction))
    blend_pairs(np.asarray(values, FLOAT64), pairs, fraction, dtype.itemsize, knots)
    return knots


def percentiles(
    at_ranks: Callable[[Array], Array], count: int, levels: Array, method: Method = percentile_ranks
) -> Array:
    """Return the percentiles at `levels` of `count` values, or NaNs if there are none.

    ``at_ranks(ranks)`` must return the sorted values at those ranks.
    """
    if not count:
        return np.full(len(levels), np.nan)
    ranks, fraction = method(count, levels)
    values = at_ranks(ranks.astype(np.intp).ravel())
    return blend(values, np.arange(ranks.size).reshape(ranks.shape), fraction, values.dtype)


def sort_present(column: Array, dtype: DType) -> Array:
    """Return a sorted copy of `column` in `dtype`, without its NaNs."""
    return np.sort(column[column == column].astype(dtype, copy=False))


@lru_cache(4)
def even_levels(count: int) -> Array:
    """Return a read-only ``np.linspace(0, 1, count)``, cached because every column asks for it."""
    levels = np.linspace(0, 1, count)
    levels.flags.writeable = False
    return levels
