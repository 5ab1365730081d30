"""Changes of variables that make a ridge-penalised loss look round to a quasi-Newton method."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from scipy.linalg import lapack

from orthofeat._core.arrays import Array
from orthofeat._core.bordered import Bordered
from orthofeat._glm.linalg import Factor
from orthofeat._glm.problem import Problem
from orthofeat._glm.solver import DENSE_SIZE, has_room_for_hessians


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


def _patience(size: int) -> int:
    return int(np.clip(size // 16, 8, 60))


class DenseWhitening(Whitening):
    """By the Cholesky factor of each output's own Hessian, in the precision that it comes in."""

    def __init__(self, hessians: Sequence[Bordered], unit: float = 1.0) -> None:
        """The true ones are `unit` times these, so that float32 can hold any."""
        self._hessians, self._unit = hessians, unit
        self.patience = _patience(len(hessians[0].corner))

    def penalise(self, l2: Array) -> None:
        largest = float(np.finfo(self._hessians[0].corner.dtype).max) / 1e3
        self._factors = [Factor(h, np.minimum(l2 / self._unit, largest)) for h in self._hessians]

    def roots(self) -> list[Array]:
        """Each output's S times the root of `unit`, without labels. It is upper triangular."""
        return [lapack.get_lapack_funcs("trtri", [f.corner])(f.corner)[0] for f in self._factors]

    def _apply(self, values: Array, transposed: bool) -> Array:
        pairs = zip(self._factors, values.T, strict=True)
        solved = np.column_stack([factor.solve(v, transposed) for factor, v in pairs])
        return np.asarray(solved / self._unit**0.5)


class _Coupled(Whitening):
    """By the Cholesky factor of the Hessian of all classes together."""

    def __init__(self, problem: Problem, coef: Array) -> None:
        hessian, (size, self._count) = problem.full_hessian(coef), coef.shape
        # The loss is flat along the sum over classes. No step goes there, so any curvature will do.
        flat = np.diag(hessian.diagonal().reshape(-1, size).mean(axis=0) / self._count)
        hessian += np.tile(flat, (self._count, self._count))
        self._hessian, self.patience = Bordered.of(hessian), _patience(coef.size)

    def penalise(self, l2: Array) -> None:
        self._factor = Factor(self._hessian, np.tile(l2, self._count))

    def _apply(self, values: Array, transposed: bool) -> Array:
        return self._factor.solve(values.T.ravel(), transposed).reshape(self._count, -1).T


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
    if has_room_for_hessians(problem):
        return DenseWhitening(problem.hessians(coef))
    return _Diagonal(problem, coef)


def measure_joint_curvature(problem: Problem, coef: Array) -> Whitening:
    """With the classes' effects on each other, which take a Gram matrix for each pair of them."""
    if coef.shape[1] > 1 and coef.size <= DENSE_SIZE // 2 and not len(problem.labels):
        return _Coupled(problem, coef)
    return measure_curvature(problem, coef)
