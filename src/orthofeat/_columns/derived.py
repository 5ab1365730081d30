"""Derived columns, each a sum of piecewise linear curves of inputs: a step or a direction, say."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Self

import numpy as np

from orthofeat._basis.slopes import slope_function
from orthofeat._columns.bases import END_MARGIN, ZeroBasis, end_means
from orthofeat._columns.basis_fit import fit_basis
from orthofeat._columns.column import Column
from orthofeat._columns.curves import InputCurve
from orthofeat._columns.outputs import POLYNOMIAL, OwnTerms, Run, Writer
from orthofeat._columns.slope_part import SlopePart
from orthofeat._columns.specs import ColumnSpec, FitContext
from orthofeat._core.arrays import Array, even_grid
from orthofeat._core.program import ZEROS, ProgramBuilder
from orthofeat._data.table import Table
from orthofeat._kernels import Piecewise
from orthofeat._quantiles.queries import Inquiry
from orthofeat._quantiles.totals import totals_of


def _kernel_curves(curves: Sequence[InputCurve]) -> list[tuple[int, Piecewise]]:
    """Return each curve as its input's number and a function that the kernel can apply."""
    return [(source, Piecewise(knots, values)) for source, knots, values in curves]


def _write_sum(
    builder: ProgramBuilder,
    kernel_curves: Sequence[tuple[int, Piecewise]],
    to: int,
    x: int,
    present: int,
) -> None:
    """Write instructions that sum the curves into slot `to`; `x` and `present` are scratch slots.

    A curve contributes 0 where its input has a gap.
    """
    for k, (source, function) in enumerate(kernel_curves):
        builder.within(builder.load(source, to=x), (-np.inf, np.inf), to=present)
        builder.mask(builder.apply(function, x, to=x), present, to=x)
        builder.add(x, 1.0, onto=to if k else ZEROS, to=to)


def sums_of(curve_lists: Sequence[Sequence[InputCurve]], table: Table) -> Table:
    """Return a table with one column for each list of curves, which holds the sum of those curves.

    The kernel computes the sums, so that `fit` sees exactly the values that `transform` will.
    """
    builder = ProgramBuilder()
    total, x, present = (builder.slots() for _ in range(3))
    for output, curves in enumerate(curve_lists):
        _write_sum(builder, _kernel_curves(curves), total, x, present)
        builder.multiply(total, output=output)
    sums = np.empty((len(curve_lists), len(table)))
    builder.build().store(table.arrays, sums.T)
    return Table(tuple(sums), sums.dtype)


def _levelled(curve: InputCurve, knots: Array, fraction: float) -> InputCurve:
    """Return a curve that, beyond each end of `knots`, is its mean over the outer `fraction`."""
    inner = np.union1d(curve.knots.clip(knots[0], knots[-1]), knots[[0, -1]])
    values = np.interp(inner, curve.knots, curve.values)
    before, after = end_means(np.interp(knots, curve.knots, curve.values), fraction)
    outer = np.array([1, 2]) * END_MARGIN
    return InputCurve(
        curve.source,
        np.r_[knots[0] - outer[::-1], inner, knots[-1] + outer],
        np.r_[before, values[0], values, values[-1], after],
    )


@dataclass(frozen=True, eq=False)
class DerivedColumn(Column, kind="derived"):
    """An added column whose value is a sum of curves of inputs, expanded in polynomials."""

    scores: list[tuple[int, Array, Array]]  # each an `InputCurve`, as a plain tuple for pickles
    low: float  # the least sum in the training rows
    high: float  # the greatest sum in the training rows

    @property
    def summed_curves(self) -> list[InputCurve]:
        return [InputCurve(*curve) for curve in self.scores]

    @property
    def made_of(self) -> tuple[int, ...]:
        return tuple(source for source, _, _ in self.scores)

    @cached_property
    def _kernel_curves(self) -> list[tuple[int, Piecewise]]:
        return _kernel_curves(self.summed_curves)

    def own_terms(self, degree: int, include_linear: bool) -> list[OwnTerms]:
        return [OwnTerms(POLYNOMIAL, np.arange(1, min(degree, self.max_degree) + 1))]

    def breakpoints(self) -> Array | None:
        """Return the knots of the column's only curve, and where it crosses the basis's knots."""
        knots = self.basis.breakpoints()
        if knots is None:
            return None
        ((_, xs, scores),) = self.scores
        found = [xs]
        for (x0, s0), (x1, s1) in pairwise(zip(xs, scores, strict=True)):
            crossed = knots[(knots > min(s0, s1)) & (knots < max(s0, s1))]
            found.append(x0 + (x1 - x0) * (crossed - s0) / ((s1 - s0) or 1))
        return np.concatenate(found)

    def with_mean_extrapolation_of_input(self, j: int, knots: Array, fraction: float) -> Self:
        if j not in self.made_of:
            return self
        curves = [_levelled(c, knots, fraction) if c.source == j else c for c in self.summed_curves]
        return replace(self, scores=[(source, x, y) for source, x, y in curves])

    def write_value(self, writer: Writer) -> None:
        _write_sum(writer.builder, self._kernel_curves, writer.x, writer.t, writer.spare)

    def write_run(self, writer: Writer, run: Run) -> None:
        """Emit linear outputs for explanations: degree 0 is the sum, and degree k its kth curve."""
        for output, number in enumerate(range(run.degrees[0], run.degrees[0] + run.length)):
            slot = writer.t if number else writer.x
            if number:
                _write_sum(
                    writer.builder, [self._kernel_curves[number - 1]], slot, slot, writer.spare
                )
            writer.builder.multiply(slot, output=run.output + output, scale=run.scale)

    def slope_parts(self, source: int) -> list[SlopePart]:
        def write_slope(curve: InputCurve, writer: Writer, to: int) -> None:
            builder = writer.builder
            x = builder.load(source, to=writer.scratch("source"))
            builder.apply(slope_function(curve.knots, curve.values), x, to=to)
            builder.mask(to, builder.within(x, (-np.inf, np.inf), to=x), to=to)

        curves = [curve for curve in self.summed_curves if curve.source == source]
        return [SlopePart(self.basis.slopes(), partial(write_slope, curve)) for curve in curves]

    def grid(self, size: int) -> Array:
        return np.unique(even_grid(self.low, self.high, size))

    def source_grid(self, size: int) -> Array:
        return self.scores[0][1]


def fit_derived(
    curves: Sequence[InputCurve], spec: ColumnSpec, context: FitContext
) -> Inquiry[Column]:
    """Fit a `DerivedColumn` to a column that already holds the sum of `curves`, from `sums_of`."""
    totals = yield from totals_of()
    basis = (yield from fit_basis(spec.of_ranks(), context, totals, None)) if spec.degree else None
    plain = [(source, knots, values) for source, knots, values in curves]
    return DerivedColumn(False, basis or ZeroBasis(0), plain, totals.low, totals.high)
