"""Exact order statistics of a column, by selection, wherever its rows live.

One pass counts the values in some thousands of bins. A bin of one value is settled at
once. Others that hold a wanted rank are split and counted again until few values remain in
them, and only those are gathered and sorted.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from orthofeat._core.arrays import FLOAT64, Array, aligned
from orthofeat._kernels import Counts, Gatherer, Histogram, Sieve
from orthofeat._quantiles.percentiles import (
    Method,
    blend,
    even_levels,
    percentile_ranks,
    sort_values,
)
from orthofeat._quantiles.queries import SHORT_COLUMN, Inquiry, Query, Values
from orthofeat._quantiles.sieve import Levels, guessed, refined, values_of
from orthofeat._quantiles.totals import Totals

# More bins leave fewer values to gather, but miss the cache and are more to send.
_BINS = 24_000
# A pass gathers a short column whole; of a long one at most this share, and this many values.
_GATHERED_SHARE = 1 / 6
_MOST_GATHERED = 1 << 18
# A column up to this long, with no ties in its sample, is likely to need only one count,
_QUICKLY_COUNTED = 10_000_000
# with bins of at most this many values.
_QUICK_BIN_SIZE = 100


class Bins(NamedTuple):
    """Runs of a column's sorted values, in order. Together they hold all that have mass."""

    counts: Array
    masses: Array
    lows: Array
    highs: Array
    numbers: Array  # in the sieve; a bin that has been gathered became several

    def take(self, which: Array) -> "Bins":
        return Bins(*(array[which] for array in self))

    def holding(self, positions: Array) -> Array:
        """The bin whose share of the cumulative mass holds each position."""
        places = np.searchsorted(np.cumsum(self.masses), positions, side="right")
        return np.minimum(places, len(self.masses) - 1)


class _Count(Query):
    """Answered by the kernel's table, which `bins` reads."""

    def __init__(self, levels: Levels, totals: Totals) -> None:
        self._levels, self._is_weighted, self.density = levels, totals.is_weighted, totals.density

    @property
    def merges_exactly(self) -> bool:
        return self.density is None

    def tally(self, values: Values) -> Any:
        sieve = Sieve(self._levels)
        return Histogram(sieve, aligned((sieve.n_bins, 4), np.dtype(np.int64)))

    def answer(self, values: Values, tally: Any) -> Any:
        return tally.bins

    def merge(self, first: Array, second: Array) -> Array:
        masses = first[:, 3].view(np.float64) + second[:, 3].view(np.float64)
        ends = np.minimum(first[:, 1], second[:, 1]), np.maximum(first[:, 2], second[:, 2])
        return np.column_stack([first[:, 0] + second[:, 0], *ends, masses.view(np.int64)])

    def bins(self, table: Array, totals: Totals) -> Bins:
        numbers = np.flatnonzero(table[:, 0] > 0)
        counts, lows, highs, bits = table.take(numbers, axis=0).T.copy()
        masses = bits.view(np.float64) if self._is_weighted else counts
        return Bins(counts, masses, values_of(lows), values_of(highs), numbers)


class _QuickCount(_Count):
    """Gives every bin the whole column's range, for its own is not needed if it is gathered."""

    def tally(self, values: Values) -> Any:
        sieve = Sieve(self._levels)
        return Counts(sieve, np.zeros((sieve.n_bins, 2 if self._is_weighted else 1)))

    def answer(self, values: Values, tally: Any) -> Any:
        return tally.counts

    def merge(self, first: Array, second: Array) -> Array:
        return np.add(first, second)

    def bins(self, table: Array, totals: Totals) -> Bins:
        numbers = np.flatnonzero(table[:, 0] > 0)
        lows, highs = (np.full(len(numbers), end) for end in (totals.low, totals.high))
        return Bins(table[:, 0][numbers], table[:, -1][numbers], lows, highs, numbers)


