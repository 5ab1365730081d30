"""Mappings from a column's values to the variable of a polynomial family."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from orthofeat._basis.cdf_tables import HIGHEST_TABULATED_DEGREE, CdfTable
from orthofeat._basis.curves import TAIL_PROBABILITY
from orthofeat._basis.families import LEGENDRE, Family, inverse_cdf, is_bounded
from orthofeat._basis.slopes import slope_curve, slope_function, slope_pieces
from orthofeat._basis.smooth_cdf import smooth_cdf
from orthofeat._columns import distributions
from orthofeat._columns.outputs import Writer
from orthofeat._columns.records import Record
from orthofeat._columns.specs import ColumnSpec, FitContext
from orthofeat._core.arrays import Array
from orthofeat._core.program import ONES
from orthofeat._kernels import Constants, Curve, Piecewise
from orthofeat._quantiles.order_statistics import quantiles
from orthofeat._quantiles.percentiles import even_levels
from orthofeat._quantiles.queries import Density, Inquiry
from orthofeat._quantiles.totals import Totals

UNIT = np.array([0.0, 1.0])
# Interpolating a quantile can miss a value by this fraction of the distance to the next.
_SLIVER = 1e-11
# The families for which a distribution's CDF is tabulated. The others have an inverse CDF that is
# infinitely steep at an end, where it would magnify the last bit of the table's value.
_TABULATED_FAMILIES = ("legendre", "chebyshev")


@dataclass(frozen=True, eq=False)
class ColumnMapping(Record, ABC):
    """A fitted function from a column's values to the variable of a polynomial family."""

    @abstractmethod
    def write(self, writer: Writer, family: Family) -> int:
        """Write instructions that map the slot `writer.x`, and return the slot of the result."""

    @abstractmethod
    def write_slope(self, writer: Writer, family: Family, to: int) -> None:
        """Write instructions that put the mapping's derivative at `writer.x` in the slot `to`."""

    def quantile_knots(self) -> Array | None:
        """Return sorted values that are spaced as densely as the training rows; None if unknown."""
        return None

    def jumps(self) -> Array:
        """Return the values at which the mapping jumps, repeated more often for larger jumps."""
        return np.empty(0)

    def scipy_distribution(self) -> Any:
        """Return the SciPy distribution whose CDF the mapping uses, or None."""
        return None


def _write_cdf(
    writer: Writer, family: Family, x: int, knots: Array, levels: Array | None = None
) -> int:
    """Write a piecewise linear CDF, then the inverse CDF of the family's weight; return the slot.

    The first CDF maps `knots` to `levels`, which by default are evenly spaced.
    """
    builder = writer.builder
    if family is LEGENDRE:  # Legendre's inverse CDF is linear, so one instruction does both
        values = _even_values(len(knots)) if levels is None else 2 * levels - 1
        return builder.apply(Piecewise(knots, values), x, to=writer.t)
    levels = even_levels(len(knots)) if levels is None else levels
    builder.apply(Piecewise(knots, levels), x, to=writer.t)
    return builder.apply(inverse_cdf(family), writer.t, to=writer.t)


@lru_cache(64)
def _inverse_slope(family: Family) -> Curve:
    return slope_curve(inverse_cdf(family))


def _write_chain(writer: Writer, family: Family, write_cdf: Callable[[], int], to: int) -> None:
    """Multiply a CDF's slope, in slot `to`, by that of the inverse CDF of the family's weight.

    `write_cdf` writes the CDF itself, and returns its slot.
    """
    builder = writer.builder
    if family is LEGENDRE:
        builder.multiply(to, to=to, scale=2)
        return
    u, factor = write_cdf(), writer.scratch("inverse slope")
    builder.multiply(to, builder.apply(_inverse_slope(family), u, to=factor), to=to)
    if not is_bounded(family):  # the inverse CDF is clipped in both tails
        bounds = TAIL_PROBABILITY, 1 - TAIL_PROBABILITY
        builder.mask(to, builder.within(u, bounds, to=factor), to=to)


@lru_cache(4)  # the columns of a table mostly have equally many knots
def _even_values(count: int) -> Array:
    """Return `count` evenly spaced values from -1 to 1."""
    values: Array = 2 * even_levels(count) - 1
    return values


@dataclass(frozen=True, eq=False)
class Identity(ColumnMapping, kind="identity"):
    """The mapping for ``mapping=None``, which leaves the values unchanged."""

    def write(self, writer: Writer, family: Family) -> int:
        return writer.x

    def write_slope(self, writer: Writer, family: Family, to: int) -> None:
        writer.builder.multiply(ONES, to=to)


