"""Sums over the rows of each label, for columns with many of them.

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

# Fewer labels are as quick to treat like any other outputs.
_FEWEST_LABELS = 128
# This many are set apart even if the other outputs outnumber them.
_MANY_LABELS = 2048
_CODED_ROWS = 1 << 17


def label_outputs(plan: Plan) -> list[Array]:
    """The one-hot outputs of each column that has many, with the longest list first."""
    terms = plan.terms
    outputs = np.flatnonzero(terms.kinds == CATEGORY)
    columns = terms.columns[outputs, 0]
    each = [outputs[columns == j] for j in np.flatnonzero(np.bincount(columns) >= _FEWEST_LABELS)]
    return sorted(each, key=len, reverse=True)


def dominant_labels(plan: Plan) -> Array:
    """The one-hot outputs whose diagonal block is worth setting apart in a Gram matrix, if any."""
    longest = next(iter(label_outputs(plan)), np.empty(0, np.intp))
    return longest if len(longest) >= min(plan.size / 2, _MANY_LABELS) else longest[:0]


class OneHot:
    """Some one-hot outputs of one column."""

    def __init__(self, plan: Plan, outputs: Array) -> None:
        terms = plan.terms.take(outputs)
        self._j, codes = int(terms.columns[0, 0]), terms.degrees[:, 0]
        # Both tables end in an entry for the rows that have none of these labels.
        self._places, self._values = np.zeros(codes.max() + 2, np.intp), np.zeros(codes.max() + 2)
        self._places[codes], self._values[codes] = np.arange(len(codes)), terms.scales
        self.size = len(codes)

    def entries(self, table: Table) -> tuple[Array, Array]:
        """For each row, which of the outputs it has, and its value: 0 if the row has none."""
        codes = np.fmin(table.column(self._j), len(self._places) - 1).astype(np.intp)
        return self._places.take(codes), self._values.take(codes)

    def _weighted(self, table: Table, weights: Array | None, rows: slice) -> tuple[Array, Array]:
        places, values = self.entries(table[rows])
        return places, values if weights is None else values * weights[rows]

    def squares(self, table: Table, weights: Array | None) -> Array:
        """The diagonal of the outputs' Gram matrix."""

        def of_rows(rows: slice) -> Array:
            places, values = self.entries(table[rows])
            squares = values**2 if weights is None else values**2 * weights[rows]
            return np.bincount(places, squares, self.size)

        return sum_rows(of_rows, len(table), max(_CODED_ROWS, self.size), 20, [self.size])

    def against_blocks(
        self, table: Table, weights: Array | None, block: Callable[[slice], Array], width: int
    ) -> Array:
        """The weighted products with `width` dense columns, which `block` gives for some rows."""

        def of_rows(rows: slice) -> Array:
            places, values = self._weighted(table, weights, rows)
            shape = self.size, len(places)
            transposed = sparse.csc_array((values, places, np.arange(shape[1] + 1)), shape)
            return np.asarray(transposed @ block(rows))

        # Each block clears and adds up all the sums, which its rows must repay.
        step = max(_CODED_ROWS // width, 2048, self.size)
        return sum_rows(of_rows, len(table), step, 4 * width, (self.size, width))

    def add_against_labels(
        self, table: Table, weights: Array | None, other: "OneHot", out: Array, columns: Array
    ) -> None:
        """Add the weighted products with `other` to these `columns` of the contiguous `out`."""
        for rows in row_slices(len(table), _CODED_ROWS):
            places, values = self._weighted(table, weights, rows)
            theirs, factors = other.entries(table[rows])
            np.add.at(out.reshape(-1), places * out.shape[1] + columns[theirs], values * factors)
