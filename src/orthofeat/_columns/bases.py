"""A column's polynomials: of a family in a mapped variable, or tabulated at knots."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any, ClassVar, Protocol

import numpy as np

from orthofeat._basis.families import Family, recurrence, resolve_family
from orthofeat._basis.series import cosine_series
from orthofeat._columns import distributions
from orthofeat._columns.empirical import MAX_EMPIRICAL_DEGREE, fit_empirical, is_within_limit
from orthofeat._columns.local import AngleForm, LocalForm, TableForm
from orthofeat._columns.mappings import UNIT, ColumnMapping, Identity, fit_mapping, rows_stood_for
from orthofeat._columns.outputs import Writer
from orthofeat._columns.records import Record
from orthofeat._columns.specs import ColumnSpec, FitContext, is_empirical
from orthofeat._core.arrays import Array
from orthofeat._core.limits import MAX_DEGREE
from orthofeat._core.program import NOWHERE
from orthofeat._kernels import Constants, Piecewise
from orthofeat._quantiles.cdf import interpolate
from orthofeat._quantiles.order_statistics import OrderStatistics
from orthofeat._quantiles.queries import Inquiry
from orthofeat._quantiles.subsample import Subsample, fit_subsample_or_all
from orthofeat._quantiles.totals import Totals

# A derived column or a lookup changes to its level beyond a date's range this many seconds outside
# of it, so that rounding cannot carry a training date there.
END_MARGIN = 1e-3


class Polynomials(Protocol):
    """Writes a range of degrees, as the methods of `ProgramBuilder` write their rows."""

    def __call__(self, degrees: range, to: int = ..., output: int = ...) -> int: ...


@dataclass(frozen=True, eq=False)
class ColumnBasis(Record, ABC):
    # Whether degrees must be written in turn from 1, wanted or not.
    is_recurrence: ClassVar[bool] = False

    @abstractmethod
    def highest_degree(self) -> int: ...

    @abstractmethod
    def write(self, writer: Writer, start: int, top: int) -> Polynomials:
        """Map the column, for its polynomials up to degree `top`, each times slot `start`."""

    def damping(self, numbers: Array, smoothness: float) -> Array:
        """What `smoothness` scales these polynomials by."""
        return numbers ** (-smoothness / 2)

    def local_form(self, degrees: Array, scales: Array, normalize: bool) -> LocalForm | None:
        """Of these polynomials, times these scales; None if it has none."""
        return None

    @property
    def is_clipped(self) -> bool:
        """Whether a local form holds for any value. If not, it holds from -1 to 1."""
        return True

    def up_to(self, degree: int) -> "ColumnBasis":
        """The basis, less what only higher degrees need."""
        return self

    def landmarks(self) -> Array | None:
        """Values of the column that lie as densely as its rows do, if any are known."""
        return None

    def breakpoints(self) -> Array | None:
        """Return the values between which all polynomials are straight; None if they curve."""
        return None

    @property
    def returns_to_mean(self) -> bool:
        """Whether the polynomials take a mean beyond the training range, not their end value."""
        return False

    def jumps(self) -> Array:
        """Values at which its polynomials jump, each listed more often the larger its jump."""
        return np.empty(0)

    def scipy_distribution(self) -> Any:
        return None

    def check(self, values: Array, name: str) -> None:
        """Raise what mapping these values would raise."""


@dataclass(frozen=True, eq=False)
class ZeroBasis(ColumnBasis, kind="zero"):
    """Of a column that had no values, or whose polynomials nothing needs."""

    max_degree: int

    @classmethod
    def in_place_of(cls, family: Any) -> "ZeroBasis":
        return cls(0 if is_empirical(family) else MAX_DEGREE)

    def highest_degree(self) -> int:
        return self.max_degree

    def write(self, writer: Writer, start: int, top: int) -> Polynomials:
        def zeros(degrees: range, to: int = NOWHERE, output: int = NOWHERE) -> int:
            return writer.builder.within(writer.x, (0, 0), (0, 0), to, output, len(degrees))

        return zeros


@lru_cache(32)
def _recurrence(family: Family, degree: int, normalize: bool, smoothness: float) -> Constants:
    return Constants(recurrence(family, degree, normalize, smoothness))


@dataclass(frozen=True, eq=False)
class FamilyBasis(ColumnBasis, kind="family"):
    family: Any  # as the user named it
    mapping: ColumnMapping
    is_recurrence: ClassVar[bool] = True

    def highest_degree(self) -> int:
        return MAX_DEGREE

    def write(self, writer: Writer, start: int, top: int) -> Polynomials:
        family = resolve_family(self.family)
        writer.builder.mask(self.mapping.write(writer, family), writer.present, to=writer.t)
        constants = _recurrence(family, top, writer.normalize, writer.smoothness)
        return partial(writer.builder.recur, constants, writer.t, start)

    def local_form(self, degrees: Array, scales: Array, normalize: bool) -> LocalForm | None:
        family = resolve_family(self.family)
        series = cosine_series(family, int(degrees.max()), normalize)
        if series is None:
            return None
        return AngleForm(degrees, scales, series, partial(self.mapping.write, family=family))

    @property
    def is_clipped(self) -> bool:
        return not isinstance(self.mapping, Identity)

    def landmarks(self) -> Array | None:
        return self.mapping.landmarks()

    def jumps(self) -> Array:
        knots = self.mapping.landmarks()
        return np.empty(0) if knots is None else knots[1:][knots[1:] == knots[:-1]]

    def scipy_distribution(self) -> Any:
        return self.mapping.scipy_distribution()

    def check(self, values: Array, name: str) -> None:
        distribution = self.scipy_distribution()
        if distribution is not None:
            distributions.cdf(distribution, name, values)


def with_outer_knots(knots: Array) -> Array:
    """The knots, between the float just below them and the one just above them."""
    largest = np.finfo(np.float64).max
    return np.hstack([np.nextafter(knots[0], -largest), knots, np.nextafter(knots[-1], largest)])


def end_means(values: Array, share: float) -> Array:
    """The means of the first and of the last `share` of the rows of `values`."""
    count = math.ceil(share * len(values))
    return np.array([values[:count].mean(axis=0), values[-count:].mean(axis=0)])


@dataclass(frozen=True, eq=False)
class EmpiricalBasis(ColumnBasis, kind="empirical"):
    knots: Array
    table: Array  # a row for each knot, and a column for each degree from 1
    distribution: Any  # whose CDF they are polynomials in, if any
    # The polynomials below the first knot and above the last, unless they stay level there.
    beyond: Array | None = None

    def highest_degree(self) -> int:
        return int(self.table.shape[1])

    @cached_property
    def _rows(self) -> Array:
        """The table, between the rows `beyond` it if there are any."""
        if self.beyond is None:
            return self.table
        return np.vstack([self.beyond[0], self.table, self.beyond[1]])

    def write(self, writer: Writer, start: int, top: int) -> Polynomials:
        self._write_position(writer)
        table = self._rows[:, :top] * self.damping(np.arange(1, top + 1), writer.smoothness)
        constants = Constants(np.ascontiguousarray(table))
        return partial(writer.builder.lookup, constants, writer.t, start)

    @cached_property
    def _positions(self) -> Piecewise:
        knots = self.knots if self.beyond is None else with_outer_knots(self.knots)
        return Piecewise(knots, np.arange(len(knots), dtype=np.float64))

    def _checked(self, name: str) -> Callable[[Array], Array]:
        ends = self.knots[[0, -1]]
        return partial(distributions.checked_beyond, self.scipy_distribution(), name, ends)

    def _write_position(self, writer: Writer) -> int:
        x = writer.x
        if self.distribution is not None:
            x = writer.builder.derive(writer.j, self._checked(writer.name), "x", to=writer.t)
        return writer.builder.apply(self._positions, x, to=writer.t)

    def check(self, values: Array, name: str) -> None:
        if self.distribution is not None:
            self._checked(name)(values)

    def local_form(self, degrees: Array, scales: Array, normalize: bool) -> LocalForm:
        return TableForm(degrees, scales, self._write_position, self._rows[:, : degrees.max()])

    def up_to(self, degree: int) -> ColumnBasis:
        if degree >= self.highest_degree():
            return self
        beyond = None if self.beyond is None else self.beyond[:, :degree].copy()
        return replace(self, table=self.table[:, :degree].copy(), beyond=beyond)

    def landmarks(self) -> Array:
        return self.knots

    def breakpoints(self) -> Array:
        return self.knots

    @property
    def returns_to_mean(self) -> bool:
        return self.beyond is not None

    def scipy_distribution(self) -> Any:
        return distributions.thaw(self.distribution)


@dataclass(frozen=True, eq=False)
class HarmonicBasis(EmpiricalBasis, kind="harmonic"):
    """Two functions to each degree. The first and last knots repeat those across the wrap."""

    def damping(self, numbers: Array, smoothness: float) -> Array:
        return super().damping((numbers + 1) // 2, smoothness)


def fit_basis(
    spec: ColumnSpec, context: FitContext, totals: Totals, drawn: Subsample | None
) -> Inquiry[ColumnBasis]:
    """`spec.degree` is the highest that any term needs. "empirical" ignores a subsample."""
    ends = np.array([totals.low, totals.high])
    if not (spec.mapping is None or isinstance(spec.mapping, str)):
        distributions.try_cdf(spec.mapping, spec.name, ends, totals.sample)
    if is_empirical(spec.family):
        return _fit_empirical(spec, ends, context, totals)
    fit = partial(_fit_family, spec, ends, context)
    return fit_subsample_or_all(fit, drawn, totals.density, totals)


def _chosen_mapping(spec: ColumnSpec, context: FitContext, totals: Totals) -> Inquiry[Any]:
    """The setting's mapping, with "best_fit" resolved."""
    if spec.mapping != "best_fit":
        return spec.mapping
    size = min(rows_stood_for(totals, context), distributions.FIT_POINTS)
    plain = totals._replace(density=None, mass=totals.weight)
    points = yield from OrderStatistics(plain).values_at(
        (np.arange(size) + 0.5) * (plain.mass / size)
    )
    return distributions.best_fit(points.astype(np.float64)) or "quantile"


