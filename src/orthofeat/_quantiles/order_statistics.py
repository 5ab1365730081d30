"""Exact order statistics of a column, found by selection, wherever its rows live.

One pass counts the values in some thousands of bins. A bin that holds a single distinct value needs
no more work. Other bins that hold a wanted rank are split and counted again until few values remain
in them, and only those values are gathered and sorted.

The mass of a value is its row's weight, times the density if there is one. A position is a point on
the cumulative mass of the sorted values, and so generalises a rank.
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
from orthofeat._quantiles.sieve import Levels, initial_levels, refined_levels, values_of
from orthofeat._quantiles.totals import Totals

# The number of bins that a count aims for. More bins leave fewer values to gather, but cause cache
# misses and are more data for a worker to send.
_BINS = 24_000
# One pass gathers a short column whole. From a long column it gathers at most this fraction of the
# values, and at most `_MOST_GATHERED` values. Higher limits save passes but take memory.
_GATHERED_FRACTION = 1 / 6
_MOST_GATHERED = 1 << 18
# A column of up to this many values, with no ties in its sample, is likely to need only one count,
# so it starts with the cheaper `_QuickCount`.
_MAX_QUICK_COUNT_SIZE = 10_000_000
# A quick count has enough bins that each is expected to hold at most this many values.
_QUICK_BIN_SIZE = 100


class Bins(NamedTuple):
    """Consecutive runs of a column's sorted values, which together hold all values with mass."""

    counts: Array  # the number of values in each bin
    masses: Array  # the total mass of each bin
    lows: Array  # each bin's lowest value, or the column's after a quick count
    highs: Array  # each bin's highest value, or the column's after a quick count
    numbers: Array  # each bin's number in the sieve, or -1 if it was made from gathered values

    def take(self, which: Array) -> "Bins":
        return Bins(*(array[which] for array in self))

    def holding(self, positions: Array) -> Array:
        """Return the index of the bin whose range of the cumulative mass holds each position."""
        places = np.searchsorted(np.cumsum(self.masses), positions, side="right")
        return np.minimum(places, len(self.masses) - 1)


class _Count(Query):
    """A query for the count, range and mass of each bin of a sieve.

    The answer is the table of the kernel's `Histogram`, which the method `bins` decodes.
    """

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
        """Return the non-empty bins in `table`, which is the answer to this query."""
        numbers = np.flatnonzero(table[:, 0] > 0)
        counts, lows, highs, bits = table.take(numbers, axis=0).T.copy()
        masses = bits.view(np.float64) if self._is_weighted else counts
        return Bins(counts, masses, values_of(lows), values_of(highs), numbers)


