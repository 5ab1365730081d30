"""Ranking columns that are all in memory, so that their order statistics need no further pass."""

from collections.abc import Sequence
from functools import reduce
from itertools import repeat
from typing import NamedTuple, TypeAlias

import numpy as np

from orthofeat._core.arrays import Array, Vector, is_kernel_ready, kernel_ready
from orthofeat._core.threads import parallel_map, row_slices
from orthofeat._kernels import Ranking, Sieve, fill_bins
from orthofeat._quantiles.sieve import initial_levels, sample_of

# The most values that are ranked at a time, on all threads together. Each takes two bytes.
MOST_RANKED = 40_000_000
# A column of up to this many rows may be copied whole: to convert it, or to make it contiguous.
SHORT_COLUMN = 1 << 16
# The rows in one call to the kernel. The number is fixed, so that sums of weights do not depend on
# the thread count.
_BLOCK_ROWS = 1 << 17
# If more than this fraction of a long column's sample shares buckets, it lies in tight clusters. A
# sieve then separates them, which is slower for each row, but leaves far fewer to gather.
_MOST_CROWDING = 0.2
# The cost of giving a value its bin, which equals that of computing this many features.
_BIN_WORK = 4


class Runs(NamedTuple):
    """Runs of equal values in a sorted column, as the rows that `Ranking.select` writes."""

    values: Array
    counts: Array  # the number of rows that have each value
    masses: Array  # the total mass of those rows
    below: Array  # the total mass of all lower values


class RankedColumn(NamedTuple):
    """A column's `Ranking`, with the totals of its values in rows of positive weight."""

    ranking: Ranking
    low: float
    high: float
    size: int
    weight: float
    has_gaps: bool


# The fields of `RankedColumn` after the first, for a block of rows.
_BlockTotals: TypeAlias = tuple[float, float, int, float, bool]


def can_rank(column: Vector) -> bool:
    """Return whether a column in memory can be ranked within the limits on scratch memory."""
    return 0 < len(column) <= (MOST_RANKED if is_kernel_ready(column) else SHORT_COLUMN)


def rank_columns(columns: Sequence[Vector], weights: Array | None) -> list[RankedColumn]:
    """Rank some columns of one table, in a single pass over its rows on all threads."""
    n_rows = len(columns[0])
    bins = np.empty((len(columns), n_rows), np.uint16)
    copies = np.empty(bins.shape) if n_rows <= SHORT_COLUMN else [None] * len(columns)
    rankings = tuple(map(Ranking, map(kernel_ready, columns), repeat(weights), bins, copies))
    for column, ranking in zip(columns, rankings, strict=True):
        if n_rows > SHORT_COLUMN and ranking.crowding > _MOST_CROWDING:
            sample = np.sort(sample_of(column, weights, n_rows))
            if len(sample):
                ranking.use_sieve(Sieve(initial_levels(sample)))
    blocks = parallel_map(
        lambda rows: fill_bins(rankings, rows.start, rows.stop),
        row_slices(n_rows, _BLOCK_ROWS),
        bins.size * _BIN_WORK,
    )
    return [
        RankedColumn(ranking, *reduce(_merge, totals))
        for ranking, *totals in zip(rankings, *blocks, strict=True)
    ]


def _merge(a: _BlockTotals, b: _BlockTotals) -> _BlockTotals:
    return min(a[0], b[0]), max(a[1], b[1]), a[2] + b[2], a[3] + b[3], a[4] or b[4]
