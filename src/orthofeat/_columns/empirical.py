"""Polynomials orthonormal on a column's own distribution, as a table of values at knots.

A fitted recurrence must never be evaluated: between tied values it reaches 1e10 by degree
20. The table is interpolated linearly in x, so no feature exceeds its values at the knots.
"""

from collections.abc import Callable

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._quantiles.order_statistics import OrderStatistics
from orthofeat._quantiles.queries import Inquiry
from orthofeat._quantiles.totals import HatSums, Totals

# A new polynomial smaller than this, relative to the last, is rounding error.
_BREAKDOWN = 1e-11
# The fit's time grows with the cube of the degree, and its table with the square.
MAX_EMPIRICAL_DEGREE = 2000


def _knots(column: OrderStatistics, totals: Totals, budget: int) -> Inquiry[Array]:
    """The heavily tied values, their neighbours, and `budget` quantiles of the rest."""
    # An irrational offset keeps positions off the boundaries between rows.
    levels = (np.arange(budget) + np.sqrt(0.2)) / budget
    knots = (yield from column.values_at(levels * totals.mass)).astype(np.float64)
    is_tied = knots[2:] == knots[:-2]
    neighbours = np.empty(0)
    if is_tied.any():
        places = yield from column.set_apart(np.unique(knots[2:][is_tied]))
        _, masses, lows, highs, _ = column.cells
        neighbours = np.concatenate(
            [
                lows[places],
                highs[np.maximum(places - 1, 0)],
                lows[np.minimum(places + 1, len(lows) - 1)],
            ]
        )
        untied = masses.astype(np.float64)
        untied[places] = 0
        untied = np.cumsum(untied)
        positions = levels * untied[-1]
        skipped = np.append(0, np.cumsum(masses[places]))
        positions += skipped[np.searchsorted(untied[places], positions, side="right")]
        knots = yield from column.values_at(positions)
    return np.unique(np.concatenate([knots, neighbours, [totals.low, totals.high]]))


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
    column, budget = OrderStatistics(totals), max(n_quantiles, degree + 1)
    distinct = yield from column.distinct(budget)
    # The Gram matrix of the knots' hat functions: its diagonal, and the next one.
    if distinct is not None:
        knots, diagonal = distinct.lows, distinct.masses / totals.mass
        beside = np.zeros(len(knots))
    else:
        knots = yield from _knots(column, totals, budget)
        del column  # its cells are scratch
        diagonal, beside, onward = (yield HatSums(knots, totals.density)).T / totals.mass
        diagonal[1:] += onward[:-1]
    masses = diagonal + beside + np.append(0, beside[:-1])
    nodes = np.cumsum(masses) - masses / 2 if variable is None else variable(knots)
    return knots, _orthonormalise(2 * nodes - 1, diagonal, beside[:-1], degree)
