"""Changes of variables that make a ridge-penalised loss look round to a quasi-Newton method."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.linalg import blas, lapack

from orthofeat._core.arrays import Array
from orthofeat._glm.linalg import damped_cholesky
from orthofeat._glm.problem import Problem
from orthofeat._glm.solver import DENSE_SIZE


class Whitening(ABC):
    """A matrix S with S S^T close to the inverse Hessian, for given ridge weights.

    With several classes, steps keep the coefficients' sum over classes at zero. The
    optimum lies there, and the loss is flat in the other directions.
    """

    # L-BFGS iterations that cost about as much as measuring the curvature again.
    patience: int

    @abstractmethod
    def penalise(self, l2: Array) -> None:
        """Take a ridge weight for each row of coefficients."""

    @abstractmethod
    def _apply(self, values: Array, transposed: bool) -> Array: ...

    def step(self, z: Array) -> Array:
        return _centre(self._apply(z, False))

    def slope(self, gradient: Array) -> Array:
        return self._apply(_centre(gradient), True)


def _centre(values: Array) -> Array:
    return values if values.shape[1] == 1 else values - values.mean(axis=1, keepdims=True)


def _largest(matrix: Array) -> float:
    return float(np.finfo(matrix.dtype).max) / 1e3


class DenseWhitening(Whitening):
    """By the Cholesky factor of each output's own Hessian, in the precision that it comes in."""

    def __init__(self, hessians: Array, unit: float = 1.0) -> None:
        """The true ones are `unit` times these, so that float32 can hold any."""
        self._hessians, self._unit = hessians, unit
        self.patience = int(np.clip(hessians.shape[1] // 16, 8, 60))

    def penalise(self, l2: Array) -> None:
        self._factors = [
            damped_cholesky(h, np.minimum(l2 / self._unit, _largest(h))) for h in self._hessians
        ]

    def roots(self) -> list[Array]:
        """Each output's S times the root of `unit`. It is upper triangular."""
        return [lapack.get_lapack_funcs("trtri", [f])(f)[0] for f in self._factors]

    def _apply(self, values: Array, transposed: bool) -> Array:
        pairs = zip(self._factors, values.T, strict=True)
        solve, size = blas.get_blas_funcs("trsv", self._factors), np.abs(values).max() + 1e-300
        solved = [solve(factor, v / size, trans=transposed) for factor, v in pairs]
        return np.asarray(np.column_stack(solved).astype(np.float64) * (size / self._unit**0.5))


class _Diagonal(Whitening):
    """Centres and scales each feature."""

    patience = 200

    def __init__(self, problem: Problem, coef: Array) -> None:
        first, second = problem.curvature_moments(coef)
        self._total = np.maximum(first[-1:], 1e-200)
        self._means = first[:-1] / self._total
        self._curvature = np.maximum(second[:-1] - first[:-1] * self._means, 0)

    def penalise(self, l2: Array) -> None:
        curvature = self._curvature + l2[:-1, None]
        if not l2.any():  # one scale for all keeps the solution of minimum norm
            curvature[:] = curvature.mean() + 1e-200
        self._scales = np.vstack([curvature, self._total]) ** -0.5

    def _apply(self, values: Array, transposed: bool) -> Array:
        if transposed:
            centred = np.vstack([values[:-1] - self._means * values[-1], values[-1]])
            return np.asarray(centred * self._scales)
        step: Array = values * self._scales
        step[-1] -= (self._means * step[:-1]).sum(axis=0)
        return step


def measure_curvature(problem: Problem, coef: Array) -> Whitening:
    fits = coef.shape[1] * problem.size**2 <= DENSE_SIZE**2
    return DenseWhitening(problem.hessians(coef)) if fits else _Diagonal(problem, coef)
