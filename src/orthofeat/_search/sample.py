"""The rows that the search sees, and the terms that it can make of their columns."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from orthofeat._columns.categorical import CategoryColumn
from orthofeat._columns.column import Column
from orthofeat._columns.derived import Score
from orthofeat._columns.outputs import CATEGORY, MISSING, POLYNOMIAL
from orthofeat._columns.settings import Setting
from orthofeat._core.arrays import FLOAT32, Array, DType
from orthofeat._core.routine import Destination
from orthofeat._data.rows import MemoryRows, Part, select_rows
from orthofeat._data.table import Table, recode
from orthofeat._features.fitting import FittedTable
from orthofeat._features.matrix import FeatureMatrix
from orthofeat._features.plan import Plan, Style
from orthofeat._features.terms import Terms, concatenate_terms, make_terms
from orthofeat._search.constraints import Constraints
from orthofeat._search.copies import Counted, count_rows
from orthofeat._search.settings import Settings
from orthofeat._search.stored import StoredMatrix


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


class Sample:
    """Rows of positive weight from a fitted table. The search adds derived columns to it."""

    def __init__(
        self, table: FittedTable, counted: Counted, settings: Settings, constraints: Constraints
    ) -> None:
        self.counted, self.settings, self.constraints = counted, settings, constraints
        self.y: Array = counted.part.y
        self.weights = counted.part.each_weight()
        self.count = float(self.weights.sum())
        rows = MemoryRows(counted.part, len(self.y), None)
        self.table = replace(table, rows=rows, seen=rows)
        self._degree = settings.degree_for(table.index.n_inputs)
        # For each column of categories, by code: which are common enough for an output.
        self.common: dict[int, Array] = {
            j: np.argsort(np.argsort(-np.asarray(c.masses), kind="stable"))
            < settings.most_categories
            for j, c in enumerate(table.columns)
            if isinstance(c, CategoryColumn)
        }
        self.caps = [self._cap(column) for column in table.columns]
        self._terms: dict[Group, Terms] = {}
        self._bases: dict[int, Array] = {}
        self._breadths: dict[int, float] = {}
        self._orders: dict[int, Array] = {}

    @classmethod
    def of(
        cls, table: FittedTable, has_classes: bool, settings: Settings, constraints: Constraints
    ) -> "Sample":
        part = table.seen.whole
        assert part is not None
        if part.weights is not None:
            part = select_rows(part, np.flatnonzero(part.weights))
        counted = count_rows(part, table.index.n_inputs, has_classes, settings)
        return cls(table, counted, settings, constraints)

    def _cap(self, column: Column) -> int:
        return min(self._degree * column.per_degree, column.n_polynomials)

    @property
    def n_columns(self) -> int:
        return len(self.caps)

    @property
    def part(self) -> Part[Table]:
        assert self.table.rows.whole is not None
        return self.table.rows.whole

    def reranked(self, orders: Mapping[int, Array]) -> "Sample":
        part = self.part._replace(X=recode(orders, self.part.X))
        counted = self.counted._replace(part=part)
        return Sample(self.table.reranked(orders), counted, self.settings, self.constraints)

    def permits(self, columns: Sequence[int]) -> bool:
        return self.constraints.permits(self.table.index, columns)

    def _fit_derived(
        self, name: str, scores: Sequence[Score], degree: int
    ) -> tuple[list[Column], list[Setting]]:
        settings = [self.table.settings[0]._replace(name=name, degree=degree)]
        return self.table.fit_derived([scores], settings), settings

    def derive(self, scores: Sequence[Score], degree: int) -> int:
        """Add a column that is the sum of these scores, and return its number."""
        self.table = self.table.with_derived(
            *self._fit_derived(str(self.n_columns), scores, degree)
        )
        self.caps.append(self._cap(self.table.columns[-1]))
        return self.n_columns - 1

    def rederive(self, j: int, scores: Sequence[Score]) -> None:
        """Give a derived column other scores of the same inputs, for as many polynomials."""
        columns = list(self.table.columns)
        (columns[j],), _ = self._fit_derived(str(j), scores, self.caps[j])
        self.table = replace(self.table, columns=columns)
        self._bases.pop(j, None)
        self._breadths.pop(j, None)

    def _own_terms(self, j: int, count: int) -> Terms:
        column, pieces = self.table.columns[j], []
        for kind, degrees in column.own_terms(count, include_linear=True):
            if kind == CATEGORY:
                degrees = degrees[self.common[j]]
            pieces.append(
                make_terms(kind, j, degrees[: count if kind == POLYNOMIAL else None], 1.0)
            )
        return concatenate_terms([*pieces, make_terms(MISSING, j, [1] * column.has_gaps, 1.0)])

    def terms(self, group: Group) -> Terms:
        if group not in self._terms:
            if group.interacts:
                grid = np.indices(group.box).reshape(len(group.box), -1).T + 1
                outer = grid[(grid > group.inner).any(axis=1)]
                self._terms[group] = make_terms(POLYNOMIAL, group.columns, outer, 1.0)
            else:
                self._terms[group] = self._own_terms(*group.columns, *group.box)
        return self._terms[group]

    def box(self, columns: Sequence[int], degree: int) -> tuple[int, ...]:
        """The number of each column's polynomials up to that degree."""
        return tuple(min(degree * self.table.columns[j].per_degree, self.caps[j]) for j in columns)

    def is_whole(self, columns: Sequence[int], tops: Array) -> Array:
        """Whether boxes end with all polynomials of a degree. `tops` has a row for each column."""
        ends = [
            (top % self.table.columns[j].per_degree == 0) | (top == self.caps[j])
            for j, top in zip(columns, tops, strict=True)
        ]
        return np.asarray(np.all(ends, axis=0))

    def plan(self, terms: Terms, columns: Sequence[Column] | None = None) -> Plan:
        style = Style(False, self.settings.smoothness, True, "quiet")
        return Plan(columns or self.table.columns, terms, self.table.index, style)

    def matrix(self, terms: Terms) -> FeatureMatrix:
        return FeatureMatrix(self.plan(terms), self.part.X)

    def quick_matrix(self, terms: Terms, dtype: DType) -> Any:
        """For many passes, in at least that precision."""
        if len(self.y) * terms.size > self.settings.stored_values:
            return self.matrix(terms)
        entries = np.empty((len(self.y), terms.size), dtype)
        self.plan(terms).store(self.part.X, entries, Destination.READ_SOON)
        return StoredMatrix(entries)

    def basis(self, j: int, degree: int) -> Array:
        """Column j's factors from degree 1, as rows, scaled by their smoothness."""
        if j not in self._bases or len(self._bases[j]) < degree:
            count = min(max(2 * degree, 16), self.caps[j])
            columns = list(self.table.columns)
            columns[j] = columns[j].as_factor()
            plan = self.plan(make_terms(POLYNOMIAL, j, np.arange(1, count + 1), 1.0), columns)
            basis = np.empty((count, len(self.y)), FLOAT32)
            plan.store(self.part.X, basis.T, Destination.READ_SOON)
            self._bases[j] = basis
        return self._bases[j][:degree]

    def breadth(self, group: Group) -> float:
        """Below 1 if its terms rest on few rows, where unit variance makes them large."""
        if not group.interacts and group.columns[0] in self.common:
            return 1.0
        for j in set(group.columns) - self._breadths.keys():
            first = self.basis(j, 1)[0] if self.caps[j] else np.zeros(len(self.y))
            kurtosis = np.square(first * first) @ self.weights / self.count
            self._breadths[j] = 1 / max(float(f"{kurtosis / self.settings.usual_kurtosis:.2g}"), 1)
        return float(np.prod([self._breadths[j] for j in group.columns]))

    def order(self, j: int) -> Array:
        """The rows that have a value in an input, from the least value to the greatest."""
        if j not in self._orders:
            values = self.part.X.column(j)
            order = np.argsort(values, kind="stable")[: np.count_nonzero(values == values)]
            self._orders[j] = order.astype(np.int32)
        return self._orders[j]

    def sorted_values(self, j: int) -> Array:
        return self.part.X.column(j)[self.order(j)].astype(np.float64)
