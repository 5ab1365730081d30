"""Columns of numbers, with their optional linear term and divisor, and the code that fits them."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np

from orthofeat._columns.bases import EmpiricalBasis, ZeroBasis, end_means, with_outer_knots
from orthofeat._columns.basis_fit import fit_basis
from orthofeat._columns.column import Column
from orthofeat._columns.divisors import (
    density_of,
    formula,
    reciprocal,
    reciprocal_formula,
    reciprocal_slope,
)
from orthofeat._columns.local import LocalForm
from orthofeat._columns.mappings import UNIT
from orthofeat._columns.outputs import LINEAR, POLYNOMIAL, OwnTerms, Run, Writer
from orthofeat._columns.slope_part import SlopePart
from orthofeat._columns.specs import ColumnSpec, FitContext, is_empirical
from orthofeat._core.arrays import Array, Coded, even_grid
from orthofeat._core.program import ONES, ZEROS, ProgramBuilder
from orthofeat._core.threads import row_slices
from orthofeat._data.cells import INEXACT
from orthofeat._data.readers import BlankReader, NumberReader, Reader, Ties
from orthofeat._data.table import gap_error
from orthofeat._kernels import Piecewise
from orthofeat._quantiles.cdf import interpolate
from orthofeat._quantiles.queries import Inquiry, Query, Values
from orthofeat._quantiles.subsample import Subsample
from orthofeat._quantiles.totals import HatSums, Totals, totals_of


@dataclass(frozen=True, eq=False)
class _Numeric(Column):
    """The base of `NumberColumn` and `EmptyColumn`, which list and name their terms alike."""

    divisor: Any  # None, "linear", "exp" or a function u; the polynomials are divided by u(x)
    why_unordered: ClassVar[str | None] = None

    def breakpoints(self) -> Array | None:
        return super().breakpoints() if self.divisor is None else None

    def own_terms(self, degree: int, include_linear: bool) -> list[OwnTerms]:
        lowest = 1 if self.divisor is None else 0  # P0 / u is not constant
        polynomials = OwnTerms(POLYNOMIAL, np.arange(lowest, min(degree, self.n_polynomials) + 1))
        return [polynomials, OwnTerms(LINEAR, np.array([1]))] if include_linear else [polynomials]

    def term_name(self, kind: int, degree: int, name: str) -> str:
        plain = super().term_name(kind, degree, name)
        if kind != POLYNOMIAL or self.divisor is None:
            return plain
        return f"{plain}/{formula(self.divisor, name)}"


@dataclass(frozen=True, eq=False)
class EmptyColumn(_Numeric, kind="empty"):
    """A column that had only gaps in `fit`. All its outputs except the gap indicator are zero."""

    is_empty: ClassVar[bool] = True

    @cached_property
    def reader(self) -> Reader:
        return BlankReader()

    def write_presence(self, writer: Writer) -> None:
        writer.builder.multiply(ZEROS, to=writer.present)

    def write_run(self, writer: Writer, run: Run) -> None:
        writer.builder.multiply(ZEROS, output=run.output)

    def grid(self, size: int) -> Array:
        return np.empty(0)


@dataclass(frozen=True, eq=False)
class NumberColumn(_Numeric, kind="number"):
    """A column of ordered numbers, whose own terms are polynomials and an optional linear term."""

    low: float  # the least training value
    high: float  # the greatest training value
    linear: Array | None  # the standard scores of `low` and `high`; None without a linear term
    # The regression slope of each polynomial on the linear term; None unless that term
    # extrapolates. Each own polynomial has its slope times the clipped linear term subtracted, so
    # that the linear term alone carries the trend.
    trend_shares: Array | None
    is_single: bool  # whether `fit` saw float32
    # The linear term's values below `low` and above `high`; None unless the column came from
    # `with_mean_extrapolation`.
    linear_beyond: Array | None = field(default=None, kw_only=True)

    @property
    def value_range(self) -> tuple[float, float]:
        return self.low, self.high

    @property
    def extrapolates_linearly(self) -> bool:
        return self.trend_shares is not None

    def with_mean_extrapolation(self, fraction: float) -> Self:
        if not isinstance(basis := self.basis, EmpiricalBasis):
            return self
        column = replace(self, basis=replace(basis, beyond=end_means(basis.table, fraction)))
        if self.linear is None:
            return column
        scores = interpolate(basis.knots, np.array([self.low, self.high]), self.linear)
        return replace(column, linear_beyond=end_means(scores, fraction))

    @cached_property
    def reader(self) -> Reader:
        """A reader that restores tied training values when the dtype differs from that in `fit`.

        The features jump at a tie, so rounding it to or from float32 would change them visibly.
        Among ties that are equal in float32, the one with the largest jump is kept.
        """
        values, jump_sizes = np.unique(self.basis.jumps(), return_counts=True)
        values = values[np.argsort(-jump_sizes, kind="stable")]
        with np.errstate(over="ignore", under="ignore"):
            singles, largest = np.unique(values.astype(np.float32), return_index=True)
        ties = values[largest][
            np.isfinite(singles) & (self.is_single | (singles != values[largest]))
        ]
        return NumberReader(Ties(ties, self.is_single) if len(ties) else None)

    def own_terms(self, degree: int, include_linear: bool) -> list[OwnTerms]:
        return super().own_terms(degree, include_linear or self.trend_shares is not None)

    def local_form(
        self, degrees: Array, scales: Array, normalize: bool, smoothness: float
    ) -> LocalForm | None:
        if self.divisor is not None or self.is_detrended:
            return None
        return super().local_form(degrees, scales, normalize, smoothness)

    def write_start(self, writer: Writer) -> int:
        if self.divisor is None:
            return writer.present
        divide = partial(reciprocal, self.divisor, name=writer.name)
        text = reciprocal_formula(self.divisor, writer.name)
        return writer.builder.derive(writer.j, divide, text, to=writer.spare)

    def write_run(self, writer: Writer, run: Run) -> None:
        """Emit the linear term, which is clipped to the training range unless it extrapolates."""
        if self.trend_shares is None:
            self._write_clipped(writer, run.scale)
        else:
            assert self.linear is not None
            # Measure x from `low`, since the mean would round away the digits of a narrow range.
            builder, slope = writer.builder, _slope(self.low, self.high, self.linear)
            builder.add(writer.x, slope * run.scale, origin=self.low, to=writer.t)
            builder.add(ONES, self.linear[0] * run.scale, onto=writer.t, to=writer.t)
        writer.builder.mask(writer.t, writer.present, output=run.output)

    def _write_clipped(self, writer: Writer, scale: float = 1.0) -> int:
        """Write the linear term, constant beyond the training range, and return its slot."""
        assert self.linear is not None
        knots, scores = np.array([self.low, self.high]), self.linear
        if self.linear_beyond is not None:
            knots, scores = with_outer_knots(knots), np.insert(self.linear_beyond, 1, scores)
        return writer.builder.apply(Piecewise(knots, scores * scale), writer.x, to=writer.t)

    @property
    def is_detrended(self) -> bool:
        return self.trend_shares is not None and self.divisor is None

    def as_factor(self) -> Self:
        return replace(self, trend_shares=None) if self.is_detrended else self

    def write_detrended(self, writer: Writer, run: Run, first_slot: int) -> None:
        assert self.trend_shares is not None
        builder, degrees = writer.builder, run.degrees[0] + np.arange(run.length)
        line = builder.mask(self._write_clipped(writer), writer.present, to=writer.t)
        slopes = self.trend_shares[degrees - 1] * self.basis.damping(degrees, writer.smoothness)
        for k, (degree, slope) in enumerate(zip(degrees.tolist(), slopes.tolist(), strict=True)):
            detrended = builder.add(line, -slope, onto=first_slot + degree - 1, to=writer.spare)
            builder.multiply(detrended, output=run.output + k, scale=run.scale)

    def slope_parts(self, source: int) -> list[SlopePart]:
        parts = [SlopePart(self.basis.slopes())]
        if self.divisor is not None:  # the rule for the product of a polynomial and 1 / u
            value, derivative = (
                partial(_write_derived, f, self.divisor) for f in (reciprocal, reciprocal_slope)
            )
            parts = [
                SlopePart(self.basis.slopes(), value),
                SlopePart(self.basis, derivative, lowest_degree=0),
            ]
        if self.linear is None:
            return parts
        ends, line = np.array([self.low, self.high]), self.linear[:, None]
        linear = EmpiricalBasis(ends, line, None).slopes()
        if self.trend_shares is not None:
            slope = _slope(self.low, self.high, self.linear)
            linear = EmpiricalBasis(ends[:1], np.array([[slope]]), None)
            if self.is_detrended and len(self.trend_shares):
                trends = EmpiricalBasis(ends, -line * self.trend_shares, None).slopes()
                parts.append(SlopePart(trends, is_in_products=False))
        return [*parts, SlopePart(linear, kind=LINEAR)]

    def check(self, values: Array, name: str) -> None:
        if self.divisor is not None:
            reciprocal(self.divisor, values, name)
        self.basis.check(values, name)

    def grid(self, size: int) -> Array:
        """Return values that span the training range, and are denser where the rows were."""
        knots = self.basis.quantile_knots()
        if knots is None:
            return np.unique(even_grid(self.low, self.high, size))
        if self.basis.breakpoints() is not None and len(knots) <= size:
            return knots  # training values, between which the column's curves are linear
        levels = np.linspace(0, 1, size // 2)
        dense = interpolate(levels, np.linspace(0, 1, len(knots)), knots)
        return np.union1d(even_grid(self.low, self.high, size // 2), dense)


def _write_derived(function: Callable[..., Array], divisor: Any, writer: Writer, to: int) -> None:
    """Write `function` of a divisor and the column's values to the slot `to`."""
    writer.builder.derive(writer.j, partial(function, divisor, name=writer.name), "a divisor", to)


