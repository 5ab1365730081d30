"""The rows that the search holds, and the terms that it can make of their columns."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from orthofeat._columns.column import Column
from orthofeat._columns.curves import InputCurve
from orthofeat._columns.outputs import CATEGORY, MISSING, POLYNOMIAL
from orthofeat._columns.specs import ColumnSpec
from orthofeat._core.arrays import Array
from orthofeat._data.added import DateCycle
from orthofeat._data.rows import MemoryRows, Part
from orthofeat._data.table import Table, recode
from orthofeat._features.compiler import compile_variable
from orthofeat._features.fitting import FittedTable
from orthofeat._features.matrix import FeatureMatrix
from orthofeat._features.plan import Plan, TransformOptions
from orthofeat._features.terms import Terms, concatenate_terms, make_terms
from orthofeat._glm.targets import Target
from orthofeat._search.codings import Coding, Ranked
from orthofeat._search.constraints import Constraints
from orthofeat._search.copies import Counted, count_rows
from orthofeat._search.sampling import draw, uniform_by_row
from orthofeat._search.settings import SearchSettings

T = TypeVar("T")

N_FOLDS = 4  # the kernel backfits this many at once
_ROWS_FOR_PIECES = 50_000


class Group(NamedTuple):
    """Terms that share a penalty: products of some columns' polynomials up to `box`, less `inner`.

    Both count polynomials, of which a cycle has two to a degree. A single column's group has all of
    its own outputs, and no `inner`.
    """

    columns: tuple[int, ...]
    box: tuple[int, ...]
    inner: tuple[int, ...]

    @property
    def interacts(self) -> bool:
        return len(self.columns) > 1


@dataclass(frozen=True, eq=False)
class Sample:
    table: FittedTable  # whose rows are those of `counted`
    counted: Counted
    folds: Array  # for each row, the fit of the lookups that leaves it out
    target: Target
    settings: SearchSettings
    constraints: Constraints
    unused: frozenset[int] = frozenset()  # cycles that no term may use
    # What has been computed of some columns. Samples that share a column share this too.
    _known: dict[tuple[Any, ...], Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        table: FittedTable,
        target: Target,
        settings: SearchSettings,
        constraints: Constraints,
        seed: int,
    ) -> "Sample":
        n_inputs = table.index.n_inputs
        inputs = table.columns[:n_inputs]
        size = max(min(settings.sample_rows, settings.sample_values // n_inputs), 2000)
        drawn = draw(table.rows, inputs, target, size, seed)
        counted = count_rows(drawn, n_inputs, target.n_classes > 1, settings)
        n_rows = len(counted.numbers)
        rows, target = MemoryRows(counted.part, n_rows, None), target.with_mean_of(counted.part)
        folds = (N_FOLDS * uniform_by_row(np.arange(n_rows), seed + 1)).astype(np.intp)
        table = replace(table, rows=rows)
        return cls(table, counted, folds, target, settings, constraints)

    @property
    def part(self) -> Part[Table]:
        assert self.table.rows.whole is not None
        return self.table.rows.whole

    @property
    def y(self) -> Array:
        return np.asarray(self.part.y)

    @cached_property
    def weights(self) -> Array:
        return self.part.each_weight()

    @cached_property
    def count(self) -> float:
        """The number of rows that the weights amount to."""
        return float(self.weights.sum())

    @property
    def validation_rows(self) -> slice:
        """The rows that are left out one at a time, to estimate the loss on new rows."""
        return slice(None, None, -(-len(self.y) // self.settings.leverage_rows))

    @property
    def columns(self) -> list[Column]:
        return self.table.columns

    def is_one_hot(self, j: int) -> bool:
        labels = self.columns[j].labels
        return labels is not None and len(labels) <= self.settings.max_one_hot

    def has_many_labels(self, j: int) -> bool:
        return self.columns[j].labels is not None and not self.is_one_hot(j)

    @cached_property
    def caps(self) -> list[int]:
        """For each column, the most polynomials that a term may use."""
        return [
            0 if self.has_many_labels(j) or j in self.unused else c.n_polynomials
            for j, c in enumerate(self.columns)
        ]

    @cached_property
    def _date_pairs(self) -> list[set[int]]:
        """A month's cycle with the week's or the year's, which together name single days."""
        index = self.table.index
        cycles = {index.added_at(j): j for j in range(len(self.columns)) if index.is_cycle(j)}
        pairs = (
            (DateCycle(j, "month"), DateCycle(j, other))
            for j in range(index.n_inputs)
            for other in ("week", "year")
        )
        return [{cycles[a], cycles[b]} for a, b in pairs if a in cycles and b in cycles]

    def permits(self, columns: Sequence[int]) -> bool:
        """Whether a term may be made of these columns."""
        if any(pair.issubset(columns) for pair in self._date_pairs):
            return False  # it would learn those days' noise, and repeat it in the future
        return self.constraints.are_absent or self.constraints.permits(self.table.index, columns)

    # Other samples

    def reranked(self, orders: Mapping[int, Array]) -> "Sample":
        """With some columns' categories in new orders, as `FittedTable.reranked` takes them."""
        counted = self.counted._replace(part=self.part._replace(X=recode(orders, self.part.X)))
        return replace(self, table=self.table.reranked(orders), counted=counted)

    def with_columns(self, columns: Sequence[Column]) -> "Sample":
        """With these derived columns or lookups after the others. They are named at the end."""
        return replace(self, table=self.table.with_columns(columns))

    def with_column_at(self, j: int, column: Column) -> "Sample":
        """With another derived column of the same inputs in the place of column `j`."""
        columns = [*self.columns[:j], column, *self.columns[j + 1 :]]
        return replace(self, table=replace(self.table, columns=columns))

    def derived_spec(self, degree: int) -> ColumnSpec:
        return self.table.specs[0]._replace(degree=degree, extrapolation="constant")

    def fit_derived(self, scores: Sequence[InputCurve], degree: int) -> Column:
        return self.table.fit_derived([scores], [self.derived_spec(degree)])[0]

    # Terms

    def _remembered(self, columns: Sequence[int], what: Any, compute: Callable[[], T]) -> T:
        key = (what, *(self.columns[j] for j in columns))
        if key not in self._known:
            self._known.setdefault(key, compute())  # threads that race all get the first result
        known: T = self._known[key]
        return known

    def _list_terms(self, group: Group) -> Terms:
        """In the order in which `OrthogonalFeatures` lists them."""
        if not group.interacts:
            (j,), column = group.columns, self.columns[group.columns[0]]
            own = column.own_terms(self.degrees(group)[0], include_linear=True)
            pieces = [make_terms(kind, j, degrees, 1.0) for kind, degrees in own]
            return concatenate_terms([*pieces, make_terms(MISSING, j, [1] * column.has_gaps, 1.0)])
        grid = np.indices(group.box).reshape(len(group.box), -1).T + 1
        outer = grid[(grid > group.inner).any(axis=1)]
        terms = make_terms(POLYNOMIAL, group.columns, outer, 1.0)
        return terms.take(np.lexsort(terms.true_degrees(self.columns).T[::-1]))

    def terms(self, group: Group) -> Terms:
        return self._remembered(group.columns, group, lambda: self._list_terms(group))

    def log_degrees(self, group: Group) -> Array:
        def compute() -> Array:
            degrees = self.terms(group).true_degrees(self.columns)
            return np.asarray(np.log(np.maximum(degrees, 1)).sum(axis=1))

        return self._remembered(group.columns, ("log degrees", group), compute)

    def are_shared(self, group: Group) -> Array:
        """For each of a group's terms, False if it is a label that only one row has."""

        def compute() -> Array:
            terms, j = self.terms(group), group.columns[0]
            shared = np.ones(terms.size, bool)
            if not group.interacts and self.is_one_hot(j) and not self.counted.are_counts:
                codes, is_label = self.part.X.column(j), terms.kinds == CATEGORY
                shared[is_label] = (
                    np.bincount(codes[codes >= 0].astype(np.intp), None, is_label.sum()) != 1
                )
            return shared

        return self._remembered(group.columns, ("shared", group), compute)

    def box(self, columns: Sequence[int], degrees: Any) -> tuple[int, ...]:
        """The number of each column's polynomials up to a degree, or up to one for each."""
        pairs = zip(columns, np.broadcast_to(degrees, len(columns)).tolist(), strict=True)
        return tuple(min(k * self.columns[j].per_degree, self.caps[j]) for j, k in pairs)

    def degrees(self, group: Group) -> list[int]:
        """The degrees that hold a group's box."""
        pairs = zip(group.columns, group.box, strict=True)
        return [-(-count // self.columns[j].per_degree) for j, count in pairs]

    def plan(self, terms: Terms, columns: Sequence[Column] | None = None) -> Plan:
        options = TransformOptions(False, self.settings.smoothness, True, "quiet")
        return Plan(
            columns or self.columns,
            terms,
            self.table.index,
            options,
            len(self.y) < _ROWS_FOR_PIECES,
        )

    def matrix(self, terms: Terms) -> FeatureMatrix:
        return FeatureMatrix(self.plan(terms), self.part.X)

    def entries(self, plan: Plan, rows: Array) -> Array:
        """A plan's outputs in some rows."""
        entries = np.empty((len(rows), plan.size))
        plan.store(self.part.X[rows], entries)
        return entries

    # Columns as codes

    def ranked(self, j: int) -> Ranked:
        def rank() -> Ranked:
            values = np.empty((len(self.y), 1))
            compile_variable(self.columns, self.table.index.names, j).store(
                self.part.X.arrays, values
            )
            return Ranked(j, self.columns[j], values[:, 0])

        return self._remembered([j], "ranked", rank)

    def factors(self, j: int, coding: Coding) -> Array:
        """Column j's polynomials as they enter products: a row for each code, at its middle."""

        def plan() -> Plan:
            columns = [*self.columns[:j], self.columns[j].as_factor(), *self.columns[j + 1 :]]
            return self.plan(
                make_terms(POLYNOMIAL, j, np.arange(1, self.caps[j] + 1), 1.0), columns
            )

        def tabulate() -> Array:
            table = self.entries(self._remembered([j], "factors", plan), coding.middles)
            table[0] = 0
            return table

        return self._remembered([j], coding, tabulate)

    def own_terms(self, j: int, coding: Coding) -> Array:
        """All of column j's own terms: a row for each code, at its middle."""
        terms = self.terms(Group((j,), (self.caps[j],), (0,)))
        return self._remembered(
            [j], ("own", coding), lambda: self.entries(self.plan(terms), coding.middles)
        )

    def curve_terms(self, j: int) -> tuple[Array, Array]:
        """A few knots of an input of numbers, and its own terms there less those at a gap."""

        def tabulate() -> tuple[Array, Array]:
            ranked = self.ranked(j)
            middles = self.part.X[ranked.bins(32).middles[1:]].column(j)
            knots = np.union1d(middles, ranked.distinct[[0, -1]])
            x, plan = (
                np.append(knots, np.nan),
                self.plan(self.terms(Group((j,), (self.caps[j],), (0,)))),
            )
            entries = np.empty((len(x), plan.size))
            plan.store(Table((x,) * len(self.columns), x.dtype), entries)
            return knots, entries[:-1] - entries[-1]

        return self._remembered([j], "curve", tabulate)

    def breadth(self, group: Group) -> float:
        """Below 1 if a group's terms rest on few rows, where unit variance makes them large."""
        if not group.interacts and self.is_one_hot(group.columns[0]):
            return 1.0

        def of_column(j: int) -> float:
            if not self.caps[j]:
                return 1.0
            coding = self.ranked(j).bins(32)
            shares = np.bincount(coding.codes, self.weights, coding.size) / self.count
            kurtosis = float(f"{shares @ self.factors(j, coding)[:, 0] ** 4:.2g}")
            return 1 / max(kurtosis / self.settings.usual_kurtosis, 1)

        each = (self._remembered([j], "breadth", partial(of_column, j)) for j in group.columns)
        return float(math.prod(each))
