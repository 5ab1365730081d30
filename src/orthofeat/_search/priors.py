"""New prior variances for the groups of a fit, by MacKay's update with pooling.

With H the Hessian of the loss and P the diagonal matrix of all penalties, the effective number of a
group's coefficients w is

    effective = sum over the group of (1 - P inverse(H + P))[i, i].

The marginal likelihood is stationary at variance = sum(w^2) / effective. Here that value is pulled
towards `typical`, the geometric mean of the variances of the groups of the same kind (tensors, or
single columns):

    variance = (sum(w^2) + pooling * typical) / (effective + pooling).

Pooling also acts as a threshold: a lone coefficient escapes a small typical variance only if its
z^2 exceeds about 4 pooling + 2.
"""

from dataclasses import replace

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._search.state import Fit

# A variance stays between these multiples of `Fit.unit`, which keeps the Hessians well conditioned.
_LEAST_VARIANCE, MOST_VARIANCE = 1e-12, 100
# The smoothness is pulled towards its setting as if by `_SMOOTHNESS_PULL` coefficients, and moves
# by at most `_SMOOTHNESS_STEP` in one update.
_SMOOTHNESS_PULL, _SMOOTHNESS_STEP = 4, 0.5


def _pooled(
    variances: Array, squares: Array, effective: Array, variance_factors: Array, pooling: float
) -> Array:
    """Return (squares + pooling * typical) / (effective + pooling) for the groups of one kind.

    `squares` holds each group's sum of squared coefficients.
    """
    typical = np.exp(np.log(variances / variance_factors).mean()) * variance_factors
    # Rescaling the typical variance lets groups that the data hardly determine move together.
    inverse_counts = 1 / (effective + pooling)
    typical *= (inverse_counts @ (squares / variances) + 1e-9) / (inverse_counts @ effective + 1e-9)
    return np.asarray((squares + pooling * typical) * inverse_counts)


def _variances(fit: Fit, squares: Array, effective: Array) -> Array:
    """Return the groups' new variances, pooling tensors and single columns separately."""
    settings, sample = fit.settings, fit.sample
    variances = np.array([fitted.variance for fitted in fit.groups.values()])
    variance_factors = np.array(list(map(sample.variance_factor, fit.groups)))
    interacts = np.array([group.interacts for group in fit.groups], bool)
    # In a target that is mostly noise, the best of many columns has some evidence by chance.
    chance = settings.pooling * np.log(sample.table.index.n_inputs + 1) * fit.unexplained**4
    kinds = (interacts, settings.tensor_pooling), (~interacts, settings.pooling)
    for kind, pooling in kinds:
        if kind.any():
            variances[kind] = _pooled(
                variances[kind],
                squares[kind],
                effective[kind],
                variance_factors[kind],
                pooling + chance,
            )
    return variances


def _bounded(fit: Fit, variances: Array) -> Array:
    """Return the groups' variances, clipped to a range that is safe for the solver and link."""
    settings, sample = fit.settings, fit.sample
    variance_factors = np.array(list(map(sample.variance_factor, fit.groups)))
    most = np.full(len(variances), MOST_VARIANCE * fit.unit)
    if fit.loss.has_link:  # eta is a logarithm or a logit, so its size has an absolute meaning
        rows = sample.count * variance_factors / settings.usual_kurtosis
        most = np.minimum(most, settings.link_variance * rows**3 / sample.count)
    return np.asarray(np.clip(variances, _LEAST_VARIANCE * fit.unit * variance_factors, most))


def with_updated_priors(fit: Fit, determined: Array) -> Fit:
    """Return the state with new prior variances and a new smoothness.

    `determined` holds each term's effective number of coefficients.
    """
    if not fit.groups:
        return fit
    settings, sizes, starts = fit.settings, fit.sizes, np.cumsum(fit.sizes) - fit.sizes
    # The effect of a label that only one row has cannot be told apart from an outlier in that row.
    are_shared = np.concatenate(list(map(fit.sample.are_shared, fit.groups)))
    squares = np.square(fit.coefficients[:-1]).sum(axis=1) * fit.smoothness_factors * are_shared
    determined = determined * are_shared
    effective = np.add.reduceat(determined, starts)
    variances = _variances(fit, np.add.reduceat(squares, starts), effective)

    # The smoothness moves to where high and low degrees exceed their prior variances equally.
    mean_log_degrees = np.add.reduceat(determined * fit.log_degrees, starts) / (effective + 1e-12)
    centred_logs = fit.log_degrees - mean_log_degrees.repeat(sizes)
    excess = squares / variances.repeat(sizes) - determined
    pull = _SMOOTHNESS_PULL * (settings.smoothness - fit.smoothness)
    step = (pull - centred_logs @ excess) / (_SMOOTHNESS_PULL + centred_logs**2 @ determined)
    step = np.clip(step, -_SMOOTHNESS_STEP, _SMOOTHNESS_STEP)
    smoothness = float(np.clip(fit.smoothness + step, *settings.smoothness_range))
    variances = _bounded(fit, variances * np.exp((smoothness - fit.smoothness) * mean_log_degrees))
    pairs = zip(fit.groups.items(), variances.tolist(), strict=True)
    groups = {group: fitted._replace(variance=variance) for (group, fitted), variance in pairs}
    return replace(fit, groups=groups, smoothness=smoothness)