def _slope(low: float, high: float, scores: Array) -> float:
    return float(scores[1] - scores[0]) / (high - low) if high > low else 0.0


class _MergedIntegers(Query):
    """A query for whether the column has distinct integers that round to the same float64."""

    def answer(self, values: Values, tally: None) -> bool:
        column = values.column
        if isinstance(column, Coded):
            floats = column.values[:-1]
        elif isinstance(column, np.ndarray) and column.dtype.kind in "iu":
            floats = np.unique(column).astype(np.float64)
        else:
            return False
        return len(np.unique(floats)) < len(floats)

    def merge(self, first: bool, second: bool) -> bool:
        return first or second


class _TrendSums(Query):
    """A query for the weighted sum over the rows of each polynomial times the clipped linear term.

    The answer has `count` entries, for the degrees from 1.
    """

    def __init__(self, column: NumberColumn, count: int, normalize: bool) -> None:
        self._column, self._count, self._normalize = column, count, normalize

    def answer(self, values: Values, tally: None) -> Array:
        column, builder = self._column, ProgramBuilder(1)
        assert column.linear is not None
        x_slot, present, t, spare = (builder.slots() for _ in range(4))
        writer = Writer(
            builder, 0, values.name, self._normalize, 0.0, x_slot, present, t, spare, {}
        )
        builder.load(0, to=writer.x)
        column.write_presence(writer)
        column.basis.write(writer, writer.present, self._count)(range(1, self._count + 1), output=0)
        routine, sums = builder.build(), np.zeros((1, self._count))
        ends = np.array([column.low, column.high])
        for rows in row_slices(len(values.column), 1 << 16):
            x = np.asarray(values.column[rows], np.float64)
            weights = 1.0 if values.weights is None else values.weights[rows]
            x = np.where(np.greater(weights, 0), x, np.nan)
            routine.project(
                (x,), np.nan_to_num(interpolate(x, ends, column.linear)) * weights, sums
            )
        return sums.ravel()


