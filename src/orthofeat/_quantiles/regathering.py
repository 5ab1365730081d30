"""Gathering a column whose last bits differ between passes, as the sums of a parallel query do.

A value at the edge of a bin may then be counted on one side and gathered on the other. A pass that
both counts and gathers tells that from a real change, and gives the rank of each gathered value.
"""

import numpy as np

from orthofeat._core.arrays import FLOAT32, Array
from orthofeat._data.rounding import differ_by_rounding
from orthofeat._quantiles.bins import Bins, Count, Gather
from orthofeat._quantiles.queries import Inquiry, Together
from orthofeat._quantiles.sieve import Levels
from orthofeat._quantiles.totals import Totals


def changed_error() -> ValueError:
    return ValueError(
        "X changed between two passes over it. If it is sampled or shuffled without a seed, "
        "write it to files first, or in Dask persist it."
    )


def _agree(before: Bins, now: Bins) -> bool:
    """Return whether the ends of the bins `before` have, up to rounding, the same ranks `now`."""
    if not len(now.counts):
        return False
    stops = np.cumsum(before.counts)
    ends = np.append(before.lows, before.highs)
    holders = now.take(now.holding_ranks(np.append(stops - before.counts, stops - 1)))
    # The column may have been summed in float32, whatever its dtype is by now.
    return differ_by_rounding(ends, ends.clip(holders.lows, holders.highs), FLOAT32)


def gather_as_counted(levels: Levels, bins: Bins, which: Array, totals: Totals) -> Inquiry[Array]:
    """Return what `Gather` would have found in the bins `which`, in the pass that counted `bins`.

    Each rank gets the value that it has now, moved into the range that its bin had then.
    """
    count, wanted = Count(levels, totals), bins.take(which)
    table, found = yield Together(count, Gather(levels, wanted.numbers, totals.size, totals))
    now = count.bins(table, totals)
    if (totals.density is None and now.counts.sum() != totals.size) or not _agree(bins, now):
        raise changed_error()

    owners = np.repeat(np.arange(len(which)), wanted.counts)
    left_out = np.cumsum(bins.counts)[which] - np.cumsum(wanted.counts)
    ranks = np.arange(len(owners)) + left_out[owners]
    holders = now.holding_ranks(ranks)
    is_wanted = np.isin(now.numbers, wanted.numbers)
    places = ranks - np.cumsum(now.counts * ~is_wanted)[holders]
    is_found = is_wanted[holders] & (places < found.shape[1])
    found, places = found[:, np.argsort(found[0])], places[is_found]
    values = now.lows[holders]  # for ranks that have left the wanted bins
    values[is_found] = found[0, places]
    values = values.clip(wanted.lows[owners], wanted.highs[owners])
    if not totals.is_weighted:
        return values[None]

    # Each rank's cumulative mass is likewise moved into its bin's range.
    through = np.interp(ranks + 1, np.cumsum(now.counts), np.cumsum(now.masses))
    skipped = np.cumsum(now.masses * ~is_wanted)[holders[is_found]]
    through[is_found] = skipped + np.cumsum(found[1])[places]
    below = np.append(0, np.cumsum(bins.masses))[which]
    through = (through - below[owners]).clip(0, wanted.masses[owners])
    stops = np.cumsum(wanted.counts)
    through[stops - 1] = wanted.masses
    before = np.roll(through, 1)
    before[stops - wanted.counts] = 0
    return np.array([values, np.maximum(through - before, 0)])
