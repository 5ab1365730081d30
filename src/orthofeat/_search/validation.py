"""The estimate of a state's loss on rows that it has not seen.

The lookups' offsets are already out of fold. For the groups, one Newton step from the fit to all
rows moves a left-out row's linear predictor by ``q * slope / (1 - q * curvature)``, where ``q = x @
inverse(H + P) @ x``. For squared error that step is exact.
"""

from typing import NamedTuple

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._search.state import Fit

# A row's leverage is capped at this, so that one interpolated row cannot dominate the estimate.
_MOST_LEVERAGE = 0.99


class Validation(NamedTuple):
    """The leave-one-out estimate of a state's test loss, from a subset of the sample's rows."""

    rows: slice  # the rows that are left out, one at a time
    eta: Array  # each of those rows' linear predictor when it is left out
    losses: Array  # the weighted losses at `eta`
    selection_cost: float  # the mean loss hidden by choosing the terms on the same rows
    test_loss: float  # the estimated mean loss on new rows, including `selection_cost`


def _left_out(fit: Fit, rows: slice) -> Array:
    """Return the leave-one-out linear predictor of each of these rows."""
    sample, eta = fit.sample, fit.eta[rows]
    assert fit.posterior is not None
    # The leverage q * curvature stays below 1 only with the curvature that the Hessian was made of.
    q, curvature = fit.posterior.row_variances, fit.hessians.curvature[rows]
    slopes = fit.loss.evaluate(eta, sample.y[rows])[1]
    if sample.counted.are_counts:  # a weight counts rows, and only one of them is left out
        curvature = curvature / sample.weights[rows, None]
    else:
        slopes = slopes * sample.weights[rows, None]
    q = np.minimum(q, _MOST_LEVERAGE / (curvature + 1e-300))
    return np.asarray(eta + q * slopes / (1 - q * curvature))


def validate(fit: Fit) -> Validation:
    """Estimate a state's loss on new rows. The state must come directly from a refit."""
    sample = fit.sample
    rows = sample.validation_rows
    eta, weights = _left_out(fit, rows), sample.weights[rows]
    losses = fit.loss.comparable_losses(eta, sample.y[rows])
    rise = float(np.average(losses - fit.losses[rows], weights=weights))
    cost = fit.noise * fit.selection_nats / max(sample.count - fit.effective, sample.count / 4)
    return Validation(rows, eta, losses * weights, cost, fit.mean_loss + rise + cost)


def standard_error(fit: Fit, before: Validation, after: Validation) -> float:
    """Return the standard error of the difference between two estimates of the test loss."""
    changes = after.losses - before.losses
    size = np.abs(changes).max() or 1.0
    return float(np.std(changes / size) * size * len(fit.y) ** 0.5 / fit.sample.count)


def squared_error(fit: Fit, validation: Validation) -> float:
    """Return the estimated mean squared error on new rows, by which regression losses compare."""
    y, weights, rows = fit.sample.y, fit.sample.weights, validation.rows
    fitted = np.square(fit.loss.mean(fit.eta[:, 0]) - y)
    rises = np.square(fit.loss.mean(validation.eta[:, 0]) - y[rows]) - fitted[rows]
    return float(np.average(fitted, weights=weights) + np.average(rises, weights=weights[rows]))
