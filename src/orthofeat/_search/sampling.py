"""Choosing the rows that the search holds, so that rare classes and rare values stay among them.

Each column, and the target, sorts the rows into strata: labels, gaps, or equal parts of its range.
A row is drawn with the largest chance that any of its strata asks for, and its weight is divided by
that chance. So weighted sums over the sample estimate those over all rows.
"""

import operator
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from orthofeat._columns.column import Column
from orthofeat._core.arrays import Array
from orthofeat._core.threads import parallel_map, row_slices
from orthofeat._data.rows import Part, Rows, select_rows, stacked
from orthofeat._data.table import Table
from orthofeat._glm.targets import Target

_RANGE_PARTS = 32
_BLOCK_ROWS = 1 << 16


class Drawn(NamedTuple):
    part: Part[Table]  # with the rows' own weights
    numbers: Array  # of its rows among all
    chances: Array  # with which they were drawn


class _Strata(NamedTuple):
    """Equal parts of a range, and one more stratum for gaps."""

    low: float
    high: float
    n_parts: int

    def of(self, values: Array) -> Array:
        width = (self.high / 2 - self.low / 2) / self.n_parts or 1.0
        with np.errstate(all="ignore"):
            parts = (np.asarray(values, np.float64) / 2 - self.low / 2) / width
        return np.asarray(np.fmin(parts.clip(0, self.n_parts - 1), self.n_parts).astype(np.intp))


def _strata_of(column: Column) -> _Strata:
    if column.labels is not None:
        return _Strata(-1.5, len(column.labels) - 0.5, len(column.labels) + 1)
    if column.value_range is not None:
        return _Strata(*column.value_range, _RANGE_PARTS)
    return _Strata(0.0, 0.0, 1)


def water_level(counts: Array, total: float) -> float:
    """The level at which ``minimum(counts, level)`` sums to `total`, or else the largest count."""
    counts = np.sort(counts)
    levels = (total - (np.cumsum(counts) - counts)) / np.arange(len(counts), 0, -1)
    return float(min(levels.max(), counts[-1]))


def uniform_by_row(numbers: Array, seed: int) -> Array:
    """A number in [0, 1) for each row, whatever part it is in. This is the hash SplitMix64."""
    x = (numbers.astype(np.uint64) + np.uint64(seed << 32)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x = (x ^ x >> np.uint64(shift)) * np.uint64(factor)
    return np.asarray((x >> np.uint64(11)) * 2.0**-53)


def _places(strata: Sequence[_Strata], block: Part[Table]) -> Iterator[Array]:
    """Each row's stratum in the target, and then in each input."""
    for j, each in enumerate(strata, -1):
        yield each.of(block.y if j < 0 else block.X.column(j))


def _counted_blocks(part: Part[Table]) -> Iterator[tuple[Part[Table], Array]]:
    """Blocks of rows, each with a mask of those that have weight."""
    for rows in row_slices(len(part.y), _BLOCK_ROWS):
        block = select_rows(part, rows)
        yield block, block.each_weight() > 0


def _count(strata: Sequence[_Strata], part: Part[Table]) -> Array:
    def of_block(item: tuple[Part[Table], Array]) -> Array:
        pairs = zip(strata, _places(strata, item[0]), strict=True)
        return np.concatenate([np.bincount(p, item[1], s.n_parts + 1) for s, p in pairs])

    work = len(part.y) * len(strata) * 20
    return np.asarray(sum(parallel_map(of_block, list(_counted_blocks(part)), work)))


def _draw(
    strata: Sequence[_Strata], chances: Sequence[Array], seed: int, part: Part[Table]
) -> list[Drawn]:
    def of_block(item: tuple[Part[Table], Array]) -> Drawn:
        block, has_weight = item
        numbers, chance = block.start + np.arange(len(block.y)), 1.0 * has_weight
        if chances:
            chance *= np.max(list(map(np.take, chances, _places(strata, block))), axis=0)
        rows = np.flatnonzero(uniform_by_row(numbers, seed) < chance)
        return Drawn(select_rows(block, rows), numbers[rows], chance[rows])

    return parallel_map(of_block, list(_counted_blocks(part)), len(part.y) * len(strata) * 20)


def draw(
    rows: Rows[Table], inputs: Sequence[Column], target: Target, size: int, seed: int
) -> Drawn:
    """About `size` rows of positive weight at most, the same however the rows are split."""
    if rows.n_rows <= size and rows.whole is not None and not rows.weighted:
        return Drawn(rows.whole, np.arange(rows.n_rows), np.ones(rows.n_rows))
    of_target = _Strata(-0.5, target.n_classes - 0.5, target.n_classes)
    if target.n_classes == 1:
        # The least value is a stratum of its own, since a count or a claim is mostly zero.
        of_target = _Strata(target.low, target.high, _RANGE_PARTS**2)
    strata, chances = [of_target, *map(_strata_of, inputs)], []
    if rows.n_rows > size:
        ends = np.cumsum([each.n_parts + 1 for each in strata])
        counts = np.split(rows.reduce(partial(_count, strata), operator.add), ends[:-1])
        # Half of the sample is drawn evenly. The target and the inputs share the other half.
        shares = [1 / 4] + [1 / 4 / len(inputs)] * len(inputs)
        even = size / counts[0].sum()
        for each, share in zip(counts, shares, strict=True):
            level = water_level(each, share * size)
            chances.append(np.maximum(level / np.maximum(each, level), even / 2).clip(max=1))
        chances = chances if even < 1 else []
    pieces = rows.reduce(partial(_draw, strata, chances, seed), operator.add)
    parts, numbers, drawn_chances = zip(*pieces, strict=True)
    return Drawn(stacked(list(parts)), np.concatenate(numbers), np.concatenate(drawn_chances))
