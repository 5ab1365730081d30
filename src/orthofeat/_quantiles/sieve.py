"""The layout of the bins of the kernel's `Sieve`, chosen so that each bin holds few values.

A float's key is an integer that sorts in the same order. Bins of equal width in keys are evenly
spaced within an octave, and logarithmically spaced across octaves. A sieve is a sequence of levels,
each of which cuts bins of the level before it into pieces. The layout affects only the amount of
work, not the result.
"""

from typing import TypeAlias

import numpy as np

from orthofeat._core.arrays import Array, Vector
from orthofeat._kernels import Sieve

Levels: TypeAlias = tuple[Array, ...]

# The approximate size of the sample that guides the layout of bins. A larger sample gives more even
# bins, but takes longer to sort and to send.
SAMPLE_SIZE = 4096
# The number of bins that a sieve aims for. More bins leave fewer values to gather, but cause cache
# misses and are more data for a worker to send.
N_BINS = 24_000
# Shifting a key right by this many bits, those of the mantissa, gives its octave.
_OCTAVE_SHIFT = 52
# A coarse level cuts a bin into about 2^6 pieces. The first level has at least one piece per octave
# if no more than about `_MOST_OCTAVES` octaves hold values.
_COARSE_BITS = 6
_MOST_OCTAVES = 256
# The most levels between the first and the last. They separate clusters and ties, and each costs a
# little time per value.
_COARSE_LEVELS = 4
# The fewest pieces to ask for when a bin is refined, so that each split makes progress however many
# bins divide the budget.
_FEWEST_PIECES = 16


def sample_of(column: Vector, weights: Array | None, n_values: int) -> Array:
    """Return about `SAMPLE_SIZE` of a column's `n_values` values, from evenly spaced rows."""
    # The step is odd, since a table's rows often repeat with an even period.
    rows = slice(None, None, max(n_values // SAMPLE_SIZE, 1) | 1)
    sample = np.array(column[rows], np.float64)
    is_kept = ~np.isnan(sample)
    kept: Array = sample[is_kept if weights is None else is_kept & (weights[rows] > 0)]
    return kept


def keys_of(values: Array) -> Array:
    """Return the int64 keys of float64 `values`, which sort in the same order."""
    bits = values.view(np.int64)
    return np.where(bits < 0, np.iinfo(np.int64).min - bits, bits)


def values_of(keys: Array) -> Array:
    """Return the float64 values of `keys`. This is the inverse of `keys_of`."""
    return np.where(keys < 0, np.iinfo(np.int64).min - keys, keys).view(np.float64)


def _spans(lows: Array, highs: Array) -> Array:
    """Return ``highs - lows`` as uint64, since a difference of keys may not fit in int64."""
    spans: Array = highs.astype(np.uint64) - lows.astype(np.uint64)
    return spans


def _level(n_bins: int, bins: Array, lows: Array, highs: Array, pieces: Array | int) -> Array:
    """Return a level that cuts each of `bins` into at most `pieces`, from its low to high key.

    Keys below or above that range get an extra piece each, and the other bins stay whole. The level
    has a row for each of the `n_bins` bins: the key at which its pieces start, the base-2 logarithm
    of their width, and their number.
    """
    spans = _spans(lows, highs)
    shifts = np.maximum(np.frexp(spans / np.minimum(pieces, 1 << 15))[1], 0)
    level = np.zeros((n_bins, 3), np.int64)
    level[:, 2] = 1
    # The piece below the low key starts a step earlier, unless that would overflow.
    steps = np.int64(1) << shifts.astype(np.int64)
    level[bins, 0] = np.where(lows - steps < lows, lows - steps, lows)
    level[bins, 1], level[bins, 2] = shifts, (spans >> shifts.astype(np.uint64)) + 3
    return level


def _n_bins(levels: Levels) -> int:
    return int(levels[-1][:, 2].sum()) if levels else 1


def refined_levels(levels: Levels, bins: Array, lows: Array, highs: Array, counts: Array) -> Levels:
    """Return `levels` with one more level, which splits `bins` into about `N_BINS` pieces in all.

    The bins hold `counts` values, from `lows` to `highs`, and get pieces in proportion to their
    counts.
    """
    pieces = np.maximum(counts * (N_BINS / counts.sum()), _FEWEST_PIECES)
    return (*levels, _level(_n_bins(levels), bins, keys_of(lows), keys_of(highs), pieces))


def initial_levels(sample: Array) -> Levels:
    """Return the levels of about `N_BINS` bins, each with an equal fraction of the sample.

    `sample` must be sorted. Values beyond its ends share one bin at either end.
    """
    keys = keys_of(sample)
    pieces = 1 << _COARSE_BITS
    if np.count_nonzero(np.diff(keys >> _OCTAVE_SHIFT)) <= _MOST_OCTAVES:
        pieces = max(pieces, int(keys[-1] >> _OCTAVE_SHIFT) - int(keys[0] >> _OCTAVE_SHIFT) + 1)
    levels: Levels = (_level(1, np.zeros(1, np.intp), keys[:1], keys[-1:], pieces),)

    spacings, bins = _spans(keys[:-1], keys[1:]), np.empty(len(sample), np.int64)
    for depth in range(_COARSE_LEVELS + 1):
        Sieve(levels).bins_of(sample, bins)
        starts = np.flatnonzero(np.append(True, bins[1:] != bins[:-1]))
        counts = np.diff(starts, append=len(sample))
        lows, highs = keys[starts], keys[starts + counts - 1]
        # A bin is clustered if many spacings between its values are far below their mean. For a
        # smooth density only one in 64 is. A bin of one distinct value will be isolated exactly.
        close = spacings < np.repeat(_spans(lows, highs) / (64 * counts), counts)[:-1]
        n_close = np.add.reduceat(np.append(close, False), starts, dtype=np.intp)
        clustered = n_close > np.maximum(counts / 8, 6)
        if depth == _COARSE_LEVELS or not clustered.any():
            break
        found = bins[starts[clustered]], lows[clustered], highs[clustered]
        levels += (_level(_n_bins(levels), *found, 1 << _COARSE_BITS),)
    final_pieces = np.maximum(counts * (N_BINS / len(sample)), 1)
    return (*levels, _level(_n_bins(levels), bins[starts], lows, highs, final_pieces))
