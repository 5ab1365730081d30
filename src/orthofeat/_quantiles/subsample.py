"""Subsamples for quantiles, with a fallback to all rows if one does not represent a column."""

import copy
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._data.rows import Rows, take_rows
from orthofeat._data.table import Table
from orthofeat._quantiles.queries import Density, Inquiry, Values, inquire
from orthofeat._quantiles.totals import Totals, totals_of

# A subsample with at least this many of a column's values is never rejected as too small.
_ENOUGH_VALUES = 10
# The number of swaps that `_replay_shuffle` holds at a time. Larger blocks take more memory, but
# fewer copies of the random generator.
_SHUFFLE_BLOCK = 1 << 20

R = TypeVar("R")


class Subsample(NamedTuple):
    """One column's values in a subsample of `size` rows, drawn to fit `n_quantiles` quantiles."""

    values: Values
    size: int
    n_quantiles: int


def take_subsamples(
    rows: Rows[Table], drawn: Array | None, names: Sequence[str], n_quantiles: int
) -> Sequence[Subsample | None]:
    """Return each column's `Subsample` of the rows `drawn`, or None for each if `drawn` is None."""
    if drawn is None:
        return [None] * len(names)
    part = take_rows(rows, drawn)
    return [
        Subsample(Values.of(part, j, name), len(drawn), n_quantiles) for j, name in enumerate(names)
    ]


def fit_subsample_or_all(
    fit: Callable[[Totals], Inquiry[R]],
    drawn: Subsample | None,
    density: Density | None = None,
    totals: Totals | None = None,
) -> Inquiry[R]:
    """Run `fit` on the subsample if it represents the column, and otherwise on all rows.

    `totals` are the totals of all rows, if they are already known.
    """
    if drawn is not None:
        values, size, n_quantiles = drawn
        sample = inquire(totals_of(density), values)
        is_missed = misses_column(sample.size, sample.low == sample.high, size, n_quantiles)
        if sample.mass and not is_missed:
            return inquire(fit(sample), values)
    if totals is None:
        totals = yield from totals_of(density)
    return (yield from fit(totals))


def misses_column(
    n_drawn: int, are_equal: bool, subsample: int, n_quantiles: int, zeros: int = 0
) -> bool:
    """Return whether a subsample fails to represent its column, so that all rows are needed.

    It fails if the column is mostly empty and few values were drawn, or if all drawn values are
    equal. `n_drawn` counts those values, and `subsample` is the number of rows drawn. `zeros`
    counts the implicit zeros that a sparse subsample holds in addition.
    """
    if n_drawn < min(n_quantiles, subsample / 4, _ENOUGH_VALUES):
        return True
    return n_quantiles > 1 and not zeros and are_equal


def subsample_rows(n_rows: int, size: int, rng: np.random.RandomState) -> Array:
    """Return the rows that ``sklearn.utils.resample(replace=False)`` draws, in increasing order."""
    if not 8 * _SHUFFLE_BLOCK < n_rows < 2**32:
        return np.sort(rng.permutation(n_rows)[:size])
    return _replay_shuffle(n_rows, size, rng, _SHUFFLE_BLOCK)


def _replay_shuffle(n_rows: int, size: int, rng: np.random.RandomState, block: int) -> Array:
    """Return ``np.sort(rng.permutation(n_rows)[:size])``, without holding the permutation.

    The shuffle swaps position i with a random position j <= i, for i from the top down. Undoing the
    swaps from i = size upwards traces the first `size` positions back to their rows. That needs the
    random draws in reverse order, so the generator is copied at the start of every block.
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
        # Position bottom + k was swapped with position partners[k].
        partners = draw(replay, top, bottom)[::-1]
        swaps = np.flatnonzero(partners != np.arange(bottom, top))
        # Only swaps with a traced position, or with a position in this block, can matter.
        swaps = swaps[(partners[swaps] >= bottom) | np.isin(partners[swaps], rows, kind="sort")]
        places, first = np.unique(partners[swaps], return_index=True)
        while (moving := np.isin(rows, places)).any():
            rows[moving] = bottom + swaps[first[np.searchsorted(places, rows[moving])]]
    return np.sort(rows)
