"""Sums over the rows of each label, for the Gram matrix of a column with many labels.

A row has at most one of a column's labels, so these sums cost the same however many there are.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from orthofeat._columns.outputs import CATEGORY
from orthofeat._core.arrays import Array
from orthofeat._core.threads import row_slices, sum_rows
from orthofeat._data.table import Table
from orthofeat._features.plan import Plan

# The fewest labels for which a column is summed by label. With fewer, it is as quick to treat its
# one-hot outputs like any others.
_FEWEST_LABELS = 128
# A column with this many labels gets a diagonal block even if the other outputs outnumber them.
_MANY_LABELS = 2048
# The rows in a block of codes, or the values in a dense block. More need fewer calls, but more
# memory.
_CODED_ROWS = 1 << 17


def label_outputs(plan: Plan) -> list[Array]:
    """Return the one-hot outputs of each column that has many, with the longest list first."""
    terms = plan.terms
    outputs = np.flatnonzero(terms.kinds == CATEGORY)
    columns = terms.columns[outputs, 0]
    each = [outputs[columns == j] for j in np.flatnonzero(np.bincount(columns) >= _FEWEST_LABELS)]
    return sorted(each, key=len, reverse=True)


def dominant_labels(plan: Plan) -> Array:
    """Return the one-hot outputs whose diagonal block of the Gram matrix is worth storing apart.

    They belong to the column with the most labels. The result is empty if that column has too few.
    """
    longest = next(iter(label_outputs(plan)), np.empty(0, np.intp))
    return longest if len(longest) >= min(plan.size / 2, _MANY_LABELS) else longest[:0]


class OneHot:
    """Some one-hot outputs of one column, whose products are computed from the rows' codes."""

    def __init__(self, plan: Plan, outputs: Array) -> None:
        terms = plan.terms.take(outputs)
        self._j, codes = int(terms.columns[0, 0]), terms.degrees[:, 0]
        # These two arrays are indexed by code. Their last entry is for the rows that have none of
        # these labels.
        self._places, self._values = np.zeros(codes.max() + 2, np.intp), np.zeros(codes.max() + 2)
        self._places[codes], self._values[codes] = np.arange(len(codes)), terms.scales
        self.size = len(codes)

    def entries(self, table: Table) -> tuple[Array, Array]:
        """Return, for each row, the position of its non-zero among the outputs, and its value.

        The value is 0 for a row that has none of these labels.
        """
        codes = np.fmin(table.column(self._j), len(self._places) - 1).astype(np.intp)
        return self._places.take(codes), self._values.take(codes)

    def _weighted(self, table: Table, weights: Array | None, rows: slice) -> tuple[Array, Array]:
        """Return `entries` for these rows, with each value multiplied by the row's weight."""
        places, values = self.entries(table[rows])
        return places, values if weights is None else values * weights[rows]

    def squares(self, table: Table, weights: Array | None) -> Array:
        """Return the diagonal of the outputs' weighted Gram matrix."""

        def block_sums(rows: slice) -> Array:
            places, values = self.entries(table[rows])
            squares = values**2 if weights is None else values**2 * weights[rows]
            return np.bincount(places, squares, self.size)

        return sum_rows(block_sums, len(table), max(_CODED_ROWS, self.size), 20, [self.size])

    def against_blocks(
        self, table: Table, weights: Array | None, block: Callable[[slice], Array], width: int
    ) -> Array:
        """Return the weighted inner products of the outputs with `width` dense columns.

        `block` returns the values of those columns for a slice of rows.
        """

        def block_sums(rows: slice) -> Array:
            places, values = self._weighted(table, weights, rows)
            shape = self.size, len(places)
            transposed = sparse.csc_array((values, places, np.arange(shape[1] + 1)), shape)
            return np.asarray(transposed @ block(rows))

        # Each block zeroes and then adds a full array of sums, so it needs enough rows to repay
        # that.
        step = max(_CODED_ROWS // width, 2048, self.size)
        return sum_rows(block_sums, len(table), step, 4 * width, (self.size, width))

    def add_against_labels(
        self, table: Table, weights: Array | None, other: "OneHot", out: Array, columns: Array
    ) -> None:
        """Add the weighted inner products with the outputs of `other` to these `columns` of `out`.

        `out` must be C-contiguous, with a row for each of this object's outputs.
        """
        for rows in row_slices(len(table), _CODED_ROWS):
            places, values = self._weighted(table, weights, rows)
            other_places, factors = other.entries(table[rows])
            np.add.at(
                out.reshape(-1), places * out.shape[1] + columns[other_places], values * factors
            )
