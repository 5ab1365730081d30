"""Columns of categories: one-hot outputs, and polynomials of the rank for interactions."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from orthofeat._columns.bases import ColumnBasis, ZeroBasis
from orthofeat._columns.basis_fit import fit_basis
from orthofeat._columns.column import Column
from orthofeat._columns.local import CodeForm, LocalForm
from orthofeat._columns.outputs import CATEGORY, CODE, OwnTerms, Run, Writer
from orthofeat._columns.specs import ColumnSpec, FitContext
from orthofeat._core.arrays import FLOAT64, Array, Coded, DType
from orthofeat._core.counting import count_codes
from orthofeat._data.categories import Categories
from orthofeat._data.labels import category_name
from orthofeat._data.readers import Reader
from orthofeat._data.table import UNSEEN, gap_error
from orthofeat._quantiles.queries import Inquiry, Query, Values, inquire
from orthofeat._quantiles.subsample import Subsample
from orthofeat._quantiles.totals import totals_of

# The name that stands for the pooled rare labels, in `labels` and in feature names.
_POOLED = "infrequent"


@dataclass(frozen=True, eq=False)
class CategoryColumn(Column, kind="category"):
    """A column of categories, with a one-hot output for each code.

    Its basis holds polynomials of the code, read as a rank, which only interactions use.
    """

    categories: list[Any]  # the labels with their own outputs; the index is the code and the rank
    masses: Array | None  # the total row weight of each code; None if loaded from pickle format 1
    rare: list[Any]  # the pooled labels, which all have the code `len(categories)`
    is_partial: bool  # whether the rare labels of an identifier were dropped
    local_kind: ClassVar[int] = CATEGORY
    why_unordered: ClassVar[str | None] = "holds categories"

    @property
    def labels(self) -> list[Any]:
        return [*self.categories, _POOLED] if self.rare else self.categories

    @property
    def own_labels(self) -> list[Any]:
        return self.categories

    @property
    def pooled_labels(self) -> list[Any]:
        return self.rare

    @property
    def has_dropped_labels(self) -> bool:
        return self.is_partial

    @property
    def n_codes(self) -> int:
        return len(self.categories) + (1 if self.rare else 0)

    @cached_property
    def reader(self) -> Reader:
        return Categories(self.categories, self.rare, self.is_partial).reader(self.has_gaps)

    @property
    def n_polynomials(self) -> int:
        return min(max(self.n_codes - 1, 0), self.basis.highest_degree())

    def own_terms(self, degree: int, include_linear: bool) -> list[OwnTerms]:
        return [OwnTerms(CATEGORY, np.arange(self.n_codes))]

    def up_to(self, degree: int) -> Self:
        return super().up_to(degree) if degree else replace(self, basis=ZeroBasis(0))

    def local_form(
        self, degrees: Array, scales: Array, normalize: bool, smoothness: float
    ) -> LocalForm:
        return CodeForm(degrees, scales, self.n_codes)

    def write_presence(self, writer: Writer) -> None:
        writer.builder.within(writer.x, (0.0, np.inf), to=writer.present)

    def write_run(self, writer: Writer, run: Run) -> None:
        if run.kind == CODE:
            writer.builder.multiply(writer.x, output=run.output)
            return
        code = run.degrees[0]
        writer.builder.within(
            writer.x, (code, code), (run.scale, 0), output=run.output, count=run.length
        )

    def term_name(self, kind: int, degree: int, name: str) -> str:
        if kind == CATEGORY and degree == len(self.categories):
            return f"{_POOLED}({name})"
        if kind == CATEGORY:
            return f"{name}={category_name(self.categories[degree])}"
        return super().term_name(kind, degree, name)

    def grid(self, size: int) -> Array:
        return np.arange(float(self.n_codes))

    def reranked(self, order: Array, spec: ColumnSpec, context: FitContext) -> "CategoryColumn":
        """Return a copy in which the old code ``order[k]`` becomes k, without reading any rows."""
        assert self.masses is not None
        assert not self.rare
        masses = self.masses[order]
        basis = _rank_basis(masses, FLOAT64, spec, context, None)
        return replace(
            self, basis=basis, categories=[self.categories[k] for k in order], masses=masses
        )


class _CodeWeights(Query):
    """A query for the total row weight of each code, and for the dtype of the table.

    The array of weights starts with `UNSEEN`, continues with the `count` codes, and ends with the
    gaps.
    """

    def __init__(self, count: int) -> None:
        self._count = count

    def answer(self, values: Values, tally: None) -> tuple[Array, DType]:
        column = values.column
        assert isinstance(column, Coded)
        masses = count_codes(column.codes, len(column.values) - 1, values.weights)
        places = np.where(np.isnan(column.values), self._count, column.values) - UNSEEN
        return np.bincount(places.astype(np.intp), masses, self._count + 2), values.dtype

    def merge(self, first: tuple[Array, DType], second: tuple[Array, DType]) -> tuple[Array, DType]:
        return first[0] + second[0], first[1]


def _rank_basis(
    masses: Array, dtype: DType, spec: ColumnSpec, context: FitContext, subsample: Subsample | None
) -> ColumnBasis:
    """Fit polynomials of the codes 0, 1, ..., given the total row weight of each in `masses`."""
    if not spec.degree:
        return ZeroBasis(0)
    if not masses.any():
        return ZeroBasis.in_place_of(spec)
    # Each code stands for all its rows, so a heavy code is a tie whatever the weights are.
    context = context._replace(weighting=context.weighting._replace(are_repeats=True))
    if spec.mapping == "smooth":  # nothing lies between two codes
        spec = spec._replace(mapping="quantile")
    ranks = Values(np.arange(len(masses)), masses, dtype, spec.name)
    return inquire(
        fit_basis(spec.of_ranks(), context, inquire(totals_of(), ranks), subsample), ranks
    )


def fit_categories(
    categories: Categories, spec: ColumnSpec, context: FitContext, subsample: Subsample | None
) -> Inquiry[Column]:
    """Fit a `CategoryColumn` to a column that has been encoded with `categories`."""
    weights, dtype = yield _CodeWeights(categories.n_codes)
    unseen, masses, has_gaps = weights[0], weights[1:-1], bool(weights[-1])
    if has_gaps and not context.allow_gaps:
        raise gap_error(spec.name)
    if unseen and not categories.is_partial:
        raise ValueError(f"Column {spec.name!r} mixes numbers and text. Give it one dtype.")
    basis = _rank_basis(masses, dtype, spec, context, subsample)
    return CategoryColumn(has_gaps, basis, categories.frequent, masses, *categories[1:])
