"""Columns of numbers."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from orthofeat._columns.bases import EmpiricalBasis, ZeroBasis, fit_basis
from orthofeat._columns.column import Column
from orthofeat._columns.divisors import density_of, formula, reciprocal
from orthofeat._columns.local import LocalForm
from orthofeat._columns.mappings import UNIT
from orthofeat._columns.outputs import LINEAR, POLYNOMIAL, OwnTerms, Run, Writer
from orthofeat._columns.settings import Job, Setting
from orthofeat._core.arrays import Array, even_grid
from orthofeat._core.program import ZEROS
from orthofeat._data.table import gap_error
from orthofeat._kernels import Piecewise
from orthofeat._quantiles.cdf import interpolate
from orthofeat._quantiles.queries import Inquiry
from orthofeat._quantiles.subsample import Subsample
from orthofeat._quantiles.totals import HatSums, Totals, totals_of


@dataclass(frozen=True, eq=False)
class _Numeric(Column):
    divisor: Any

    def own_terms(self, degree: int, include_linear: bool) -> list[OwnTerms]:
        lowest = 1 if self.divisor is None else 0  # P0 / u is not constant
        polynomials = OwnTerms(POLYNOMIAL, np.arange(lowest, min(degree, self.max_degree) + 1))
        return [polynomials, OwnTerms(LINEAR, np.array([1]))] if include_linear else [polynomials]

    def term_name(self, kind: int, degree: int, name: str) -> str:
        plain = super().term_name(kind, degree, name)
        if kind != POLYNOMIAL or self.divisor is None:
            return plain
        return f"{plain}/{formula(self.divisor, name)}"


@dataclass(frozen=True, eq=False)
class EmptyColumn(_Numeric, kind="empty"):
    """It had no values in `fit`, so all its outputs but the indicator of gaps are zero."""

    def write_presence(self, writer: Writer) -> None:
        writer.builder.multiply(ZEROS, to=writer.present)

    def write_run(self, writer: Writer, run: Run) -> None:
        writer.builder.multiply(ZEROS, output=run.output)

    def grid(self, size: int) -> Array:
        return np.empty(0)


@dataclass(frozen=True, eq=False)
class NumberColumn(_Numeric, kind="number"):
    low: float
    high: float
    linear: Array | None  # the standard scores of `low` and `high`, if it has a linear term

    def local_form(
        self, degrees: Array, scales: Array, normalize: bool, smoothness: float
    ) -> LocalForm | None:
        if self.divisor is not None:
            return None
        return self.basis.local_form(degrees, scales * degrees ** (-smoothness / 2), normalize)

    def write_presence(self, writer: Writer) -> None:
        writer.builder.within(writer.x, (-np.inf, np.inf), to=writer.present)

    def write_start(self, writer: Writer) -> int:
        if self.divisor is None:
            return writer.present
        divide = partial(reciprocal, self.divisor, name=writer.name)
        return writer.builder.derive(writer.j, divide, to=writer.spare)

    def write_run(self, writer: Writer, run: Run) -> None:
        assert self.linear is not None
        line = Piecewise(np.array([self.low, self.high]), self.linear * run.scale)
        writer.builder.apply(line, writer.x, to=writer.t)
        writer.builder.mask(writer.t, writer.present, output=run.output)

    def check(self, values: Array, name: str) -> None:
        if self.divisor is not None:
            reciprocal(self.divisor, values, name)
        self.basis.check(values, name)

    def grid(self, size: int) -> Array:
        """Over the training range, and denser where the rows were."""
        knots = self.basis.landmarks()
        if knots is None:
            return np.unique(even_grid(self.low, self.high, size))
        if isinstance(self.basis, EmpiricalBasis) and len(knots) <= size:
            return knots  # the values seen, between which its curves are straight
        levels = np.linspace(0, 1, size // 2)
        dense = interpolate(levels, np.linspace(0, 1, len(knots)), knots)
        return np.union1d(even_grid(self.low, self.high, size // 2), dense)


def fit_numbers(setting: Setting, job: Job, drawn: Subsample | None) -> Inquiry[Column]:
    totals = yield from totals_of(density_of(setting.divisor, setting.name))
    if totals.has_gaps and not job.allow_gaps:
        raise gap_error(setting.name)
    if not totals.size:
        return EmptyColumn(totals.has_gaps, ZeroBasis.in_place_of(setting.family), setting.divisor)
    if not 0 < totals.mass < np.inf:
        raise ValueError(
            f"The divisor is too large or small to square on column {setting.name!r}, which runs "
            f"from {totals.low:g} to {totals.high:g}. Shift or rescale the column."
        )
    linear = (yield from _standard_scores(totals)) if job.include_linear else None
    basis = yield from fit_basis(setting, job, totals, drawn)
    return NumberColumn(totals.has_gaps, basis, setting.divisor, totals.low, totals.high, linear)


def _standard_scores(totals: Totals) -> Inquiry[Array]:
    """Of the two ends. They are found on the range scaled to [0, 1], where no square overflows."""
    if totals.low == totals.high:
        return np.zeros(2)
    ends = np.array([totals.low, totals.high])
    some = np.sort(np.append(totals.sample[:: len(totals.sample) // 64 + 1], ends))
    centre, shift, variance = yield from _moments_about(some[len(some) // 2], ends, totals.weight)
    if shift**2 > 100 * variance:  # digits cancelled: the weights lie far from most rows
        mean = interpolate(np.array([centre + shift]), UNIT, ends)[0]
        centre, shift, variance = yield from _moments_about(mean, ends, totals.weight)
    return (UNIT - centre - shift) / np.sqrt(variance) if variance > 0 else np.zeros(2)


def _moments_about(value: float, ends: Array, weight: float) -> Inquiry[tuple[float, float, float]]:
    """On the scaled range: the value's place, the mean less that, and the variance."""
    knots = np.unique([*ends, value])
    places = interpolate(knots, ends, UNIT)
    centre = places[np.searchsorted(knots, value)]
    left, both, right = (yield HatSums(knots)).T / weight
    # Between two knots at offsets a and b from the centre, a value is at a (1 - t) + b t.
    a = places - centre
    b = np.append(a[1:], a[-1])
    shift = a @ (left + both) + b @ (both + right)
    return centre, shift, a**2 @ left + 2 * (a * b) @ both + b**2 @ right - shift**2
