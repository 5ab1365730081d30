"""The bases that define a column's polynomials. ``basis_fit.py`` fits them.

`FamilyBasis` maps the column and evaluates a family's recurrence. `EmpiricalBasis` and
`HarmonicBasis` interpolate a table of values at knots. `ZeroBasis` is a placeholder.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from typing import Any, ClassVar, Protocol

import numpy as np

from orthofeat._basis.families import Family, recurrence, resolve_family
from orthofeat._basis.series import cosine_series
from orthofeat._basis.slopes import slope_recurrence, slope_table
from orthofeat._columns import distributions
from orthofeat._columns.local import AngleForm, LocalForm, TableForm
from orthofeat._columns.mappings import ColumnMapping, Identity
from orthofeat._columns.outputs import Writer
from orthofeat._columns.records import Record
from orthofeat._columns.specs import ColumnSpec, is_empirical
from orthofeat._core.arrays import Array
from orthofeat._core.limits import MAX_DEGREE
from orthofeat._core.program import NOWHERE
from orthofeat._kernels import Constants, Piecewise

# The distance in seconds beyond a date's training range at which a derived column or a lookup
# switches to its extrapolated level. The margin keeps rounding from moving a training date there.
END_MARGIN = 1e-3


class Polynomials(Protocol):
    """A function that writes the instructions for a range of degrees of one column.

    As in the methods of `ProgramBuilder`, the results are kept in the slots from `to` on, and are
    emitted as the features from number `output` on.
    """

    def __call__(self, degrees: range, to: int = ..., output: int = ...) -> int: ...


@dataclass(frozen=True, eq=False)
class ColumnBasis(Record, ABC):
    """The fitted polynomials of one column, numbered from 1."""

    # The lowest degree for which family="auto" makes the choice that gave this basis. A fit to a
    # lower degree could give the column another family.
    chosen_from: int = field(default=0, kw_only=True)
    # Whether the degrees must be computed in order from 1, including those that no term uses.
    is_recurrence: ClassVar[bool] = False

    @abstractmethod
    def highest_degree(self) -> int:
        """Return the number of the last polynomial that the basis can supply."""

    @abstractmethod
    def write(self, writer: Writer, start: int, top: int) -> Polynomials:
        """Write the column's mapping, and return a function that writes its polynomials.

        That function accepts degrees up to `top`, and multiplies each polynomial by slot `start`.
        """

    @abstractmethod
    def slopes(self) -> "ColumnBasis":
        """Return the basis whose polynomials are the derivatives of these in the column's value."""

    @property
    def public_family(self) -> Any:
        """The polynomials' family, as the parameter `family` names it; None if it has no name."""
        return None

    def damping(self, numbers: Array, smoothness: float) -> Array:
        """Return the factor ``degree ** (-smoothness / 2)`` for each polynomial in `numbers`."""
        return numbers ** (-smoothness / 2)

    def local_form(self, degrees: Array, scales: Array, normalize: bool) -> LocalForm | None:
        """Return the `LocalForm` of the polynomials `degrees` times `scales`, if there is one."""
        return None

    @property
    def is_clipped(self) -> bool:
        """Whether the local form is valid for every value, and not only for those in [-1, 1]."""
        return True

    def up_to(self, degree: int) -> "ColumnBasis":
        """Return the basis without the fitted data that only degrees above `degree` need."""
        return self

    def quantile_knots(self) -> Array | None:
        """Return sorted values that are spaced as densely as the training rows; None if unknown."""
        return None

    def breakpoints(self) -> Array | None:
        """Return the values between which all polynomials are linear; None if they curve."""
        return None

    @property
    def returns_to_mean(self) -> bool:
        """Whether the polynomials take a mean beyond the training range, not their end value."""
        return False

    def jumps(self) -> Array:
        """Return the values at which the polynomials jump, repeated more often for larger jumps."""
        return np.empty(0)

    def scipy_distribution(self) -> Any:
        """Return the SciPy distribution whose CDF maps the column, or None."""
        return None

    def check(self, values: Array, name: str) -> None:
        """Raise any error that mapping `values` would raise. `name` is the column's name."""


@dataclass(frozen=True, eq=False)
class ZeroBasis(ColumnBasis, kind="zero"):
    """An all-zero basis, for a column that had no values or whose polynomials no term uses."""

    max_degree: int

    @classmethod
    def in_place_of(cls, spec: ColumnSpec) -> "ZeroBasis":
        """Return a zero basis with as many polynomials as `spec` gives an empty column."""
        return cls(0 if is_empirical(spec.family) else MAX_DEGREE)

    def highest_degree(self) -> int:
        return self.max_degree

    def write(self, writer: Writer, start: int, top: int) -> Polynomials:
        def zeros(degrees: range, to: int = NOWHERE, output: int = NOWHERE) -> int:
            return writer.builder.within(writer.x, (0, 0), (0, 0), to, output, len(degrees))

        return zeros

    def slopes(self) -> ColumnBasis:
        return self


@lru_cache(32)
def _recurrence(family: Family, degree: int, normalize: bool, smoothness: float) -> Constants:
    return Constants(recurrence(family, degree, normalize, smoothness))


