"""Exact order statistics and quantiles of a column, wherever its rows live.

The mass of a value is its row's weight, times the density if there is one. A position is a point on
the cumulative mass of the sorted values, and so generalises a rank.
"""

from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._quantiles.narrowing import Narrowing
from orthofeat._quantiles.percentiles import Method, blend, even_levels, percentile_ranks
from orthofeat._quantiles.queries import Inquiry
from orthofeat._quantiles.ranking import Runs
from orthofeat._quantiles.totals import Totals


class OrderStatistics:
    """Inquiries about the sorted values of a non-empty column.

    A column that has been ranked answers at once. Any other takes passes over its rows, and so does
    one with too many values in a bin of its ranking. Both ways give the same values.
    """

    def __init__(self, totals: Totals) -> None:
        self._totals = totals

    @cached_property
    def _narrowing(self) -> Narrowing:
        return Narrowing(self._totals)

    def _select(self, positions: Array | None, shape: tuple[int, int]) -> Array | None:
        """Return what the ranking selects into an array of this shape, or None if it cannot."""
        ranking, found = self._totals.ranking, np.empty(shape)
        count = -1 if ranking is None else ranking.select(positions, found)
        return None if count < 0 else found[:, :count]

    def values_at(self, positions: Array) -> Inquiry[Array]:
        """Return the values, in float64, at increasing `positions` within the total mass."""
        found = self._select(positions, (1, len(positions)))
        return (yield from self._narrowing.values_at(positions)) if found is None else found[0]

    def runs_at(self, positions: Array) -> Inquiry[Runs]:
        """Return the runs of equal values at increasing `positions`."""
        found = self._select(positions, (len(Runs._fields), len(positions)))
        return (yield from self._narrowing.runs_at(positions)) if found is None else Runs(*found)

    def distinct(self, limit: int) -> Inquiry[Runs | None]:
        """Return the run of each distinct value, or None if there are more than `limit`."""
        room = min(limit, self._totals.size) + 1
        found = self._select(None, (len(Runs._fields), room))
        if found is None:
            return (yield from self._narrowing.distinct(limit))
        return Runs(*found) if found.shape[1] <= limit else None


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
    positions = middles if totals.mass == count else middles * (totals.mass / count)
    values = yield from OrderStatistics(totals).values_at(positions)
    # The knots span the training range, however little weight the extreme values have.
    if n_levels > 1:
        values[-1] = totals.high
    values[0] = totals.low
    return blend(values, places, fraction, totals.dtype)
