"""Queries that count the values in each bin of a sieve, and gather those of some bins."""

from typing import Any, NamedTuple

import numpy as np

from orthofeat._core.arrays import Array, aligned
from orthofeat._kernels import Gatherer, Histogram, Sieve
from orthofeat._quantiles.queries import Query, Values
from orthofeat._quantiles.sieve import Levels, values_of
from orthofeat._quantiles.totals import Totals


class Bins(NamedTuple):
    """Consecutive runs of a column's sorted values, which together hold all values with mass."""

    counts: Array  # the number of values in each bin
    masses: Array  # the total mass of each bin
    lows: Array  # each bin's lowest value
    highs: Array  # each bin's highest value
    numbers: Array  # each bin's number in the sieve, or -1 if it was made from gathered values

    def take(self, which: Array) -> "Bins":
        return Bins(*(array[which] for array in self))

    def holding_ranks(self, ranks: Array) -> Array:
        """Return the index of the bin that holds the value of each rank, counted from 0."""
        return np.searchsorted(np.cumsum(self.counts)[:-1], ranks, side="right")

    def holding(self, positions: Array) -> Array:
        """Return the index of the bin whose range of the cumulative mass holds each position."""
        places = np.searchsorted(np.cumsum(self.masses), positions, side="right")
        return np.minimum(places, len(self.masses) - 1)


class Count(Query):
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


class Gather(Query):
    """A query for the values in some bins.

    The answer has a row of values and, if the column is weighted, a second row of their masses.
    A part gives at most one value more than `most`.
    """

    def __init__(self, levels: Levels, numbers: Array, most: int, totals: Totals) -> None:
        self._levels, self._numbers, self._most = levels, numbers, most
        self._n_rows, self.density = 2 if totals.is_weighted else 1, totals.density

    @property
    def merges_exactly(self) -> bool:
        return self.density is None

    def tally(self, values: Values) -> Gatherer:
        sieve = Sieve(self._levels)
        wanted = np.zeros(sieve.n_bins, np.uint8)
        wanted[self._numbers] = 1
        room = min(self._most, len(values.column)) + 1
        return Gatherer(sieve, wanted, np.empty((self._n_rows, room)))

    def answer(self, values: Values, tally: Gatherer) -> Array:
        return tally.found[:, : tally.count]

    def merge(self, first: Array, second: Array) -> Array:
        return np.hstack([first, second])
