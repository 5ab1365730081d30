"""How much evidence the rows of a sample hold: copies count once, and weights have no unit."""

from itertools import chain
from typing import NamedTuple

import numpy as np

from orthofeat._core.arrays import TINY, Array
from orthofeat._core.hashing import with_values_mixed_in
from orthofeat._data.rows import Part, select_rows
from orthofeat._data.table import Table
from orthofeat._search.sampling import Drawn
from orthofeat._search.settings import SearchSettings


class Counted(NamedTuple):
    """The rows of a sample, with copies merged and weights normalised."""

    part: Part[Table]  # the rows, with the weights that the search uses
    numbers: Array  # each row's number in the whole table
    own_weights: Array  # the original weight of each row and its copies, as in the final fit
    total_weight: float  # the total weight of the whole table, estimated from the sample
    is_complete: bool  # whether every row of positive weight, or a copy of it, is in the sample
    are_counts: bool  # whether a weight is a number of independent rows
    # If most distinct inputs had copies that were merged, this is their number, and otherwise 0.
    n_copied: int


def _repeats_by_chance(
    part: Part[Table], n_inputs: int, first: Array, settings: SearchSettings
) -> Array:
    """Return whether each distinct row's values are so common that it would repeat by chance.

    `first` holds the index of each distinct row. The test is on the number of other rows that would
    equal it if the columns and the target were independent. If most rows are that common, all are
    taken to be.
    """
    log_expected = np.full(len(first), np.log(len(first)))
    for values in (*map(part.X.column, range(n_inputs)), part.y):
        _, codes, counts = np.unique(values[first], return_inverse=True, return_counts=True)
        log_expected += np.log((counts - 1) / len(first) + TINY)[codes]
    is_common = log_expected > np.log(settings.crowded_grid)
    return np.asarray(is_common | (is_common.mean() > 0.5))


def _are_copies(disagree: Array, share: float, settings: SearchSettings) -> bool:
    """Return whether sets of equal inputs, which hold a `share` of the rows, are mostly copies.

    `disagree` says for each set whether its targets differ. A few tied values can agree without
    being copies, so one more disagreement is assumed wherever merging would lose many rows.
    """
    doubt = 1 / len(disagree) if share > settings.disagreement else 0
    return bool(disagree.mean() + doubt < settings.disagreement)


def count_rows(drawn: Drawn, n_inputs: int, has_classes: bool, settings: SearchSettings) -> Counted:
    """Merge the copies among the drawn rows, and scale the rows' weights to a mean of 1.

    Weights keep their scale if they look like counts of independent rows. That is when they are
    whole numbers, no rows are identical, and most of the weight is on inputs seen with several
    classes.
    """
    part, numbers, chances = drawn
    keys = np.zeros(len(part.y), np.uint64) if part.groups is None else part.groups
    for values in chain(
        map(part.X.column, range(n_inputs)), () if part.offset is None else part.offset.T
    ):
        keys = with_values_mixed_in(keys, values)
    _, inputs, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    own, are_counts = part.each_weight(), False
    first = codes = np.arange(len(own))
    if len(sizes) < len(own):
        _, first, codes = np.unique(
            with_values_mixed_in(keys, part.y), return_index=True, return_inverse=True
        )
    # `disagree` says, for each set of rows with the same inputs, whether their targets differ.
    disagree = np.bincount(inputs[first]) > 1
    if len(first) == len(own):
        are_whole = np.array_equal(own, np.floor(own))
        are_counts = has_classes and are_whole and own[disagree[inputs]].sum() > own.sum() / 2
    elif _are_copies(disagree[sizes > 1], sizes[sizes > 1].sum() / len(own), settings):
        is_separate = _repeats_by_chance(part, n_inputs, first, settings)[codes]
        kept, merged = np.unique(
            np.where(is_separate, np.arange(len(own)), first[codes]), return_inverse=True
        )
        part, numbers, chances = select_rows(part, kept), numbers[kept], chances[kept]
        own = np.bincount(merged, own)
    weights = own / chances
    total = float(weights.sum())
    weights = weights / (np.mean(1 / chances) if are_counts else weights.mean())
    is_even = not are_counts and weights.min() == weights.max()
    part = part._replace(weights=None if is_even else weights, start=0)
    is_mostly_copies = len(own) < len(codes) and np.mean(sizes > 1) > 0.5
    is_complete, n_copied = bool(chances.min() == 1), len(sizes) if is_mostly_copies else 0
    return Counted(part, numbers, own, total, is_complete, bool(are_counts), n_copied)
