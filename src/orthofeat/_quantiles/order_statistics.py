"""Exact order statistics of a column, by selection, wherever its rows live.

One pass counts the values in some thousands of cells. A cell of one value is settled at
once. Others that hold a wanted rank are split and counted again until few values remain in
them, and only those are gathered and sorted.
"""

from typing import NamedTuple

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._kernels import Gatherer, Histogram, Sieve, arrange
from orthofeat._quantiles.percentiles import Method, blend, percentile_ranks
from orthofeat._quantiles.queries import SHORT_COLUMN, Inquiry, Query, Values
from orthofeat._quantiles.sieve import Levels, guessed, refined, values_of
from orthofeat._quantiles.totals import Totals

# More cells leave fewer values to gather, but miss the cache and are more to send.
_CELLS = 24_000
# A pass gathers a short column whole; of a long one at most this share, and this many values.
_GATHERED_SHARE = 1 / 6
_MOST_GATHERED = 1 << 18


class Cells(NamedTuple):
    """Runs of a column's sorted values, in order. Together they hold all that have mass."""

    counts: Array
    masses: Array
    lows: Array
    highs: Array
    numbers: Array  # in the sieve; a cell that has been gathered became several

    def take(self, which: Array) -> "Cells":
        return Cells(*(array[which] for array in self))

    def holding(self, positions: Array) -> Array:
        """The cell whose share of the cumulative mass holds each position."""
        places = np.searchsorted(np.cumsum(self.masses), positions, side="right")
        return np.minimum(places, len(self.masses) - 1)


class _Count(Query):
    def __init__(self, levels: Levels, totals: Totals) -> None:
        self._levels, self.density = levels, totals.density
        self._is_weighted = totals.is_weighted

    def tally(self, values: Values) -> Histogram:
        sieve = Sieve(self._levels)
        return Histogram(sieve, np.empty((sieve.n_cells, 4), np.int64))

    def answer(self, values: Values, tally: Histogram) -> Cells:
        numbers = np.flatnonzero(tally.cells[:, 0])
        counts, lows, highs, bits = tally.cells.take(numbers, axis=0).T.copy()
        masses = bits.view(np.float64) if self._is_weighted else counts
        return Cells(counts, masses, values_of(lows), values_of(highs), numbers)

    def merge(self, first: Cells, second: Cells) -> Cells:
        both = Cells(*map(np.concatenate, zip(first, second, strict=True)))
        both = both.take(np.argsort(both.numbers, kind="stable"))
        starts = np.flatnonzero(np.diff(both.numbers, prepend=-1))
        ways = np.add, np.add, np.minimum, np.maximum, np.minimum
        return Cells(*(way.reduceat(array, starts) for way, array in zip(ways, both, strict=True)))


class _Gather(Query):
    """Answered by a row of values, and a row of their masses if those differ."""

    def __init__(self, levels: Levels, cells: Cells, totals: Totals) -> None:
        self._levels, self._numbers, self._count = levels, cells.numbers, int(cells.counts.sum())
        self._n_rows, self.density = 2 if totals.is_weighted else 1, totals.density

    def tally(self, values: Values) -> Gatherer:
        sieve = Sieve(self._levels)
        wanted = np.zeros(sieve.n_cells, np.uint8)
        wanted[self._numbers] = 1
        room = min(self._count, len(values.column)) + 1
        return Gatherer(sieve, wanted, np.empty((self._n_rows, room)))

    def answer(self, values: Values, tally: Gatherer) -> Array:
        return tally.found[:, : tally.count]

    def merge(self, first: Array, second: Array) -> Array:
        return np.hstack([first, second])


def _changed_error() -> ValueError:
    return ValueError(
        "X changed between two passes over it. If it is a Dask collection that is sampled or "
        "shuffled without a seed, persist it first."
    )


