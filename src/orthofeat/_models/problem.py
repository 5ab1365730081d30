"""All that solvers may ask of the data: a few sums over rows, each made by the operator.

Coefficients are a matrix with a row for each feature, a last row of intercepts, and a
column for each output of the loss.
"""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import lapack

from orthofeat._core.arrays import Array
from orthofeat._core.threads import row_slices
from orthofeat._features.operator import FeatureOperator
from orthofeat._features.plan import Plan
from orthofeat._models.folds import Folds
from orthofeat._models.losses import Loss
from orthofeat._models.targets import Target
from orthofeat._rows import Part, Rows, select_rows

_QR_ROWS = 512
_COPIED_VALUES = 1 << 21


@dataclass(frozen=True)
class Problem:
    rows: Rows  # X is a Table, and y is ready for the loss
    plan: Plan
    loss: Loss
    target: Target

    def with_outputs(self, outputs: Array) -> "Problem":
        """The problem with only these features, in increasing order."""
        if len(outputs) == self.plan.size:
            return self
        return replace(self, plan=self.plan.select(outputs))

    def restrict(self, folds: Folds, fold: int, held_out: bool) -> "Problem":
        return replace(self, rows=self.rows.map(partial(folds.restrict, fold, held_out)))

    def null_coefficients(self) -> Array:
        coef = np.zeros((self.plan.size + 1, self.loss.n_outputs))
        coef[-1] = self.loss.link(self.target.mean)
        return coef

    def _sum(self, function: Callable[..., Array], *arguments: Any) -> Array:
        return self.rows.reduce(partial(function, self.plan, *arguments), operator.add)

    def total_loss(self, coef: Array) -> Array:
        """The weighted sum of the losses, and the sum of the weights."""
        return self._sum(_total_loss, self.loss, coef)

    def gradient(self, coef: Array) -> tuple[float, Array]:
        """The summed loss and its gradient."""
        packed = self._sum(_gradient, self.loss, coef)
        return float(packed[-1, 0]), packed[:-1]

    def hessians(self, coef: Array) -> Array:
        """For each output, the Hessian in its own coefficients."""
        return self._sum(_hessians, self.loss, coef)

    def full_hessian(self, coef: Array) -> Array:
        """The Hessian in ``coef.T.ravel()``."""
        return self._sum(_full_hessian, self.loss, coef)

    def curvature_moments(self, coef: Array) -> Array:
        """The last row and the diagonal of each of `hessians`, each shaped like `coef`."""
        return self._sum(_curvature_moments, self.loss, coef)

    def moments(self, folds: Folds | None = None) -> Array:
        """Gram matrices of [features, 1, y less its mean]: one, or one for each held-out fold."""
        return self._sum(_moments, float(self.target.mean[0]), folds)

    def triangular_factor(self) -> Array:
        """R of the QR decomposition of the weighted [1, features, y less its mean]."""
        return self.rows.reduce(partial(_factor, self.plan, float(self.target.mean[0])), _stack)


def linear_predictor(features: FeatureOperator, coef: Array) -> Array:
    eta = features._matmat(coef[:-1])
    eta += coef[-1]
    return eta


