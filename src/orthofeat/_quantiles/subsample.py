"""Subsamples for quantiles: drawing them, and falling back on all rows where one misses."""

import copy
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._data.rows import Rows, take_rows
from orthofeat._data.table import Table
from orthofeat._quantiles.queries import Density, Inquiry, Values, inquire
from orthofeat._quantiles.totals import Totals, totals_of

# A subsample that holds fewer of a column's values than this does not describe it.
_ENOUGH_VALUES = 10
_SHUFFLE_BLOCK = 1 << 20

R = TypeVar("R")


class Subsample(NamedTuple):
    """One column's values among `size` rows that were drawn for `n_quantiles`."""

    values: Values
    size: int
    n_quantiles: int


def take_subsamples(
    rows: Rows[Table], drawn: Array | None, names: Sequence[str], n_quantiles: int
) -> Sequence[Subsample | None]:
    """For each column, its values in the `drawn` rows, if any were drawn."""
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
    """Run `fit` on the subsample if that can stand for the column, or else on all its rows.

    `totals` are those of all rows, if they are known already.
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
    """Whether a subsample's values cannot stand for their column, so all are needed.

    That is when the column is mostly empty and few were drawn, or when all are equal.
    `zeros` counts those that a sparse subsample holds besides.
    """
    if n_drawn < min(n_quantiles, subsample / 4, _ENOUGH_VALUES):
        return True
    return n_quantiles > 1 and not zeros and are_equal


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