def checked_totals(spec: ColumnSpec, context: FitContext, for_ranks: bool) -> Inquiry[Totals]:
    """Return the column's totals; raise for forbidden gaps, and warn if float64 merges integers."""
    has_linear_term = context.include_linear or spec.extrapolation == "linear"
    totals = yield from totals_of(density_of(spec.divisor, spec.name), has_linear_term, for_ranks)
    if totals.has_gaps and not context.allow_gaps:
        raise gap_error(spec.name)
    if max(-totals.low, totals.high) >= INEXACT and (yield _MergedIntegers()):
        warnings.warn(
            f"Column {spec.name!r} has integers near {totals.high:g} that float64 cannot tell "
            "apart, so they get the same features. Subtract the smallest from all; or give them "
            "a datetime dtype if they are times, or a categorical one if they are codes.",
            stacklevel=2,
        )
    return totals


def fit_numbers(
    spec: ColumnSpec, context: FitContext, subsample: Subsample | None
) -> Inquiry[Column]:
    """Fit a `NumberColumn`, or an `EmptyColumn` if the column has only gaps."""
    has_quantiles = spec.mapping not in (None, "minmax") and subsample is None
    totals = yield from checked_totals(spec, context, has_quantiles or is_empirical(spec.family))
    if not totals.size:
        return EmptyColumn(totals.has_gaps, ZeroBasis.in_place_of(spec), spec.divisor)
    if not 0 < totals.mass < np.inf:
        raise ValueError(
            f"The divisor is too large or small to square on column {spec.name!r}, which runs "
            f"from {totals.low:g} to {totals.high:g}. Shift or rescale the column."
        )
    extrapolates = spec.extrapolation == "linear"
    linear = (
        (yield from _standard_scores(totals)) if context.include_linear or extrapolates else None
    )
    basis = yield from fit_basis(spec, context, totals, subsample)
    ends = totals.low, totals.high
    column = NumberColumn(
        totals.has_gaps, basis, spec.divisor, *ends, linear, None, totals.is_single
    )
    if not isinstance(spec.extrapolation, str):
        return column.with_mean_extrapolation(spec.extrapolation)
    if linear is None or not extrapolates:
        return column
    if not np.isfinite([totals.high - totals.low, _slope(*ends, linear)]).all():
        raise ValueError(
            f"Column {spec.name!r} runs from {totals.low:g} to {totals.high:g}, too wide or "
            "narrow a range for extrapolation='linear'. Rescale it."
        )
    count = min(spec.degree, column.max_degree) if spec.divisor is None else 0
    sums = (yield _TrendSums(column, count, context.normalize)) if count else np.empty(0)
    return replace(column, trend_shares=sums / totals.weight)


