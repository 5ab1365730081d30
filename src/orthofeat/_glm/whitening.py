"""Preconditioners for L-BFGS: changes of variables that bring a Hessian close to the identity."""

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
    """A matrix S such that S S^T is close to the inverse Hessian of the ridge-penalised loss.

    Call `penalise` before `step` or `slope`, whose arguments and results are shaped like `coef`.

    With several classes, steps keep the coefficients' sum over classes at zero. The optimum lies
    there, and the loss is flat in the other directions.
    """

    # The number of L-BFGS iterations that cost about as much as measuring the curvature again.
    patience: int

    @abstractmethod
    def penalise(self, l2: Array) -> None:
        """Compute S for the ridge `l2`, which has a strength for each row of the coefficients."""

    @abstractmethod
    def _apply(self, values: Array, transposed: bool) -> Array:
        """Return S times `values`, or S^T times `values` if `transposed`."""

    def step(self, z: Array) -> Array:
        """Return S z: the change in the coefficients for a step `z` in the whitened variables."""
        return _centre(self._apply(z, False))

    def slope(self, gradient: Array) -> Array:
        """Return S^T times `gradient`: the gradient in the whitened variables."""
        return self._apply(_centre(gradient), True)


def _centre(values: Array) -> Array:
    """Return `values` minus each row's mean over classes, if there are several columns."""
    return values if values.shape[1] == 1 else values - values.mean(axis=1, keepdims=True)


def _patience(size: int) -> int:
    """Return how many L-BFGS iterations cost about as much as a Hessian of order `size`."""
    return int(np.clip(size // 16, 8, 60))


class DenseWhitening(Whitening):
    """Whitening by the Cholesky factor of a separate Hessian for each output of the loss.

    The factors keep the precision of `hessians`. The true Hessians are `unit` times those given, so
    that float32 can hold Hessians of any magnitude.
    """

    def __init__(self, hessians: Sequence[Bordered], unit: float = 1.0) -> None:
        self._hessians, self._unit = hessians, unit
        self.patience = _patience(len(hessians[0].corner))

    def penalise(self, l2: Array) -> None:
        largest = float(np.finfo(self._hessians[0].corner.dtype).max) / 1e3
        self._factors = [Factor(h, np.minimum(l2 / self._unit, largest)) for h in self._hessians]

    def roots(self) -> list[Array]:
        """Return the upper triangular ``S * sqrt(unit)`` for each output of the loss.

        The matrices leave out any label features.
        """
        return [lapack.get_lapack_funcs("trtri", [f.corner])(f.corner)[0] for f in self._factors]

    def _apply(self, values: Array, transposed: bool) -> Array:
        pairs = zip(self._factors, values.T, strict=True)
        solved = np.column_stack([factor.solve(v, transposed) for factor, v in pairs])
        return np.asarray(solved / self._unit**0.5)


class _JointWhitening(Whitening):
    """Whitening by the Cholesky factor of the joint Hessian of all classes."""

    def __init__(self, problem: Problem, coef: Array) -> None:
        hessian, (size, self._n_classes) = problem.full_hessian(coef), coef.shape
        # The loss is flat along the sum over classes. No step goes there, so any curvature will do.
        flat = np.diag(hessian.diagonal().reshape(-1, size).mean(axis=0) / self._n_classes)
        hessian += np.tile(flat, (self._n_classes, self._n_classes))
        self._hessian, self.patience = Bordered.of(hessian), _patience(coef.size)

    def penalise(self, l2: Array) -> None:
        self._factor = Factor(self._hessian, np.tile(l2, self._n_classes))

    def _apply(self, values: Array, transposed: bool) -> Array:
        return self._factor.solve(values.T.ravel(), transposed).reshape(self._n_classes, -1).T


class _DiagonalWhitening(Whitening):
    """Whitening that only centres and scales each feature, for when no Hessian fits in memory."""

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
    """Return the whitening at `coef`: dense if the Hessians fit in memory, or else diagonal."""
    if has_room_for_hessians(problem):
        return DenseWhitening(problem.hessians(coef))
    return _DiagonalWhitening(problem, coef)


def measure_joint_curvature(problem: Problem, coef: Array) -> Whitening:
    """Return a whitening at `coef` that includes the classes' effects on each other, if affordable.

    That takes a Gram matrix for each pair of classes. With one output of the loss, too many
    coefficients or any label features, the result is that of `measure_curvature`.
    """
    if coef.shape[1] > 1 and coef.size <= DENSE_SIZE // 2 and not len(problem.labels):
        return _JointWhitening(problem, coef)
    return measure_curvature(problem, coef)
