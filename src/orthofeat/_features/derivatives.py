"""The derivatives of a plan's outputs in its inputs, as the outputs of another plan.

Each `SlopePart` of a column becomes a further column, whose polynomials are that part. A term's
derivative is then a sum of **addends**: copies of the term in which one factor comes from such a
column. So derivatives are compiled, run and multiplied by coefficients like any features.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from orthofeat._columns.bases import ZeroBasis
from orthofeat._columns.column import Column
from orthofeat._columns.local import LocalForm
from orthofeat._columns.outputs import POLYNOMIAL, OwnTerms, Writer
from orthofeat._columns.slope_part import SlopePart
from orthofeat._core.arrays import Array, DType
from orthofeat._data.added import Derived
from orthofeat._data.names import ColumnIndex
from orthofeat._data.table import Table, with_columns_appended
from orthofeat._features.matrix import FeatureMatrix
from orthofeat._features.plan import Plan
from orthofeat._features.sparse import csr_class
from orthofeat._features.terms import NO_COLUMN, concatenate_terms, make_terms


@dataclass(frozen=True, eq=False)
class _SlopeColumn(Column):
    """A column whose polynomials are one part of the derivatives of those of `original`."""

    original: Column
    part: SlopePart

    def own_terms(self, degree: int, include_linear: bool) -> list[OwnTerms]:
        return []

    def grid(self, size: int) -> Array:
        return np.empty(0)

    def local_form(
        self, degrees: Array, scales: Array, normalize: bool, smoothness: float
    ) -> LocalForm | None:
        if self.part.write_factor is not None:
            return None
        return super().local_form(degrees, scales, normalize, smoothness)

    def write_value(self, writer: Writer) -> None:
        if not self.original.made_of:
            self.original.write_value(writer)
        elif self.original in writer.kept:  # a sum of many inputs serves the derivative in each
            writer.builder.multiply(writer.kept[self.original], to=writer.x)
        else:
            self.original.write_value(writer)
            writer.kept[self.original] = writer.builder.multiply(
                writer.x, to=writer.builder.slots()
            )

    def write_start(self, writer: Writer) -> int:
        if self.part.write_factor is None:
            return writer.present
        self.part.write_factor(writer, factor := writer.scratch("factor"))
        return writer.builder.mask(factor, writer.present, to=factor)


class Derivatives:
    """The addends of the derivatives of a plan's outputs in some of its inputs."""

    def __init__(self, plan: Plan, inputs: Sequence[int]) -> None:
        index, terms, columns = plan.index, plan.terms, list(plan.columns)
        self._size, self._n_inputs, self._vectors = plan.size, index.n_inputs, list[int]()
        pieces, outputs, sources = [terms.take(np.arange(0))], [np.arange(0)], [np.arange(0)]
        wanted = {j for j in inputs if columns[j].labels is None}
        for j in np.unique(terms.columns[terms.columns != NO_COLUMN]).tolist():
            rows, places = np.nonzero(terms.columns == j)
            for source in sorted(wanted.intersection(index.sources(j))):
                for part in columns[j].slope_parts(source):
                    has_part = (terms.kinds[rows] == part.kind) & (
                        terms.degrees[rows, places] >= part.lowest_degree
                    )
                    has_part &= part.is_in_products | (terms.n_factors[rows] == 1)
                    addends = terms.take(rows[has_part])
                    addends.kinds[:] = POLYNOMIAL
                    addends.columns[np.arange(addends.size), places[has_part]] = len(columns)
                    columns.append(_SlopeColumn(False, part.basis, columns[j], part))
                    self._vectors.append(j)
                    pieces.append(addends)
                    outputs.append(rows[has_part])
                    sources.append(np.full(addends.size, source))
        # The last column gives the zeros of the outputs that depend on none of the inputs.
        zero = SlopePart(ZeroBasis(plan.size))
        columns.append(_SlopeColumn(False, zero.basis, columns[inputs[0]], zero))
        self._vectors.append(inputs[0])
        added = (Derived(index.source(j), index.names[j], index.loaded(j)) for j in self._vectors)
        index = ColumnIndex(index.names[: index.n_inputs], False, [*index.added, *added])
        self._addends = Plan(columns, concatenate_terms(pieces), index, plan.options)
        # For each addend, the output and the input of the derivative that it is part of.
        self._outputs, self._sources = np.concatenate(outputs), np.concatenate(sources)

    def _extended(self, table: Table) -> Table:
        return with_columns_appended(self._vectors, table)

    def gradient(self, table: Table, coef: Array) -> Array:
        """Return the derivatives of the features times `coef`, as (rows, inputs, its columns)."""
        if not self._addends.size:
            return np.zeros((len(table), self._n_inputs, coef.shape[1]))
        matrix = FeatureMatrix(self._addends, self._extended(table))
        return matrix.grouped_dot(coef[self._outputs], self._sources, self._n_inputs)

    def _summing(self, outputs: Array) -> Any:
        """Return the sparse matrix that adds some addends to their `outputs`."""
        places = np.arange(len(outputs)), outputs
        return sparse.csr_array((np.ones(len(outputs)), places), (len(outputs), self._size))

    @cached_property
    def _by_output(self) -> tuple[Plan, Plan, Array]:
        """A plan of each output's first addend or of zero, one of the others, and their outputs."""
        plan, (found, firsts) = self._addends, np.unique(self._outputs, return_index=True)
        zeros = make_terms(POLYNOMIAL, len(plan.columns) - 1, np.arange(self._size) + 1, 1.0)
        choices, others = np.arange(self._size), np.delete(np.arange(plan.size), firsts)
        choices[found] = self._size + firsts
        first = plan.with_terms(concatenate_terms([zeros, plan.terms]).take(choices))
        return first, plan.with_terms(plan.terms.take(others)), self._outputs[others]

    def store(self, table: Table, out: Array) -> None:
        """Write the derivatives of the outputs in the only input to `out`."""
        table, (first, others, outputs) = self._extended(table), self._by_output
        first.store(table, out)
        if len(outputs):
            changed = np.unique(outputs)
            summing = self._summing(outputs)[:, changed]
            for rows, block in FeatureMatrix(others, table).blocks():
                out[rows, changed] += block @ summing

    def sparse(self, table: Table, dtype: DType) -> Any:
        """Return the values of `store` as canonical CSR without stored zeros."""
        summing, blocks = (
            self._summing(self._outputs),
            FeatureMatrix(self._addends, self._extended(table)).blocks(),
        )
        each = [sparse.csr_array(block) @ summing for _, block in blocks]
        result = csr_class()(sparse.vstack([summing[:0], *each]), dtype=dtype)
        result.eliminate_zeros()
        return result.sorted_indices()


_known = WeakKeyDictionary[Plan, dict[int | None, Derivatives]]()


def derivatives_of(plan: Plan, source: int | None = None) -> Derivatives:
    """Return the plan's derivatives in the input `source`, or by default in all inputs."""
    known = _known.setdefault(plan, {})
    if source not in known:
        known[source] = Derivatives(
            plan, range(plan.index.n_inputs) if source is None else [source]
        )
    return known[source]
