"""New prior variances for the groups of a fit, by MacKay's update with pooling.

With H the Hessian of the loss and P the diagonal matrix of all penalties, the data determine

    effective = sum over the group of (1 - P inverse(H + P))[i, i]

of a group's weights w. The marginal likelihood is stationary at variance = sum(w^2) / effective.
Here that is pulled towards `typical`, the geometric mean of the variances of the group's kind:

    variance = (sum(w^2) + pooling * typical) / (effective + pooling).

Pooling is also a threshold: a lone weight escapes a small typical variance only if its z^2 exceeds
about 4 pooling + 2.
"""

from dataclasses import replace

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._search.state import Fit

# Bounds on a variance, as multiples of `Fit.unit`, that keep the Hessians well conditioned.
_LEAST_VARIANCE, MOST_VARIANCE = 1e-12, 100
# The smoothness is pulled towards its setting as if by this many weights, in steps this long.
_SMOOTHNESS_PULL, _SMOOTHNESS_STEP = 4, 0.5


def _pooled(
    variances: Array, squares: Array, free: Array, breadths: Array, pooling: float
) -> Array:
    typical = np.exp(np.log(variances / breadths).mean()) * breadths
    # Groups that the data hardly determine can still move all together.
    says = 1 / (free + pooling)
    typical *= (says @ (squares / variances) + 1e-9) / (says @ free + 1e-9)
    return np.asarray((squares + pooling * typical) * says)


def _variances(fit: Fit, squares: Array, effective: Array) -> Array:
    settings, sample = fit.settings, fit.sample
    variances = np.array([fitted.variance for fitted in fit.groups.values()])
    breadths = np.array(list(map(sample.breadth, fit.groups)))
    interacts = np.array([group.interacts for group in fit.groups], bool)
    # In a target that is mostly noise, the best of many columns has some evidence by chance.
    chance = settings.pooling * np.log(sample.table.index.n_inputs + 1) * fit.unexplained**4
    kinds = (interacts, settings.tensor_pooling), (~interacts, settings.pooling)
    for kind, pooling in kinds:
        if kind.any():
            variances[kind] = _pooled(
                variances[kind], squares[kind], effective[kind], breadths[kind], pooling + chance
            )
    return variances


def _bounded(fit: Fit, variances: Array) -> Array:
    settings, sample = fit.settings, fit.sample
    breadths = np.array(list(map(sample.breadth, fit.groups)))
    most = np.full(len(variances), MOST_VARIANCE * fit.unit)
    if fit.loss.has_link:  # eta is a logarithm, so its size means something
        rows = sample.count * breadths / settings.usual_kurtosis
        most = np.minimum(most, settings.link_variance * rows**3 / sample.count)
    return np.asarray(np.clip(variances, _LEAST_VARIANCE * fit.unit * breadths, most))


def with_updated_priors(fit: Fit, determined: Array) -> Fit:
    """With new variances and a new smoothness. `determined` is each term's share of `effective`."""
    if not fit.groups:
        return fit
    settings, sizes, starts = fit.settings, fit.sizes, np.cumsum(fit.sizes) - fit.sizes
    # The effect of a label that one row has cannot be told from a wild error in that row.
    are_shared = np.concatenate(list(map(fit.sample.are_shared, fit.groups)))
    squares = np.square(fit.coefficients[:-1]).sum(axis=1) * fit.steepening * are_shared
    determined = determined * are_shared
    effective = np.add.reduceat(determined, starts)
    variances = _variances(fit, np.add.reduceat(squares, starts), effective)

    # The smoothness moves to where high and low degrees exceed their variances alike.
    middles = np.add.reduceat(determined * fit.log_degrees, starts) / (effective + 1e-12)
    logs = fit.log_degrees - middles.repeat(sizes)
    excess = squares / variances.repeat(sizes) - determined
    pull = _SMOOTHNESS_PULL * (settings.smoothness - fit.smoothness)
    step = (pull - logs @ excess) / (_SMOOTHNESS_PULL + logs**2 @ determined)
    step = np.clip(step, -_SMOOTHNESS_STEP, _SMOOTHNESS_STEP)
    smoothness = float(np.clip(fit.smoothness + step, *settings.smoothness_range))
    variances = _bounded(fit, variances * np.exp((smoothness - fit.smoothness) * middles))
    pairs = zip(fit.groups.items(), variances.tolist(), strict=True)
    groups = {group: fitted._replace(variance=variance) for (group, fitted), variance in pairs}
    return replace(fit, groups=groups, smoothness=smoothness)
