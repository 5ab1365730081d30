"""The drawing of the search's sample, stratified so that rare classes and values stay in it.

The target and each input divide the rows into strata: labels, gaps, or equal intervals of the
range. A row is drawn with the largest probability that any of its strata asks for, and its weight
is later divided by that probability. So weighted sums over the sample estimate those over all rows.
"""

import operator
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from orthofeat._columns.column import Column
from orthofeat._core.arrays import Array
from orthofeat._core.hashing import uniform_hash
from orthofeat._core.threads import parallel_map, row_slices
from orthofeat._data.rows import Part, Rows, select_rows, stacked
from orthofeat._data.table import UNSEEN, Table
from orthofeat._glm.targets import Target
from orthofeat._search.settings import SETTINGS

_BLOCK_ROWS = 65_536
_WORK = 20  # the cost of finding one value's stratum, in the unit of `PARALLEL_WORK`


class Drawn(NamedTuple):
    """The rows that were drawn for a sample."""

    part: Part[Table]  # the rows, with their original weights
    numbers: Array  # each row's number in the whole table
    chances: Array  # the probability with which each row was drawn


class _Strata(NamedTuple):
    """A division of a range into equal intervals, with one more stratum for gaps."""

    low: float
    high: float
    n_intervals: int

    def of(self, values: Array) -> Array:
        """Return the number of each value's stratum."""
        width = (self.high / 2 - self.low / 2) / self.n_intervals or 1.0
        with np.errstate(all="ignore"):
            positions = (np.asarray(values, np.float64) / 2 - self.low / 2) / width
        return np.asarray(
            np.fmin(positions.clip(0, self.n_intervals - 1), self.n_intervals).astype(np.intp)
        )


def _strata_of(column: Column) -> _Strata:
    if column.labels is not None:
        return _Strata(UNSEEN - 0.5, len(column.labels) - 0.5, len(column.labels) + 1)
    if column.value_range is not None:
        return _Strata(*column.value_range, SETTINGS.strata)
    return _Strata(0.0, 0.0, 1)


def water_level(counts: Array, total: float) -> float:
    """Return the level at which ``minimum(counts, level)`` sums to `total`.

    If the counts sum to less than `total`, return the largest count.
    """
    counts = np.sort(counts)
    levels = (total - (np.cumsum(counts) - counts)) / np.arange(len(counts), 0, -1)
    return float(min(levels.max(), counts[-1]))


def _stratum_numbers(strata: Sequence[_Strata], block: Part[Table]) -> Iterator[Array]:
    """Yield the rows' stratum numbers for the target, and then for each input."""
    for j, each in enumerate(strata, -1):
        yield each.of(block.y if j < 0 else block.X.column(j))


def _counted_blocks(part: Part[Table]) -> Iterator[tuple[Part[Table], Array]]:
    """Yield blocks of rows, each with a mask of the rows that have positive weight."""
    for rows in row_slices(len(part.y), _BLOCK_ROWS):
        block = select_rows(part, rows)
        yield block, block.each_weight() > 0


def _count(strata: Sequence[_Strata], part: Part[Table]) -> Array:
    """Return the number of rows of positive weight in each stratum, for all `strata` end to end."""

    def of_block(item: tuple[Part[Table], Array]) -> Array:
        pairs = zip(strata, _stratum_numbers(strata, item[0]), strict=True)
        return np.concatenate([np.bincount(p, item[1], s.n_intervals + 1) for s, p in pairs])

    work = len(part.y) * len(strata) * _WORK
    return np.asarray(sum(parallel_map(of_block, list(_counted_blocks(part)), work)))


def _draw(
    strata: Sequence[_Strata], chances: Sequence[Array], seed: int, part: Part[Table]
) -> list[Drawn]:
    """Draw rows from one part. With no `chances`, take every row of positive weight."""

    def of_block(item: tuple[Part[Table], Array]) -> Drawn:
        block, has_weight = item
        numbers, chance = block.start + np.arange(len(block.y)), 1.0 * has_weight
        if chances:
            chance *= np.max(list(map(np.take, chances, _stratum_numbers(strata, block))), axis=0)
        rows = np.flatnonzero(uniform_hash(numbers, seed) < chance)
        return Drawn(select_rows(block, rows), numbers[rows], chance[rows])

    return parallel_map(of_block, list(_counted_blocks(part)), len(part.y) * len(strata) * _WORK)


def draw(
    rows: Rows[Table], inputs: Sequence[Column], target: Target, size: int, seed: int
) -> Drawn:
    """Draw up to about `size` rows of positive weight, whatever the split of rows into parts."""
    if rows.n_rows <= size and rows.whole is not None and not rows.weighted:
        return Drawn(rows.whole, np.arange(rows.n_rows), np.ones(rows.n_rows))
    of_target = _Strata(-0.5, target.n_classes - 0.5, target.n_classes)
    if target.n_classes == 1:
        # Narrow strata set the smallest value apart, since counts and claims are mostly zero.
        of_target = _Strata(target.low, target.high, SETTINGS.strata**2)
    strata, chances = [of_target, *map(_strata_of, inputs)], []
    if rows.n_rows > size:
        ends = np.cumsum([each.n_intervals + 1 for each in strata])
        counts = np.split(rows.reduce(partial(_count, strata), operator.add), ends[:-1])
        # Half of the sample is drawn uniformly. The target and the inputs split the other half.
        fractions = [0.5] + [0.5 / len(inputs)] * len(inputs)
        uniform_chance = size / counts[0].sum()
        for each, fraction in zip(counts, fractions, strict=True):
            level = water_level(each, fraction * size / 2)
            chances.append(
                np.maximum(level / np.maximum(each, level), uniform_chance / 2).clip(max=1)
            )
        chances = chances if uniform_chance < 1 else []
    pieces = rows.reduce(partial(_draw, strata, chances, seed), operator.add)
    parts, numbers, drawn_chances = zip(*pieces, strict=True)
    return Drawn(stacked(list(parts)), np.concatenate(numbers), np.concatenate(drawn_chances))
