"""Fits a column's basis: resolves its mapping, chooses its family, and fits both."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from orthofeat._basis.smooth_cdf import smooth_cdf
from orthofeat._columns import distributions
from orthofeat._columns.bases import ColumnBasis, EmpiricalBasis, FamilyBasis
from orthofeat._columns.best_fit import FIT_POINTS, best_fit
from orthofeat._columns.empirical import MAX_EMPIRICAL_DEGREE, fit_empirical, is_within_limit
from orthofeat._columns.mappings import UNIT, fit_mapping, fit_quantile_cdf, rows_stood_for
from orthofeat._columns.specs import ColumnSpec, FitContext, is_empirical
from orthofeat._columns.ties import first_spoilt_degree
from orthofeat._core.arrays import Array
from orthofeat._quantiles.cdf import interpolate
from orthofeat._quantiles.order_statistics import OrderStatistics
from orthofeat._quantiles.queries import Inquiry
from orthofeat._quantiles.subsample import Subsample, fit_subsample_or_all
from orthofeat._quantiles.totals import Totals


def fit_basis(
    spec: ColumnSpec, context: FitContext, totals: Totals, subsample: Subsample | None
) -> Inquiry[ColumnBasis]:
    """Fit a column's basis up to `spec.degree`, the highest degree that any term needs.

    Empirical polynomials ignore `subsample` and use all rows.
    """
    if is_empirical(spec.family):
        subsample = None
    if spec.mapping == "best_fit":
        choose = partial(_best_mapping, spec, context)
        mapping = yield from fit_subsample_or_all(choose, subsample, totals.density, totals)
        spec = spec._replace(mapping=mapping)
    elif not (spec.mapping is None or isinstance(spec.mapping, str)):
        yield from _check_distribution(spec, context, totals)
    if is_empirical(spec.family):
        return (yield from _fit_empirical(spec, context, totals))
    if spec.mapping == "quantile":
        return (yield from _fit_by_quantiles(spec, context, totals, subsample))
    fit = partial(fit_mapping, spec, _ends(totals), context)
    fitted = yield from fit_subsample_or_all(fit, subsample, totals.density, totals)
    return FamilyBasis(spec.classical_family, fitted)


def _ends(totals: Totals) -> Array:
    return np.array([totals.low, totals.high])


def _fit_by_quantiles(
    spec: ColumnSpec, context: FitContext, totals: Totals, subsample: Subsample | None
) -> Inquiry[ColumnBasis]:
    """Fit the quantile mapping for a classical family, unless "auto" finds that ties spoil it."""
    fit = partial(fit_quantile_cdf, context)
    cdf = yield from fit_subsample_or_all(fit, subsample, totals.density, totals)
    spoilt = first_spoilt_degree(cdf.knots, spec.degree) if spec.chooses_family else None
    if spoilt is not None and subsample is not None:  # the rows of a subsample make ties look heavy
        spoilt = first_spoilt_degree((yield from fit(totals)).knots, spec.degree)
    if spoilt is None or not (yield from _has_tied_rows(context, totals)):
        if spec.classical_family == "legendre":
            _ = cdf.to_legendre  # built here, while other threads are in the kernel
        return FamilyBasis(spec.classical_family, cdf)
    if not (yield from is_within_limit(totals, spec.degree)):
        return FamilyBasis(spec.classical_family, cdf, chosen_from=MAX_EMPIRICAL_DEGREE + 1)
    knots, table = yield from fit_empirical(totals, spec.degree, context.n_quantiles, None)
    if not context.normalize:
        table /= np.abs(table).max(axis=0)  # as for Legendre's polynomials, the largest value is 1
    return EmpiricalBasis(knots, table, None, chosen_from=spoilt)


def _has_tied_rows(context: FitContext, totals: Totals) -> Inquiry[bool]:
    """Return whether several rows share the value at any quantile of a column with repeated knots.

    A single row repeats a knot too, if a fractional weight or a divisor makes it heavy.
    """
    are_repeats, count = context.weighting.are_repeats, context.n_quantiles
    if are_repeats and totals.density is None:
        return True
    runs = yield from OrderStatistics(totals).runs_at(
        (np.arange(count) + 0.5) * totals.mass / count
    )
    if are_repeats and totals.density is not None:
        return bool((runs.masses > 1.5 * totals.density(runs.values)).any())
    return bool((runs.counts > 1).any())


def _middle_quantiles(totals: Totals, count: int) -> Inquiry[Array]:
    """Return the values in the middle of `count` equal shares of the rows' weight."""
    positions = (np.arange(count) + 0.5) * (totals.weight / count)
    return (yield from OrderStatistics(totals.without_density()).values_at(positions))


def _check_distribution(spec: ColumnSpec, context: FitContext, totals: Totals) -> Inquiry[None]:
    """Raise if the user's distribution does not cover the column, and warn if it fits it badly."""
    ends = _ends(totals)
    distributions.try_cdf(spec.mapping, spec.name, ends, totals.sample)
    distributions.check_support(spec.mapping, spec.name, ends, totals.is_single)
    points = yield from _middle_quantiles(totals, distributions.N_COMPARED_QUANTILES)
    distributions.warn_unless_uniform(
        spec.mapping, spec.name, points, rows_stood_for(totals, context)
    )


def _best_mapping(spec: ColumnSpec, context: FitContext, totals: Totals) -> Inquiry[Any]:
    """Return the distribution that fits the column best, or "quantile" if none fits."""
    n_rows = rows_stood_for(totals, context)
    points = yield from _middle_quantiles(totals, min(n_rows, FIT_POINTS))
    if (fitted := best_fit(points)) is None:
        return "quantile"
    distributions.warn_unless_uniform(distributions.thaw(fitted), spec.name, points, n_rows)
    return fitted


def _fit_empirical(spec: ColumnSpec, context: FitContext, totals: Totals) -> Inquiry[ColumnBasis]:
    if not (yield from is_within_limit(totals, spec.degree)):
        raise ValueError(
            f"Column {spec.name!r} would need family='empirical' to degree {spec.degree}, "
            f"above the limit of {MAX_EMPIRICAL_DEGREE}. Lower the degree, or use "
            "family='legendre'."
        )
    variable = None if spec.mapping == "quantile" else partial(_variable, spec)
    knots, table = yield from fit_empirical(totals, spec.degree, context.n_quantiles, variable)
    return EmpiricalBasis(knots, table, None if isinstance(spec.mapping, str) else spec.mapping)


def _variable(spec: ColumnSpec, knots: Array, ranks: Array) -> Callable[[Array], Array]:
    """Return the function of a column in which its mapping makes the empirical polynomials."""
    if spec.mapping is None or spec.mapping == "minmax":
        return partial(interpolate, knots=knots[[0, -1]], levels=UNIT)
    if spec.mapping == "smooth":
        return smooth_cdf(knots, ranks).at
    return partial(distributions.cdf, distributions.thaw(spec.mapping), spec.name)
