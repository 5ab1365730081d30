"""Local forms, which evaluate a column's own terms at a cost per row independent of their number.

Near any value of the column, a few numbers determine all its terms. A local form uses this in two
ways. For products with coefficients, it turns the linear combination of the terms into polynomial
pieces. For Gram matrices, it spreads each row over a few neighbouring nodes, and then converts sums
at nodes to sums of terms. Either way a row is located by a position, which the column's
instructions compute.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from orthofeat._basis.series import PIECE_TERMS, CosineSeries, window_table
from orthofeat._columns.outputs import Writer
from orthofeat._core.arrays import Array, serial_product
from orthofeat._kernels import Constants


class LocalForm(ABC):
    """Some own terms of one column, represented as polynomial pieces and as values at nodes.

    `degrees` and `scales` have an entry for each term, and arrays of coefficients have a row for
    each term.
    """

    pieces: tuple[int, int]  # the number of pieces, and the number of coefficients in each
    lead: float = 0.0  # piece k starts at the position k - lead
    n_nodes: int
    # The window that interpolates between nodes; None for linear interpolation between two.
    window: Constants | None = None
    node_error: float = 0.0  # the window's error beyond rounding, relative to the terms' size
    plain_cost: float  # nanoseconds per row to compute all the terms directly
    pieces_cost: float = 2.0  # nanoseconds per row to evaluate the pieces once

    def __init__(self, degrees: Array, scales: Array) -> None:
        self.degrees, self.scales = degrees, scales

    @abstractmethod
    def write_position(self, writer: Writer, in_nodes: bool) -> int:
        """Write each row's position, in nodes if `in_nodes` or else in pieces; return its slot."""

    @abstractmethod
    def to_pieces(self, coefficients: Array) -> Array:
        """Convert coefficients of shape (n_terms, n_sums) to pieces of shape (n_sums, *pieces)."""

    @abstractmethod
    def from_pieces(self, sums: Array) -> Array:
        """Apply the transpose of `to_pieces`, from shape (n_sums, *pieces) to (n_terms, n_sums)."""

    @abstractmethod
    def from_nodes(self, sums: Array) -> Array:
        """Convert `sums`, which has a row for each node, to an array with a row for each term."""

    @property
    def contraction_cost(self) -> float:
        """The time that `from_nodes` takes for each entry of its argument, in nanoseconds."""
        return 0.05 * len(self.degrees)

    def _by_degree(self, coefficients: Array, count: int) -> Array:
        """Return the scaled coefficients in `count` rows by degree or code, with 0 elsewhere."""
        by_degree = np.zeros((count, coefficients.shape[1]))
        by_degree[self.degrees] = coefficients * self.scales[:, None]
        return by_degree


class _LinearForm(LocalForm):
    """A local form whose terms are linear between integer positions.

    There is a node at each integer position, and one spare node after the last.
    """

    @abstractmethod
    def _to_nodes(self, coefficients: Array) -> Array:
        """Return each linear combination's value at the nodes, without the spare node."""

    def to_pieces(self, coefficients: Array) -> Array:
        values = self._to_nodes(coefficients).T
        pieces = np.zeros((*values.shape, 2))
        pieces[..., 0] = values
        pieces[:, :-1, 1] = values[:, 1:] - values[:, :-1]
        return pieces

    def from_pieces(self, sums: Array) -> Array:
        at_nodes = sums[..., 0].copy()
        at_nodes[:, :-1] -= sums[:, :-1, 1]
        at_nodes[:, 1:] += sums[:, :-1, 1]
        return self._from_nodes_serial(at_nodes.T)

    def _from_nodes_serial(self, sums: Array) -> Array:
        """Return `from_nodes` of a few columns of sums, without using BLAS."""
        return self.from_nodes(sums)


class TableForm(_LinearForm):
    """The local form of an empirical basis.

    `table` has a row for each knot and a column for each degree from 1.
    """

    def __init__(
        self, degrees: Array, scales: Array, write_position: Callable[[Writer], int], table: Array
    ) -> None:
        super().__init__(degrees - 1, scales)
        self._write_position, self._table = write_position, table
        self.pieces, self.n_nodes = (len(table), 2), len(table) + 1
        self.plain_cost = 1.5 + 0.9 * len(degrees)

    def write_position(self, writer: Writer, in_nodes: bool) -> int:
        return self._write_position(writer)

    def _to_nodes(self, coefficients: Array) -> Array:
        return serial_product(self._table, self._by_degree(coefficients, self._table.shape[1]))

    def _from_nodes_serial(self, sums: Array) -> Array:
        terms: Array = serial_product(self._table.T, sums)[self.degrees] * self.scales[:, None]
        return terms

    def from_nodes(self, sums: Array) -> Array:
        terms: Array = (self._table.T @ sums[: len(self._table)])[self.degrees]
        return terms * self.scales[:, None]


class CodeForm(_LinearForm):
    """The local form of one-hot outputs, in which a row's position is its code."""

    def __init__(self, codes: Array, scales: Array, count: int) -> None:
        super().__init__(codes, scales)
        self.pieces, self.n_nodes = (count, 2), count + 1
        self.plain_cost = 0.25 * len(codes)

    def write_position(self, writer: Writer, in_nodes: bool) -> int:
        return writer.x

    def _to_nodes(self, coefficients: Array) -> Array:
        return self._by_degree(coefficients, self.pieces[0])

    def from_nodes(self, sums: Array) -> Array:
        terms: Array = sums[self.degrees] * self.scales[:, None]
        return terms

    @property
    def contraction_cost(self) -> float:
        return 1.0


class AngleForm(LocalForm):
    """The local form of a family on [-1, 1], as a cosine series in the angle arccos t.

    `write_variable` writes the instructions that map the column to t, and returns the slot of t.
    """

    lead = 0.5
    pieces_cost = 8.0

    def __init__(
        self,
        degrees: Array,
        scales: Array,
        series: CosineSeries,
        write_variable: Callable[[Writer], int],
    ) -> None:
        super().__init__(degrees, scales)
        self._series, self._write_variable = series, write_variable
        self.pieces = (series.n_pieces + 1, PIECE_TERMS)
        self.n_nodes, self.window = series.n_nodes, window_table()
        self.node_error = series.window_error
        self.plain_cost = 0.05 * series.degree

    def write_position(self, writer: Writer, in_nodes: bool) -> int:
        count = self._series.n_spans if in_nodes else self._series.n_pieces
        return writer.builder.angle(self._write_variable(writer), count / np.pi, to=writer.t)

    def to_pieces(self, coefficients: Array) -> Array:
        return self._series.to_pieces(self._by_degree(coefficients, self._series.degree + 1))

    def from_pieces(self, sums: Array) -> Array:
        terms: Array = self._series.from_pieces(sums)[self.degrees] * self.scales[:, None]
        return terms

    def from_nodes(self, sums: Array) -> Array:
        terms: Array = (self._series.at_nodes.T @ sums)[self.degrees] * self.scales[:, None]
        return terms
