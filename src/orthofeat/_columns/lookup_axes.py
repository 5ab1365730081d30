"""The axes of a lookup, each of which turns the values of one column into integer keys."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from orthofeat._columns.column import Column
from orthofeat._core.arrays import Array
from orthofeat._core.limits import N_CROSS_FITS
from orthofeat._data.cells import INEXACT

GAP_KEY, NO_KEY = -1, -2  # the keys of a gap, and of a value that has no entry
# The most combinations of keys in a lookup. They are numbered in float64, which is exact this far.
MOST_COMBINATIONS = 2**53
# A lookup that is learnt leaves room for one more axis, which holds the folds of its training rows.
MOST_LEARNT_COMBINATIONS = MOST_COMBINATIONS // (N_CROSS_FITS - NO_KEY)
# The relative tolerance for matching a listed value, which allows for rounding to float32.
_ROUNDING = 2.0**-23


class Axis(NamedTuple):
    """A step function that gives a key to each interval of one column's values or codes."""

    source: int  # the number of the column
    period: float | str | None  # the period of a periodic column, whose edges are then phases
    edges: Array  # the inclusive lower end of each interval
    keys: Array  # the key of the values below the first edge, and then the key of each interval

    @classmethod
    def of_bins(cls, source: int, column: Column, edges: Array) -> "Axis":
        """Return an axis with the keys 0 to ``len(edges)`` for the bins that `edges` separate."""
        return cls(source, column.cycle_period, edges, np.arange(len(edges) + 1))

    @classmethod
    def of_values(cls, source: int, column: Column, values: Array) -> "Axis":
        """Return an axis with a key for each of the increasing `values`, and `NO_KEY` elsewhere.

        Each value gets a narrow interval around it, so that it still matches after rounding.
        """
        quarter_spacing = np.diff(values / 4, prepend=-np.inf, append=np.inf)
        margins = np.minimum(
            np.minimum(quarter_spacing[:-1], quarter_spacing[1:]), _ROUNDING * np.abs(values)
        )
        is_integer = (values == np.round(values)) & (np.abs(values) < INEXACT)
        margins[is_integer] = np.minimum(margins[is_integer], 0.25)  # never match the next integer
        with np.errstate(over="ignore"):
            edges = np.column_stack([values - margins, np.nextafter(values + margins, np.inf)])
        keys = np.full(edges.size + 1, NO_KEY)
        keys[1::2] = np.arange(len(values))
        return cls(source, column.cycle_period, edges.ravel(), keys)

    @classmethod
    def of_labels(cls, source: int, keys: Array) -> "Axis":
        """Return an axis on which the label with code k has the key ``keys[k]``."""
        return cls(source, None, np.arange(len(keys)) - 0.5, np.append(NO_KEY, keys))

    @property
    def size(self) -> int:
        """The number of keys on the axis, including `GAP_KEY` and `NO_KEY`."""
        return max(int(self.keys.max()), GAP_KEY) + 1 - NO_KEY

    def keys_of(self, values: Array) -> Array:
        keys = self.keys.take(np.searchsorted(self.edges, values, side="right"))
        keys[np.isnan(values)] = GAP_KEY
        return np.asarray(keys)


def middles_of(edges: Array) -> Array:
    """Return the values around which `Axis.of_values` placed `edges`."""
    lows, highs = edges[::2], np.nextafter(edges[1::2], -np.inf)
    return np.asarray(lows + (highs - lows) / 2)


def combination_numbers(axes: Sequence[Axis], entries: Array) -> Array:
    """Return one integer, as float64, for each row of keys: the keys read as mixed-radix digits."""
    numbers = np.zeros(len(entries))
    for axis, keys in zip(axes, entries.T, strict=True):
        numbers = numbers * axis.size + (keys - NO_KEY)
    return numbers


def entries_of(axes: Sequence[Axis], numbers: Array) -> Array:
    """Return the row of keys for each of `numbers`. This inverts `combination_numbers`."""
    keys = np.unravel_index(numbers.astype(np.int64), [axis.size for axis in axes])
    return (np.column_stack(keys) + NO_KEY).astype(np.int32)