def _without_weightless(plan: Plan, part: Part) -> Iterator[Part]:
    """Copies of the rows that count, a bounded number at a time, if that saves much work."""
    if part.weights is None or np.count_nonzero(part.weights) > 0.6 * len(part.weights):
        yield part
        return
    counted = np.flatnonzero(part.weights)
    for rows in row_slices(len(counted), max(_COPIED_VALUES // len(plan.columns), 2048)):
        yield select_rows(part, counted[rows])


def _weighted(values: Array, part: Part) -> Array:
    return values if part.weights is None else (values.T * part.weights).T


def _total_loss(plan: Plan, loss: Loss, coef: Array, part: Part) -> Array:
    def block_loss(piece: Part, rows: slice, features: FeatureOperator) -> Array:
        block = select_rows(piece, rows)
        values = loss.evaluate(linear_predictor(features, coef), block.y)[0]
        return np.array([_weighted(v, block).sum() for v in (values, np.ones_like(values))])

    total = np.zeros(2)
    for piece in _without_weightless(plan, part):
        features = FeatureOperator(plan, piece.X)
        total += features._sum_blocks(partial(block_loss, piece), (2,), loss.n_outputs)
    return total


def _gradient(plan: Plan, loss: Loss, coef: Array, part: Part) -> Array:
    def block_gradient(rows: slice, features: FeatureOperator) -> Array:
        block = select_rows(part, rows)
        values, slopes = loss.evaluate(linear_predictor(features, coef), block.y)
        slopes = _weighted(slopes, block)
        total = np.full(loss.n_outputs, _weighted(values, block).sum())
        return np.vstack([features._rmatmat(slopes), slopes.sum(axis=0), total])

    shape = (len(coef) + 1, loss.n_outputs)
    return FeatureOperator(plan, part.X)._sum_blocks(block_gradient, shape, 2 * loss.n_outputs)


def _hessians(plan: Plan, loss: Loss, coef: Array, part: Part) -> Array:
    features = FeatureOperator(plan, part.X)
    curvature = _weighted(loss.curvature(linear_predictor(features, coef)), part)
    return np.array([features._gram(weights, (1.0,)) for weights in curvature.T])


def _full_hessian(plan: Plan, loss: Loss, coef: Array, part: Part) -> Array:
    if loss.n_outputs == 1:
        return _hessians(plan, loss, coef, part).reshape(len(coef), len(coef))
    features = FeatureOperator(plan, part.X)
    probabilities = loss.mean(linear_predictor(features, coef))
    hessian = np.zeros(coef.T.shape * 2)
    for k, m in zip(*np.triu_indices(loss.n_outputs, 1), strict=True):
        pair = features._gram(_weighted(probabilities[:, k] * probabilities[:, m], part), (1.0,))
        hessian[k, :, m] = hessian[m, :, k] = -pair
        hessian[k, :, k] += pair
        hessian[m, :, m] += pair
    return hessian.reshape(coef.size, coef.size)


def _curvature_moments(plan: Plan, loss: Loss, coef: Array, part: Part) -> Array:
    features = FeatureOperator(plan, part.X)
    curvature = _weighted(loss.curvature(linear_predictor(features, coef)), part)
    moments = np.zeros((2, *coef.shape))
    moments[:, -1] = curvature.sum(axis=0)
    moments[0, :-1] = features._rmatmat(curvature)
    for rows, block in features.blocks():
        moments[1, :-1] += np.square(block, out=block).T @ curvature[rows]
    return moments


def _moments(plan: Plan, shift: float, folds: Folds | None, part: Part) -> Array:
    grams = np.zeros((1 if folds is None else folds.count, plan.size + 2, plan.size + 2))
    for fold in range(len(grams)):
        held_out = folds.restrict(fold, True, part) if folds else part
        for X, y, weights, _ in _without_weightless(plan, held_out):
            needed = None if weights is None or (weights == 1).all() else weights
            grams[fold] += FeatureOperator(plan, X)._gram(needed, (1.0, y - shift))
    return grams


def _factor(plan: Plan, shift: float, part: Part) -> Array:
    size = plan.size
    factor, order = np.zeros((size + 2, size + 2), order="F"), np.r_[size, :size, size + 1]
    blocks = FeatureOperator(plan, part.X)._weighted_blocks(
        slice(0, len(part.X)), _QR_ROWS, part.weights, (1.0, part.y - shift)
    )
    for block in blocks:
        factor = _stack(factor, block[:, order])
    return factor


def _stack(factor: Array, rows: Array) -> Array:
    """The triangular factor of `factor` with `rows` beneath it."""
    stacked: Array = lapack.dtpqrt(0, min(32, len(factor)), factor, rows)[0]
    return stacked
