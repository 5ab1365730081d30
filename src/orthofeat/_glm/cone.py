"""Minimisation of a quadratic under linear inequalities, by SciPy's non-negative least squares.

Order the constrained coefficients w last, let R be their corner of the matrix's Cholesky factor,
and let u = R w. The other coefficients follow from these, and the problem is to project a point u0
on the cone B u >= 0, where B is the matrix of inequalities times the inverse of R. That projection
is u0 + B.T m, for the multipliers m >= 0 that make it shortest.

A monotone curve has a thousand inequalities, of which few bind. So SciPy gets only a working set:
the inequalities that have been seen to fail. The slack of an inequality is its left-hand side,
which is negative if it fails.
"""

import itertools
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import scipy
from scipy import optimize
from scipy.linalg import blas, lapack

from orthofeat._core.arrays import Array
from orthofeat._glm.linalg import damped_cholesky

# A violation below this fraction of the coefficients' norm counts as rounding, and is ignored.
_ROUNDING = 1e-13
# The violation that a fold's fit may keep, as a fraction of the coefficients' norm. It saves
# rounds, and does not show in the fold's score.
_ROUGH = 1e-2
# Multipliers above this size lose digits by cancellation, so the point is then projected back on
# the faces of the cone that they belong to, at the cost of a QR factorisation.
_CANCELLING = 10
# For this many rounds, inequalities that have ceased to bind leave the working set, which keeps it
# small. After that the set only grows, so that the rounds cannot cycle.
_PRUNING_ROUNDS = 20
# A violation above this fraction of the coefficients' norm after the last round raises an error,
# unless the fit is a rough one that allows more.
_UNMET = 1e-9
# The least ridge on constrained coefficients, as a fraction of their largest curvature. Without it,
# coefficients that the data leave free grow until their rounding hides a violation.
_LEAST_RIDGE = 1e-8
# A gradient of the multipliers' problem counts as rounding if it is below this value times one plus
# their sum. A lower value would reject answers that are optimal.
_SLOPE_ROUNDING = 1e-7
# Whether SciPy is a version whose `nnls` must be avoided: it cycles on nearly parallel columns, and
# its normal equations give warnings.
_NNLS_IS_PYTHON = scipy.__version__.startswith(("1.12.", "1.13.", "1.14."))
_ILL_CONDITIONED = (
    "The features are too ill-conditioned for monotonic_cst. Raise alpha, or lower the degree."
)


class Bound(NamedTuple):
    """The inequalities ``rows @ coef[outputs] >= 0``, where neighbouring rows are much alike."""

    outputs: Array
    rows: Array


class Cone:
    """The set of coefficients that satisfy several `Bound`s, no two of which share a feature.

    The rows of each bound are scaled to length 1, and rows of zeros are dropped. A cone without any
    inequality is false.
    """

    def __init__(self, bounds: Sequence[Bound]) -> None:
        self.bounds = []
        for outputs, rows in bounds:
            sizes = np.linalg.norm(rows, axis=1)
            if sizes.any():
                self.bounds.append(Bound(outputs, rows[sizes > 0] / sizes[sizes > 0, None]))

    def __bool__(self) -> bool:
        return bool(self.bounds)

    def of_outputs(self, kept: Array) -> "Cone":
        """Return the cone for only the features numbered in `kept`, which must be increasing."""
        masks = (np.isin(bound.outputs, kept) for bound in self.bounds)
        return Cone(
            [
                Bound(np.searchsorted(kept, outputs[mask]), rows[:, mask])
                for (outputs, rows), mask in zip(self.bounds, masks, strict=True)
            ]
        )


def _worst_violations(slack: Array, floor: float) -> Array:
    """Return a mask of the local minima of `slack` that are below `floor`."""
    is_worst = slack < floor
    is_worst[1:] &= slack[1:] <= slack[:-1]
    is_worst[:-1] &= slack[:-1] <= slack[1:]
    return is_worst


def _is_optimal(matrix: Array, target: Array, x: Array) -> bool:
    """Return whether x >= 0 minimises |matrix @ x - target|, for a target and columns of length 1.

    It does if no entry of the gradient is negative, and the gradient is zero wherever x is
    positive.
    """
    slopes, rounding = (matrix @ x - target) @ matrix, _SLOPE_ROUNDING * (1 + x.sum())
    return bool((np.abs(np.minimum(x, slopes)) <= rounding).all())


