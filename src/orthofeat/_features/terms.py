"""The list of output features: what each is made of, and what it is called."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from orthofeat._core.arrays import Array, allocate
from orthofeat._core.limits import MAX_DEGREE, MAX_TERMS, too_many_terms
from orthofeat._features.categories import category_name
from orthofeat._features.columns import Column
from orthofeat._features.divisors import formula
from orthofeat._features.interactions import Interaction, Tensor
from orthofeat._features.settings import ColumnIndex, Setting

# The numbers are pickled.
KINDS = ("bias", "polynomial", "linear", "missing", "category")
BIAS, POLYNOMIAL, LINEAR, MISSING, CATEGORY = range(len(KINDS))
NO_COLUMN = -1


class Terms(NamedTuple):
    """A row for each output. Its fields are pickled, so they belong to the pickle format."""

    kinds: Array
    columns: Array  # of each factor, then NO_COLUMN
    degrees: Array  # of each factor; for a category, its code
    scales: Array

    @property
    def size(self) -> int:
        return len(self.kinds)

    @property
    def n_factors(self) -> Array:
        counts: Array = np.count_nonzero(self.columns != NO_COLUMN, axis=1)
        return counts

    def take(self, rows: Array) -> "Terms":
        return Terms(*(array[rows] for array in self))

    def degree_matrix(self, n_columns: int) -> Array:
        matrix = allocate((self.size, n_columns), np.dtype(np.intp), why=" for degrees_")
        matrix[:] = 0
        rows, factors = np.nonzero(self.columns != NO_COLUMN)
        degrees = np.where(self.kinds[rows] == POLYNOMIAL, self.degrees[rows, factors], 1)
        matrix[rows, self.columns[rows, factors]] = degrees
        return matrix

    def names(self, columns: Sequence[Column], inputs: Sequence[str]) -> Array:
        suffixes = [
            "" if column.divisor is None else "/" + formula(column.divisor, name)
            for column, name in zip(columns, inputs, strict=True)
        ]
        names = []
        for kind, js, degrees in zip(*(array.tolist() for array in self[:3]), strict=True):
            j = js[0]
            if kind == POLYNOMIAL:
                factors = zip(js, degrees, strict=True)
                name = " ".join(f"P{k}({inputs[i]}){suffixes[i]}" for i, k in factors if i >= 0)
            elif kind == CATEGORY:
                name = f"{inputs[j]}={category_name((columns[j].categories or [])[degrees[0]])}"
            else:
                name = "1" if kind == BIAS else f"{KINDS[kind]}({inputs[j]})"
            names.append(name)
        return np.array(names, dtype=object)


def term_block(kind: int, columns: Any, degrees: Any, penalty: float) -> Terms:
    degrees = np.asarray(degrees, np.int32)
    degrees = degrees[:, None] if degrees.ndim == 1 else degrees
    return Terms(
        np.full(len(degrees), kind, np.int8),
        np.full(degrees.shape, columns, np.int32),
        degrees,
        np.full(len(degrees), penalty**-0.5),
    )


def concatenate(blocks: Sequence[Terms]) -> Terms:
    size = sum(block.size for block in blocks)
    width = max(block.columns.shape[1] for block in blocks)
    columns, degrees = (
        np.full((size, width), NO_COLUMN, np.int32),
        np.zeros((size, width), np.int32),
    )
    start = 0
    for block in blocks:
        where = np.s_[start : start + block.size, : block.columns.shape[1]]
        columns[where], degrees[where] = block.columns, block.degrees
        start += block.size
    kinds, _, _, scales = zip(*blocks, strict=True)
    return Terms(np.concatenate(kinds), columns, degrees, np.concatenate(scales))


def _first_of_each(terms: Terms) -> Terms:
    """Drop terms that repeat an earlier one, whatever the order of their factors."""
    keys = np.sort(terms.columns.astype(np.int64) << 32 | terms.degrees, axis=1)
    order = np.lexsort(keys.T)
    keys = keys[order]
    is_first = np.ones(terms.size, bool)
    is_first[1:] = (keys[1:] != keys[:-1]).any(axis=1)
    return terms.take(np.sort(order[is_first]))


def check_size(
    main: int, interactions: Sequence[Interaction], index: ColumnIndex, caps: Array | None = None
) -> None:
    """Refuse a request that is sure to be too large, without listing its terms.

    `caps` holds a degree that each column is known to reach. By default none has a limit.
    """
    caps = np.full(len(index.names), MAX_DEGREE) if caps is None else caps
    # Entries may overlap, but tensors of different columns never do.
    tensors: dict[frozenset[int], int] = {}
    largest = 0
    for entry in interactions:
        count = entry._fewest(index, caps)
        if count > MAX_TERMS:
            most = count if isinstance(entry, Tensor) else entry._count(index)
            raise too_many_terms(most, entry, at_most=most > count)
        largest = max(largest, count)
        if isinstance(entry, Tensor):
            columns = frozenset(entry._degrees(index))
            tensors[columns] = max(tensors.get(columns, 0), count)
    total = main + max(largest, sum(tensors.values()))
    if total > MAX_TERMS:
        raise too_many_terms(total, "This request")


def list_terms(
    columns: Sequence[Column],
    settings: Sequence[Setting],
    interactions: Sequence[Interaction],
    index: ColumnIndex,
    include_bias: bool,
    include_linear: bool,
    indicate_gaps: bool,
) -> Terms:
    """The bias, then a block for each column, then the interactions."""
    caps = np.array([column.max_degree for column in columns])
    main_degrees = [
        min(setting.degree, cap) if column.categories is None else 0
        for column, setting, cap in zip(columns, settings, caps.tolist(), strict=True)
    ]
    check_size(sum(main_degrees), interactions, index, caps)

    blocks = [term_block(BIAS, NO_COLUMN, [0] * include_bias, 1.0)]
    for j, (column, setting) in enumerate(zip(columns, settings, strict=True)):
        if column.categories is not None:
            blocks.append(
                term_block(CATEGORY, j, np.arange(len(column.categories)), setting.penalty)
            )
        else:
            degrees = np.arange(column.divisor is None, main_degrees[j] + 1)
            blocks.append(term_block(POLYNOMIAL, j, degrees, setting.penalty))
            if include_linear:
                blocks.append(term_block(LINEAR, j, [1], setting.penalty))
        if indicate_gaps and column.has_gaps:
            blocks.append(term_block(MISSING, j, [1], setting.penalty))

    main = sum(block.size for block in blocks)
    products = [term_block(POLYNOMIAL, NO_COLUMN, [], 1.0)]
    for entry in interactions:
        products += [
            term_block(POLYNOMIAL, *block, entry.penalty) for block in entry._terms(index, caps)
        ]
        if main + sum(block.size for block in products) > MAX_TERMS:
            products = [_first_of_each(concatenate(products))]
            check_size(main + products[0].size, [], index)
    if len(interactions) > 1:
        products = [_first_of_each(concatenate(products))]
    return concatenate(blocks + products)