class _Gather(Query):
    """Answered by a row of values, and a row of their masses if those differ."""

    def __init__(self, levels: Levels, bins: Bins, totals: Totals) -> None:
        self._levels, self._numbers, self._count = levels, bins.numbers, int(bins.counts.sum())
        self._n_rows, self.density = 2 if totals.is_weighted else 1, totals.density

    @property
    def merges_exactly(self) -> bool:
        return self.density is None

    def tally(self, values: Values) -> Gatherer:
        sieve = Sieve(self._levels)
        wanted = np.zeros(sieve.n_bins, np.uint8)
        wanted[self._numbers] = 1
        room = min(self._count, len(values.column)) + 1
        return Gatherer(sieve, wanted, np.empty((self._n_rows, room)))

    def answer(self, values: Values, tally: Gatherer) -> Array:
        return tally.found[:, : tally.count]

    def merge(self, first: Array, second: Array) -> Array:
        return np.hstack([first, second])


def _changed_error() -> ValueError:
    return ValueError(
        "X changed between two passes over it. If it is sampled or shuffled without a seed, "
        "write it to files first, or in Dask persist it."
    )


class OrderStatistics:
    """What is known of a column that has values. Each question may add to it."""

    def __init__(self, totals: Totals) -> None:
        self._totals = totals
        self._levels: Levels = ()
        whole = totals.size, totals.mass, totals.low, totals.high, 0
        self.bins = Bins(*(np.array([number]) for number in whole))
        self._budget = max(min(totals.size * _GATHERED_SHARE, _MOST_GATHERED), SHORT_COLUMN)
        self._is_rough = False  # whether the bins are those of a quick count

    def _are_few(self, which: Array) -> bool:
        return bool(self.bins.counts[which].sum() <= self._budget)

    def _split(self, which: Array) -> Inquiry[None]:
        totals, (counts, _, lows, highs, numbers) = self._totals, self.bins.take(which)
        if not self._levels:
            sample = np.sort(np.append(totals.sample, [totals.low, totals.high]))
            has_ties = (sample[3:] == sample[:-3]).any()
            self._is_rough = not has_ties and totals.size <= _QUICKLY_COUNTED
            n_bins = max(totals.size // _QUICK_BIN_SIZE, _BINS) if self._is_rough else _BINS
            self._levels = guessed(sample, n_bins)
        elif self._is_rough:  # the same bins again, with their ranges
            self._is_rough = False
        else:
            self._levels = refined(self._levels, numbers, lows, highs, counts, _BINS)
        query = (_QuickCount if self._is_rough else _Count)(self._levels, totals)
        self.bins = query.bins((yield query), totals)
        if totals.density is None and self.bins.counts.sum() != totals.size:
            raise _changed_error()

    def _gather(self, bins: Bins) -> Inquiry[Array]:
        found: Array = yield _Gather(self._levels, bins, self._totals)
        # Before the first count, it is not known how many values a density leaves with no mass.
        is_counted = self._levels or self._totals.density is None
        if is_counted and found.shape[1] != bins.counts.sum():
            raise _changed_error()
        # It is sorted in place, and what a worker sent may be unaligned or read-only.
        return np.require(found, FLOAT64, ["C", "A", "W"])

    def _narrow(self, which: Array) -> Inquiry[None]:
        """Split these bins; if they hold few values, into a bin for each."""
        if self._is_rough or not self._are_few(which):
            yield from self._split(which)
            return
        values, *weights = yield from self._gather(self.bins.take(which))
        sort_values(values, *weights)
        edges = np.concatenate([[True], values[1:] != values[:-1], [True]]).nonzero()[0]
        starts = edges[:-1]
        counts, values = edges[1:] - starts, values[starts]
        masses = np.add.reduceat(weights[0], starts) if weights else counts
        found = Bins(counts, masses, values, values, np.full(len(values), -1))
        if len(which) == len(self.bins.counts):
            self.bins = found
            return
        others = self.bins.take(np.delete(np.arange(len(self.bins.counts)), which))
        places = np.searchsorted(values, others.lows)
        pairs = zip(found, others, strict=True)
        self.bins = Bins(*(np.insert(new, places, old) for new, old in pairs))

    def _unsettled(self, which: Array) -> Array:
        """Those of these bins that hold several values, each once."""
        is_unsettled = np.zeros(len(self.bins.lows), bool)
        is_unsettled[which] = self.bins.lows[which] < self.bins.highs[which]
        return np.flatnonzero(is_unsettled)

    def values_at(self, positions: Array) -> Inquiry[Array]:
        """The values at increasing positions between 0 and the column's mass."""
        is_first_look = not self._levels and self.bins.lows[0] < self.bins.highs[0]
        if is_first_look and self._totals.size <= self._budget:
            found = yield from self._gather(self.bins)
            return _pick(found, positions, 0, found.shape[1] - 1).astype(
                self._totals.dtype, copy=False
            )
        while True:
            holding = self.bins.holding(positions)
            which = self._unsettled(holding)
            if self._are_few(which):
                break
            yield from self._split(which)

        bins = self.bins
        result: Array = bins.lows[holding]
        if len(which):
            pending = np.flatnonzero(result < bins.highs[holding])
            left_out = bins.masses.copy()
            left_out[which] = 0
            within = positions[pending] - np.cumsum(left_out)[holding[pending]]
            gathered = bins.take(which)
            found = yield from self._gather(gathered)
            # Rounding in sums of weights must not carry a position out of its bin.
            places = np.searchsorted(which, holding[pending])
            stops = np.cumsum(gathered.counts).astype(np.int64)
            starts = np.append(0, stops)[places]
            result[pending] = _pick(found, within, starts, stops[places] - 1)
        return result.astype(self._totals.dtype)

    def distinct(self, limit: int) -> Inquiry[Bins | None]:
        """A bin for each distinct value, or None if there are more than `limit`."""
        while len(self.bins.lows) <= limit:
            which = np.flatnonzero(self.bins.lows < self.bins.highs)
            if not len(which):
                return self.bins
            yield from self._narrow(which)
        return None

    def set_apart(self, values: Array) -> Inquiry[Array]:
        """Give each of these values of the column a bin of its own; return the bins' places."""
        while True:
            places = np.searchsorted(self.bins.highs, values)
            which = self._unsettled(places)
            if not len(which):
                return places
            yield from self._narrow(which)


def _pick(found: Array, positions: Array, first: Array | int, last: Array | int) -> Array:
    """The value whose share of the cumulative mass, once they are sorted, holds each position.

    Its rank is held between `first` and `last`.
    """
    values, *weights = found
    sort_values(values, *weights)
    if weights:
        ranks = np.searchsorted(np.cumsum(weights[0]), positions, side="right").clip(first, last)
    else:
        ranks = np.minimum(positions.astype(np.int64), last)
    picked: Array = values[ranks]
    return picked


class _Ranks(NamedTuple):
    middles: Array  # of the ranks that the percentiles read, each once and in order
    places: Array  # of each one read, among those
    fraction: Array


@lru_cache(4)  # the columns of a table mostly ask for the same
def _ranks(count: int, n_levels: int, method: Method) -> _Ranks:
    ranks, fraction = method(count, even_levels(n_levels))
    distinct, places = np.unique(ranks.ravel(), return_inverse=True)
    return _Ranks(distinct + 0.5, places.reshape(ranks.shape), fraction)


def quantiles(
    totals: Totals, n_levels: int, count: int, method: Method = percentile_ranks
) -> Inquiry[Array]:
    """NumPy's evenly spaced percentiles of a column that stands for `count` equal rows."""
    middles, places, fraction = _ranks(count, n_levels, method)
    values = yield from OrderStatistics(totals).values_at(middles * (totals.mass / count))
    # However light the ends are, the knots span the training range.
    if middles[-1] > count - 1:
        values[-1] = totals.high
    if middles[0] < 1:
        values[0] = totals.low
    return blend(values[places], fraction)