@dataclass(frozen=True, eq=False)
class MinMax(ColumnMapping, kind="minmax"):
    """The linear mapping from the training range to [-1, 1], which clips values beyond it."""

    knots: Array  # the least and the greatest training value

    def write(self, writer: Writer, family: Family) -> int:
        return writer.builder.apply(Piecewise(self.knots, 2 * UNIT - 1), writer.x, to=writer.t)

    def write_slope(self, writer: Writer, family: Family, to: int) -> None:
        writer.builder.apply(slope_function(self.knots, 2 * UNIT - 1), writer.x, to=to)


@dataclass(frozen=True, eq=False)
class QuantileCdf(ColumnMapping, kind="quantile"):
    """The mapping through the column's own CDF, interpolated linearly between quantiles."""

    knots: Array  # the training quantiles at evenly spaced levels

    @cached_property
    def to_legendre(self) -> Piecewise:
        """The kernel's function from a value to the variable of Legendre's polynomials."""
        return Piecewise(self.knots, _even_values(len(self.knots)))

    def write(self, writer: Writer, family: Family) -> int:
        if family is LEGENDRE:
            return writer.builder.apply(self.to_legendre, writer.x, to=writer.t)
        return _write_cdf(writer, family, writer.x, self.knots)

    def write_slope(self, writer: Writer, family: Family, to: int) -> None:
        builder, points = writer.builder, (self.knots, even_levels(len(self.knots)))
        # Rounding can move the quantile after a tie just off it. That is still the tie's jump.
        knots, widths = self.knots.copy(), np.diff(self.knots / 2)
        is_thin, before = widths[:-1] < _SLIVER * widths[1:], np.append(0, widths)[:-2]
        slivers = np.flatnonzero(is_thin & ((before == 0) | (widths[:-1] < _SLIVER * before)))
        knots[slivers + 1] = knots[slivers]
        builder.apply(slope_function(knots, points[1]), writer.x, to=to)
        _write_chain(
            writer, family, lambda: builder.apply(Piecewise(*points), writer.x, writer.t), to
        )

    def jumps(self) -> Array:
        return np.asarray(self.knots[1:][self.knots[1:] == self.knots[:-1]])

    def quantile_knots(self) -> Array:
        return self.knots


def _write_position(writer: Writer, edges: Array) -> int:
    """Write each value's fractional number among the pieces of a `CdfTable`; return the slot."""
    numbers = np.arange(float(len(edges)))
    return writer.builder.apply(Piecewise(edges, numbers), writer.x, to=writer.t)


def _write_table(writer: Writer, family: Family, edges: Array, pieces: Array) -> int:
    """Write a `CdfTable`, then the inverse CDF of the family's weight; return the slot."""
    table = Constants(np.ascontiguousarray(pieces))
    u = writer.builder.polynomial(table, _write_position(writer, edges), to=writer.t)
    return _write_cdf(writer, family, u, UNIT)


def _write_table_slope(
    writer: Writer, family: Family, edges: Array, pieces: Array, to: int
) -> None:
    """Write the derivative of what `_write_table` writes to the slot `to`."""
    builder, position = writer.builder, _write_position(writer, edges)
    builder.polynomial(slope_pieces(edges, pieces), position, to=to)
    is_inside = builder.within(writer.x, (edges[0], edges[-1]), to=writer.scratch("density"))
    builder.mask(to, is_inside, to=to)
    table = Constants(np.ascontiguousarray(pieces))
    _write_chain(writer, family, lambda: builder.polynomial(table, position, to=position), to)


@dataclass(frozen=True, eq=False)
class SmoothCdf(ColumnMapping, kind="smooth"):
    """The mapping through a smooth estimate of the column's own CDF."""

    knots: Array  # the training quantiles at evenly spaced levels
    # The two fields of the estimate's `CdfTable`.
    edges: Array
    pieces: Array

    def write(self, writer: Writer, family: Family) -> int:
        return _write_table(writer, family, self.edges, self.pieces)

    def write_slope(self, writer: Writer, family: Family, to: int) -> None:
        _write_table_slope(writer, family, self.edges, self.pieces, to)

    def quantile_knots(self) -> Array:
        return self.knots


