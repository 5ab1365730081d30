"""Queries for a column's totals (size, range and a sample), and for sums between knots."""

import math
from typing import NamedTuple

import numpy as np

from orthofeat._core.arrays import Array, DType
from orthofeat._data.table import infinity_error
from orthofeat._kernels import Extent, HatProducts, Piecewise, Ranking
from orthofeat._quantiles.queries import Density, Inquiry, Query, Values
from orthofeat._quantiles.ranking import RankedColumn
from orthofeat._quantiles.sieve import SAMPLE_SIZE, sample_of


class Totals(NamedTuple):
    """A summary of the values of a column that are present and have positive weight."""

    size: int  # the number of values
    weight: float  # the sum of their rows' weights
    mass: float  # the sum of the weights times the density, or `weight` if there is no density
    low: float
    high: float
    has_gaps: bool
    dtype: DType  # the dtype in which quantiles are interpolated
    is_weighted: bool  # whether there are weights or a density; if not, each value has mass 1
    density: Density | None
    # The sample holds values from evenly spaced rows. It depends on how the rows are split into
    # parts, so it may affect only the amount of work and the rounding of sums.
    sample: Array
    is_single: bool  # whether the column itself is float32
    ranking: Ranking | None  # the source of order statistics, if the column has been ranked

    def without_density(self) -> "Totals":
        return self._replace(density=None, mass=self.weight)


def _thinned(sample: Array, fraction: float) -> Array:
    """Return evenly spaced values of `sample`, at most ``ceil(SAMPLE_SIZE * fraction)`` of them."""
    count = min(math.ceil(SAMPLE_SIZE * fraction), len(sample))
    return sample[np.arange(count) * len(sample) // max(count, 1)]


def _totals(
    values: Values, seen: Extent | RankedColumn, sample: Array, ranking: Ranking | None
) -> Totals:
    """Return the `Totals` of what a pass has `seen` of a column, or raise if that was infinity."""
    if seen.low == -np.inf or seen.high == np.inf:
        raise infinity_error(values.name)
    return Totals(
        seen.size,
        seen.weight,
        seen.weight,
        seen.low + 0.0,
        seen.high + 0.0,
        seen.has_gaps,
        values.dtype,
        values.weights is not None,
        None,
        sample,
        isinstance(values.column, np.ndarray) and values.column.dtype.char == "f",
        ranking,
    )


class _Survey(Query):
    """A query for a column's `Totals`, without a density. It raises if a value is infinite."""

    def __init__(self, guides_sums: bool, takes_ranking: bool) -> None:
        """`guides_sums` says that the sample will decide the order in which floats are added."""
        self._guides_sums, self.takes_ranking = guides_sums, takes_ranking

    @property
    def merges_exactly(self) -> bool:
        return not self._guides_sums

    def tally(self, values: Values) -> Extent:
        return Extent()

    def answer(self, values: Values, tally: Extent) -> Totals:
        return _totals(values, tally, sample_of(values.column, values.weights, tally.size), None)

    def from_ranking(self, values: Values, ranked: RankedColumn) -> Totals:
        return _totals(values, ranked, np.frombuffer(ranked.ranking.sample), ranked.ranking)

    def merge(self, first: Totals, second: Totals) -> Totals:
        size, weight = first.size + second.size, first.weight + second.weight
        samples = [_thinned(part.sample, part.size / max(size, 1)) for part in (first, second)]
        return first._replace(
            size=size,
            weight=weight,
            mass=weight,
            low=min(first.low, second.low),
            high=max(first.high, second.high),
            has_gaps=first.has_gaps or second.has_gaps,
            dtype=np.promote_types(first.dtype, second.dtype),
            sample=np.concatenate(samples),
            is_single=first.is_single or second.is_single,
        )


class _Mass(Query):
    """A query for a column's total mass, which is the sum of the weights times the density."""

    def __init__(self, density: Density) -> None:
        self.density = density

    def tally(self, values: Values) -> Extent:
        return Extent()

    def answer(self, values: Values, tally: Extent) -> float:
        return tally.weight


def totals_of(
    density: Density | None = None, for_moments: bool = False, for_ranks: bool = True
) -> Inquiry[Totals]:
    """Return the `Totals` of a column, whose mass includes `density` if one is given.

    `for_moments` says that a value of the sample will be the centre of sums of squares. `for_ranks`
    says that order statistics will follow, for which a column in memory is ranked in the same pass.
    """
    totals: Totals = yield _Survey(
        for_moments or density is not None, for_ranks and density is None
    )
    if density is None:
        return totals
    mass = yield _Mass(density)
    return totals._replace(mass=float(mass), is_weighted=True, density=density)


class HatSums(Query):
    """A query for the weighted sums of products of hat functions between consecutive knots.

    The answer has a row for each knot, with three sums over the values from that knot up to the
    next: those of (1 - t)^2, t (1 - t) and t^2, each times the weight. Here t runs from 0 at the
    knot to 1 at the next.
    """

    def __init__(self, knots: Array, density: Density | None = None) -> None:
        self._knots, self.density = knots, density

    def tally(self, values: Values) -> HatProducts:
        count = len(self._knots)
        positions = Piecewise(self._knots, np.arange(float(count)), len(values.column) >= count)
        return HatProducts(positions, np.zeros((count, 3)))

    def answer(self, values: Values, tally: HatProducts) -> Array:
        return tally.sums
