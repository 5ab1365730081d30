"""Periodic columns: numbers with a period, such as hours or angles, and the cycles of dates."""

import calendar
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import ClassVar, NamedTuple

import numpy as np

from orthofeat._basis.slopes import slope_function
from orthofeat._columns.bases import ColumnBasis, HarmonicBasis, ZeroBasis
from orthofeat._columns.column import Column
from orthofeat._columns.empirical import MAX_EMPIRICAL_DEGREE, fit_harmonics, is_within_limit
from orthofeat._columns.numeric import EmptyColumn, checked_totals
from orthofeat._columns.outputs import POLYNOMIAL, OwnTerms, Writer
from orthofeat._columns.slope_part import SlopePart
from orthofeat._columns.specs import ColumnSpec, FitContext
from orthofeat._core.arrays import Array
from orthofeat._core.program import NOWHERE, ONES, ProgramBuilder
from orthofeat._core.routine import Routine
from orthofeat._data.times import DAY
from orthofeat._kernels import Piecewise
from orthofeat._quantiles.queries import Inquiry, through
from orthofeat._quantiles.subsample import Subsample
from orthofeat._quantiles.totals import totals_of


class _Cycle(NamedTuple):
    """The length and origin of a calendar cycle, and the unit in which its phase is shown."""

    length: int  # the period, in seconds
    start: int  # a time at which the phase is 0, in seconds since 1970
    step: int  # the number of seconds in one `unit`
    unit: str


# The calendar cycles. The year is a leap year, such as 2000, and the month has 31 days; shorter
# years and months are stretched to those lengths.
_CYCLES = {
    "day": _Cycle(DAY, 0, 3600, "hour of the day"),
    "week": _Cycle(7 * DAY, 4 * DAY, DAY, "days since Monday"),
    "month": _Cycle(31 * DAY, 10_957 * DAY, DAY, "days since the first of the month"),
    "year": _Cycle(366 * DAY, 10_957 * DAY, DAY, "days since 1 January"),
}
# The day of a leap year on which each month starts, counted from 0, followed by 366.
_MONTH_STARTS = np.cumsum([0, *(calendar.monthrange(2000, month)[1] for month in range(1, 13))])
_GREGORIAN_CYCLE = 146_097 * DAY  # 400 years
# Bounds on the distance within which two phases count as one value, as fractions of the period.
# Too small a distance keeps rounding errors apart, and too large a one merges distinct phases.
_MIN_TOLERANCE, _MAX_TOLERANCE = 1e-9, 1e-4


def length_of_period(period: float | str) -> float:
    return float(_CYCLES[period].length) if isinstance(period, str) else period


def mean_length_of_period(period: str) -> float:
    """Return the mean length in seconds of a "month" or a "year", before it is stretched."""
    return _GREGORIAN_CYCLE / {"month": 4800, "year": 400}[period]


def _stretch_days(days: Array, added: Array) -> tuple[Array, Array]:
    """Return the points of the function from a time to the seconds to add, to stretch some days.

    Day ``days[k]`` is lengthened by ``added[k]`` days. The function is constant within every other
    day, so times on those days stay exact.
    """
    after = np.cumsum(added)
    knots, shifts = np.column_stack([days, days + 1]), np.column_stack([after - added, after])
    return knots.ravel() * float(DAY), shifts.ravel() * float(DAY)


@cache
def _stretch(period: str, is_slope: bool) -> Piecewise:
    """Return the shift that gives every "year" 366 days or every "month" 31, or its slope.

    The first is a function of seconds since 2000, and stretches 28 February of a common year over
    two days. The second is one of seconds into a leap year, and stretches the last day of a month.
    """
    if period == "month":
        knots, shifts = _stretch_days(_MONTH_STARTS[1:] - 1, 31 - np.diff(_MONTH_STARTS))
    else:
        years = np.array([year for year in range(400) if not calendar.isleap(2000 + year)])
        knots, shifts = _stretch_days(366 * years + 58 - np.arange(len(years)), np.ones(len(years)))
    if is_slope:  # a further point gives the last knot the slope to its right
        return slope_function(np.append(knots, 2 * knots[-1]), np.append(shifts, shifts[-1]))
    return Piecewise(knots, shifts)


def write_phase(builder: ProgramBuilder, x: int, period: float | str, slope: int = NOWHERE) -> None:
    """Replace the values in slot `x` by their phases, from 0 to the length of the period.

    If the slot `slope` is given, it is multiplied by the derivative of the phase.
    """
    if isinstance(period, str):
        builder.add(x, 1.0, origin=_CYCLES[period].start, to=x)
    if period in ("month", "year"):
        shift = builder.slots()
        stretches = [("year", _GREGORIAN_CYCLE)]
        if period == "month":
            stretches.append(("month", 366 * DAY))
        for unit, length in stretches:
            builder.wrap(x, length, to=x)
            if slope != NOWHERE:
                builder.add(builder.apply(_stretch(unit, True), x, to=shift), 1.0, ONES, to=shift)
                builder.multiply(slope, shift, to=slope)
            builder.add(builder.apply(_stretch(unit, False), x, to=shift), 1.0, onto=x, to=x)
    builder.wrap(x, length_of_period(period), to=x)


