"""How much evidence the rows of a sample are: copies count once, and weights have no unit."""

from typing import NamedTuple

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._data.rows import Part, select_rows
from orthofeat._data.table import Table
from orthofeat._search.settings import Settings

_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Counted(NamedTuple):
    part: Part[Table]
    scale: float  # its weights are the user's times this
    are_counts: bool  # whether a weight is a number of independent rows


def _hashed(keys: Array, values: Array) -> Array:
    bits = np.where(values == values, values + 0.0, np.inf).astype(np.float64).view(np.uint64)
    mixed = (keys ^ bits ^ (bits >> np.uint64(32))) * _MIXER
    return np.asarray(mixed ^ (mixed >> np.uint64(29)))


def _repeat_by_chance(part: Part[Table], n_inputs: int, first: Array, settings: Settings) -> bool:
    """Whether the distinct rows fill enough of the grid of their values to meet by themselves."""
    chances = np.full(len(first), np.log(len(first)))
    for values in (*map(part.X.column, range(n_inputs)), part.y):
        _, codes, counts = np.unique(values[first], return_inverse=True, return_counts=True)
        chances += np.log(counts / len(first))[codes]
    return bool(np.median(chances) > np.log(settings.crowded_grid))


def count_rows(part: Part[Table], n_inputs: int, has_classes: bool, settings: Settings) -> Counted:
    """`part` has only rows of positive weight."""
    keys = np.zeros(len(part.y), np.uint64)
    for j in range(n_inputs):
        keys = _hashed(keys, part.X.column(j))
    _, cells, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    _, first, codes = np.unique(_hashed(keys, part.y), return_index=True, return_inverse=True)
    # For each set of rows with the same X: whether their targets differ.
    disagree = np.bincount(cells[first]) > 1
    weights = part.each_weight()
    if len(first) == len(weights):
        are_whole = np.array_equal(weights, np.floor(weights))
        if has_classes and are_whole and weights[disagree[cells]].sum() > weights.sum() / 2:
            return Counted(part, 1.0, True)
    elif disagree[sizes > 1].mean() < settings.disagreement and not _repeat_by_chance(
        part, n_inputs, first, settings
    ):
        order = np.argsort(first)
        part, weights = select_rows(part, first[order]), np.bincount(codes, weights)[order]
    scale = float(1 / weights.mean())
    is_even = weights.min() == weights.max()
    return Counted(part._replace(weights=None if is_even else weights * scale), scale, False)
