"""Order statistics from several passes, for a column that is in parts or too long to rank.

One pass counts the values in some thousands of bins. A bin that holds a single distinct value needs
no more work. Other bins that hold a wanted rank are split and counted again until few values remain
in them, and only those values are gathered and ranked.
"""

from typing import Any, NamedTuple

import numpy as np

from orthofeat._core.arrays import Array, aligned
from orthofeat._kernels import Gatherer, Histogram, Ranking, Sieve
from orthofeat._quantiles.queries import Inquiry, Query, Values
from orthofeat._quantiles.ranking import SHORT_COLUMN, Runs, rank_columns
from orthofeat._quantiles.sieve import Levels, initial_levels, refined_levels, values_of
from orthofeat._quantiles.totals import Totals

# One pass gathers a short column whole. From a long column it gathers at most this fraction of the
# values, and at most `_MOST_GATHERED` values. Higher limits save passes but take memory.
_GATHERED_FRACTION = 1 / 6
_MOST_GATHERED = 1 << 18


class Bins(NamedTuple):
    """Consecutive runs of a column's sorted values, which together hold all values with mass."""

    counts: Array  # the number of values in each bin
    masses: Array  # the total mass of each bin
    lows: Array  # each bin's lowest value
    highs: Array  # each bin's highest value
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


class Narrowing:
    """The bins known so far for a non-empty column, and inquiries that use and refine them."""

    def __init__(self, totals: Totals) -> None:
        self._totals = totals
        self._levels: Levels = ()
        whole = totals.size, totals.mass, totals.low, totals.high, 0
        self._bins = Bins(*(np.array([number]) for number in whole))
        self._budget = max(min(totals.size * _GATHERED_FRACTION, _MOST_GATHERED), SHORT_COLUMN)

    def _can_gather(self, which: Array) -> bool:
        """Return whether the bins `which` hold few enough values to gather in one pass."""
        return bool(self._bins.counts[which].sum() <= self._budget)

    def _split(self, which: Array) -> Inquiry[None]:
        """Split the bins `which` into smaller ones, and count the column again."""
        totals, (counts, _, lows, highs, numbers) = self._totals, self._bins.take(which)
        if self._levels:
            self._levels = refined_levels(self._levels, numbers, lows, highs, counts)
        else:
            sample = np.sort(np.append(totals.sample, [totals.low, totals.high]))
            self._levels = initial_levels(sample)
        query = _Count(self._levels, totals)
        self._bins = query.bins((yield query), totals)
        if totals.density is None and self._bins.counts.sum() != totals.size:
            raise _changed_error()

    def _gather(self, bins: Bins) -> Inquiry[Ranking]:
        """Return a ranking of the values in `bins`."""
        values, *weights = yield _Gather(self._levels, bins, self._totals)
        # Before the first count, it is not known how many values a density leaves with no mass.
        is_counted = self._levels or self._totals.density is None
        if is_counted and len(values) != bins.counts.sum():
            raise _changed_error()
        return rank_columns([values], weights[0] if weights else None)[0].ranking

    def _narrow(self, which: Array) -> Inquiry[None]:
        """Refine the bins `which`, into a bin per distinct value if they hold few values."""
        if not self._can_gather(which):
            yield from self._split(which)
            return
        gathered = self._bins.take(which)
        runs = np.empty((len(Runs._fields), int(gathered.counts.sum())))
        n_runs = (yield from self._gather(gathered)).select(None, runs)
        values, counts, masses, _ = runs[:, :n_runs]
        found = Bins(counts, masses, values, values, np.full(n_runs, -1))
        others = self._bins.take(np.delete(np.arange(len(self._bins.counts)), which))
        places = np.searchsorted(values, others.lows)
        pairs = zip(found, others, strict=True)
        self._bins = Bins(*(np.insert(new, places, old) for new, old in pairs))

    def _unresolved(self, which: Array) -> Array:
        """Return the bins among `which` that may hold several distinct values, without repeats."""
        is_unsettled = np.zeros(len(self._bins.lows), bool)
        is_unsettled[which] = self._bins.lows[which] < self._bins.highs[which]
        return np.flatnonzero(is_unsettled)

    def _runs(self, which: Array | slice) -> Runs:
        """Return the bins `which`, each of which must hold a single distinct value."""
        counts, masses, values, _, _ = self._bins
        below = np.append(0, np.cumsum(masses[:-1]))
        return Runs(values[which], counts[which], masses[which], below[which])

    def values_at(self, positions: Array) -> Inquiry[Array]:
        """Return the values at increasing `positions`, without keeping a bin for each value."""
        while True:
            holding = self._bins.holding(positions)
            which = self._unresolved(holding)
            if self._can_gather(which):
                break
            yield from self._split(which)

        bins = self._bins
        values: Array = bins.lows[holding]
        if len(which):
            pending = np.flatnonzero(values < bins.highs[holding])
            left_out, found = bins.masses.copy(), np.empty((1, len(pending)))
            left_out[which] = 0
            within = positions[pending] - np.cumsum(left_out)[holding[pending]]
            (yield from self._gather(bins.take(which))).select(within, found)
            # Rounding in sums of weights must not carry a position out of its bin.
            values[pending] = found[0].clip(values[pending], bins.highs[holding[pending]])
        return values

    def runs_at(self, positions: Array) -> Inquiry[Runs]:
        """Return the runs of equal values at increasing `positions`."""
        while len(which := self._unresolved(self._bins.holding(positions))):
            yield from self._narrow(which)
        return self._runs(self._bins.holding(positions))

    def distinct(self, limit: int) -> Inquiry[Runs | None]:
        """Return the run of each distinct value, or None if there are more than `limit`."""
        while len(self._bins.lows) <= limit:
            which = np.flatnonzero(self._bins.lows < self._bins.highs)
            if not len(which):
                return self._runs(slice(None))
            yield from self._narrow(which)
        return None
