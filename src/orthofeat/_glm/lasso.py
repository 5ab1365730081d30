"""A quadratic with an L1 penalty, minimised exactly by Newton steps within an orthant.

Coordinate descent crawls on correlated features, and these steps do not.
"""

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._glm.linalg import cholesky_solve, damped_cholesky


def steepest_slope(w: Array, gradient: Array, l1: Array | float) -> Array:
    """The least subgradient of a smooth function plus ``l1 * |w|``; zero at the minimum."""
    return np.where(w != 0, gradient + l1 * np.sign(w), gradient - np.clip(gradient, -l1, l1))


def minimise_l1_quadratic(
    matrix: Array, linear: Array, l1: Array, start: Array, tolerance: float, max_iter: int
) -> tuple[Array, int, bool]:
    """Minimise ``w @ matrix @ w / 2 - linear @ w + l1 @ abs(w)``.

    Returns w, the iterations, and whether no slope exceeds `tolerance` times the root of
    its curvature, or rounding allows no more progress.
    """
    w = start.copy()
    diagonal = matrix.diagonal()
    scale = np.sqrt(np.where(diagonal > 1e-28 * diagonal.max(initial=0), diagonal, np.inf))
    for iteration in range(1, max_iter + 1):
        slope = steepest_slope(w, matrix @ w - linear, l1)
        urgency = np.abs(slope) / scale
        if urgency.max(initial=0) <= tolerance:
            return w, iteration, True
        held = (w != 0) | (l1 == 0)
        entering = np.flatnonzero(~held & (urgency > tolerance))
        entering = entering[np.argsort(-urgency[entering])[: max(8, np.count_nonzero(held) // 2)]]
        free = np.concatenate([np.flatnonzero(held), entering])
        while True:
            submatrix = matrix[np.ix_(free, free)]
            step = -cholesky_solve(damped_cholesky(submatrix), slope[free])
            backward = ~held[free] & (step * slope[free] >= 0)
            if not backward.any():
                break
            free = free[~backward]
        moved = _line_search(submatrix, slope[free], w[free], step, l1[free] > 0)
        if moved is None:
            return w, iteration, True
        w[free] = moved
    return w, max_iter, False


def _line_search(
    submatrix: Array, slope: Array, w: Array, step: Array, signed: Array
) -> Array | None:
    """The best of a few step lengths, stopping each weight at zero; None if none helps."""
    crossing = signed & (w * step < 0)
    reach = np.full(len(w), np.inf)
    reach[crossing] = -w[crossing] / step[crossing]
    # Up to the first zero the objective is the quadratic, so that step always descends.
    lengths = np.unique(np.append(0.5 ** np.arange(8), min(reach.min(), 1)))
    lengths = lengths[lengths >= min(reach.min(), 1)][:, None]
    moves = np.where(lengths >= reach, -w, lengths * step)
    changes = moves @ slope + ((moves @ submatrix) * moves).sum(axis=1) / 2
    moved: Array = w + moves[changes.argmin()]
    return moved if changes.min() < 0 and (moved != w).any() else None
