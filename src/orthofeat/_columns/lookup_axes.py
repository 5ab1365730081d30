"""The axes of a lookup, each of which turns the values of one column into integer keys."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from orthofeat._columns.column import Column
from orthofeat._core.arrays import Array
from orthofeat._data.cells import INEXACT

GAP_KEY, NO_KEY = -1, -2  # the keys of a gap, and of a value that has no entry
# The combinations of a lookup's keys are numbered in float64, which is exact up to here.
MOST_COMBINATIONS = 2**53
# A distinct value matches within this share of its size, so that float32 may have rounded it.
_ROUNDING = 2.0**-23


class Axis(NamedTuple):
    """How a lookup turns one column into keys: by the interval that a value or label code is in."""

    source: int
    period: float | str | None  # of a column that wraps around, whose phase is then the value
    edges: Array  # each begins an interval
    keys: Array  # of the values below the first edge, and then of each interval

    @classmethod
    def of_bins(cls, source: int, column: Column, edges: Array) -> "Axis":
        return cls(source, column.cycle_period, edges, np.arange(len(edges) + 1))

    @classmethod
    def of_values(cls, source: int, column: Column, values: Array) -> "Axis":
        """An axis with a key for each of some increasing values, and none for any other."""
        room = np.diff(values / 4, prepend=-np.inf, append=np.inf)
        margins = np.minimum(np.minimum(room[:-1], room[1:]), _ROUNDING * np.abs(values))
        is_count = (values == np.round(values)) & (np.abs(values) < INEXACT)
        margins[is_count] = np.minimum(margins[is_count], 0.25)  # the next one is another value
        with np.errstate(over="ignore"):
            edges = np.column_stack([values - margins, np.nextafter(values + margins, np.inf)])
        keys = np.full(edges.size + 1, NO_KEY)
        keys[1::2] = np.arange(len(values))
        return cls(source, column.cycle_period, edges.ravel(), keys)

    @classmethod
    def of_labels(cls, source: int, keys: Array) -> "Axis":
        """An axis on which the label with code k has the key ``keys[k]``."""
        return cls(source, None, np.arange(len(keys)) - 0.5, np.append(NO_KEY, keys))

    @property
    def size(self) -> int:
        """The number of its keys, with `GAP_KEY` and `NO_KEY`."""
        return max(int(self.keys.max()), GAP_KEY) + 1 - NO_KEY

    def keys_of(self, values: Array) -> Array:
        keys = self.keys.take(np.searchsorted(self.edges, values, side="right"))
        keys[np.isnan(values)] = GAP_KEY
        return np.asarray(keys)


def middles_of(edges: Array) -> Array:
    """The values that `Axis.of_values` put these edges around."""
    lows, highs = edges[::2], np.nextafter(edges[1::2], -np.inf)
    return np.asarray(lows + (highs - lows) / 2)


def combination_numbers(axes: Sequence[Axis], entries: Array) -> Array:
    """One whole number for each row of keys."""
    numbers = np.zeros(len(entries))
    for axis, keys in zip(axes, entries.T, strict=True):
        numbers = numbers * axis.size + (keys - NO_KEY)
    return numbers


def entries_of(axes: Sequence[Axis], numbers: Array) -> Array:
    """The inverse of `combination_numbers`."""
    keys = np.unravel_index(numbers.astype(np.int64), [axis.size for axis in axes])
    return (np.column_stack(keys) + NO_KEY).astype(np.int32)