class _QuickCount(_Count):
    """A cheaper query that finds only the count and mass of each bin.

    Every bin is given the whole column's range, since a bin that is gathered next does not need its
    own.
    """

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
    """A query for the values in some bins.

    The answer has a row of values and, if the column is weighted, a second row of their masses.
    """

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
    """The bins known so far for a non-empty column, and inquiries that use and refine them."""

    def __init__(self, totals: Totals) -> None:
        self._totals = totals
        self._levels: Levels = ()
        whole = totals.size, totals.mass, totals.low, totals.high, 0
        self.bins = Bins(*(np.array([number]) for number in whole))
        self._budget = max(min(totals.size * _GATHERED_FRACTION, _MOST_GATHERED), SHORT_COLUMN)
        self._is_quick_count = False  # whether the bins come from a `_QuickCount`

    def _can_gather(self, which: Array) -> bool:
        """Return whether the bins `which` hold few enough values to gather in one pass."""
        return bool(self.bins.counts[which].sum() <= self._budget)

    def _split(self, which: Array) -> Inquiry[None]:
        """Split the bins `which` into smaller ones, and count the column again.

        After a quick count, this only recounts the same bins to find their ranges.
        """
        totals, (counts, _, lows, highs, numbers) = self._totals, self.bins.take(which)
        if not self._levels:
            sample = np.sort(np.append(totals.sample, [totals.low, totals.high]))
            has_ties = (sample[3:] == sample[:-3]).any()
            self._is_quick_count = not has_ties and totals.size <= _MAX_QUICK_COUNT_SIZE
            n_bins = max(totals.size // _QUICK_BIN_SIZE, _BINS) if self._is_quick_count else _BINS
            self._levels = initial_levels(sample, n_bins)
        elif self._is_quick_count:  # count the same bins again, this time with their ranges
            self._is_quick_count = False
        else:
            self._levels = refined_levels(self._levels, numbers, lows, highs, counts, _BINS)
        query = (_QuickCount if self._is_quick_count else _Count)(self._levels, totals)
        self.bins = query.bins((yield query), totals)
        if totals.density is None and self.bins.counts.sum() != totals.size:
            raise _changed_error()

    def _gather(self, bins: Bins) -> Inquiry[Array]:
        """Return the unsorted values in `bins` as a row, with any masses as a second row."""
        found: Array = yield _Gather(self._levels, bins, self._totals)
        # Before the first count, it is not known how many values a density leaves with no mass.
        is_counted = self._levels or self._totals.density is None
        if is_counted and found.shape[1] != bins.counts.sum():
            raise _changed_error()
        # Callers sort the array in place, but an array from a worker may be unaligned or read-only.
        return np.require(found, FLOAT64, ["C", "A", "W"])

    def _narrow(self, which: Array) -> Inquiry[None]:
        """Refine the bins `which`, into a bin per distinct value if they hold few values."""
        if self._is_quick_count or not self._can_gather(which):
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

    def _unresolved(self, which: Array) -> Array:
        """Return the bins among `which` that may hold several distinct values, without repeats."""
        is_unsettled = np.zeros(len(self.bins.lows), bool)
        is_unsettled[which] = self.bins.lows[which] < self.bins.highs[which]
        return np.flatnonzero(is_unsettled)

    def values_at(self, positions: Array) -> Inquiry[Array]:
        """Return the values at increasing `positions` between 0 and the column's total mass."""
        is_first_look = not self._levels and self.bins.lows[0] < self.bins.highs[0]
        if is_first_look and self._totals.size <= self._budget:
            found = yield from self._gather(self.bins)
            return _pick(found, positions, 0, found.shape[1] - 1).astype(
                self._totals.dtype, copy=False
            )
        while True:
            holding = self.bins.holding(positions)
            which = self._unresolved(holding)
            if self._can_gather(which):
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
        """Return a bin for each distinct value, or None if there are more than `limit`."""
        while len(self.bins.lows) <= limit:
            which = np.flatnonzero(self.bins.lows < self.bins.highs)
            if not len(which):
                return self.bins
            yield from self._narrow(which)
        return None

    def set_apart(self, values: Array) -> Inquiry[Array]:
        """Give each of these values of the column its own bin, and return the bins' indices."""
        while True:
            places = np.searchsorted(self.bins.highs, values)
            which = self._unresolved(places)
            if not len(which):
                return places
            yield from self._narrow(which)


def _pick(found: Array, positions: Array, first: Array | int, last: Array | int) -> Array:
    """Sort gathered values in place, and return the value at each position in their total mass.

    `found` is the answer to a `_Gather`. The rank of each result is kept between `first` and
    `last`.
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
    """The ranks that a set of percentiles reads, and how to interpolate between them."""

    middles: Array  # rank + 0.5 for each distinct rank that is read, in increasing order
    places: Array  # the indices in `middles` of each percentile's two ranks, of shape (2, m)
    fraction: Array  # each percentile's fraction of the way from its lower value to its upper one


@lru_cache(4)  # most columns of a table ask for the same ranks
def _ranks(count: int, n_levels: int, method: Method) -> _Ranks:
    ranks, fraction = method(count, even_levels(n_levels))
    distinct, places = np.unique(ranks.ravel(), return_inverse=True)
    return _Ranks(distinct + 0.5, places.reshape(ranks.shape), fraction)


def quantiles(
    totals: Totals, n_levels: int, count: int, method: Method = percentile_ranks
) -> Inquiry[Array]:
    """Return `n_levels` evenly spaced percentiles of a column, as NumPy computes them.

    The column is treated as `count` rows of equal mass.
    """
    middles, places, fraction = _ranks(count, n_levels, method)
    values = yield from OrderStatistics(totals).values_at(middles * (totals.mass / count))
    # The knots span the training range, however little weight the extreme values have.
    if middles[-1] > count - 1:
        values[-1] = totals.high
    if middles[0] < 1:
        values[0] = totals.low
    return blend(values[places], fraction)