class OrderStatistics:
    """What is known of a column that has values. Each question may add to it."""

    def __init__(self, totals: Totals) -> None:
        self._totals = totals
        self._levels: Levels = ()
        whole = totals.size, totals.mass, totals.low, totals.high, 0
        self.cells = Cells(*(np.array([number]) for number in whole))
        self._budget = max(min(totals.size * _GATHERED_SHARE, _MOST_GATHERED), SHORT_COLUMN)

    def _are_few(self, which: Array) -> bool:
        return bool(self.cells.counts[which].sum() <= self._budget)

    def _split(self, which: Array) -> Inquiry[None]:
        totals, (counts, _, lows, highs, numbers) = self._totals, self.cells.take(which)
        if self._levels:
            self._levels = refined(self._levels, numbers, lows, highs, counts, _CELLS)
        else:
            self._levels = guessed(totals.sample, totals.low, totals.high, _CELLS)
        self.cells = yield _Count(self._levels, totals)
        if totals.density is None and self.cells.counts.sum() != totals.size:
            raise _changed_error()

    def _gather(self, which: Array) -> Inquiry[Array]:
        found: Array = yield _Gather(self._levels, self.cells.take(which), self._totals)
        # Before the first count, it is not known how many values a density leaves with no mass.
        is_counted = self._levels or self._totals.density is None
        if is_counted and found.shape[1] != self.cells.counts[which].sum():
            raise _changed_error()
        return found

    def _narrow(self, which: Array) -> Inquiry[None]:
        """Split these cells; if they hold few values, into a cell for each."""
        if not self._are_few(which):
            yield from self._split(which)
            return
        values, *weights = yield from self._gather(which)
        arrange(values, *weights)
        starts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
        counts, values = np.diff(starts, append=len(values)), values[starts]
        masses = np.add.reduceat(weights[0], starts) if weights else counts
        found = Cells(counts, masses, values, values, np.full(len(values), -1))
        others = self.cells.take(np.delete(np.arange(len(self.cells.counts)), which))
        places = np.searchsorted(values, others.lows)
        pairs = zip(found, others, strict=True)
        self.cells = Cells(*(np.insert(new, places, old) for new, old in pairs))

    def _unsettled(self, which: Array) -> Array:
        """Those of these cells that hold several values, each once."""
        is_unsettled = np.zeros(len(self.cells.lows), bool)
        is_unsettled[which] = self.cells.lows[which] < self.cells.highs[which]
        return np.flatnonzero(is_unsettled)

    def values_at(self, positions: Array) -> Inquiry[Array]:
        """The values at positions between 0 and the column's mass."""
        while True:
            holding = self.cells.holding(positions)
            which = self._unsettled(holding)
            if self._are_few(which):
                break
            yield from self._split(which)

        cells = self.cells
        result: Array = cells.lows[holding]
        if len(which):
            pending = np.flatnonzero(result < cells.highs[holding])
            left_out = cells.masses.copy()
            left_out[which] = 0
            within = positions[pending] - np.cumsum(left_out)[holding[pending]]
            picked = _pick((yield from self._gather(which)), within)
            # Rounding in sums of weights must not carry a position out of its cell.
            result[pending] = picked.clip(result[pending], cells.highs[holding[pending]])
        return result.astype(self._totals.dtype)

    def distinct(self, limit: int) -> Inquiry[Cells | None]:
        """A cell for each distinct value, or None if there are more than `limit`."""
        while len(self.cells.lows) <= limit:
            which = np.flatnonzero(self.cells.lows < self.cells.highs)
            if not len(which):
                return self.cells
            yield from self._narrow(which)
        return None

    def set_apart(self, values: Array) -> Inquiry[Array]:
        """Give each of these values of the column a cell of its own; return the cells' places."""
        while True:
            places = np.searchsorted(self.cells.highs, values)
            which = self._unsettled(places)
            if not len(which):
                return places
            yield from self._narrow(which)


def _pick(found: Array, positions: Array) -> Array:
    """The value whose share of the cumulative mass, once they are sorted, holds each position."""
    values, *weights = found
    if weights:
        arrange(values, *weights)
        ranks = np.searchsorted(np.cumsum(weights[0]), positions, side="right")
    else:
        ranks = positions.astype(np.int64)
    ranks = ranks.clip(0, len(values) - 1)
    if not weights:
        is_wanted = np.zeros(len(values), bool)
        is_wanted[ranks] = True
        arrange(values, None, np.flatnonzero(is_wanted).astype(np.int64, copy=False))
    picked: Array = values[ranks]
    return picked


def quantiles(
    totals: Totals, levels: Array, count: int, method: Method = percentile_ranks
) -> Inquiry[Array]:
    """NumPy's percentiles of a column that stands for `count` rows of equal weight."""
    ranks, fraction = method(count, levels)
    positions = (ranks.ravel() + 0.5) * (totals.mass / count)
    values = (yield from OrderStatistics(totals).values_at(positions)).reshape(ranks.shape)
    # However light the ends are, the knots span the training range.
    values[ranks == count - 1], values[ranks == 0] = totals.high, totals.low
    return blend(values, fraction)
