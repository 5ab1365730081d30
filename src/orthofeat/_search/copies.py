"""How much evidence the rows of a sample hold: copies count once, and weights have no unit."""

from typing import NamedTuple

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._data.rows import Part, select_rows
from orthofeat._data.table import Table
from orthofeat._search.sampling import Drawn
from orthofeat._search.settings import SearchSettings

_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Counted(NamedTuple):
    """The rows of a sample, with copies merged and weights normalised."""

    part: Part[Table]  # the rows, with the weights that the search uses
    numbers: Array  # each row's number in the whole table
    own_weights: Array  # the original weight of each row and its copies, as in the final fit
    total_weight: float  # the total weight of the whole table, estimated from the sample
    is_complete: bool  # whether every row of positive weight, or a copy of it, is in the sample
    are_counts: bool  # whether a weight is a number of independent rows


def _hashed(keys: Array, values: Array) -> Array:
    """Mix one column's values into the rows' hashes. All NaNs hash alike, and so do 0 and -0."""
    bits = np.where(values == values, values + 0.0, np.inf).astype(np.float64).view(np.uint64)
    mixed = (keys ^ bits ^ (bits >> np.uint64(32))) * _MIXER
    return np.asarray(mixed ^ (mixed >> np.uint64(29)))


def _repeat_by_chance(
    part: Part[Table], n_inputs: int, first: Array, settings: SearchSettings
) -> bool:
    """Return whether the rows take so few values that identical rows would occur by chance.

    `first` holds the index of each distinct row. The test is on the number of times that a typical
    row would occur if the columns and the target were independent.
    """
    log_expected = np.full(len(first), np.log(len(first)))
    for values in (*map(part.X.column, range(n_inputs)), part.y):
        _, codes, counts = np.unique(values[first], return_inverse=True, return_counts=True)
        log_expected += np.log(counts / len(first))[codes]
    return bool(np.median(log_expected) > np.log(settings.crowded_grid))


def count_rows(drawn: Drawn, n_inputs: int, has_classes: bool, settings: SearchSettings) -> Counted:
    """Merge the copies among the drawn rows, and scale the rows' weights to a mean of 1.

    Weights keep their scale if they look like counts of independent rows. That is when they are
    whole numbers, no rows are identical, and most of the weight is on inputs seen with several
    classes.
    """
    part, numbers, chances = drawn
    keys = np.zeros(len(part.y), np.uint64)
    for j in range(n_inputs):
        keys = _hashed(keys, part.X.column(j))
    _, inputs, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    own, are_counts = part.each_weight(), False
    first = codes = np.arange(len(own))
    if len(sizes) < len(own):
        _, first, codes = np.unique(_hashed(keys, part.y), return_index=True, return_inverse=True)
    # `disagree` says, for each set of rows with the same inputs, whether their targets differ.
    disagree = np.bincount(inputs[first]) > 1
    if len(first) == len(own):
        are_whole = np.array_equal(own, np.floor(own))
        are_counts = has_classes and are_whole and own[disagree[inputs]].sum() > own.sum() / 2
    elif disagree[sizes > 1].mean() < settings.disagreement and not _repeat_by_chance(
        part, n_inputs, first, settings
    ):
        order = np.argsort(first)
        kept, own = first[order], np.bincount(codes, own)[order]
        part, numbers, chances = select_rows(part, kept), numbers[kept], chances[kept]
    weights = own / chances
    total = float(weights.sum())
    weights = weights / (np.mean(1 / chances) if are_counts else weights.mean())
    is_even = not are_counts and weights.min() == weights.max()
    part = Part(part.X, part.y, None if is_even else weights)
    return Counted(part, numbers, own, total, bool(chances.min() == 1), bool(are_counts))
