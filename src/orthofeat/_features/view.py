"""Fitted features as plots and explanations see them: columns, and outputs at chosen values."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from orthofeat._columns.outputs import POLYNOMIAL
from orthofeat._core.arrays import FLOAT64, Array
from orthofeat._data.names import ColumnIndex
from orthofeat._data.table import Table
from orthofeat._features.compiler import compile_variable
from orthofeat._features.decomposition import factors_of
from orthofeat._features.matrix import FeatureMatrix
from orthofeat._features.plan import Plan
from orthofeat._features.transformer import OrthogonalFeatures, plan_of

# The lower and upper limits on the size of a curve's grid, which grows with the column's degree.
# More points show more detail, but take more space in a fitted model.
_CURVE_POINTS = (160, 600)


class FeatureView:
    """A read-only view of a fitted OrthogonalFeatures, which hides its kernel programs."""

    def __init__(self, features: OrthogonalFeatures) -> None:
        self._plan = plan_of(features)
        inputs = self._plan.names[: self._plan.index.n_inputs]
        self.index = ColumnIndex(
            inputs, hasattr(features, "feature_names_in_"), self._plan.index.added
        )
        self.names, self.columns = self._plan.names, self._plan.columns

    def factors(self) -> list[tuple[int, ...]]:
        """Return, for each output, the columns that it is attributed to."""
        return factors_of(self._plan)

    @property
    def with_curves(self) -> list[int]:
        """The columns that can have a curve of their own: the inputs and their cycles."""
        return [
            j for j in range(len(self.names)) if j < self.index.n_inputs or self.index.is_cycle(j)
        ]

    def find_curve(self, key: Any, parameter: str) -> int:
        """Return the number of the column that `key` names, or raise if it has no curve.

        `key` is anything that `index.find` accepts, or the name of a cycle's term, such as
        "time@day". `parameter` is the name to use in error messages.
        """
        inputs = self.names[: self.index.n_inputs]
        if isinstance(key, str) and key not in inputs and key in self.names:
            j = self.names.index(key)
        elif isinstance(key, str) and key in inputs:
            j = inputs.index(key)
        else:
            j = self.index.find(key, parameter)
        if j not in self.with_curves:
            made_of = [self.names[i] for i in self.index.sources(j)]
            raise ValueError(
                f"{self.names[j]!r} has no curve of its own. Ask for any of {made_of}."
            )
        return j

    def grid(self, j: int, size: int) -> Array:
        """Return values of column `j` at which its curve shows its shape.

        They are the column's own grid of about `size` values, both sides of each of its steps, and
        a value in each bin of a lookup on that column alone.
        """
        column, grid = self.columns[j], self.columns[j].grid(size)
        if column.value_range is not None:
            for other in self.columns[self.index.n_inputs :]:
                if other.made_of == (j,):
                    grid = np.union1d(grid, other.source_grid(size).clip(*column.value_range))
        return grid

    def curve_values(self, j: int) -> Array:
        """Return enough values to draw the curve of column `j`, and then NaN if it had gaps."""
        size = np.clip(8 * max(self.own_polynomials(j), default=0), *_CURVE_POINTS)
        return np.append(self.grid(j, int(size)), [np.nan] * self.columns[j].has_gaps)

    def masses(self, j: int, values: Array, table: Table, weights: Array) -> Array:
        """Return the fraction of the rows' weight that lies nearest to each of `values`.

        `values` are the `curve_values` of column `j`.
        """
        x, known = self.columns[j].on_grid(table.column(j)), values[values == values]
        places = np.searchsorted(known[1:] / 2 + known[:-1] / 2, x)
        places[np.isnan(x)] = len(known)
        if self.columns[j].labels is not None:
            places[x < 0] = len(values)
        masses = np.bincount(places, weights, len(values))[: len(values)] / (weights.sum() or 1)
        return masses.astype(np.float32)

    def own_polynomials(self, j: int) -> dict[int, int]:
        """Return a dict from each degree of column `j`'s own polynomials to its output number."""
        terms = self._plan.terms
        own = (terms.kinds == POLYNOMIAL) & (terms.n_factors == 1) & (terms.columns[:, 0] == j)
        return dict(zip(terms.degrees[own, 0].tolist(), np.flatnonzero(own).tolist(), strict=True))

    def output_names(self, outputs: Array) -> list[str]:
        return list(self._plan.terms.take(outputs).names(self.columns, self.names))

    def table(self, values: Mapping[int, Array]) -> Table:
        """Return a table that has these values or codes in some columns, and zeros in the rest.

        The table is meant for outputs that need no other column.
        """
        unused = np.broadcast_to(0.0, len(next(iter(values.values()))))
        return Table(tuple(values.get(j, unused) for j in range(len(self.names))), FLOAT64)

    def variable(self, j: int, values: Array) -> Array:
        """Return the variable that column `j` expands at these values, such as a cycle's phase."""
        result = np.empty((len(values), 1))
        compile_variable(self.columns, self.names, j).store(self.table({j: values}).arrays, result)
        return result[:, 0]

    def entries(self, values: Mapping[int, Array], plan: Plan, outputs: Array) -> Array:
        """Return some outputs of `plan` at the given `values` of the columns that they need.

        `plan` must have the same columns as this view.
        """
        table = self.table(values)
        entries = np.empty((len(table), len(outputs)))
        plan.with_terms(plan.terms.take(outputs)).store(table, entries)
        return entries

    def matrix(self, table: Table, outputs: Array) -> FeatureMatrix:
        """Return the design matrix of these outputs on `table`."""
        return FeatureMatrix(self._plan.with_terms(self._plan.terms.take(outputs)), table)
