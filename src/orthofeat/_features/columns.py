"""Fitting one column: everything that turns its values into its own polynomials."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from orthofeat._cdf import interpolate
from orthofeat._core.arrays import Array
from orthofeat._core.limits import MAX_DEGREE
from orthofeat._features import distributions
from orthofeat._features.divisors import reciprocal
from orthofeat._features.empirical import MAX_EMPIRICAL_DEGREE, fit_empirical
from orthofeat._features.order_statistics import (
    Totals,
    distinct_values,
    quantiles,
    totals_of,
    values_at,
)
from orthofeat._features.queries import Inquiry, Query, Values, inquire
from orthofeat._features.settings import Setting, is_empirical
from orthofeat._percentiles import misses_column

_UNIT = np.array([0.0, 1.0])


@dataclass
class Column:
    """A fitted column. Its fields are pickled, so they belong to the pickle format.

    A value x goes through `distribution`'s CDF, then through the line from `knots` to
    `levels`; either may be absent. The result is a probability if `is_cdf`, a fractional
    row of `table` if there is one, and otherwise the family's own variable.
    """

    family: Any
    low: float
    high: float
    has_gaps: bool
    categories: list[Any] | None = None
    divisor: Any = None
    distribution: Any = None
    knots: Array | None = None
    levels: Array | None = None
    is_cdf: bool = False
    table: Array | None = None
    linear: Array | None = None  # the standard scores of `low` and `high`

    @property
    def is_empty(self) -> bool:
        return self.low > self.high

    @property
    def max_degree(self) -> int:
        limit = MAX_DEGREE if self.categories is None else max(len(self.categories) - 1, 0)
        return limit if self.table is None else min(limit, self.table.shape[1])


class Job(NamedTuple):
    """What all columns of a fit share."""

    n_quantiles: int
    n_rows: int  # that the knots are fitted on, counting weights
    weight_scale: float
    include_linear: bool
    allow_gaps: bool
    in_parts: bool
    subsample: int | None


def gap_error(name: str) -> ValueError:
    return ValueError(
        f"Column {name!r} contains NaN or missing values, and handle_missing='error'. "
        "Fill them, or use handle_missing='indicator'."
    )


def fit_column(
    setting: Setting, categories: list[Any] | None, degree: int, job: Job, drawn: Values | None
) -> Inquiry[Column]:
    """`degree` is the highest that any term needs, and `drawn` the column's subsample."""
    if categories is not None:  # only its rank has polynomials, and only in interactions
        mapping = "minmax" if setting.mapping == "minmax" else "quantile"
        setting = setting._replace(mapping=mapping, divisor=None)
    totals = yield from totals_of(setting.divisor, job.in_parts)
    if totals.has_gaps and not job.allow_gaps:
        raise gap_error(setting.name)
    column = Column(
        setting.family, totals.low, totals.high, totals.has_gaps, categories, setting.divisor
    )
    if column.is_empty:
        column.table = np.empty((1, 0)) if is_empirical(setting.family) else None
        return column
    if categories is not None and column.low < 0:
        raise ValueError(f"Column {setting.name!r} mixes numbers and text. Give it one dtype.")
    if not 0 < totals.mass < np.inf:
        raise ValueError(
            f"The divisor is too large or small to square on column {setting.name!r}, which runs "
            f"from {column.low:g} to {column.high:g}. Shift or rescale the column."
        )

    if job.include_linear and categories is None:
        column.linear = yield from _standard_scores(totals)
    if categories is not None and not degree:
        return column
    if drawn is not None and job.subsample is not None:
        sample = inquire(totals_of(setting.divisor), drawn)
        enough = not misses_column(drawn.sorted()[0], job.subsample, job.n_quantiles)
        if enough and sample.mass and not is_empirical(setting.family):
            inquire(_fit_mapping(column, setting, degree, job, sample), drawn)
            return column
    yield from _fit_mapping(column, setting, degree, job, totals)
    return column


def _unit_moments(ends: Array, column: Values) -> Array:
    t = interpolate(column.unsorted, ends, _UNIT)
    weighted = t if column.weights is None else t * column.weights
    return np.array([weighted.sum(), (weighted * t).sum()])


def _standard_scores(totals: Totals) -> Inquiry[Array]:
    """Found on the range scaled to [0, 1], where no square overflows."""
    ends = np.array([totals.low, totals.high])
    mean, square = (yield Query(partial(_unit_moments, ends))) / totals.weight
    variance = square - mean**2
    return (_UNIT - mean) / np.sqrt(variance) if variance > 0 else np.zeros(2)


def _fit_mapping(
    column: Column, setting: Setting, degree: int, job: Job, totals: Totals
) -> Inquiry[None]:
    mapping = setting.mapping
    count = max(round(totals.weight * job.weight_scale), min(totals.size, 2))
    ends = np.array([column.low, column.high])
    if mapping == "best_fit":
        size = min(count, distributions.FIT_POINTS)
        plain = totals._replace(divisor=None, mass=totals.weight)
        points = yield from values_at(plain, (np.arange(size) + 0.5) * (plain.mass / size))
        mapping = distributions.best_fit(points.astype(np.float64)) or "quantile"
    if not (mapping is None or isinstance(mapping, str)):
        column.distribution = mapping
    cdf = partial(distributions.cdf, distributions.thaw(column.distribution))

    if is_empirical(setting.family):
        limit = MAX_EMPIRICAL_DEGREE
        if degree > limit and (yield distinct_values(limit + 1)) is None:
            raise ValueError(
                f"Column {setting.name!r} would need family='empirical' to degree {degree}, above "
                f"the limit of {limit}. Lower the degree, or use family='legendre'."
            )
        variable = cdf if column.distribution is not None else None
        if mapping is None or mapping == "minmax":
            variable = partial(interpolate, knots=ends, levels=_UNIT)
        column.knots, column.table = yield from fit_empirical(
            totals, degree, job.n_quantiles, variable
        )
        column.levels = np.arange(len(column.knots), dtype=np.float64)
    elif mapping == "minmax":
        column.knots, column.levels = ends, 2 * _UNIT - 1
    elif mapping == "quantile":
        column.is_cdf = True
        column.levels = np.linspace(0, 1, min(job.n_quantiles, job.n_rows))
        column.knots = yield from quantiles(totals, column.levels, count)
    elif mapping is not None:
        column.is_cdf = True
        if setting.divisor is not None and column.low < column.high:
            grid = yield from quantiles(totals, np.linspace(0, 1, 4 * job.n_quantiles), count)
            column.knots, column.levels = _reweigh(cdf(grid), grid, setting)


def _reweigh(probabilities: Array, grid: Array, setting: Setting) -> tuple[Array, Array]:
    """From a distribution's CDF to the CDF weighted by 1 / u^2, over the training range."""
    probabilities = np.maximum.accumulate(probabilities)
    density = reciprocal(setting.divisor, grid[1:] / 2 + grid[:-1] / 2, setting.name) ** 2
    mass = np.append(0, np.cumsum(density * np.diff(probabilities)))
    return (probabilities, mass / mass[-1]) if mass[-1] > 0 else (_UNIT, _UNIT)
