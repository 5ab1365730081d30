"""The list of output features: what each is made of, and what it is called."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from orthofeat._columns.column import Column
from orthofeat._columns.outputs import BIAS, KINDS, MISSING, POLYNOMIAL
from orthofeat._columns.specs import ColumnSpec
from orthofeat._core.arrays import Array, allocate
from orthofeat._core.limits import MAX_DEGREE, MAX_TERMS, too_many_terms
from orthofeat._data.names import ColumnIndex
from orthofeat._features.interactions import Interaction, Tensor

NO_COLUMN = -1


class Terms(NamedTuple):
    """A row for each output. Its fields are pickled, so they belong to the pickle format."""

    kinds: Array
    columns: Array  # of each factor, then NO_COLUMN
    degrees: (
        Array  # the number of each factor among its column's polynomials; for a category, its code
    )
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

    def true_degrees(self, columns: Sequence[Column]) -> Array:
        """Of each factor. Outputs that are no polynomials count as degree 1."""
        per_degree = np.array([column.per_degree for column in columns])[self.columns]
        return np.where((self.kinds == POLYNOMIAL)[:, None], -(-self.degrees // per_degree), 1)

    def degree_matrix(self, columns: Sequence[Column], index: ColumnIndex) -> Array:
        """A column for each input, in which the degrees of its cycles and gaps add up."""
        matrix = allocate((self.size, index.n_inputs), np.dtype(np.intp), why=" for degrees_")
        matrix[:] = 0
        sources = np.array([index.source(j) for j in range(len(columns))])
        derived = list(filter(index.is_derived, range(len(columns))))
        for js, degrees in zip(self.columns.T, self.true_degrees(columns).T, strict=True):
            rows = np.flatnonzero(js != NO_COLUMN)
            matrix[rows, sources[js[rows]]] += degrees[rows]
            for j in derived:
                matrix[np.ix_(js == j, index.sources(j)[1:])] += degrees[js == j, None]
        return matrix

    def kind_names(self, columns: Sequence[Column]) -> Array:
        """A product is periodic if all its factors are."""
        names: Array = np.array(KINDS, dtype=object)[self.kinds]
        for name in {column.polynomial_kind for column in columns} - set(KINDS):
            is_such = np.array([*(column.polynomial_kind == name for column in columns), True])
            names[(self.kinds == POLYNOMIAL) & is_such[self.columns].all(axis=1)] = name
        return names

    def names(self, columns: Sequence[Column], inputs: Sequence[str]) -> Array:
        names = []
        for kind, js, degrees in zip(*(array.tolist() for array in self[:3]), strict=True):
            factors = [(j, k) for j, k in zip(js, degrees, strict=True) if j != NO_COLUMN]
            parts = [columns[j].term_name(kind, k, inputs[j]) for j, k in factors]
            names.append(" ".join(parts) or "1")
        return np.array(names, dtype=object)

    def identities(self) -> list[tuple[int, ...]]:
        """For each term, a key that ignores its scale and the order of its factors."""
        factors = _factor_keys(self).tolist()
        return [
            (kind, *(key for key in keys if key >= 0))
            for kind, keys in zip(self.kinds.tolist(), factors, strict=True)
        ]


def make_terms(kind: int, columns: Any, degrees: Any, penalty: float) -> Terms:
    degrees = np.asarray(degrees, np.int32)
    degrees = degrees[:, None] if degrees.ndim == 1 else degrees
    return Terms(
        np.full(len(degrees), kind, np.int8),
        np.full(degrees.shape, columns, np.int32),
        degrees,
        np.full(len(degrees), penalty**-0.5),
    )


def _single_terms(blocks: Sequence[tuple[int, int, float, Array]]) -> Terms:
    """Terms of one factor, from blocks that each give a kind, a column, a scale and degrees."""
    kinds, js, scales, degrees = zip(*blocks, strict=True)
    sizes = list(map(len, degrees))
    return Terms(
        np.array(kinds, np.int8).repeat(sizes),
        np.array(js, np.int32).repeat(sizes)[:, None],
        np.concatenate(degrees).astype(np.int32)[:, None],
        np.array(scales).repeat(sizes),
    )


def concatenate_terms(pieces: Sequence[Terms]) -> Terms:
    size = sum(piece.size for piece in pieces)
    width = max(piece.columns.shape[1] for piece in pieces)
    columns, degrees = (
        np.full((size, width), NO_COLUMN, np.int32),
        np.zeros((size, width), np.int32),
    )
    start = 0
    for piece in pieces:
        where = np.s_[start : start + piece.size, : piece.columns.shape[1]]
        columns[where], degrees[where] = piece.columns, piece.degrees
        start += piece.size
    kinds, _, _, scales = zip(*pieces, strict=True)
    return Terms(np.concatenate(kinds), columns, degrees, np.concatenate(scales))


def _factor_keys(terms: Terms) -> Array:
    """Each factor's column and degree as one number, negative for NO_COLUMN; sorted."""
    return np.sort(terms.columns.astype(np.int64) << 32 | terms.degrees, axis=1)


