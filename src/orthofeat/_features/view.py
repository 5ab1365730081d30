"""Fitted features as plots and explanations see them: columns, and outputs at chosen values."""

from collections.abc import Mapping

import numpy as np

from orthofeat._columns.outputs import POLYNOMIAL
from orthofeat._core.arrays import FLOAT64, Array
from orthofeat._data.names import ColumnIndex
from orthofeat._data.table import Table
from orthofeat._features.matrix import FeatureMatrix
from orthofeat._features.terms import NO_COLUMN
from orthofeat._features.transformer import OrthogonalFeatures, plan_of


class FeatureView:
    def __init__(self, features: OrthogonalFeatures) -> None:
        self._plan = plan_of(features)
        inputs = self._plan.names[: self._plan.index.n_inputs]
        self.index = ColumnIndex(
            inputs, hasattr(features, "feature_names_in_"), self._plan.index.aspects
        )
        self.names, self.columns = self._plan.names, self._plan.columns

    def factors(self) -> list[tuple[int, ...]]:
        """For each output, the columns that it is made of, in increasing order.

        A column derived from a single input counts as that input.
        """
        index, owners = self.index, {}
        for j in filter(index.is_derived, range(len(self.names))):
            if len(index.sources(j)) == 1:
                owners[j] = index.source(j)
        rows = self._plan.terms.columns.tolist()
        return [tuple(sorted({owners.get(j, j) for j in row} - {NO_COLUMN})) for row in rows]

    def own_polynomials(self, j: int) -> dict[int, int]:
        """From each degree of a column's own polynomials to its output's number."""
        terms = self._plan.terms
        own = (terms.kinds == POLYNOMIAL) & (terms.n_factors == 1) & (terms.columns[:, 0] == j)
        return dict(zip(terms.degrees[own, 0].tolist(), np.flatnonzero(own).tolist(), strict=True))

    def output_names(self, outputs: Array) -> list[str]:
        return list(self._plan.terms.take(outputs).names(self.columns, self.names))

    def table(self, values: Mapping[int, Array]) -> Table:
        """Rows of some columns' values or codes, for outputs that need no other column."""
        unused = np.broadcast_to(0.0, len(next(iter(values.values()))))
        return Table(tuple(values.get(j, unused) for j in range(len(self.names))), FLOAT64)

    def matrix(self, table: Table, outputs: Array) -> FeatureMatrix:
        return FeatureMatrix(self._plan.with_terms(self._plan.terms.take(outputs)), table)
