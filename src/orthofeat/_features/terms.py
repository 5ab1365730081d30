"""The list of output features: the factors that each is made of, and its name."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from orthofeat._columns.column import Column
from orthofeat._columns.outputs import BIAS, CATEGORY, KINDS, LINEAR, MISSING, POLYNOMIAL
from orthofeat._columns.specs import ColumnSpec
from orthofeat._core.arrays import Array, allocate
from orthofeat._core.limits import MAX_DEGREE, MAX_TERMS, too_many_terms
from orthofeat._data.names import ColumnIndex
from orthofeat._features.interactions import Interaction, Tensor

NO_COLUMN = -1


class Terms(NamedTuple):
    """The outputs of a plan, as arrays with a row for each output.

    An output is its scale times a product of factors, each from a different column. The fields are
    pickled, so they belong to the pickle format.
    """

    kinds: Array  # the kind of each output, such as POLYNOMIAL
    columns: Array  # the column of each factor, padded on the right with NO_COLUMN
    degrees: Array  # each factor's number among its column's polynomials, or a category's code
    scales: Array  # the constant that multiplies each output

    @property
    def size(self) -> int:
        return len(self.kinds)

    @property
    def n_factors(self) -> Array:
        counts: Array = (self.columns != NO_COLUMN).sum(axis=1)
        return counts

    def take(self, rows: Array) -> "Terms":
        return Terms(*(array[rows] for array in self))

    def true_degrees(self, columns: Sequence[Column]) -> Array:
        """Return the degree of each factor. Outputs that are not polynomials count as degree 1.

        The result differs from `degrees` where a column has several polynomials of each degree, as
        a periodic column does.
        """
        per_degree = np.array([column.per_degree for column in columns])[self.columns]
        return np.where((self.kinds == POLYNOMIAL)[:, None], -(-self.degrees // per_degree), 1)

    def degree_matrix(self, columns: Sequence[Column], index: ColumnIndex) -> Array:
        """Return the degree of each output in each input, for ``degrees_``.

        The degree of an added column is added to that of every input that it is made of.
        """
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
        """Return the name of each output's kind. A product is periodic if all its factors are."""
        names: Array = np.array(KINDS, dtype=object)[self.kinds]
        for name in {column.polynomial_kind for column in columns} - set(KINDS):
            has_kind = np.array([*(column.polynomial_kind == name for column in columns), True])
            names[(self.kinds == POLYNOMIAL) & has_kind[self.columns].all(axis=1)] = name
        return names

    def names(self, columns: Sequence[Column], inputs: Sequence[str]) -> Array:
        """Return the name of each output, given the name of each column in `inputs`."""
        names = []
        for kind, js, degrees in zip(*(array.tolist() for array in self[:3]), strict=True):
            factors = [(j, k) for j, k in zip(js, degrees, strict=True) if j != NO_COLUMN]
            parts = [columns[j].term_name(kind, k, inputs[j]) for j, k in factors]
            names.append(" ".join(parts) or "1")
        return np.array(names, dtype=object)

    def identities(self) -> list[tuple[Any, ...]]:
        """Return a key for each term: its kind, and the sorted (column, degree) of each factor."""
        rows = zip(*(array.tolist() for array in self[:3]), strict=True)
        return [
            (kind, *sorted(pair for pair in zip(js, degrees, strict=True) if pair[0] != NO_COLUMN))
            for kind, js, degrees in rows
        ]


def make_terms(kind: int, columns: Any, degrees: Any, penalty: float) -> Terms:
    """Return terms of one kind, each scaled by ``penalty ** -0.5``.

    `degrees` has a row for each term, or is a vector for terms of one factor. `columns` is
    broadcast to that matrix.
    """
    degrees = np.asarray(degrees, np.int32)
    degrees = degrees[:, None] if degrees.ndim == 1 else degrees
    return Terms(
        np.full(len(degrees), kind, np.int8),
        np.full(degrees.shape, columns, np.int32),
        degrees,
        np.full(len(degrees), penalty**-0.5),
    )


def _single_terms(blocks: Sequence[tuple[int, int, float, Array]]) -> Terms:
    """Return terms of one factor each, from tuples of a kind, a column, a scale and degrees."""
    kinds, js, scales, degrees = zip(*blocks, strict=True)
    sizes = list(map(len, degrees))
    return Terms(
        np.array(kinds, np.int8).repeat(sizes),
        np.array(js, np.int32).repeat(sizes)[:, None],
        np.concatenate(degrees).astype(np.int32)[:, None],
        np.array(scales).repeat(sizes),
    )


def concatenate_terms(pieces: Sequence[Terms]) -> Terms:
    """Join lists of terms in order, padding those with fewer factors with NO_COLUMN."""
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
    """Return each factor's column and degree as one integer, sorted within each term.

    The key is negative for NO_COLUMN.
    """
    return np.sort(terms.columns.astype(np.int64) << 32 | terms.degrees, axis=1)


def _drop_duplicates(terms: Terms) -> Terms:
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
    """Raise if a request is certain to exceed MAX_TERMS, without listing its terms.

    `main` is the number of terms outside the interactions. `caps` holds a degree that each column
    is known to reach. By default no column has a limit.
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


def _expand_degrees(
    js: Array, degrees: Array, columns: Sequence[Column], entry: Interaction
) -> tuple[Array, Array]:
    """Convert terms given by degree to terms given by the numbers of their polynomials.

    A periodic column has several polynomials of each degree, so one term becomes a term for every
    combination of them. `js` holds each factor's column, and `entry` is named in the error if there
    are too many terms.
    """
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
    drop_first: bool,
) -> Terms:
    """Return all terms in output order: the bias, each column's own, then the interactions.

    `drop_first` leaves out the one-hot output of each column's first label.
    """
    caps = np.array([column.max_degree for column in columns] if interactions else [])
    own, count = [], 0
    for column, spec in zip(columns, specs, strict=True):
        terms = column.own_terms(spec.degree, include_linear)
        for _, degrees in terms:
            count += len(degrees)
        if count <= MAX_TERMS:  # beyond the limit, the terms are only counted for the error
            own.append(terms)
    check_size(count, interactions, index, caps)

    blocks = [(BIAS, NO_COLUMN, 1.0, np.zeros(int(include_bias), int))]
    order = list(range(len(columns)))
    if index.added:
        order.sort(key=index.output_order)
    for j in order:
        if (penalty := specs[j].penalty) is None:
            continue
        scale, linear_scale = penalty**-0.5, (specs[j].linear_penalty or penalty) ** -0.5
        for kind, degrees in own[j]:
            kept = degrees[1:] if drop_first and kind == CATEGORY else degrees
            blocks.append((kind, j, linear_scale if kind == LINEAR else scale, kept))
        if indicate_gaps and columns[j].has_gaps:
            blocks.append((MISSING, j, linear_scale, np.ones(1, int)))
    singles = _single_terms(blocks)
    if not interactions:
        return singles

    main = singles.size
    products = [make_terms(POLYNOMIAL, NO_COLUMN, [], 1.0)]
    for entry in interactions:
        products += [
            make_terms(POLYNOMIAL, *_expand_degrees(*piece, columns, entry), entry.penalty)
            for piece in entry._terms(index, caps)
        ]
        if main + sum(piece.size for piece in products) > MAX_TERMS:
            products = [_drop_duplicates(concatenate_terms(products))]
            check_size(main + products[0].size, [], index)
    if len(interactions) > 1:
        products = [_drop_duplicates(concatenate_terms(products))]
    return concatenate_terms([singles, *products])
