"""New prior variances for the bundles of a fit, by MacKay's update with pooling.

With H the Hessian of the loss and P the diagonal matrix of all penalties, the effective number of a
bundle's coefficients w is

    effective = sum over the bundle of (1 - P inverse(H + P))[i, i].

The marginal likelihood is stationary at variance = sum(w^2) / effective. Here that value is pulled
towards `typical`, the geometric mean of the variances of the bundles of the same kind (plain terms,
curves or tensors):

    variance = (sum(w^2) + pooling * typical) / (effective + pooling).

Pooling also acts as a threshold: a lone coefficient escapes a small typical variance only if its
z^2 exceeds about 4 pooling + 2.
"""

from dataclasses import replace

import numpy as np

from orthofeat._core.arrays import EPSILON, Array
from orthofeat._search.state import State


def _pooled(
    variances: Array, squares: Array, effective: Array, variance_factors: Array, pooling: float
) -> Array:
    """Return (squares + pooling * typical) / (effective + pooling) for the bundles of one kind.

    `squares` holds each bundle's sum of squared coefficients.
    """
    typical = np.exp(np.log(variances / variance_factors).mean()) * variance_factors
    # Rescaling the typical variance lets bundles that the data hardly determine move together.
    inverse_counts = 1 / (effective + pooling)
    typical *= (inverse_counts @ (squares / variances) + EPSILON) / (
        inverse_counts @ effective + EPSILON
    )
    return np.asarray((squares + pooling * typical) * inverse_counts)


def _variances(state: State, squares: Array, effective: Array) -> Array:
    """Return the bundles' new variances, pooling each kind of bundle separately."""
    settings, sample = state.settings, state.sample
    variances = state.variances
    variance_factors = np.array(list(map(sample.variance_factor, state.bundles)))
    interacts = np.array([bundle.interacts for bundle in state.bundles], bool)
    is_plain = np.array([bundle.is_plain for bundle in state.bundles], bool)
    # In a target that is mostly noise, the best of many columns has some evidence by chance.
    chance = (
        settings.pooling
        * np.log(sample.table.index.n_inputs + 1)
        * state.unexplained**settings.chance_power
    )
    kinds = (
        (is_plain, settings.pooling),
        (~is_plain & ~interacts, settings.pooling),
        (interacts, settings.tensor_pooling),
    )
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


def _bounded(state: State, variances: Array) -> Array:
    """Return the bundles' variances, clipped to a range that is safe for the solver and link."""
    settings, sample = state.settings, state.sample
    variance_factors = np.array(list(map(sample.variance_factor, state.bundles)))
    least, most = np.multiply(settings.variance_range, state.unit)
    if state.loss.has_link:  # eta is a logarithm or a logit, so its size has an absolute meaning
        rows = sample.count * variance_factors / settings.usual_kurtosis
        most = np.minimum(most, settings.link_variance * rows**3 / sample.count)
    elif state.loss.has_scale:  # `unit` follows the usual errors, which a few rows can far exceed
        most = np.inf
    return np.asarray(np.clip(variances, least * variance_factors, most))


def with_updated_priors(state: State) -> State:
    """Return a state that comes from a refit with new prior variances and a new smoothness."""
    if not state.bundles:
        return state
    assert state.posterior is not None
    settings, sizes, starts = state.settings, state.sizes, np.cumsum(state.sizes) - state.sizes
    # The effect of a label that only one row has cannot be told apart from an outlier in that row.
    are_shared = np.concatenate(list(map(state.sample.are_shared, state.bundles)))
    squares = np.square(state.coefficients[:-1]).sum(axis=1) * state.smoothness_factors * are_shared
    determined = state.posterior.determined * are_shared
    effective = np.add.reduceat(determined, starts)
    variances = _variances(state, np.add.reduceat(squares, starts), effective)

    # The smoothness moves to where high and low degrees exceed their prior variances equally.
    mean_log_degrees = np.add.reduceat(determined * state.log_degrees, starts) / (
        effective + EPSILON
    )
    centred_logs = state.log_degrees - mean_log_degrees.repeat(sizes)
    excess = squares / variances.repeat(sizes) - determined
    pull = settings.smoothness_pull * (settings.smoothness - state.smoothness)
    step = (pull - centred_logs @ excess) / (
        settings.smoothness_pull + centred_logs**2 @ determined
    )
    step = np.clip(step, -0.5, 0.5)
    smoothness = float(np.clip(state.smoothness + step, *settings.smoothness_range))
    variances = _bounded(
        state, variances * np.exp((smoothness - state.smoothness) * mean_log_degrees)
    )
    pairs = zip(state.bundles.items(), variances.tolist(), strict=True)
    bundles = {bundle: fitted._replace(variance=variance) for (bundle, fitted), variance in pairs}
    return replace(state, bundles=bundles, smoothness=smoothness)
