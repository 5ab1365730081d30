"""The estimate of the noise, against which every penalty and every gain in nats is measured.

The noise is the variance of the rows' weighted slopes divided by their curvature. That has the
right scale whatever the weights mean, and also for overdispersed counts, where a deviance would
understate it.
"""

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._glm.losses import Loss
from orthofeat._search.sample import Sample

# At most one error in this many rows is clipped, so that a small sample keeps its signal.
_ROWS_PER_WINSORISED = 30


def noise_level(sample: Sample, loss: Loss, eta: Array, effective: float) -> float:
    """Return the noise of the predictor `eta`, which has `effective` degrees of freedom."""
    weights = sample.weights
    squares = np.square(loss.evaluate(eta, sample.y)[1]).sum(axis=1) * weights
    if not loss.has_dispersion:
        if sample.counted.are_counts:
            return 1.0
        return float(np.average(weights, weights=squares + 1e-100))
    curvature = loss.curvature(eta)[:, 0] * weights
    fractions = curvature / curvature.sum()
    residual_fraction = max(1 - (effective + 1) * float(fractions @ fractions), 1 / len(fractions))
    return float(squares @ weights / curvature.sum() / residual_fraction)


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
        # The errors may all be in rows of low weight. Where no row of high weight is near, each
        # gains about log(typical weight / weight of the rows with errors).
        own, error_sizes = sample.counted.own_weights, squares / sample.weights + 1e-300
        typical = np.average(own, weights=curvature.sum(axis=1) + 1e-300)
        uncertainty += max(np.log(typical / np.average(own, weights=error_sizes)), 0)
    return float(1 + uncertainty * unexplained**2)


def winsorised(sample: Sample, loss: Loss, eta: Array, unexplained: float) -> Array:
    """Return the target with its few largest errors clipped, so that outliers are not fitted."""
    y = sample.y
    count = min(sample.settings.winsorised_rows, len(y) // _ROWS_PER_WINSORISED)
    if not (
        loss.has_unbounded_influence and count and unexplained > sample.settings.winsorised_above
    ):
        return y
    sizes = np.abs(loss.evaluate(eta, y)[1][:, 0]) * sample.weights
    bound = np.partition(sizes, -count - 1)[-count - 1]
    cut = np.flatnonzero(sizes > bound)
    mean, y = loss.mean(eta[cut, 0]), y.copy()
    y[cut] = mean + (y[cut] - mean) * (bound / sizes[cut])
    return y
