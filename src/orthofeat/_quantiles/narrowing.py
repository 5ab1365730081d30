"""Order statistics from several passes, for a column that is in parts or too long to rank.

One pass counts the values in some thousands of bins. A bin that holds a single distinct value needs
no more work. Other bins that hold a wanted rank are split and counted again until few values remain
in them, and only those values are gathered and ranked.
"""

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._kernels import Ranking, Sieve
from orthofeat._quantiles.bins import Bins, Count, Gather
from orthofeat._quantiles.queries import Inquiry
from orthofeat._quantiles.ranking import SHORT_COLUMN, Runs, rank_columns
from orthofeat._quantiles.regathering import changed_error, gather_as_counted
from orthofeat._quantiles.sieve import Levels, initial_levels, refined_levels
from orthofeat._quantiles.totals import Totals

# One pass gathers a short column whole. From a long column it gathers at most this fraction of the
# values, and at most `_MOST_GATHERED` values. Higher limits save passes but take memory.
_GATHERED_FRACTION = 1 / 6
_MOST_GATHERED = 1 << 18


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
        query = Count(self._levels, totals)
        self._bins = query.bins((yield query), totals)
        if totals.density is None and self._bins.counts.sum() != totals.size:
            raise changed_error()

    def _gather(self, which: Array) -> Inquiry[Ranking]:
        """Return a ranking of the values in the bins `which`."""
        bins = self._bins.take(which)
        found = yield Gather(self._levels, bins.numbers, int(bins.counts.sum()), self._totals)
        # Before the first count, it is not known how many values a density leaves with no mass.
        is_counted = self._levels or self._totals.density is None
        if is_counted and not self._fill(found[0], bins):
            found = yield from gather_as_counted(self._levels, self._bins, which, self._totals)
        values, *weights = found
        return rank_columns([values], weights[0] if weights else None)[0].ranking

    def _fill(self, values: Array, bins: Bins) -> bool:
        """Return whether `values` put as many in each of `bins` as were counted there."""
        sieve, numbers = Sieve(self._levels), np.empty(len(values), np.int64)
        sieve.bins_of(values, numbers)
        counts = np.bincount(numbers, minlength=sieve.n_bins)
        return np.array_equal(counts[bins.numbers], bins.counts)

    def _narrow(self, which: Array) -> Inquiry[None]:
        """Refine the bins `which`, into a bin per distinct value if they hold few values."""
        if not self._can_gather(which):
            yield from self._split(which)
            return
        runs = np.empty((len(Runs._fields), int(self._bins.counts[which].sum())))
        n_runs = (yield from self._gather(which)).select(None, runs)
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
            (yield from self._gather(which)).select(within, found)
            # Rounding in sums of weights must not carry a position out of its bin.
            values[pending] = found[0].clip(values[pending], bins.highs[holding[pending]])
        # The column's range is from another pass, in which sums may have been rounded otherwise.
        return values.clip(self._totals.low, self._totals.high)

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