@dataclass(frozen=True, eq=False)
class FamilyBasis(ColumnBasis, kind="family"):
    """The polynomials of a family such as Legendre's, in the variable that `mapping` gives."""

    family: Any  # the family's name or object, as in the parameter `family`
    mapping: ColumnMapping
    is_recurrence: ClassVar[bool] = True

    def highest_degree(self) -> int:
        return MAX_DEGREE

    @property
    def public_family(self) -> Any:
        return self.family

    def write(self, writer: Writer, start: int, top: int) -> Polynomials:
        family = resolve_family(self.family)
        writer.builder.mask(self.mapping.write(writer, family), writer.present, to=writer.t)
        constants = _recurrence(family, top, writer.normalize, writer.smoothness)
        return partial(writer.builder.recur, constants, writer.t, start)

    def slopes(self) -> ColumnBasis:
        return _FamilySlopes(self.family, self.mapping)

    def local_form(self, degrees: Array, scales: Array, normalize: bool) -> LocalForm | None:
        family = resolve_family(self.family)
        series = cosine_series(family, int(degrees.max()), normalize)
        if series is None:
            return None
        return AngleForm(degrees, scales, series, partial(self.mapping.write, family=family))

    @property
    def is_clipped(self) -> bool:
        return not isinstance(self.mapping, Identity)

    def quantile_knots(self) -> Array | None:
        return self.mapping.quantile_knots()

    def jumps(self) -> Array:
        return self.mapping.jumps()

    def scipy_distribution(self) -> Any:
        return self.mapping.scipy_distribution()

    def check(self, values: Array, name: str) -> None:
        distribution = self.scipy_distribution()
        if distribution is not None:
            distributions.cdf(distribution, name, values)


class _FamilySlopes(FamilyBasis):
    """The first derivatives of a `FamilyBasis`, by a recurrence of their own and the chain rule."""

    def write(self, writer: Writer, start: int, top: int) -> Polynomials:
        family, builder, slope = (
            resolve_family(self.family),
            writer.builder,
            writer.scratch("slope"),
        )
        self.mapping.write_slope(writer, family, slope)
        builder.mask(builder.multiply(slope, start, to=slope), writer.present, to=slope)
        builder.mask(self.mapping.write(writer, family), writer.present, to=writer.t)
        table = slope_recurrence(recurrence(family, top, writer.normalize, writer.smoothness))
        return partial(builder.recur, Constants(table), writer.t, slope)

    def local_form(self, degrees: Array, scales: Array, normalize: bool) -> None:
        return None


def with_outer_knots(knots: Array) -> Array:
    """Return the knots with two more: the floats just below the first and just above the last."""
    largest = np.finfo(np.float64).max
    return np.hstack([np.nextafter(knots[0], -largest), knots, np.nextafter(knots[-1], largest)])


def end_means(values: Array, fraction: float) -> Array:
    """Return the means of the first and of the last `fraction` of the rows of `values`."""
    count = math.ceil(fraction * len(values))
    return np.array([values[:count].mean(axis=0), values[-count:].mean(axis=0)])


@dataclass(frozen=True, eq=False)
class EmpiricalBasis(ColumnBasis, kind="empirical"):
    """Polynomials that are orthogonal on the training data, interpolated linearly in a table."""

    knots: Array
    table: Array  # the polynomials' values: a row for each knot, a column for each degree from 1
    distribution: Any  # the distribution whose CDF is the polynomials' variable, or None
    # Two rows of values, for below the first knot and above the last; None keeps the end values.
    beyond: Array | None = None

    def highest_degree(self) -> int:
        return int(self.table.shape[1])

    @property
    def public_family(self) -> Any:
        return "empirical"

    @cached_property
    def _rows(self) -> Array:
        """The table, with the two rows of `beyond`, if any, added before and after it."""
        if self.beyond is None:
            return self.table
        return np.vstack([self.beyond[0], self.table, self.beyond[1]])

    def write(self, writer: Writer, start: int, top: int) -> Polynomials:
        self._write_position(writer)
        table = self._rows[:, :top] * self.damping(np.arange(1, top + 1), writer.smoothness)
        constants = Constants(np.ascontiguousarray(table))
        return partial(writer.builder.lookup, constants, writer.t, start)

    def slopes(self) -> ColumnBasis:
        return type(self)(*slope_table(self.knots, self.table), None)

    @cached_property
    def _positions(self) -> Piecewise:
        """The function from a value to its fractional row number in `_rows`."""
        knots = self.knots if self.beyond is None else with_outer_knots(self.knots)
        return Piecewise(knots, np.arange(len(knots), dtype=np.float64))

    def _cdf_check(self, name: str) -> Callable[[Array], Array]:
        """Return a function that passes values through, after checking the CDF beyond the knots."""
        ends = self.knots[[0, -1]]
        return partial(distributions.checked_beyond, self.scipy_distribution(), name, ends)

    def _write_position(self, writer: Writer) -> int:
        x = writer.x
        if self.distribution is not None:
            x = writer.builder.derive(writer.j, self._cdf_check(writer.name), "x", to=writer.t)
        return writer.builder.apply(self._positions, x, to=writer.t)

    def check(self, values: Array, name: str) -> None:
        if self.distribution is not None:
            self._cdf_check(name)(values)

    def local_form(self, degrees: Array, scales: Array, normalize: bool) -> LocalForm:
        return TableForm(degrees, scales, self._write_position, self._rows[:, : degrees.max()])

    def up_to(self, degree: int) -> ColumnBasis:
        if degree >= self.highest_degree():
            return self
        beyond = None if self.beyond is None else self.beyond[:, :degree].copy()
        return replace(self, table=self.table[:, :degree].copy(), beyond=beyond)

    def quantile_knots(self) -> Array:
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
    """Trigonometric polynomials of a phase, two of each degree, interpolated in a table.

    The first and last knots are copies of the knots at the opposite end, shifted by one period, so
    that interpolation wraps around.
    """

    @property
    def public_family(self) -> None:
        return None

    def damping(self, numbers: Array, smoothness: float) -> Array:
        return super().damping((numbers + 1) // 2, smoothness)
