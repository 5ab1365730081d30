"""Laying out the bins of the kernel's `Sieve`, so that each holds few of a column's values.

A float's key is an integer in the same order. Bins that are even in the keys are even
within an octave, and logarithmic across octaves. The layout changes only the work.
"""

from typing import TypeAlias

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._kernels import Sieve

Levels: TypeAlias = tuple[Array, ...]

_OCTAVE = 52  # bits of a key
# A first level has about 2^6 bins, or one for each octave if few of those hold values.
_COARSE_BITS = 6
_MOST_OCTAVES = 256
# Levels that set clusters and ties apart before the last, each for a little time per value.
_COARSE_LEVELS = 4
# Each split must make progress, however many bins share the budget.
_FEWEST_PIECES = 16


def keys_of(values: Array) -> Array:
    bits = values.view(np.int64)
    return np.where(bits < 0, np.iinfo(np.int64).min - bits, bits)


def values_of(keys: Array) -> Array:
    return np.where(keys < 0, np.iinfo(np.int64).min - keys, keys).view(np.float64)


def _spans(lows: Array, highs: Array) -> Array:
    spans: Array = highs.astype(np.uint64) - lows.astype(np.uint64)  # may not fit in int64
    return spans


def _level(n_bins: int, bins: Array, lows: Array, highs: Array, pieces: Array | int) -> Array:
    """Cut each of `bins` into at most `pieces` from its low key to its high one.

    What lies below or above them gets a piece of its own. Other bins stay whole.
    """
    spans = _spans(lows, highs)
    shifts = np.maximum(np.frexp(spans / np.minimum(pieces, 1 << 15))[1], 0)
    level = np.zeros((n_bins, 3), np.int64)
    level[:, 2] = 1
    # The piece below the low key starts a step earlier, unless that would wrap.
    steps = np.int64(1) << shifts.astype(np.int64)
    level[bins, 0] = np.where(lows - steps < lows, lows - steps, lows)
    level[bins, 1], level[bins, 2] = shifts, (spans >> shifts.astype(np.uint64)) + 3
    return level


def _n_bins(levels: Levels) -> int:
    return int(levels[-1][:, 2].sum()) if levels else 1


def refined(
    levels: Levels, bins: Array, lows: Array, highs: Array, counts: Array, budget: int
) -> Levels:
    """With the `bins` that hold values from `lows` to `highs` split into `budget` or so."""
    pieces = np.maximum(counts * (budget / counts.sum()), _FEWEST_PIECES)
    return (*levels, _level(_n_bins(levels), bins, keys_of(lows), keys_of(highs), pieces))


def guessed(sample: Array, budget: int) -> Levels:
    """About `budget` bins that would each hold as many values, if all were like the sample.

    That is sorted, and has the column's two ends.
    """
    keys = keys_of(sample)
    pieces = 1 << _COARSE_BITS
    if np.count_nonzero(np.diff(keys >> _OCTAVE)) <= _MOST_OCTAVES:
        pieces = max(pieces, int(keys[-1] >> _OCTAVE) - int(keys[0] >> _OCTAVE) + 1)
    levels: Levels = (_level(1, np.zeros(1, np.intp), keys[:1], keys[-1:], pieces),)

    gaps, bins = _spans(keys[:-1], keys[1:]), np.empty(len(sample), np.int64)
    for depth in range(_COARSE_LEVELS + 1):
        Sieve(levels).bins_of(sample, bins)
        starts = np.flatnonzero(np.append(True, bins[1:] != bins[:-1]))
        counts = np.diff(starts, append=len(sample))
        lows, highs = keys[starts], keys[starts + counts - 1]
        # A bin is lumpy if many of its gaps are far below their mean; for a smooth density
        # only one in 64 is. A bin of one value will be set apart exactly.
        close = gaps < np.repeat(_spans(lows, highs) / (64 * counts), counts)[:-1]
        n_close = np.add.reduceat(np.append(close, False), starts, dtype=np.intp)
        lumpy = n_close > np.maximum(counts / 8, 6)
        if depth == _COARSE_LEVELS or not lumpy.any():
            break
        found = bins[starts[lumpy]], lows[lumpy], highs[lumpy]
        levels += (_level(_n_bins(levels), *found, 1 << _COARSE_BITS),)
    shares = np.maximum(counts * (budget / len(sample)), 1)
    return (*levels, _level(_n_bins(levels), bins[starts], lows, highs, shares))