@dataclass(frozen=True, eq=False)
class DistributionCdf(ColumnMapping, kind="distribution"):
    """The mapping through the CDF of a SciPy distribution.

    If the column has a divisor, that CDF is then reweighted by the piecewise linear function from
    `knots` to `levels`. The kernel evaluates the CDF if it has been tabulated, and otherwise SciPy.
    """

    distribution: Any  # a SciPy object, or a name and parameters from `best_fit`
    knots: Array | None = None
    levels: Array | None = None
    # The two fields of the CDF's `CdfTable`, or None.
    edges: Array | None = None
    pieces: Array | None = None

    def write(self, writer: Writer, family: Family) -> int:
        distributions.warn_if_damaged(self.distribution)
        if self.edges is not None and self.pieces is not None:
            return _write_table(writer, family, self.edges, self.pieces)
        return _write_cdf(writer, family, self._write_own_cdf(writer), *self._reweighting)

    @property
    def _reweighting(self) -> tuple[Array, Array]:
        return (
            (UNIT, UNIT) if self.knots is None or self.levels is None else (self.knots, self.levels)
        )

    def _write_own_cdf(self, writer: Writer) -> int:
        distribution = self.scipy_distribution()
        cdf = partial(distributions.cdf, distribution, writer.name)
        name = getattr(getattr(distribution, "dist", None), "name", type(distribution).__name__)
        text = f"the SciPy distribution {name} in the mapping of column {writer.name!r}"
        return writer.builder.derive(writer.j, cdf, text, to=writer.t)

    def write_slope(self, writer: Writer, family: Family, to: int) -> None:
        if self.edges is not None and self.pieces is not None:
            _write_table_slope(writer, family, self.edges, self.pieces, to)
            return
        builder, points, u = writer.builder, self._reweighting, self._write_own_cdf(writer)
        density = partial(distributions.density, self.scipy_distribution())
        factor = builder.derive(writer.j, density, "a density", to=writer.scratch("density"))
        builder.multiply(builder.apply(slope_function(*points), u, to=to), factor, to=to)
        _write_chain(writer, family, lambda: builder.apply(Piecewise(*points), u, to=u), to)

    def scipy_distribution(self) -> Any:
        return distributions.thaw(self.distribution)


def fit_mapping(
    spec: ColumnSpec, ends: Array, context: FitContext, totals: Totals
) -> Inquiry[ColumnMapping]:
    """Fit `spec.mapping`, which is None, "minmax", "smooth" or a distribution.

    `ends` holds the least and greatest value of all rows, while `totals` may describe a subsample.
    """
    mapping = spec.mapping
    if mapping is None:
        return Identity()
    if mapping == "minmax":
        return MinMax(ends)
    if mapping == "smooth":
        return _smoothed((yield from fit_quantile_cdf(context, totals)))
    is_gentle = spec.degree <= HIGHEST_TABULATED_DEGREE
    if totals.density is None and is_gentle and spec.classical_family in _TABULATED_FAMILIES:
        return DistributionCdf(mapping, None, None, *_cdf_table(mapping, context) or ())
    if totals.density is None or ends[0] == ends[1]:
        return DistributionCdf(mapping)
    grid = yield from quantiles(totals, 4 * context.n_quantiles, rows_stood_for(totals, context))
    return _weighted_cdf(mapping, spec.name, grid, totals.density)


def _smoothed(cdf: QuantileCdf) -> ColumnMapping:
    """Return the smooth estimate of a CDF, or the CDF itself if it has a single value."""
    values, firsts, counts = np.unique(cdf.knots, return_index=True, return_counts=True)
    return (
        SmoothCdf(cdf.knots, *smooth_cdf(values, firsts + counts / 2)) if len(values) > 1 else cdf
    )


def _cdf_table(distribution: Any, context: FitContext) -> CdfTable | None:
    """Return the table of a distribution's CDF, which the columns of one fit share."""
    key = distribution if isinstance(distribution, tuple) else id(distribution)
    if key not in context.cdf_tables:
        table = distributions.tabulated_cdf(distributions.thaw(distribution))
        context.cdf_tables.setdefault(key, table)
    return context.cdf_tables[key]


def fit_quantile_cdf(context: FitContext, totals: Totals) -> Inquiry[QuantileCdf]:
    n_levels = min(context.n_quantiles, context.weighting.count)
    return QuantileCdf((yield from quantiles(totals, n_levels, rows_stood_for(totals, context))))


def rows_stood_for(totals: Totals, context: FitContext) -> int:
    """Return the number of rows that the weights of the column's values are equivalent to."""
    return max(round(totals.weight * context.weighting.scale), min(totals.size, 2))


def _weighted_cdf(distribution: Any, name: str, grid: Array, density: Density) -> DistributionCdf:
    """Return the mapping through the distribution's CDF, weighted by `density` over `grid`.

    `grid` holds quantiles that span the training range.
    """
    knots = np.maximum.accumulate(distributions.cdf(distributions.thaw(distribution), name, grid))
    mass = np.append(0, np.cumsum(density(grid[1:] / 2 + grid[:-1] / 2) * np.diff(knots)))
    if not mass[-1] > 0:
        return DistributionCdf(distribution)
    return DistributionCdf(distribution, knots, mass / mass[-1])
