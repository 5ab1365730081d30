"""Exact minimisation of a quadratic with an L1 penalty, by Newton steps within an orthant.

Coordinate descent converges slowly on correlated features, and Newton steps do not.
"""

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._glm.linalg import cholesky_solve, damped_cholesky


def steepest_slope(w: Array, gradient: Array, l1: Array | float) -> Array:
    """Return the least subgradient of a smooth function plus ``l1 * |w|``: zero at the minimum.

    `gradient` is the gradient of the smooth function at `w`.
    """
    return np.where(w != 0, gradient + l1 * np.sign(w), gradient - np.clip(gradient, -l1, l1))


def minimise_l1_quadratic(
    matrix: Array, linear: Array, l1: Array, start: Array, tolerance: float, max_iter: int
) -> tuple[Array, int, bool]:
    """Minimise ``w @ matrix @ w / 2 - linear @ w + l1 @ abs(w)``, beginning at `start`.

    Return w, the number of iterations, and whether it converged. It has converged if no subgradient
    exceeds `tolerance` times the square root of its diagonal entry, or if rounding allows no more
    progress.
    """
    w = start.copy()
    diagonal = matrix.diagonal()
    scale = np.sqrt(np.where(diagonal > 1e-28 * diagonal.max(initial=0), diagonal, np.inf))
    for iteration in range(1, max_iter + 1):
        slope = steepest_slope(w, matrix @ w - linear, l1)
        violation = np.abs(slope) / scale
        if violation.max(initial=0) <= tolerance:
            return w, iteration, True
        active = (w != 0) | (l1 == 0)
        entering = np.flatnonzero(~active & (violation > tolerance))
        entering = entering[
            np.argsort(-violation[entering])[: max(8, np.count_nonzero(active) // 2)]
        ]
        free = np.concatenate([np.flatnonzero(active), entering])
        while True:
            submatrix = matrix[np.ix_(free, free)]
            step = -cholesky_solve(damped_cholesky(submatrix), slope[free])
            backward = ~active[free] & (step * slope[free] >= 0)
            if not backward.any():
                break
            free = free[~backward]
        moved = _line_search(submatrix, slope[free], w[free], step, l1[free] > 0)
        if moved is None:
            return w, iteration, True
        w[free] = moved
    return w, max_iter, False


def _line_search(
    submatrix: Array, slope: Array, w: Array, step: Array, has_l1: Array
) -> Array | None:
    """Return `w` after the best of a few lengths of `step`, or None if none lowers the objective.

    A coefficient that has an L1 term, as marked in `has_l1`, stops at zero rather than change sign.
    """
    crossing = has_l1 & (w * step < 0)
    length_to_zero = np.full(len(w), np.inf)
    length_to_zero[crossing] = -w[crossing] / step[crossing]
    # Up to the first zero the objective is the quadratic, so that step always descends.
    lengths = np.unique(np.append(0.5 ** np.arange(8), min(length_to_zero.min(), 1)))
    lengths = lengths[lengths >= min(length_to_zero.min(), 1)][:, None]
    moves = np.where(lengths >= length_to_zero, -w, lengths * step)
    changes = moves @ slope + ((moves @ submatrix) * moves).sum(axis=1) / 2
    moved: Array = w + moves[changes.argmin()]
    return moved if changes.min() < 0 and (moved != w).any() else None
