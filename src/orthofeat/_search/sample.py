"""The rows that the search sees, and the terms that it can make of their columns."""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from orthofeat._columns.categorical import CategoryColumn
from orthofeat._columns.outputs import CATEGORY, POLYNOMIAL
from orthofeat._core.arrays import FLOAT32, Array
from orthofeat._core.routine import Destination
from orthofeat._data.rows import Part, sample_rows, select_rows
from orthofeat._data.table import Table, recode
from orthofeat._features.fitting import FittedTable, make_plan
from orthofeat._features.matrix import FeatureMatrix
from orthofeat._features.terms import Terms, concatenate_terms, make_terms
from orthofeat._features.transformer import OrthogonalFeatures
from orthofeat._search.settings import Settings


class Group(NamedTuple):
    """Terms that share a penalty: those of some columns with degrees up to `box`, less `inner`.

    A single column's group has all of its own outputs, and no `inner`.
    """

    columns: tuple[int, ...]
    box: tuple[int, ...]
    inner: tuple[int, ...]

    @property
    def interacts(self) -> bool:
        return len(self.columns) > 1


def recipe_features(settings: Settings, **parameters: Any) -> OrthogonalFeatures:
    return OrthogonalFeatures(
        family="empirical", include_linear=True, smoothness=settings.smoothness, **parameters
    )


class Sample:
    """Rows of positive weight from a fitted table, whose polynomials are orthonormal on all."""

    def __init__(self, table: FittedTable, part: Part[Table], settings: Settings) -> None:
        self.table, self.part, self.settings = table, part, settings
        self.y: Array = part.y
        self.weights = part.each_weight()
        self.n_columns = count = len(table.columns)
        degree = settings.degree_for(table.index.n_inputs)
        self.caps = [min(degree * c.per_degree, c.n_polynomials) for c in table.columns]
        own = make_plan(recipe_features(settings, degree=degree), table)
        self._plan = own.with_columns(table.columns)  # whose categories keep their polynomials
        self._factors = own.with_columns([column.as_factor() for column in table.columns])

        order = np.argsort(own.terms.columns[:, 0], kind="stable")
        bounds = np.searchsorted(own.terms.columns[order, 0], np.arange(count + 1))
        self._own = [own.terms.take(order[bounds[j] : bounds[j + 1]]) for j in range(count)]
        # For each column of categories, by code: which are common enough for an output.
        self.common: dict[int, Array] = {}
        for j, column in enumerate(table.columns):
            if isinstance(column, CategoryColumn):
                places = np.argsort(np.argsort(-np.asarray(column.masses), kind="stable"))
                self.common[j] = places < settings.most_categories
                keep = self._own[j].kinds != CATEGORY
                keep[: len(places)] = self.common[j]
                self._own[j] = self._own[j].take(keep)
        self._bases: dict[int, Array] = {}

    @classmethod
    def draw(cls, table: FittedTable, seed: int, settings: Settings) -> "Sample":
        part = sample_rows(table.rows, settings.rows_for(table.index.n_inputs), seed)
        if part.weights is not None:
            if not part.weights.any():
                raise ValueError("Too few rows have positive weight to sample. Drop the others.")
            scaled = part._replace(weights=part.weights * table.job.weighting.scale)
            part = select_rows(scaled, np.flatnonzero(part.weights))
        return cls(table, part, settings)

    def reranked(self, orders: dict[int, Array]) -> "Sample":
        table = self.table.reranked(orders)
        return Sample(table, self.part._replace(X=recode(orders, self.part.X)), self.settings)

    def terms(self, group: Group) -> Terms:
        if not group.interacts:
            own = self._own[group.columns[0]]
            return own.take((own.kinds != POLYNOMIAL) | (own.degrees[:, 0] <= group.box[0]))
        grid = np.array(list(product(*(range(1, top + 1) for top in group.box))))
        return make_terms(POLYNOMIAL, group.columns, grid[(grid > group.inner).any(axis=1)], 1.0)

    def is_whole(self, columns: Sequence[int], tops: Array) -> Array:
        """Whether boxes end with all polynomials of a degree. `tops` has a row for each column."""
        ends = [
            (top % self.table.columns[j].per_degree == 0) | (top == self.caps[j])
            for j, top in zip(columns, tops, strict=True)
        ]
        return np.asarray(np.all(ends, axis=0))

    def matrix(self, terms: Sequence[Terms]) -> FeatureMatrix:
        return FeatureMatrix(self._plan.with_terms(concatenate_terms(terms)), self.part.X)

    def basis(self, j: int, degree: int) -> Array:
        """Column j's polynomials from degree 1, as rows, scaled by their smoothness."""
        if j not in self._bases or len(self._bases[j]) < degree:
            count = min(max(2 * degree, 8), self.caps[j])
            plan = self._factors.with_terms(make_terms(POLYNOMIAL, j, np.arange(1, count + 1), 1.0))
            basis = np.empty((count, len(self.y)), FLOAT32)
            plan.store(self.part.X, basis.T, Destination.READ_SOON)
            self._bases[j] = basis
        return self._bases[j][:degree]
