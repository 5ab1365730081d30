"""Seeded hashes, which make random choices that do not depend on how rows are split into parts."""

import numpy as np

from orthofeat._core.arrays import Array

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def uniform_hash(numbers: Array, seed: int) -> Array:
    """Hash each whole number to a uniform value in [0, 1), by SplitMix64."""
    x = (numbers.astype(np.uint64) + np.uint64(seed << 32)) * _GOLDEN
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x = (x ^ x >> np.uint64(shift)) * np.uint64(factor)
    return np.asarray((x >> np.uint64(11)) * 2.0**-53)


def with_values_mixed_in(hashes: Array, values: Array) -> Array:
    """Mix one column's values into the rows' hashes. All NaNs hash alike, and so do 0 and -0."""
    bits = np.where(values == values, values + 0.0, np.inf).astype(np.float64).view(np.uint64)
    mixed = (hashes ^ bits ^ (bits >> np.uint64(32))) * _GOLDEN
    return np.asarray(mixed ^ (mixed >> np.uint64(29)))


def limited_union(limit: int, *each: Array) -> Array:
    """Return the union of some arrays of whole numbers, or a random subset of `limit` of them.

    The subset is chosen by a hash, so it does not depend on the order of merging.
    """
    numbers = np.unique(np.concatenate(each))
    if len(numbers) > limit:
        numbers = np.sort(numbers[np.argpartition(uniform_hash(numbers, 0), limit)[:limit]])
    return numbers
