"""The sample's columns as small integer codes, over which candidates are screened."""

import hashlib
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from orthofeat._columns.column import Column
from orthofeat._columns.lookup_axes import GAP_KEY, Axis
from orthofeat._core.arrays import Array
from orthofeat._search.settings import SETTINGS


class Partition(NamedTuple):
    """Rows sorted into runs that have equal codes. Run k is ``order[stops[k - 1]:stops[k]]``."""

    order: Array
    stops: Array

    @classmethod
    def whole(cls, n_rows: int) -> "Partition":
        """Return the partition that has all rows in one run."""
        return cls(np.arange(n_rows, dtype=np.int32), np.array([n_rows], np.int32))

    @property
    def lengths(self) -> Array:
        return np.diff(self.stops, prepend=0)

    def split(self, coding: "Coding") -> "Partition":
        """Return the partition with each run split by a coding. Rows with code -1 are left out."""
        codes, runs = coding.codes[self.order], np.arange(len(self.stops)).repeat(self.lengths)
        # NumPy sorts integers of up to 16 bits by radix.
        short = (codes + 1).astype(np.min_scalar_type(coding.size))
        moves = np.argsort(short, kind="stable")[np.count_nonzero(codes < 0) :]
        is_last = np.diff(codes[moves], append=-1) | np.diff(runs[moves], append=-1)
        return Partition(self.order[moves], (np.flatnonzero(is_last) + 1).astype(np.int32))

    def run_of_each_row(self, n_rows: int) -> Array:
        """Return the number of each row's run, or -1 for a row that is in no run."""
        runs = np.full(n_rows, -1, np.int32)
        runs[self.order] = np.arange(len(self.stops)).repeat(self.lengths)
        return runs


@dataclass(frozen=True, eq=False)
class Coding:
    """One column of the sample as integer codes, which stand for bins, distinct values or labels.

    Code 0 is a gap, and code -1 is a label that the column does not know.
    """

    axis: Axis
    codes: Array  # each row's key on the axis, minus `GAP_KEY`
    middles: Array  # each code's median row by value, or an arbitrary row if the code has none

    @property
    def size(self) -> int:
        return len(self.middles)

    @cached_property
    def partition(self) -> Partition:
        return Partition.whole(len(self.codes)).split(self)


class Ranked:
    """A column's values in the sample, sorted once, with a cache of the codings made from them."""

    def __init__(self, j: int, column: Column, values: Array) -> None:
        self._j, self._column, self._n_rows = j, column, len(values)
        is_gap = np.isnan(values)
        self._gap_row = int(is_gap.argmax())
        # `order` lists the rows without a gap, by increasing value.
        self.order = np.argsort(values)[: len(values) - np.count_nonzero(is_gap)].astype(np.int32)
        ordered = values[self.order]
        # `starts` holds the position in `order` at which each distinct value begins.
        self.starts = np.flatnonzero(np.append(True, ordered[1:] > ordered[:-1])[: len(ordered)])
        self.distinct = ordered[self.starts]
        self._counts = np.diff(self.starts, append=len(ordered))
        # The cache is keyed by the number or the edges of the bins, and by None for `exact`.
        self._codings: dict[Hashable, Coding] = {}

    def _coding(self, axis: Axis) -> Coding:
        of_values = axis.keys_of(self.distinct) - GAP_KEY
        codes = np.zeros(self._n_rows, np.int32)
        codes[self.order] = of_values.repeat(self._counts)
        middles = np.full(axis.size - 1, self._gap_row)
        firsts = np.flatnonzero(np.diff(of_values, prepend=-2))
        bounds, known = np.append(self.starts[firsts], len(self.order)), of_values[firsts] >= 0
        middles[of_values[firsts][known]] = self.order[(bounds[:-1] + bounds[1:]) // 2][known]
        return Coding(axis, codes, middles)

    def bins(self, count: int) -> Coding:
        """Return a coding by about `count` quantile bins. A heavily tied value is one bin."""
        count = min(count, len(self.distinct))
        if count not in self._codings:
            firsts = np.arange(1, len(self.distinct))
            if count < len(self.distinct):
                # With the k most common values set apart, the others fill bins of this size.
                common = np.sort(self._counts)[: -count - 1 : -1]
                size = np.min(
                    (len(self.order) - np.cumsum(common) + common) / np.arange(count, 0, -1)
                )
                counts = np.minimum(self._counts, size)
                firsts = np.flatnonzero(np.diff((np.cumsum(counts) - counts / 2) // size)) + 1
            below, above = self.distinct[firsts - 1], self.distinct[firsts]
            edges = np.maximum(below / 2 + above / 2, np.nextafter(below, np.inf))
            # Threads that race all get the first result, since codings compare by identity.
            self._codings.setdefault(
                count, self._coding(Axis.of_bins(self._j, self._column, edges))
            )
        return self._codings[count]

    @cached_property
    def identity(self) -> bytes:
        """A digest of the rows' ranks, which is equal for columns that order the rows alike."""
        ranks = np.full(self._n_rows, -1, np.int32)
        ranks[self.order] = np.arange(len(self.distinct)).repeat(self._counts)
        return hashlib.sha1(ranks.data, usedforsecurity=False).digest()

    def between(self, edges: Array) -> Coding:
        """Return the coding by the bins below, between and above these edges."""
        if (key := edges.tobytes()) not in self._codings:
            self._codings.setdefault(key, self._coding(Axis.of_bins(self._j, self._column, edges)))
        return self._codings[key]

    def exact(self) -> Coding | None:
        """Return the coding with a code for each label or distinct value.

        Return None for a numeric column that has too many distinct values, or too few that repeat.
        """
        if None not in self._codings:
            if self._column.labels is not None:
                axis = Axis.of_labels(self._j, np.arange(len(self._column.labels)))
            elif len(self.distinct) <= min(
                SETTINGS.most_values, SETTINGS.distinct_values * len(self.order)
            ):
                axis = Axis.of_values(self._j, self._column, self.distinct)
            else:
                return None
            self._codings.setdefault(None, self._coding(axis))
        return self._codings[None]