def _standard_scores(totals: Totals) -> Inquiry[Array]:
    """Return the standard scores of the column's least and greatest value.

    The moments are computed on the range scaled to [0, 1], where no square overflows.
    """
    if totals.low == totals.high:
        return np.zeros(2)
    ends = np.array([totals.low, totals.high])
    sample_values = np.sort(np.append(totals.sample[:: len(totals.sample) // 64 + 1], ends))
    centre, shift, variance = yield from _moments_about(
        sample_values[len(sample_values) // 2], ends, totals.weight
    )
    if shift**2 > 100 * variance:  # digits cancelled: the weighted mean is far from most rows
        mean = interpolate(np.array([centre + shift]), UNIT, ends)[0]
        centre, shift, variance = yield from _moments_about(mean, ends, totals.weight)
    return (UNIT - centre - shift) / np.sqrt(variance) if variance > 0 else np.zeros(2)


def _moments_about(value: float, ends: Array, weight: float) -> Inquiry[tuple[float, float, float]]:
    """Return `value`, the mean minus `value`, and the variance, with `ends` scaled to [0, 1].

    `weight` is the total weight of the column's values.
    """
    knots = np.unique([*ends, value])
    scaled_knots = interpolate(knots, ends, UNIT)
    centre = scaled_knots[np.searchsorted(knots, value)]
    left, both, right = (yield HatSums(knots)).T / weight
    # Between two knots at offsets a and b from the centre, a value is at a (1 - t) + b t.
    a = scaled_knots - centre
    b = np.append(a[1:], a[-1])
    shift = a @ (left + both) + b @ (both + right)
    return centre, shift, a**2 @ left + 2 * (a * b) @ both + b**2 @ right - shift**2
