"""Polynomials orthonormal on a column's own distribution, as a table of values at knots.

A fitted recurrence must never be evaluated: between tied values it reaches 1e10 by degree
20. The table is interpolated linearly in x, so no feature exceeds its values at the knots.
"""

from collections import deque
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from scipy import interpolate

from orthofeat._columns.ties import SINGLE_SPACING, with_ties_rejoined
from orthofeat._core.arrays import Array
from orthofeat._kernels import orthogonalise
from orthofeat._quantiles.order_statistics import OrderStatistics
from orthofeat._quantiles.queries import Inquiry
from orthofeat._quantiles.totals import HatSums, Totals

# The norm, relative to the previous polynomial, below which a new one is dropped as rounding error.
_BREAKDOWN = 1e-11
# The highest empirical degree. A fit's time grows with its cube, and the table with its square.
MAX_EMPIRICAL_DEGREE = 2000
# The value next to a tie becomes a knot only if it is this far away, relative to the tie's size.
# The features change steeply between the two, so rounding the tie must not cover much of the way.
_NEAREST_NEIGHBOUR = 100 * SINGLE_SPACING
# A fraction of a column's mass that exceeds the rounding error of its sums.
_BEYOND_ROUNDING = 1e-11
# The stretch between two values is cut into at most this many parts. More follow a curve closely,
# and make the table longer.
_MOST_PARTS = 16
# Between two values, a polynomial of unit variance stays this close to the straight line. A spline
# would swing far out where the values are unevenly spaced.
_LARGEST_BULGE = 1.0

# From a column's knots and their mid-ranks to an increasing function with values from 0 to 1.
Variable: TypeAlias = Callable[[Array, Array], Callable[[Array], Array]]


def _choose_knots(column: OrderStatistics, totals: Totals, budget: int) -> Inquiry[Array]:
    """Return the knots for a column that has more than `budget` distinct values.

    The knots are the two ends, the heavily tied values, their neighbours, and `budget` quantiles of
    the other values.
    """
    # An irrational offset keeps positions off the boundaries between rows.
    levels = (np.arange(budget) + np.sqrt(0.2)) / budget
    knots = yield from column.values_at(levels * totals.mass)
    is_tied = knots[2:] == knots[:-2]
    neighbours = np.empty(0)
    if is_tied.any():
        is_first = is_tied & np.append(True, knots[:-3] < knots[1:-2])
        ties, _, masses, below = yield from column.runs_at(levels[1:-1][is_first] * totals.mass)
        skipped = np.append(0, np.cumsum(masses))
        positions = levels * (totals.mass - skipped[-1])
        positions += skipped[np.searchsorted(below - skipped[:-1], positions, side="right")]
        step = _BEYOND_ROUNDING * totals.mass
        positions = np.concatenate([below - step, below + masses + step, positions])
        order, found = np.argsort(positions), np.empty(len(positions))
        found[order] = yield from column.values_at(positions[order])
        beside, knots = found[: 2 * len(ties)].reshape(2, -1), found[2 * len(ties) :]
        is_apart = np.abs(beside / 2 - ties / 2) >= _NEAREST_NEIGHBOUR / 2 * np.abs(ties)
        neighbours = np.append(ties, beside[is_apart])
    return np.unique(np.concatenate([knots, neighbours, [totals.low, totals.high]]))


def _find_knots(totals: Totals, budget: int) -> Inquiry[tuple[Array, Array | None]]:
    """Return a column's knots, with the mass of each if they are all its distinct values."""
    column = OrderStatistics(totals)
    if (distinct := (yield from column.distinct(budget))) is not None:
        return distinct.values, distinct.masses
    return (yield from _choose_knots(column, totals, budget)), None


def is_within_limit(totals: Totals, count: int) -> Inquiry[bool]:
    """Return whether `count` polynomials stay within `MAX_EMPIRICAL_DEGREE` for this column.

    A larger `count` passes if the column has few distinct values, since they cap the degree.
    """
    limit = MAX_EMPIRICAL_DEGREE
    return count <= limit or (yield from OrderStatistics(totals).distinct(limit + 1)) is not None


def _hat_gram(knots: Array, totals: Totals) -> Inquiry[Array]:
    """Return the tridiagonal Gram matrix of the knots' hat functions, as two rows.

    The first row is the diagonal. The second is the superdiagonal, followed by a zero.
    """
    left, both, right = (yield HatSums(knots, totals.density)).T / totals.mass
    left[1:] += right[:-1]
    both[-1] = 0
    return np.array([left, both])


