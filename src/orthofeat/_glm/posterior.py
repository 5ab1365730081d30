"""The uncertainty of the fitted coefficients, from which the confidence bands are computed.

A ridge is a Gaussian prior, so near the optimum the coefficients have the covariance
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
from orthofeat._glm.solver import has_room_for


def is_affordable(problem: Problem) -> bool:
    """Return whether the features are so few that confidence bands cost no more than a fit."""
    size, loss = problem.size, problem.loss
    is_wide = problem.dense_size > max(problem.rows.n_rows, 2 * QUICK_SIZE)
    return has_room_for(1 if loss.has_separate_outputs else loss.n_outputs, size**2) and not is_wide


class Root(NamedTuple):
    """The covariance of some coefficients at a noise of 1, as ``rows @ rows.T + diag(own)``.

    Both arrays have an entry for every coefficient, which is zero unless it was asked for.
    """

    rows: Array  # a square root of the covariance, with a row for each coefficient
    own: Array  # independent variances, non-zero only for the labels of a bordered Hessian
    effective: float  # the effective number of the coefficients that the root covers


def covariance_root(hessian: Bordered, l2: Array, is_wanted: Array) -> Root:
    """Return a root of ``inverse(hessian + diag(l2))`` for the coefficients where `is_wanted`.

    The wanted coefficients are ordered last, so that only their corner of the Cholesky factor need
    be inverted. If the Hessian has label features, the root covers all coefficients.
    """
    labels, others = Elimination(hessian, l2[hessian.labels]), hessian.others
    if len(hessian.labels):  # the labels' coefficients depend on all the others
        is_wanted = np.ones_like(is_wanted)
    order, count = np.argsort(is_wanted[others], kind="stable"), is_wanted[others].sum()
    ridge = l2[others] + labels.rounding()
    factor = damped_cholesky(labels.reduced.take(order, 0).take(order, 1), ridge[order])
    rows, own = np.zeros((len(l2), count)), np.zeros(len(l2))
    rows[others[order[-count:]]] = lapack.dtrtri(factor[-count:, -count:], overwrite_c=True)[0]
    if len(hessian.labels):
        rows[hessian.labels], own[hessian.labels] = (
            labels.back_substitute(rows[others]),
            1 / labels.pivots,
        )
    variances = np.einsum("ij,ij->i", rows, rows) + own
    return Root(rows, own, float(is_wanted.sum() - l2 @ variances))


def across_classes(variances: Array, shares: Array) -> Array:
    """Return the variances of class scores that are constrained to sum to zero.

    `variances` has a column for each class, computed from that class's own Hessian. The result is
    exact if all rows have the class probabilities `shares` and the penalty is slight.
    """
    count, alone = len(shares), variances * (1 - shares)
    return np.asarray(alone * (1 - 2 / count) + alone.mean(axis=1, keepdims=True) / count)


def noise_sums(loss: Loss, eta: Array, y: Array, weights: Array) -> Array:
    """Return the four sums over rows from which `noise_of` estimates the noise.

    For the row weights w and the gradients g, the first three are the sums of ``w * g**2``,
    ``w**2 * g**2`` and ``w * curvature``. The last is 0 only if the loss counts events and
    ``w * y`` is a whole number in every row.
    """
    squares = np.square(loss.evaluate(eta, y)[1]).sum(axis=1) * weights
    events = y * weights
    n_fractional = (
        np.count_nonzero(np.abs(events - events.round()) > 1e-9) if loss.counts_events else 1
    )
    curvature = loss.curvature(eta)[:, 0] @ weights
    return np.array([squares.sum(), squares @ weights, curvature, n_fractional])


def noise_of(loss: Loss, sums: Array, weighting: Weighting, effective: float) -> float:
    """Return the noise level: the variance of the rows' weighted gradients over their curvature.

    `sums` comes from `noise_sums`, and `effective` is the effective number of coefficients. If the
    loss has a dispersion and no degree of freedom is left to estimate it, the result is NaN.
    """
    squares, weighted_squares, curvature, n_fractional = sums.tolist()
    if not loss.has_dispersion:
        return 1.0 if weighting.are_repeats else float(weighted_squares / (squares or 1))
    free = 1 - effective / weighting.count
    if not free * weighting.count > 0.5 or not curvature:
        return np.nan
    if not weighting.are_repeats:
        return float(weighted_squares / curvature / free)
    # Exposures in whole days look like repeated rows, which would hide the noise of the counts. So
    # the dispersion of whole counts is at least 1.
    return float(max(squares / curvature / free, 0 if n_fractional else 1))