def _fit_family(
    spec: ColumnSpec, ends: Array, context: FitContext, totals: Totals
) -> Inquiry[ColumnBasis]:
    mapping = yield from _chosen_mapping(spec, context, totals)
    fitted = yield from fit_mapping(mapping, spec.name, ends, context, totals)
    return FamilyBasis(spec.family, fitted)


def _fit_empirical(
    spec: ColumnSpec, ends: Array, context: FitContext, totals: Totals
) -> Inquiry[ColumnBasis]:
    if not (yield from is_within_limit(totals, spec.degree)):
        raise ValueError(
            f"Column {spec.name!r} would need family='empirical' to degree {spec.degree}, "
            f"above the limit of {MAX_EMPIRICAL_DEGREE}. Lower the degree, or use "
            "family='legendre'."
        )
    mapping = yield from _chosen_mapping(spec, context, totals)
    distribution = None
    variable: Callable[[Array], Array] | None = None
    if mapping is None or mapping == "minmax":
        variable = partial(interpolate, knots=ends, levels=UNIT)
    elif mapping != "quantile":
        distribution = mapping
        variable = partial(distributions.cdf, distributions.thaw(mapping), spec.name)
    knots, table = yield from fit_empirical(totals, spec.degree, context.n_quantiles, variable)
    return EmpiricalBasis(knots, table, distribution)
