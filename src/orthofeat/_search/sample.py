"""The sample of rows that the search works on, and the terms that it can make of the columns."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from orthofeat._columns.column import Column
from orthofeat._columns.curves import InputCurve
from orthofeat._columns.outputs import CATEGORY, MISSING, POLYNOMIAL
from orthofeat._core.arrays import Array
from orthofeat._data.added import DateCycle
from orthofeat._data.rows import MemoryRows, Part
from orthofeat._data.table import Table, recode
from orthofeat._features.compiler import compile_variable
from orthofeat._features.fitting import FittedTable
from orthofeat._features.matrix import FeatureMatrix
from orthofeat._features.plan import Plan, TransformOptions
from orthofeat._features.terms import Terms, concatenate_terms, make_terms
from orthofeat._glm.folds import Folds
from orthofeat._glm.problem import linear_predictor
from orthofeat._glm.targets import Target
from orthofeat._search.codings import Coding, Ranked
from orthofeat._search.constraints import Constraints
from orthofeat._search.copies import Counted, count_rows
from orthofeat._search.sampling import draw
from orthofeat._search.settings import SearchSettings
from orthofeat._search.splits import Splits

T = TypeVar("T")

# From this many rows, a plan may compile terms as pieces, which take time to set up but save time
# on each row.
_ROWS_FOR_PIECES = 50_000


class Bundle(NamedTuple):
    """A set of terms that share a penalty.

    The terms are the products of the columns' polynomials up to `box`, without those that lie
    within `inner`. Both tuples count polynomials, not degrees: a cycle has two polynomials per
    degree. A single column has at most two bundles. Its curve has the `inner` (0,), and its plain
    terms have the `box` (0,) too.
    """

    columns: tuple[int, ...]
    box: tuple[int, ...]
    inner: tuple[int, ...]

    @classmethod
    def plain(cls, j: int) -> "Bundle":
        """Return the bundle of column `j`'s linear term or one-hot outputs, and gap indicator."""
        return cls((j,), (0,), (0,))

    @property
    def is_plain(self) -> bool:
        return self.box == (0,)

    @property
    def interacts(self) -> bool:
        return len(self.columns) > 1


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows that the search fits, their columns, and a cache of what is computed from them."""

    table: FittedTable  # the fitted columns, over the rows of `counted`
    counted: Counted
    splits: Splits
    target: Target
    settings: SearchSettings
    constraints: Constraints
    unused: frozenset[int] = frozenset()  # cycles that no term may use
    precision_power: float = 0.0  # the g of `heavy_rows.py`, if it is known to be above 0
    # The cache is keyed by column objects, so samples that share a column share its results.
    _cache: dict[tuple[Any, ...], Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        table: FittedTable,
        target: Target,
        settings: SearchSettings,
        constraints: Constraints,
        folds: Folds | None,
        seed: int,
    ) -> "Sample":
        """Draw a sample of the table's rows, merge its copies, and split it.

        `folds` are those of the user's splitter or groups, or None if rows are independent.
        """
        n_inputs = table.index.n_inputs
        inputs = table.columns[:n_inputs]
        size = max(
            min(settings.sample_rows, settings.sample_values // n_inputs), settings.leverage_rows
        )
        drawn = draw(table.rows, inputs, target, size, seed)
        counted = count_rows(drawn, n_inputs, target.n_classes > 1, settings)
        n_rows = len(counted.numbers)
        rows, target = MemoryRows(counted.part, n_rows, None), target.with_mean_of(counted.part)
        splits = Splits.of(counted, folds, settings, seed)
        return cls(replace(table, rows=rows), counted, splits, target, settings, constraints)

    def __len__(self) -> int:
        return len(self.y)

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
        """The sum of the rows' weights, which is the number of rows that they stand for."""
        return float(self.weights.sum())

    @property
    def effective_count(self) -> float:
        """The number of equal rows that hold as much evidence, by Kish's formula."""
        return (
            self.count if self.counted.are_counts else self.count**2 / (self.weights @ self.weights)
        )

    @cached_property
    def validation_rows(self) -> Array:
        """The rows that are left out one at a time, to estimate the loss on new rows."""
        return np.arange(0, len(self.y), -(-len(self.y) // self.settings.leverage_rows))

    @property
    def columns(self) -> list[Column]:
        return self.table.columns

    def is_one_hot(self, j: int) -> bool:
        labels = self.columns[j].labels
        return labels is not None and len(labels) <= self.settings.max_one_hot

    def has_many_labels(self, j: int) -> bool:
        """Return whether column `j` has too many labels for one-hot outputs."""
        return self.columns[j].labels is not None and not self.is_one_hot(j)

    @cached_property
    def polynomial_limits(self) -> list[int]:
        """The largest number of each column's polynomials that terms may use."""
        return [
            0 if self.has_many_labels(j) or j in self.unused else c.n_polynomials
            for j, c in enumerate(self.columns)
        ]

    @cached_property
    def _date_pairs(self) -> list[set[int]]:
        """The pairs of cycles that identify single days: a date's month with its week or year."""
        index = self.table.index
        cycles = {index.added_at(j): j for j in range(len(self.columns)) if index.is_cycle(j)}
        pairs = (
            (DateCycle(j, "month"), DateCycle(j, other))
            for j in range(index.n_inputs)
            for other in ("week", "year")
        )
        return [{cycles[a], cycles[b]} for a, b in pairs if a in cycles and b in cycles]

    def permits(self, columns: Sequence[int]) -> bool:
        """Return whether a term may be made of these columns."""
        if any(pair.issubset(columns) for pair in self._date_pairs):
            return False  # the term would learn single days' noise, and repeat it in the future
        return self.constraints.are_absent or self.constraints.permits(self.table.index, columns)

    # Modified samples

    def reranked(self, orders: Mapping[int, Array]) -> "Sample":
        """Return the sample with some columns' categories reordered, by `FittedTable.reranked`."""
        counted = self.counted._replace(part=self.part._replace(X=recode(orders, self.part.X)))
        return replace(self, table=self.table.reranked(orders), counted=counted)

    def with_columns(self, columns: Sequence[Column]) -> "Sample":
        """Return the sample with derived columns or lookups appended.

        The new columns get their names only when the search has ended.
        """
        return replace(self, table=self.table.with_columns(columns))

    def with_column_at(self, j: int, column: Column) -> "Sample":
        """Return the sample with derived column `j` replaced by another of the same inputs."""
        columns = [*self.columns[:j], column, *self.columns[j + 1 :]]
        return replace(self, table=replace(self.table, columns=columns))

    def fit_derived(self, scores: Sequence[InputCurve], degree: int) -> Column:
        """Fit a derived column that is the sum of the curves in `scores`."""
        return self.table.fit_derived([scores], [self.table.added_spec._replace(degree=degree)])[0]

    # Terms

    def _cached(self, columns: Sequence[int], what: Any, compute: Callable[[], T]) -> T:
        """Return ``compute()``, cached under `what` and the objects of these columns."""
        key = (what, *(self.columns[j] for j in columns))
        if key not in self._cache:
            self._cache.setdefault(key, compute())  # threads that race all get the first result
        known: T = self._cache[key]
        return known

    def _list_terms(self, bundle: Bundle) -> Terms:
        """Return a bundle's terms, in the order in which `OrthogonalFeatures` lists them."""
        if not bundle.interacts:
            (j,), column = bundle.columns, self.columns[bundle.columns[0]]
            own = column.own_terms(self.degrees(bundle)[0], include_linear=True)
            pieces = [make_terms(kind, j, degrees, 1.0) for kind, degrees in own]
            terms = concatenate_terms([*pieces, make_terms(MISSING, j, [1] * column.has_gaps, 1.0)])
            return terms.take((terms.kinds != POLYNOMIAL) == bundle.is_plain)
        grid = np.indices(bundle.box).reshape(len(bundle.box), -1).T + 1
        outer = grid[(grid > bundle.inner).any(axis=1)]
        terms = make_terms(POLYNOMIAL, bundle.columns, outer, 1.0)
        return terms.take(np.lexsort(terms.true_degrees(self.columns).T[::-1]))

    def terms(self, bundle: Bundle) -> Terms:
        return self._cached(bundle.columns, bundle, lambda: self._list_terms(bundle))

    def log_degrees(self, bundle: Bundle) -> Array:
        """Return the logarithm of the product of the degrees of each term in a bundle."""

        def compute() -> Array:
            degrees = self.terms(bundle).true_degrees(self.columns)
            return np.asarray(np.log(np.maximum(degrees, 1)).sum(axis=1))

        return self._cached(bundle.columns, ("log degrees", bundle), compute)

    def are_shared(self, bundle: Bundle) -> Array:
        """Return a mask of a bundle's terms, which is False for a label that only one row has."""

        def compute() -> Array:
            terms, j = self.terms(bundle), bundle.columns[0]
            shared = np.ones(terms.size, bool)
            if not bundle.interacts and self.is_one_hot(j) and not self.counted.are_counts:
                codes, is_label = self.part.X.column(j), terms.kinds == CATEGORY
                shared[is_label] = (
                    np.bincount(codes[codes >= 0].astype(np.intp), None, is_label.sum()) != 1
                )
            return shared

        return self._cached(bundle.columns, ("shared", bundle), compute)

    def box(self, columns: Sequence[int], degrees: Any) -> tuple[int, ...]:
        """Return the number of polynomials that each column may use up to a degree.

        `degrees` is one degree for all columns, or one for each.
        """
        pairs = zip(columns, np.broadcast_to(degrees, len(columns)).tolist(), strict=True)
        return tuple(
            min(k * self.columns[j].per_degree, self.polynomial_limits[j]) for j, k in pairs
        )

    def degrees(self, bundle: Bundle) -> list[int]:
        """Return the lowest degree of each column that covers a bundle's box."""
        pairs = zip(bundle.columns, bundle.box, strict=True)
        return [-(-count // self.columns[j].per_degree) for j, count in pairs]

    def plan(self, terms: Terms, columns: Sequence[Column] | None = None) -> Plan:
        """Compile terms into a plan, on the sample's columns unless others are given."""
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

    def predictor(self, plan: Plan, coef: Array) -> Array:
        """Return the rows' linear predictor for a plan's coefficients, with the user's offset."""
        return self.part.with_offset(linear_predictor(FeatureMatrix(plan, self.part.X), coef))

    def entries(self, plan: Plan, rows: Array) -> Array:
        """Return a plan's outputs in some rows of the sample, as a dense array."""
        entries = np.empty((len(rows), plan.size))
        plan.store(self.part.X[rows], entries)
        return entries

    # Columns as codes

    def ranked(self, j: int) -> Ranked:
        """Return the sorted values of column `j`, from which its codings are made."""

        def rank() -> Ranked:
            values = np.empty((len(self.y), 1))
            compile_variable(self.columns, self.table.index.names, j).store(
                self.part.X.arrays, values
            )
            return Ranked(j, self.columns[j], values[:, 0])

        return self._cached([j], "ranked", rank)

    def factors(self, j: int, coding: Coding) -> Array:
        """Return column `j`'s polynomials as they enter products, at each code's middle row.

        The shape is (codes, polynomials). The row for code 0, a gap, is zero.
        """

        def plan() -> Plan:
            columns = [*self.columns[:j], self.columns[j].as_factor(), *self.columns[j + 1 :]]
            return self.plan(
                make_terms(POLYNOMIAL, j, np.arange(1, self.polynomial_limits[j] + 1), 1.0), columns
            )

        def tabulate() -> Array:
            table = self.entries(self._cached([j], "factors", plan), coding.middles)
            table[0] = 0
            return table

        return self._cached([j], coding, tabulate)

    def _own_plan(self, j: int) -> Plan:
        """Return the plan of all polynomials that column `j` may use, and then its plain terms."""
        bundles = Bundle((j,), (self.polynomial_limits[j],), (0,)), Bundle.plain(j)
        return self.plan(concatenate_terms(list(map(self.terms, bundles))))

    def own_terms(self, j: int, coding: Coding) -> Array:
        """Return all of column `j`'s own terms at each code's middle row, as (codes, terms)."""
        return self._cached(
            [j], ("own", coding), lambda: self.entries(self._own_plan(j), coding.middles)
        )

    def curve_terms(self, j: int) -> tuple[Array, Array]:
        """Return knots for numeric input `j`, and its own terms there minus those at a gap."""

        def tabulate() -> tuple[Array, Array]:
            ranked = self.ranked(j)
            middles = self.part.X[ranked.bins(self.settings.curve_bins).middles[1:]].column(j)
            knots = np.union1d(middles, ranked.distinct[[0, -1]])
            x, plan = np.append(knots, np.nan), self._own_plan(j)
            entries = np.empty((len(x), plan.size))
            plan.store(Table((x,) * len(self.columns), x.dtype), entries)
            return knots, entries[:-1] - entries[-1]

        return self._cached([j], "curve", tabulate)

    def variance_factor(self, bundle: Bundle) -> float:
        """Return a factor of at most 1 on a bundle's typical prior variance.

        The factor is below 1 for columns of high kurtosis. Their terms depend on few rows, and
        scaling to unit variance makes them large in those rows.
        """
        if not bundle.interacts and self.is_one_hot(bundle.columns[0]):
            return 1.0

        def of_column(j: int) -> float:
            if not self.polynomial_limits[j]:
                return 1.0
            coding = self.ranked(j).bins(self.settings.curve_bins)
            fractions = np.bincount(coding.codes, self.weights, coding.size) / self.count
            kurtosis = float(f"{fractions @ self.factors(j, coding)[:, 0] ** 4:.2g}")
            return 1 / max(kurtosis / self.settings.usual_kurtosis, 1)

        each = (self._cached([j], "breadth", partial(of_column, j)) for j in bundle.columns)
        return float(math.prod(each))
