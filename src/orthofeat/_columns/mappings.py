"""Mappings from a column's values to the variable of a polynomial family."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

from orthofeat._basis.families import LEGENDRE, Family, inverse_cdf
from orthofeat._columns import distributions
from orthofeat._columns.outputs import Writer
from orthofeat._columns.records import Record
from orthofeat._columns.specs import FitContext
from orthofeat._core.arrays import Array
from orthofeat._kernels import Piecewise
from orthofeat._quantiles.order_statistics import quantiles
from orthofeat._quantiles.percentiles import even_levels
from orthofeat._quantiles.queries import Density, Inquiry
from orthofeat._quantiles.totals import Totals

UNIT = np.array([0.0, 1.0])


@dataclass(frozen=True, eq=False)
class ColumnMapping(Record, ABC):
    @abstractmethod
    def write(self, writer: Writer, family: Family) -> int:
        """Map the column, and return the slot of the result."""

    def landmarks(self) -> Array | None:
        """Values of the column that lie as densely as its rows do, if any are known."""
        return None

    def scipy_distribution(self) -> Any:
        return None


def _write_cdf(
    writer: Writer, family: Family, x: int, knots: Array, levels: Array | None = None
) -> int:
    """The CDF through the knots, then the inverse CDF of the family's weight.

    By default the levels are evenly spaced.
    """
    builder = writer.builder
    if family is LEGENDRE:  # whose inverse CDF is a straight line
        values = _even_values(len(knots)) if levels is None else 2 * levels - 1
        return builder.apply(Piecewise(knots, values), x, to=writer.t)
    levels = even_levels(len(knots)) if levels is None else levels
    builder.apply(Piecewise(knots, levels), x, to=writer.t)
    return builder.apply(inverse_cdf(family), writer.t, to=writer.t)


@lru_cache(4)  # the columns of a table mostly have equally many knots
def _even_values(count: int) -> Array:
    values: Array = 2 * even_levels(count) - 1
    return values


@dataclass(frozen=True, eq=False)
class Identity(ColumnMapping, kind="identity"):
    def write(self, writer: Writer, family: Family) -> int:
        return writer.x


@dataclass(frozen=True, eq=False)
class MinMax(ColumnMapping, kind="minmax"):
    knots: Array  # the two ends

    def write(self, writer: Writer, family: Family) -> int:
        return writer.builder.apply(Piecewise(self.knots, 2 * UNIT - 1), writer.x, to=writer.t)


@dataclass(frozen=True, eq=False)
class QuantileCdf(ColumnMapping, kind="quantile"):
    knots: Array  # at evenly spaced levels

    def write(self, writer: Writer, family: Family) -> int:
        return _write_cdf(writer, family, writer.x, self.knots)

    def landmarks(self) -> Array:
        return self.knots


@dataclass(frozen=True, eq=False)
class DistributionCdf(ColumnMapping, kind="distribution"):
    """A SciPy distribution's CDF; with a divisor, followed by the line from knots to levels."""

    distribution: Any
    knots: Array | None = None
    levels: Array | None = None

    def write(self, writer: Writer, family: Family) -> int:
        distributions.warn_if_spoilt(self.distribution)
        distribution = self.scipy_distribution()
        cdf = partial(distributions.cdf, distribution, writer.name)
        name = getattr(getattr(distribution, "dist", None), "name", type(distribution).__name__)
        text = f"the SciPy distribution {name} in the mapping of column {writer.name!r}"
        u = writer.builder.derive(writer.j, cdf, text, to=writer.t)
        if self.knots is None or self.levels is None:
            return _write_cdf(writer, family, u, UNIT)
        return _write_cdf(writer, family, u, self.knots, self.levels)

    def scipy_distribution(self) -> Any:
        return distributions.thaw(self.distribution)


def fit_mapping(
    mapping: Any, name: str, ends: Array, context: FitContext, totals: Totals
) -> Inquiry[ColumnMapping]:
    """`ends` are those of all rows, and `totals` may describe a subsample."""
    if mapping is None:
        return Identity()
    if mapping == "minmax":
        return MinMax(ends)
    count = rows_stood_for(totals, context)
    if mapping == "quantile":
        n_levels = min(context.n_quantiles, context.weighting.count)
        return QuantileCdf((yield from quantiles(totals, n_levels, count)))
    if totals.density is None or ends[0] == ends[1]:
        return DistributionCdf(mapping)
    grid = yield from quantiles(totals, 4 * context.n_quantiles, count)
    return _reweighed(mapping, name, grid, totals.density)


def rows_stood_for(totals: Totals, context: FitContext) -> int:
    return max(round(totals.weight * context.weighting.scale), min(totals.size, 2))


def _reweighed(distribution: Any, name: str, grid: Array, density: Density) -> DistributionCdf:
    """The distribution's CDF, weighted by the density over the training range."""
    knots = np.maximum.accumulate(distributions.cdf(distributions.thaw(distribution), name, grid))
    mass = np.append(0, np.cumsum(density(grid[1:] / 2 + grid[:-1] / 2) * np.diff(knots)))
    if not mass[-1] > 0:
        return DistributionCdf(distribution)
    return DistributionCdf(distribution, knots, mass / mass[-1])
