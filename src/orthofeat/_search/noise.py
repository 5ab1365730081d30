"""The one estimate of the noise, which every penalty and every gain in nats is measured against.

It is the variance of the rows' weighted slopes over their curvature. That has the right scale
whatever the weights mean, and for overdispersed counts too, where a deviance would understate it.
"""

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._glm.losses import Loss
from orthofeat._search.sample import Sample

# At most one error in so many rows is cut back.
_ROWS_PER_WINSORISED = 30


def noise_level(sample: Sample, loss: Loss, eta: Array, effective: float) -> float:
    """The noise of a fit that has this effective number of weights."""
    weights = sample.weights
    squares = np.square(loss.evaluate(eta, sample.y)[1]).sum(axis=1) * weights
    if not loss.has_dispersion:
        if sample.counted.are_counts:
            return 1.0
        return float(np.average(weights, weights=squares + 1e-100))
    curvature = loss.curvature(eta)[:, 0] * weights
    shares = curvature / curvature.sum()
    free = max(1 - (effective + 1) * float(shares @ shares), 1 / len(shares))
    return float(squares @ weights / curvature.sum() / free)


def noise_margin(
    sample: Sample, slopes: Array, curvature: Array, unexplained: float, sifting: float
) -> float:
    """A factor on the noise for its own uncertainty, which is large where few rows hold it all."""
    rows = sample.weights if sample.counted.are_counts else np.ones(len(slopes))
    squares = np.square(slopes / (np.abs(slopes).max() or 1) / rows[:, None]).sum(axis=1)
    rarity = rows @ np.square(squares / (rows @ squares or 1))  # 1 / the effective number of errors
    doubt = sample.settings.noise_margin * rarity + sample.settings.selection_margin * sifting
    if sample.target.n_classes > 1 and not sample.counted.are_counts:
        # The errors may all be in light rows, and where no heavy row is near, each gains this much.
        own, pulls = sample.counted.own_weights, squares / sample.weights + 1e-300
        typical = np.average(own, weights=curvature.sum(axis=1) + 1e-300)
        doubt += max(np.log(typical / np.average(own, weights=pulls)), 0)
    return float(1 + doubt * unexplained**2)


def winsorised(sample: Sample, loss: Loss, eta: Array, unexplained: float) -> Array:
    """The target with its largest errors cut back to the next, so that they look like no signal."""
    y = sample.y
    count = min(sample.settings.winsorised_rows, len(y) // _ROWS_PER_WINSORISED)
    if not (loss.can_be_wild and count and unexplained > sample.settings.winsorised_above):
        return y
    sizes = np.abs(loss.evaluate(eta, y)[1][:, 0]) * sample.weights
    bound = np.partition(sizes, -count - 1)[-count - 1]
    cut = np.flatnonzero(sizes > bound)
    mean, y = loss.mean(eta[cut, 0]), y.copy()
    y[cut] = mean + (y[cut] - mean) * (bound / sizes[cut])
    return y
