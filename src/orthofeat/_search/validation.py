"""How a state would do on rows that it had not seen.

The lookups' offsets are already those of other folds. For the groups, one Newton step from the fit
to all rows moves a left-out row's linear predictor by ``q * slope / (1 - q * curvature)``, where
``q = x @ inverse(H + P) @ x``. For squared error that is exact.
"""

from typing import NamedTuple

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._search.state import Fit

# A row's leverage is held below this, so that one interpolated row cannot decide.
_MOST_LEVERAGE = 0.99


class Validation(NamedTuple):
    """Of a fit, from some of its rows that are left out one at a time."""

    rows: slice
    eta: Array  # of those rows, when each is left out
    losses: Array  # their weighted losses then
    selection_cost: float  # what choosing terms by these rows adds to the mean loss
    test_loss: float  # the estimated mean loss on new rows, with that cost


def _left_out(fit: Fit, rows: slice) -> Array:
    sample, eta = fit.sample, fit.eta[rows]
    assert fit.posterior is not None
    # The leverage q * curvature stays below 1 only with the curvature that the Hessian was made of.
    q, curvature = fit.posterior.row_variances, fit.hessians.curvature[rows]
    slopes = fit.loss.evaluate(eta, sample.y[rows])[1]
    if sample.counted.are_counts:  # of a weight that is a number of rows, one is left out
        curvature = curvature / sample.weights[rows, None]
    else:
        slopes = slopes * sample.weights[rows, None]
    q = np.minimum(q, _MOST_LEVERAGE / (curvature + 1e-300))
    return np.asarray(eta + q * slopes / (1 - q * curvature))


def validate(fit: Fit) -> Validation:
    """The state must come straight from a refit."""
    sample = fit.sample
    rows = sample.validation_rows
    eta, weights = _left_out(fit, rows), sample.weights[rows]
    losses = fit.loss.compared(eta, sample.y[rows])
    rise = float(np.average(losses - fit.losses[rows], weights=weights))
    cost = fit.noise * fit.selection_nats / max(sample.count - fit.effective, sample.count / 4)
    return Validation(rows, eta, losses * weights, cost, fit.mean_loss + rise + cost)


def standard_error(fit: Fit, before: Validation, after: Validation) -> float:
    """Of the difference between two estimates of the test loss."""
    changes = after.losses - before.losses
    size = np.abs(changes).max() or 1.0
    return float(np.std(changes / size) * size * len(fit.y) ** 0.5 / fit.sample.count)


def squared_error(fit: Fit, validation: Validation) -> float:
    """The estimated mean squared error on new rows, by which losses with one output compare."""
    y, weights, rows = fit.sample.y, fit.sample.weights, validation.rows
    fitted = np.square(fit.loss.mean(fit.eta[:, 0]) - y)
    rises = np.square(fit.loss.mean(validation.eta[:, 0]) - y[rows]) - fitted[rows]
    return float(np.average(fitted, weights=weights) + np.average(rises, weights=weights[rows]))
