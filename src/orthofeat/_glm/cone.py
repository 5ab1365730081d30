"""A quadratic minimised under linear inequalities, by SciPy's non-negative least squares.

With the bound weights last, let R be their corner of the matrix's Cholesky factor, and u = R w.
The other weights follow from these, and the problem is to project a point u0 on the cone
B u >= 0, where B is the inequalities times the inverse of R. That projection is u0 + B.T m, for
the multipliers m >= 0 that make it shortest.

A curve has a thousand inequalities, of which few bind, so only those seen to fail are passed on.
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

# A slack that is less than this share of the weights' size below zero is rounding.
_ROUNDING = 1e-13
# This much does not show in a fold's score.
_ROUGH = 1e-2
# Larger multipliers cancel, so the point is put back on the faces that they belong to.
_CANCELLING = 10
# For this many rounds, rows that have ceased to bind are dropped. After that none can come back.
_TIDY_ROUNDS = 20
# With a lower slack after the last round, the inequalities were not met.
_UNMET = 1e-9
# On bound weights, as a share of their largest curvature. Without it, weights that the data
# leave free grow until their rounding hides a fall.
_LEAST_RIDGE = 1e-8
# A slope of the multipliers' problem that is below this, for each unit of their sum, is rounding.
_SLOPE_ROUNDING = 1e-7
# These versions of `nnls` cycle on nearly parallel columns, and warn from their normal equations.
_NNLS_IS_PYTHON = scipy.__version__.startswith(("1.12.", "1.13.", "1.14."))
_ILL_CONDITIONED = (
    "The features are too ill-conditioned for monotonic_cst. Raise alpha, or lower the degree."
)


class Bound(NamedTuple):
    """``rows @ coef[outputs] >= 0``, where each row is much like its neighbours."""

    outputs: Array
    rows: Array


class Cone:
    """Bounds on distinct outputs."""

    def __init__(self, bounds: Sequence[Bound]) -> None:
        self.bounds = []
        for outputs, rows in bounds:
            sizes = np.linalg.norm(rows, axis=1)
            if sizes.any():
                self.bounds.append(Bound(outputs, rows[sizes > 0] / sizes[sizes > 0, None]))

    def __bool__(self) -> bool:
        return bool(self.bounds)

    def of_outputs(self, kept: Array) -> "Cone":
        """Where only these outputs remain, in increasing order."""
        masks = (np.isin(bound.outputs, kept) for bound in self.bounds)
        return Cone(
            [
                Bound(np.searchsorted(kept, outputs[mask]), rows[:, mask])
                for (outputs, rows), mask in zip(self.bounds, masks, strict=True)
            ]
        )


def _dips(slack: Array, floor: float) -> Array:
    """Where it is below `floor`, and least among its neighbours."""
    is_dip = slack < floor
    is_dip[1:] &= slack[1:] <= slack[:-1]
    is_dip[:-1] &= slack[:-1] <= slack[1:]
    return is_dip


def _is_optimal(matrix: Array, target: Array, x: Array) -> bool:
    """Whether x >= 0 minimises |matrix @ x - target|, for a target and columns of length 1.

    It does if no slope is negative, and the slope is zero wherever x is positive.
    """
    slopes, rounding = (matrix @ x - target) @ matrix, _SLOPE_ROUNDING * (1 + x.sum())
    return bool((np.abs(np.minimum(x, slopes)) <= rounding).all())


def _non_negative_fit(matrix: Array, target: Array) -> Array:
    """The answer of `nnls` is checked, since that of SciPy 1.15 can be far from the optimum."""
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
    """For one matrix after another. Each solution starts from the rows that bound the last."""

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
        order = self._order
        ridge = np.broadcast_to(ridge, len(order))[order]
        least = _LEAST_RIDGE * matrix.diagonal()[order[self._first :]].max()
        ridge[self._first :] = np.maximum(ridge[self._first :], least)
        self._factor = damped_cholesky(matrix.take(order, 0).take(order, 1), ridge)
        self._inverse = lapack.dtrtri(self._factor[self._first :, self._first :])[0]

    def minimise(self, start: Array, gradient: Array) -> Array:
        """The best weights in the cone, for the quadratic that has this gradient at `start`."""
        order, first, w = self._order, self._first, start.copy()
        step = -blas.dtrsv(self._factor, gradient[order], trans=True)
        at_start = self._factor[first:, first:] @ start[order[first:]]
        projected = self._project(at_start + step[first:])
        step[first:] = projected - at_start
        w[order] += blas.dtrsv(self._factor, step)
        w[order[first:]] = self._inverse @ projected  # free of the rounding of `start`
        return w

    def _slack(self, u: Array) -> Array:
        pieces = np.split(self._inverse @ u, self._breaks)
        return np.concatenate([rows @ w for rows, w in zip(self._rows, pieces, strict=True)])

    def _normals(self) -> Array:
        """The working rows of B, as unit columns."""
        masks = np.split(self._working, self._row_breaks)
        each = zip(self._rows, masks, np.split(self._inverse, self._breaks), strict=True)
        normals = np.vstack([rows[mask] @ inverse for rows, mask, inverse in each]).T
        return np.asarray(normals / np.linalg.norm(normals, axis=0))

    def _project(self, point: Array) -> Array:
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
            new = _dips(np.where(self._working, 0, slack), -self._allowed * size)
            if number < _TIDY_ROUNDS or not new.any():
                self._working[self._working] = multipliers > 0
            if not new.any():
                break
            self._working |= new
        if slack.min() < -max(_UNMET, self._allowed) * size:
            raise ValueError(_ILL_CONDITIONED)
        return u
