"""A column's own terms in local forms, which take a few operations a row however many they are.

Both forms locate a row by a position, which the column writes into the program.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from orthofeat._basis.series import PIECE_TERMS, CosineSeries, window_table
from orthofeat._columns.outputs import Writer
from orthofeat._core.arrays import Array, serial_product
from orthofeat._kernels import Constants


class LocalForm(ABC):
    """Of some terms of one column, each with its scale. Weights have a row for each of them."""

    # As pieces of polynomials: how many, with how many terms, and where each starts.
    pieces: tuple[int, int]
    lead: float = 0.0
    # As nodes: how many, and the window that blends them; None for hats, which join two.
    n_nodes: int
    window: Constants | None = None
    node_error: float = 0.0  # beyond rounding, relative to the terms' size
    # For a row, in nanoseconds: making all its terms, and evaluating its pieces once.
    plain_cost: float
    pieces_cost: float = 2.0

    def __init__(self, degrees: Array, scales: Array) -> None:
        self.degrees, self.scales = degrees, scales

    @abstractmethod
    def write_position(self, writer: Writer, in_nodes: bool) -> int:
        """Return the slot of the position, among the nodes or else among the pieces."""

    @abstractmethod
    def to_pieces(self, weights: Array) -> Array:
        """For each column of weights, a matrix of the shape `pieces`."""

    @abstractmethod
    def from_pieces(self, sums: Array) -> Array:
        """The transpose of `to_pieces`."""

    @abstractmethod
    def from_nodes(self, sums: Array) -> Array:
        """From a row of sums for each node to one for each term."""

    @property
    def contraction_cost(self) -> float:
        """What `from_nodes` costs for each of its sums, in nanoseconds."""
        return 0.05 * len(self.degrees)

    def _filled(self, weights: Array, count: int) -> Array:
        """A row for each degree or code below `count`."""
        filled = np.zeros((count, weights.shape[1]))
        filled[self.degrees] = weights * self.scales[:, None]
        return filled


class _Hats(LocalForm):
    """Terms that are straight between whole positions. One spare node follows the last."""

    @abstractmethod
    def _to_nodes(self, weights: Array) -> Array: ...

    def to_pieces(self, weights: Array) -> Array:
        values = self._to_nodes(weights).T
        pieces = np.zeros((*values.shape, 2))
        pieces[..., 0] = values
        pieces[:, :-1, 1] = values[:, 1:] - values[:, :-1]
        return pieces

    def from_pieces(self, sums: Array) -> Array:
        at_nodes = sums[..., 0].copy()
        at_nodes[:, :-1] -= sums[:, :-1, 1]
        at_nodes[:, 1:] += sums[:, :-1, 1]
        return self._from_few(at_nodes.T)

    def _from_few(self, sums: Array) -> Array:
        return self.from_nodes(sums)


class TableForm(_Hats):
    """Empirical polynomials, from a row for each knot and a column for each degree from 1."""

    def __init__(
        self, degrees: Array, scales: Array, write_position: Callable[[Writer], int], table: Array
    ) -> None:
        super().__init__(degrees - 1, scales)
        self._write_position, self._table = write_position, table
        self.pieces, self.n_nodes = (len(table), 2), len(table) + 1
        self.plain_cost = 1.5 + 0.9 * len(degrees)

    def write_position(self, writer: Writer, in_nodes: bool) -> int:
        return self._write_position(writer)

    def _to_nodes(self, weights: Array) -> Array:
        return serial_product(self._table, self._filled(weights, self._table.shape[1]))

    def _from_few(self, sums: Array) -> Array:
        terms: Array = serial_product(self._table.T, sums)[self.degrees] * self.scales[:, None]
        return terms

    def from_nodes(self, sums: Array) -> Array:
        terms: Array = (self._table.T @ sums[: len(self._table)])[self.degrees]
        return terms * self.scales[:, None]


class CodeForm(_Hats):
    """One-hot outputs: a code is its own position."""

    def __init__(self, codes: Array, scales: Array, count: int) -> None:
        super().__init__(codes, scales)
        self.pieces, self.n_nodes = (count, 2), count + 1
        self.plain_cost = 0.25 * len(codes)

    def write_position(self, writer: Writer, in_nodes: bool) -> int:
        return writer.x

    def _to_nodes(self, weights: Array) -> Array:
        return self._filled(weights, self.pieces[0])

    def from_nodes(self, sums: Array) -> Array:
        terms: Array = sums[self.degrees] * self.scales[:, None]
        return terms

    @property
    def contraction_cost(self) -> float:
        return 1.0


class AngleForm(LocalForm):
    """A family on [-1, 1], as a cosine series. `write_variable` maps the column to there."""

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

    def to_pieces(self, weights: Array) -> Array:
        return self._series.to_pieces(self._filled(weights, self._series.degree + 1))

    def from_pieces(self, sums: Array) -> Array:
        terms: Array = self._series.from_pieces(sums)[self.degrees] * self.scales[:, None]
        return terms

    def from_nodes(self, sums: Array) -> Array:
        terms: Array = (self._series.at_nodes.T @ sums)[self.degrees] * self.scales[:, None]
        return terms
