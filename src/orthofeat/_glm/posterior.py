"""How uncertain fitted weights are.

A ridge is a Gaussian prior, so near the optimum the weights have the covariance
``noise * inverse(H + P)``, for the loss's Hessian H and the penalties P. Unlike the spread of the
estimate alone, that allows for the ridge's bias (Wahba 1983; Nychka 1988).
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from orthofeat._core.arrays import Array
from orthofeat._core.bordered import Bordered
from orthofeat._data.weights import Weighting
from orthofeat._glm.linalg import QUICK_SIZE, Elimination, damped_cholesky
from orthofeat._glm.losses import Loss
from orthofeat._glm.problem import Problem
from orthofeat._glm.solver import DENSE_SIZE


def is_affordable(problem: Problem) -> bool:
    """Whether the features are few enough for the bands to cost no more than a fit."""
    size, n_outputs = problem.size, problem.loss.n_outputs
    is_wide = problem.dense_size > max(problem.rows.n_rows, 2 * QUICK_SIZE)
    return n_outputs * size**2 <= DENSE_SIZE**2 and not is_wide


class Root(NamedTuple):
    """The covariance of some weights at a noise of 1 is ``rows @ rows.T + diag(own)``.

    Both have an entry for every weight, which is zero unless it was asked for.
    """

    rows: Array
    own: Array  # not zero only for the labels of a bordered Hessian
    effective: float  # how many of the weights the data determine


def covariance_root(hessian: Bordered, l2: Array, is_wanted: Array) -> Root:
    """With the wanted weights last, only their corner of the factor need be inverted."""
    labels, others = Elimination(hessian, l2[hessian.labels]), hessian.others
    if len(hessian.labels):  # their weights move with all the others
        is_wanted = np.ones_like(is_wanted)
    order, count = np.argsort(is_wanted[others], kind="stable"), is_wanted[others].sum()
    ridge = l2[others] + labels.rounding()
    factor = damped_cholesky(labels.reduced.take(order, 0).take(order, 1), ridge[order])
    rows, own = np.zeros((len(l2), count)), np.zeros(len(l2))
    rows[others[order[-count:]]] = lapack.dtrtri(factor[-count:, -count:], overwrite_c=True)[0]
    if len(hessian.labels):
        rows[hessian.labels], own[hessian.labels] = labels.pull(rows[others]), 1 / labels.pivots
    variances = np.einsum("ij,ij->i", rows, rows) + own
    return Root(rows, own, float(is_wanted.sum() - l2 @ variances))


def across_classes(variances: Array, shares: Array) -> Array:
    """From each class's variances by its own Hessian, to those of scores that sum to zero.

    It is exact where all rows have the probabilities `shares`, and the penalty is slight.
    """
    count, alone = len(shares), variances * (1 - shares)
    return np.asarray(alone * (1 - 2 / count) + alone.mean(axis=1, keepdims=True) / count)


def noise_sums(loss: Loss, eta: Array, y: Array, weights: Array) -> Array:
    squares = np.square(loss.evaluate(eta, y)[1]).sum(axis=1) * weights
    events = y * weights
    n_broken = np.count_nonzero(np.abs(events - events.round()) > 1e-9) if loss.counts_events else 1
    curvature = loss.curvature(eta)[:, 0] @ weights
    return np.array([squares.sum(), squares @ weights, curvature, n_broken])


def noise_of(loss: Loss, sums: Array, weighting: Weighting, effective: float) -> float:
    """The variance of the rows' weighted slopes over their curvature; NaN if no row is free."""
    squares, weighted_squares, curvature, n_broken = sums.tolist()
    if not loss.has_dispersion:
        return 1.0 if weighting.are_repeats else float(weighted_squares / (squares or 1))
    free = 1 - effective / weighting.count
    if not free * weighting.count > 0.5 or not curvature:
        return np.nan
    if not weighting.are_repeats:
        return float(weighted_squares / curvature / free)
    # Exposures in whole days look like repeats, and would hide the noise of the counts.
    return float(max(squares / curvature / free, 0 if n_broken else 1))
