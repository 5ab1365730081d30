"""Polynomials orthonormal on a column's own distribution, as a table of values at knots.

A fitted recurrence must never be evaluated: between tied values it reaches 1e10 by degree
20. The table is interpolated linearly in x, so no feature exceeds its values at the knots.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._quantiles.cdf import interpolate
from orthofeat._quantiles.order_statistics import (
    Totals,
    distinct_values,
    histogram,
    just_above,
    values_at,
)
from orthofeat._quantiles.queries import Density, Inquiry, Query, Values

# A new polynomial smaller than this, relative to the last, is rounding error.
_BREAKDOWN = 1e-11
# The fit's time grows with the cube of the degree, and its table with the square.
MAX_EMPIRICAL_DEGREE = 2000


def _knots(totals: Totals, budget: int) -> Inquiry[Array]:
    """All distinct values, or the heavily tied ones and `budget` quantiles of the rest."""
    distinct = yield distinct_values(budget)
    if distinct is not None:
        return np.asarray(distinct, dtype=np.float64) + 0.0

    # An irrational offset keeps positions off the boundaries between rows.
    levels = (np.arange(budget) + np.sqrt(0.2)) / budget
    knots = yield from values_at(totals, levels * totals.mass)
    values, repeats = np.unique(knots.astype(np.float64), return_counts=True)
    tied = values[repeats > 2]
    neighbours = np.empty(0)
    if len(tied):
        _, masses, lows, highs = yield histogram(totals, np.ravel([tied, just_above(tied)], "F"))
        # Bins alternate between the untied part and a tied value.
        untied = np.cumsum(masses[::2])
        positions = levels * untied[-1]
        skipped = np.append(0, np.cumsum(masses[1::2]))
        positions += skipped[np.searchsorted(untied[:-1], positions, side="right")]
        knots = yield from values_at(totals, positions)
        neighbours = np.concatenate([lows, highs])
    ends = [totals.low, totals.high]
    values = np.unique(np.concatenate([knots, neighbours[np.isfinite(neighbours)], ends]))
    return values + 0.0


def _hat_products(density: Density | None, knots: Array, column: Values) -> Array:
    """The diagonal and the next diagonal of the Gram matrix of the knots' hat functions."""
    values, weights = column.sorted(density)
    m = len(knots)
    position = interpolate(values, knots, np.arange(m, dtype=np.float64))
    left = position.astype(np.intp)
    part = position - left
    right_mass = part if weights is None else part * weights
    left_mass = (1 if weights is None else weights) - right_mass
    diagonal = np.bincount(left, left_mass * (1 - part), m)
    diagonal[1:] += np.bincount(left, right_mass * part, m)[:-1]
    return np.vstack([diagonal, np.bincount(left, left_mass * part, m)])


def _orthonormalise(nodes: Array, diagonal: Array, beside: Array, degree: int) -> Array:
    """Lanczos with full reorthogonalisation; a column for each degree from 1."""

    def gram_times(v: Array) -> Array:
        product: Array = diagonal * v
        product[:-1] += beside * v[1:]
        product[1:] += beside * v[:-1]
        return product

    basis = np.ones((min(degree + 1, len(nodes)), len(nodes)))
    for k in range(1, len(basis)):
        v = nodes * basis[k - 1]
        for _ in range(2):
            # einsum, because this runs in pool workers, where BLAS must not start threads.
            overlaps = np.einsum("ij,j->i", basis[:k], gram_times(v))
            v -= np.einsum("i,ij->j", overlaps, basis[:k])
        norm = np.sqrt(max(np.sum(v * gram_times(v)), 0))
        if norm < _BREAKDOWN:
            basis = basis[:k]
            break
        basis[k] = v / norm
    return np.ascontiguousarray(basis[1:].T)


def fit_empirical(
    totals: Totals, degree: int, n_quantiles: int, variable: Callable[[Array], Array] | None
) -> Inquiry[tuple[Array, Array]]:
    """Knots, and the polynomials' values there, exactly orthonormal once interpolated.

    They are polynomials in `variable` of x, which defaults to the mid-rank CDF.
    """
    knots = yield from _knots(totals, max(n_quantiles, degree + 1))
    diagonal, beside = (yield Query(partial(_hat_products, totals.density, knots))) / totals.mass
    masses = diagonal + beside + np.append(0, beside[:-1])
    nodes = np.cumsum(masses) - masses / 2 if variable is None else variable(knots)
    return knots, _orthonormalise(2 * nodes - 1, diagonal, beside[:-1], degree)
