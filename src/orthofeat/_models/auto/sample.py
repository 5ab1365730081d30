"""The rows that the search sees, with each column's own orthonormal polynomials."""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from orthofeat._core.arrays import FLOAT32, Array
from orthofeat._features.fitting import fit_plan
from orthofeat._features.interactions import Tensor
from orthofeat._features.operator import FeatureOperator
from orthofeat._features.settings import ColumnIndex
from orthofeat._features.terms import CATEGORY, POLYNOMIAL, Terms, concatenate, term_block
from orthofeat._features.transformer import OrthogonalFeatures
from orthofeat._rows import Part, open_rows
from orthofeat._weights import weigh

_HIGHEST_DEGREE = 48
# A column's rarer categories get no output of their own.
_MOST_CATEGORIES = 256


class Block(NamedTuple):
    """The terms of some columns with degrees up to `box`, less those up to `inner`.

    A single column's block has all of its own outputs, and no `inner`.
    """

    columns: tuple[int, ...]
    box: tuple[int, ...]
    inner: tuple[int, ...]


def recipe_features(**parameters: Any) -> OrthogonalFeatures:
    return OrthogonalFeatures(family="empirical", include_linear=True, smoothness=2.0, **parameters)


class Sample:
    """Categories are codes in `part`, and `orders` lists each such column's codes by rank."""

    def __init__(self, part: Part, names: Sequence[str], orders: dict[int, list[int]]) -> None:
        self._part, self._names, self.orders = part, names, orders
        self.y: Array = part.y
        self.weights: Array = part.weights
        self.n_columns = count = len(names)
        degree = int(np.clip(100 * _HIGHEST_DEGREE // count, 16, _HIGHEST_DEGREE))
        # A column's ranks get polynomials only if an interaction asks for them.
        ranks = [Tensor([j, (j + 1) % count], (degree, 1)) for j in orders if count > 1]
        features = recipe_features(degree=degree, category_order=orders, interactions=ranks)
        matrix = np.array([part.X.column(j) for j in range(count)], dtype=np.float64).T
        rows = open_rows(matrix, None, None if (self.weights == 1).all() else self.weights)
        self._plan, rows = fit_plan(features, *weigh(rows), ColumnIndex(names, False))
        assert rows.whole is not None
        self._table = rows.whole.X
        self.caps = [min(degree, column.max_degree) for column in self._plan.columns]

        # For each column of categories, by rank: which are common enough for an output.
        self.common: dict[int, Array] = {}
        own = self._plan.terms.take(self._plan.terms.n_factors == 1)
        bounds = np.searchsorted(own.columns[:, 0], np.arange(count + 1))
        self._own = [own.take(np.arange(*bounds[j : j + 2])) for j in range(count)]
        for j, order in orders.items():
            codes = self._table.column(j)
            masses = np.bincount(
                codes[codes >= 0].astype(int), self.weights[codes >= 0], len(order)
            )
            self.common[j] = np.argsort(np.argsort(-masses, kind="stable")) < _MOST_CATEGORIES
            keep = self._own[j].kinds != CATEGORY
            keep[: len(order)] = self.common[j]
            self._own[j] = self._own[j].take(keep)
        self._bases: dict[int, Array] = {}

    def reordered(self, orders: dict[int, list[int]]) -> "Sample":
        return Sample(self._part, self._names, orders)

    def terms(self, block: Block) -> Terms:
        if len(block.columns) == 1:
            own = self._own[block.columns[0]]
            return own.take((own.kinds != POLYNOMIAL) | (own.degrees[:, 0] <= block.box[0]))
        grid = np.array(list(product(*(range(1, top + 1) for top in block.box))))
        return term_block(POLYNOMIAL, block.columns, grid[(grid > block.inner).any(axis=1)], 1.0)

    def operator(self, blocks: list[Terms]) -> FeatureOperator:
        return FeatureOperator(self._plan.with_terms(concatenate(blocks)), self._table)

    def basis(self, j: int, degree: int) -> Array:
        """Column j's polynomials from degree 1, as rows, scaled by their smoothness."""
        if j not in self._bases or len(self._bases[j]) < degree:
            count = min(max(2 * degree, 8), self.caps[j])
            plan = self._plan.with_terms(term_block(POLYNOMIAL, j, np.arange(1, count + 1), 1.0))
            basis = np.empty((count, len(self.y)), FLOAT32)
            plan.store(self._table, basis.T, streaming=False)
            self._bases[j] = basis
        return self._bases[j][:degree]