def _first_of_each(terms: Terms) -> Terms:
    """Drop terms that repeat an earlier one, whatever the order of their factors."""
    keys = _factor_keys(terms)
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


def _numbered(
    js: Array, degrees: Array, columns: Sequence[Column], entry: Interaction
) -> tuple[Array, Array]:
    """From terms by degree to all that have those degrees, where a column has several of each."""
    per_degree = np.array([column.per_degree for column in columns])
    if (per_degree == 1).all():
        return js, degrees
    counts = np.array([column.n_polynomials for column in columns])
    for k in range(js.shape[1]):
        first = (degrees[:, k] - 1) * per_degree[js[:, k]]
        repeats = np.minimum(per_degree[js[:, k]], counts[js[:, k]] - first)
        if repeats.sum() > MAX_TERMS:
            raise too_many_terms(int(repeats.sum()), entry)
        rows = np.repeat(np.arange(len(js)), repeats)
        js, degrees = js[rows], degrees[rows]
        degrees[:, k] = (first + repeats - np.cumsum(repeats))[rows] + np.arange(1, len(rows) + 1)
    return js, degrees


def list_terms(
    columns: Sequence[Column],
    specs: Sequence[ColumnSpec],
    interactions: Sequence[Interaction],
    index: ColumnIndex,
    include_bias: bool,
    include_linear: bool,
    indicate_gaps: bool,
) -> Terms:
    """The bias, then each column's own terms, then the interactions."""
    caps = np.array([column.max_degree for column in columns])
    own = [c.own_terms(s.degree, include_linear) for c, s in zip(columns, specs, strict=True)]
    check_size(sum(len(t.degrees) for terms in own for t in terms), interactions, index, caps)

    blocks = [(BIAS, NO_COLUMN, 1.0, np.zeros(int(include_bias), int))]
    order = list(range(len(columns)))
    if index.added:
        order.sort(key=index.output_order)
    for j in order:
        if (penalty := specs[j].penalty) is None:
            continue
        scale = penalty**-0.5
        blocks += [(kind, j, scale, degrees) for kind, degrees in own[j]]
        if indicate_gaps and columns[j].has_gaps:
            blocks.append((MISSING, j, scale, np.ones(1, int)))
    singles = _single_terms(blocks)
    if not interactions:
        return singles

    main = singles.size
    products = [make_terms(POLYNOMIAL, NO_COLUMN, [], 1.0)]
    for entry in interactions:
        products += [
            make_terms(POLYNOMIAL, *_numbered(*piece, columns, entry), entry.penalty)
            for piece in entry._terms(index, caps)
        ]
        if main + sum(piece.size for piece in products) > MAX_TERMS:
            products = [_first_of_each(concatenate_terms(products))]
            check_size(main + products[0].size, [], index)
    if len(interactions) > 1:
        products = [_first_of_each(concatenate_terms(products))]
    return concatenate_terms([singles, *products])