def _orthonormalise(gram: Array, starts: Sequence[Array], count: int) -> Array:
    """Return up to `count` functions that are orthonormal under `gram` and have zero mean.

    The result has a row for each knot and a column for each function. The method is block Lanczos
    with full reorthogonalisation: after the constant it takes the functions in `starts`, and then
    multiplies each accepted function by ``starts[0]`` to get a further one.
    """
    basis, k, waiting = np.ones((count + 1, gram.shape[1])), 1, deque(starts)
    while waiting and k <= count:
        row = basis[k]
        row[:] = waiting.popleft()
        norm = orthogonalise(basis, k, gram)
        if norm >= _BREAKDOWN:
            row /= norm
            waiting.append(starts[0] * row)
            k += 1
    return np.ascontiguousarray(basis[1:k].T)


def _with_knots_between(
    knots: Array, table: Array, variable: Callable[[Array], Array], budget: int
) -> tuple[Array, Array]:
    """Return the knots and the table with more rows, so that the polynomials curve between values.

    The new rows come from a cubic spline in the variable, within a limit on its overshoot.
    """
    nodes = variable(knots)
    steps = np.diff(nodes)
    counts = np.clip(np.ceil(steps * budget), 1, _MOST_PARTS).astype(np.intp)
    if len(knots) < 3 or counts.max() == 1 or not steps.min() > _BEYOND_ROUNDING:
        return knots, table
    before = np.arange(len(counts)).repeat(counts - 1)
    parts = np.arange(len(before)) + 1 - (np.cumsum(counts - 1) - (counts - 1))[before]
    parts = parts / counts[before]
    between = knots[before] * (1 - parts) + knots[before + 1] * parts
    is_apart = np.minimum(
        between - knots[before], knots[before + 1] - between
    ) > _NEAREST_NEIGHBOUR * np.abs(between)
    between, before, parts = between[is_apart], before[is_apart], parts[is_apart, None]
    lines = table[before] * (1 - parts) + table[before + 1] * parts
    curves = interpolate.CubicSpline(nodes, table)(variable(between))
    rows = lines + np.clip(curves - lines, -_LARGEST_BULGE, _LARGEST_BULGE)
    return np.insert(knots, before + 1, between), np.insert(table, before + 1, rows, axis=0)


def fit_empirical(
    totals: Totals, degree: int, n_quantiles: int, variable: Variable | None
) -> Inquiry[tuple[Array, Array]]:
    """Return knots, and a table of the values there of the polynomials from degree 1 on.

    The linearly interpolated polynomials are exactly orthonormal on the column. They are
    polynomials in a `variable`, which defaults to the mid-rank CDF.
    """
    found, own_masses = yield from _find_knots(totals, max(n_quantiles, degree + 1))
    knots = np.unique(with_ties_rejoined(found))
    if has_all_values := own_masses is not None and len(knots) == len(found):
        gram = np.array([own_masses / totals.mass, np.zeros(len(knots))])
    else:
        gram = yield from _hat_gram(knots, totals)
    masses = gram[0] + gram[1]  # the sum of each row of the Gram matrix
    masses[1:] += gram[1, :-1]
    nodes, count = np.cumsum(masses) - masses / 2, min(degree, len(knots) - 1)
    if variable is None or len(knots) == 1:
        return knots, _orthonormalise(gram, [2 * nodes - 1], count)
    function = variable(knots, nodes)
    table = _orthonormalise(gram, [2 * function(knots) - 1], count)
    if has_all_values and table.size:  # no training row lies between the knots
        return _with_knots_between(knots, table, function, n_quantiles)
    return knots, table


def fit_harmonics(
    totals: Totals, count: int, n_quantiles: int, period: float, tolerance: float
) -> Inquiry[tuple[Array, Array]]:
    """Return knots, and a table of up to `count` orthonormal trigonometric polynomials there.

    The column holds phases from 0 to `period`. Phases within `tolerance` of each other differ only
    by rounding, and count as one value. The first and last knots repeat those across the wrap.
    """
    found, _ = yield from _find_knots(totals, max(n_quantiles, count + 1))
    kept = [found[0]]
    for phase in found[1:].tolist():
        if kept[-1] + tolerance < phase < found[0] + period - tolerance:
            kept.append(phase)
    knots = np.array([kept[-1] - period, *kept, kept[0] + period])
    gram = yield from _hat_gram(knots, totals)

    # If the rows lie on a short arc, measure angles from its middle, or the cosines lose digits.
    widest = np.diff(knots[1:]).argmax() + 1
    before, after = knots[widest : widest + 2]
    middle = (before + after + period) / 2 if after - before > 0.51 * period else 0.0
    angles = 2 * np.pi * ((np.array([kept[-1], *kept, kept[0]]) - middle) / period)
    haversines = np.sin(angles / 2) ** 2
    cosines = 1 - 2 * haversines / (haversines.max() or 1)
    table = _orthonormalise(gram, [cosines, np.sin(angles)], min(count, len(kept) - 1))
    table[0], table[-1] = table[-2], table[1]
    return knots, table
