"""NumPy's percentiles, to the last bit, from order statistics; and subsamples for them."""

import copy
from collections.abc import Callable

import numpy as np

from orthofeat._core.arrays import Array, DType

# A subsample that holds fewer of a column's values than this does not describe it.
_ENOUGH_VALUES = 10
_SHUFFLE_BLOCK = 1 << 20
# Sorting a value takes as long as making this many features.
SORT_WORK = 20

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
    """Percentiles from the `values` at `percentile_ranks`, in their original dtype."""
    low, high = values
    with np.errstate(over="ignore", invalid="ignore", under="ignore"):
        gap = high - low
        knots = np.where(fraction < 0.5, low + gap * fraction, high - gap * (1 - fraction))
        # NumPy gives NaN where the gap overflows; the ends then differ in sign.
        knots = np.where(np.isinf(gap), low * (1 - fraction) + high * fraction, knots)
    # Adding zero makes -0.0 and 0.0, whose order a sort leaves open, the same.
    return np.maximum.accumulate(knots) + 0.0


def percentiles(
    at_ranks: Callable[[Array], Array], count: int, levels: Array, method: Method = percentile_ranks
) -> Array:
    if not count:
        return np.full(len(levels), np.nan)
    ranks, fraction = method(count, levels)
    return blend(at_ranks(ranks.astype(np.intp)), fraction)


def sort_present(column: Array, dtype: DType) -> Array:
    """A sorted copy of `column`, without its NaNs."""
    values = np.array(column, dtype=dtype)
    values.sort()
    if len(values) and values[-1] != values[-1]:
        return values[: np.searchsorted(values, values[-1])]
    return values


def misses_column(drawn: Array, subsample: int, n_quantiles: int, zeros: int = 0) -> bool:
    """Whether a subsample's sorted values cannot stand for their column, so all are needed.

    That is when the column is mostly empty and few were drawn, or when all are equal.
    `zeros` counts those that a sparse subsample holds besides.
    """
    if len(drawn) < min(n_quantiles, subsample / 4, _ENOUGH_VALUES):
        return True
    return bool(n_quantiles > 1 and not zeros and drawn[0] == drawn[-1])


def subsample_rows(n_rows: int, size: int, rng: np.random.RandomState) -> Array:
    """The rows that ``sklearn.utils.resample(replace=False)`` draws, in increasing order."""
    if not 8 * _SHUFFLE_BLOCK < n_rows < 2**32:
        return np.sort(rng.permutation(n_rows)[:size])
    return _replay_shuffle(n_rows, size, rng, _SHUFFLE_BLOCK)


def _replay_shuffle(n_rows: int, size: int, rng: np.random.RandomState, block: int) -> Array:
    """``np.sort(rng.permutation(n_rows)[:size])``, without holding the permutation.

    The shuffle swaps place i with a random place j <= i, for i from the top down. Undoing
    the swaps from i = size upwards traces the first `size` places to their rows. That
    takes the draws in reverse, so the generator is copied at every block.
    """

    def draw(generator: np.random.RandomState, top: int, bottom: int) -> Array:
        return generator.randint(0, np.arange(top, bottom, -1, dtype=np.int64), dtype=np.int64)

    checkpoints = []
    for top in range(n_rows, size, -block):
        checkpoints.append((top, max(top - block, size), copy.deepcopy(rng)))
        draw(rng, top, max(top - block, size))
    draw(rng, size, 1)

    rows = np.arange(size)
    for top, bottom, replay in reversed(checkpoints):
        partners = draw(replay, top, bottom)[::-1]  # of the places bottom, bottom + 1, ...
        swaps = np.flatnonzero(partners != np.arange(bottom, top))
        # Only swaps with a traced place, or with one in this block, can matter.
        swaps = swaps[(partners[swaps] >= bottom) | np.isin(partners[swaps], rows, kind="sort")]
        places, first = np.unique(partners[swaps], return_index=True)
        while (moving := np.isin(rows, places)).any():
            rows[moving] = bottom + swaps[first[np.searchsorted(places, rows[moving])]]
    return np.sort(rows)