def _non_negative_fit(matrix: Array, target: Array) -> Array:
    """Return the x >= 0 that minimises |matrix @ x - target|.

    The answer of `nnls` is checked, since that of SciPy 1.15 can be far from the optimum. The
    fallback is bounded-variable least squares.
    """
    most = 10 * sum(matrix.shape)
    if not _NNLS_IS_PYTHON:
        with suppress(RuntimeError):  # it ran out of iterations
            x: Array = optimize.nnls(matrix, target, maxiter=most)[0]
            if _is_optimal(matrix, target, x):
                return x
    result = optimize.lsq_linear(matrix, target, (0, np.inf), "bvls", 1e-14, max_iter=most)
    x = np.where(result.active_mask, 0, result.x)
    if not _is_optimal(matrix, target, x):
        raise ValueError(_ILL_CONDITIONED)
    return x


class ConeSolver:
    """A minimiser of one quadratic after another in the same cone, over `size` coefficients.

    Call `factorise` for each new matrix, and then `minimise`. Each solution starts from the
    inequalities that were binding in the last. `is_rough` allows violations up to `_ROUGH`.
    """

    def __init__(self, cone: Cone, size: int, is_rough: bool = False) -> None:
        self._allowed = _ROUGH if is_rough else _ROUNDING
        self._rows = [bound.rows for bound in cone.bounds]
        bound = np.concatenate([each.outputs for each in cone.bounds])
        self._order = np.append(np.delete(np.arange(size), bound), bound)
        self._first = size - len(bound)
        self._breaks = np.cumsum([rows.shape[1] for rows in self._rows])[:-1]
        self._row_breaks = np.cumsum([len(rows) for rows in self._rows])[:-1]
        self._working = np.zeros(sum(map(len, self._rows)), bool)

    def factorise(self, matrix: Array, ridge: Array | float) -> None:
        """Set the Hessian of the next quadratics to `matrix` plus `ridge` on its diagonal."""
        order = self._order
        ridge = np.broadcast_to(ridge, len(order))[order]
        least = _LEAST_RIDGE * matrix.diagonal()[order[self._first :]].max()
        ridge[self._first :] = np.maximum(ridge[self._first :], least)
        self._factor = damped_cholesky(matrix.take(order, 0).take(order, 1), ridge)
        self._inverse = lapack.dtrtri(self._factor[self._first :, self._first :])[0]

    def minimise(self, start: Array, gradient: Array) -> Array:
        """Return the best point of the cone for the quadratic with this gradient at `start`."""
        order, first, w = self._order, self._first, start.copy()
        step = -blas.dtrsv(self._factor, gradient[order], trans=True)
        at_start = self._factor[first:, first:] @ start[order[first:]]
        projected = self._project(at_start + step[first:])
        step[first:] = projected - at_start
        w[order] += blas.dtrsv(self._factor, step)
        w[order[first:]] = self._inverse @ projected  # this form avoids the rounding of `start`
        return w

    def _slack(self, u: Array) -> Array:
        """Return the slack of every inequality at the point u = R w."""
        pieces = np.split(self._inverse @ u, self._breaks)
        return np.concatenate([rows @ w for rows, w in zip(self._rows, pieces, strict=True)])

    def _normals(self) -> Array:
        """Return the rows of B that are in the working set, as columns of length 1."""
        masks = np.split(self._working, self._row_breaks)
        each = zip(self._rows, masks, np.split(self._inverse, self._breaks), strict=True)
        normals = np.vstack([rows[mask] @ inverse for rows, mask, inverse in each]).T
        return np.asarray(normals / np.linalg.norm(normals, axis=0))

    def _project(self, point: Array) -> Array:
        """Return the projection of `point` on the cone B u >= 0, and update the working set."""
        u, multipliers, length = point, np.empty(0), np.linalg.norm(point) or 1.0
        size = float(np.linalg.norm(self._inverse @ point))
        for number in itertools.count():
            if self._working.any():
                normals = self._normals()
                multipliers = _non_negative_fit(normals, -point / length)
                u = point + length * (normals @ multipliers)
                if multipliers.max() > _CANCELLING:
                    axes = np.linalg.qr(normals[:, multipliers > 0])[0]
                    u -= axes @ (axes.T @ u)
            slack = self._slack(u)
            new = _worst_violations(np.where(self._working, 0, slack), -self._allowed * size)
            if number < _PRUNING_ROUNDS or not new.any():
                self._working[self._working] = multipliers > 0
            if not new.any():
                break
            self._working |= new
        if slack.min() < -max(_UNMET, self._allowed) * size:
            raise ValueError(_ILL_CONDITIONED)
        return u