@lru_cache(32)
def _phase_routine(period: float | str) -> Routine:
    builder = ProgramBuilder()
    x = builder.load(0, to=builder.slots())
    write_phase(builder, x, period)
    builder.multiply(x, output=0)
    return builder.build()


def _phases(period: float | str, x: Array) -> Array:
    """Return the phases of `x`, from the kernel, so that `fit` and `transform` agree exactly."""
    phases = np.empty((len(x), 1))
    _phase_routine(period).store((x,), phases)
    return phases[:, 0]


@dataclass(frozen=True, eq=False)
class CycleColumn(Column, kind="cycle"):
    """A periodic column, whose own terms are harmonics of its phase, two for each degree."""

    period: float | str  # a numeric period, or the name of a calendar cycle in local time
    per_degree: ClassVar[int] = 2
    polynomial_kind: ClassVar[str] = "periodic"
    why_unordered: ClassVar[str | None] = "is periodic"

    @property
    def cycle_period(self) -> float | str:
        return self.period

    def own_terms(self, degree: int, include_linear: bool) -> list[OwnTerms]:
        return [OwnTerms(POLYNOMIAL, np.arange(1, min(2 * degree, self.n_polynomials) + 1))]

    def write_value(self, writer: Writer) -> None:
        write_phase(writer.builder, writer.x, self.period)

    def slope_parts(self, source: int) -> list[SlopePart]:
        def write_stretch(writer: Writer, to: int) -> None:
            x = writer.builder.load(writer.j, to=writer.scratch("source"))
            write_phase(writer.builder, x, self.period, writer.builder.multiply(ONES, to=to))

        is_stretched = self.period in ("month", "year")
        return [SlopePart(self.basis.slopes(), write_stretch if is_stretched else None)]

    def term_name(self, kind: int, degree: int, name: str) -> str:
        return f"C{degree}({name})" if kind == POLYNOMIAL else super().term_name(kind, degree, name)

    def grid(self, size: int) -> Array:
        length, knots = length_of_period(self.period), self.basis.quantile_knots()
        assert knots is not None
        phases = knots[1:-1] if len(knots) <= size else np.linspace(0, length, size)
        return np.union1d(phases, [0, length]) + self._start

    @property
    def calendar_edges(self) -> list[Array]:
        if not isinstance(self.period, str):
            return []
        cycle = _CYCLES[self.period]
        unit_edges = [np.arange(cycle.step, cycle.length, cycle.step, dtype=np.float64)]
        return (
            [_MONTH_STARTS[1:-1] * float(DAY), *unit_edges] if self.period == "year" else unit_edges
        )

    @property
    def _start(self) -> int:
        """A value of the column at which the phase is 0."""
        return _CYCLES[self.period].start if isinstance(self.period, str) else 0

    def on_grid(self, values: Array) -> Array:
        return _phases(self.period, values) + self._start

    def shown(self, values: Array) -> Array:
        if not isinstance(self.period, str):
            return values
        cycle = _CYCLES[self.period]
        return np.asarray((values - cycle.start) / cycle.step)

    @property
    def unit(self) -> str:
        return _CYCLES[self.period].unit if isinstance(self.period, str) else ""


def fit_cycle(
    period: float | str, spec: ColumnSpec, context: FitContext, subsample: Subsample | None
) -> Inquiry[Column]:
    """Fit a `CycleColumn`, or an `EmptyColumn` if the column has only gaps."""
    raw = yield from checked_totals(spec._replace(divisor=None), context, for_ranks=False)
    # The cycle of a date needs no gap indicator, because the date's own column has one.
    has_gaps = raw.has_gaps and not isinstance(period, str)
    if not raw.size:
        return EmptyColumn(has_gaps, ZeroBasis(0), None)
    length, size = length_of_period(period), max(-raw.low, raw.high)
    rounding = 4 * size * float(np.finfo(np.float32 if raw.is_single else np.float64).eps)
    if size > 2.0**48 * length:
        raise ValueError(
            f"Column {spec.name!r} reaches {size:g}, where floats cannot tell one part of its "
            f"period of {length:g} from another. Give the period in the column's own unit."
        )
    tolerance = float(np.clip(rounding, _MIN_TOLERANCE * length, _MAX_TOLERANCE * length))
    fit = _fit_phases(spec, context, length, tolerance)
    return CycleColumn(has_gaps, (yield from through(partial(_phases, period), fit)), period)


def _fit_phases(
    spec: ColumnSpec, context: FitContext, length: float, tolerance: float
) -> Inquiry[ColumnBasis]:
    """Fit the harmonic basis to a column of phases from 0 to `length`."""
    totals, count = (yield from totals_of()), 2 * spec.degree
    if not (yield from is_within_limit(totals, count)):
        raise ValueError(
            f"Column {spec.name!r} would need {spec.degree} harmonics, above the limit of "
            f"{MAX_EMPIRICAL_DEGREE // 2}. Lower the degree."
        )
    knots, table = yield from fit_harmonics(totals, count, context.n_quantiles, length, tolerance)
    return HarmonicBasis(knots, table, None)
