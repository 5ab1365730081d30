"""The estimate of the noise, against which every penalty and every gain in nats is measured.

The noise is the variance of the rows' weighted slopes divided by their curvature. That has the
right scale whatever the weights mean, and also for overdispersed counts, where a deviance would
understate it.
"""

import numpy as np
from scipy import optimize

from orthofeat._core.arrays import TINY, Array
from orthofeat._glm.losses import Loss
from orthofeat._search.sample import Sample


def residual_fractions(curvature: Array, effective: float) -> Array:
    """Return about 1 minus each row's leverage, in a fit of `effective` coefficients and intercept.

    The odds of a row's leverage are taken to be proportional to its weighted `curvature`.
    """
    shares = curvature / curvature.sum() + TINY
    total = min(effective + 1, len(shares) - 0.5)

    def excess(log_factor: float) -> float:
        return float(len(shares) - total - (1 / (1 + np.exp(log_factor) * shares)).sum())

    low, high = np.log(total / 2), np.log(2 * total * len(shares) / max(shares.min(), TINY**0.5))
    log_factor = optimize.brentq(excess, low, high) if excess(high) > 0 else high
    return np.asarray(1 / (1 + np.exp(log_factor) * shares))


def noise_level(sample: Sample, loss: Loss, eta: Array, effective: float) -> float:
    """Return the noise of the predictor `eta`, which has `effective` degrees of freedom."""
    weights = sample.weights
    squares = np.square(loss.evaluate(eta, sample.y)[1]).sum(axis=1) * weights
    if not loss.has_dispersion:
        if sample.counted.are_counts:
            return 1.0
        return float(np.average(weights, weights=squares + TINY))
    curvature = loss.curvature(eta)[:, 0] * weights
    rows, power = sample.validation_rows, sample.precision_power
    fractions = residual_fractions(curvature[rows], (effective + 1) * len(rows) / len(weights) - 1)
    squares, expected = squares * weights, curvature + TINY
    if not power:
        return float(squares.sum() / expected.sum() / np.average(fractions, weights=expected[rows]))
    # A few rows would dominate those sums. Since it is known how the noise falls with the weight,
    # its level is estimated from all rows alike, and then averaged by their curvatures.
    even = expected / weights
    level = (
        squares @ weights ** (power - 2) / even.sum() / np.average(fractions, weights=even[rows])
    )
    return float(level * np.average(weights ** (1 - power), weights=expected))


def noise_margin(
    sample: Sample, slopes: Array, curvature: Array, unexplained: float, log_column_ratio: float
) -> float:
    """Return a factor of at least 1 on the noise, which allows for the noise's own uncertainty.

    The factor is large if a few rows hold most of the error, or if the columns were selected from a
    wide table. It tends to 1 as the model explains more of the target.
    """
    rows = sample.weights if sample.counted.are_counts else np.ones(len(slopes))
    squares = np.square(slopes / (np.abs(slopes).max() or 1) / rows[:, None]).sum(axis=1)
    rarity = rows @ np.square(squares / (rows @ squares or 1))  # 1 / the effective number of errors
    uncertainty = (
        sample.settings.noise_margin * rarity + sample.settings.selection_margin * log_column_ratio
    )
    if sample.target.n_classes > 1 and not sample.counted.are_counts:
        # If only rows of low weight are misclassified, the weighted errors understate the noise.
        # The margin grows with the logarithm of how much lighter those rows are than typical ones.
        own, error_sizes = sample.counted.own_weights, squares / sample.weights + TINY
        typical = np.average(own, weights=curvature.sum(axis=1) + TINY)
        uncertainty += max(np.log(typical / np.average(own, weights=error_sizes)), 0)
    return float(1 + uncertainty * unexplained**2)
