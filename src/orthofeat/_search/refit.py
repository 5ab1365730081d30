"""Refitting the coefficients and prior variances of a state's groups, with its lookups fixed."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._features.matrix import FeatureMatrix
from orthofeat._glm.penalty import Penalty
from orthofeat._glm.problem import linear_predictor
from orthofeat._search.noise import noise_level, winsorised
from orthofeat._search.posterior import Posterior
from orthofeat._search.priors import with_updated_priors
from orthofeat._search.state import Fit
from orthofeat._search.thresholds import move_steps

# Both constants are fractions of the noise with no features. Below `_PRECISE_NOISE`, Hessians are
# computed in float64, since the rounding of float32 would show. `_LEAST_NOISE` is a floor on the
# noise, which limits the digits of an exact fit.
_PRECISE_NOISE, _LEAST_NOISE = 1e-4, 1e-9


class _Point(NamedTuple):
    """Some coefficients, with the objective and its gradient in the linear predictor there."""

    coef: Array
    smooth: Array  # the linear predictor without the lookups
    value: float  # the penalised loss
    slopes: Array  # the gradient of each row's weighted loss


def _evaluate(fit: Fit, penalty: Penalty, coef: Array, smooth: Array) -> _Point:
    losses, slopes = fit.loss.evaluate(smooth + fit.offset, fit.y)
    value = float(losses @ fit.sample.weights) + penalty.value(coef)
    return _Point(coef, smooth, value, slopes * fit.sample.weights[:, None])


def _line_search(fit: Fit, penalty: Penalty, at: _Point, step: Array, moves: Array) -> _Point:
    """Take a Newton step along `step`, and halve it while the penalised loss rises.

    `moves` is the change that `step` makes in the linear predictor.
    """
    eta, weights = at.smooth + fit.offset, fit.sample.weights
    slope = float(np.vdot(at.slopes, moves) + np.vdot(penalty.ridge(at.coef)[1], step))
    curvature = float(weights @ (fit.loss.hessian_times(eta, moves) * moves).sum(axis=1))
    curvature += 2 * penalty.value(step)
    for length in -slope / (curvature or np.inf) * 0.5 ** np.arange(12):
        point = _evaluate(fit, penalty, at.coef + length * step, at.smooth + length * moves)
        if point.value <= at.value:
            return point
    return at


def _descend(fit: Fit, posterior: Posterior) -> _Point:
    """Take a few steps of preconditioned conjugate gradients, by Polak and Ribière's rule."""
    whitening, penalty = posterior.whitening, posterior.penalty
    matrix = FeatureMatrix(posterior.plan, fit.sample.part.X)
    point = _evaluate(fit, penalty, fit.coefficients, fit.smooth)
    direction, last = np.zeros((2, *point.coef.shape))
    for _ in range(1 if fit.loss.is_least_squares else fit.settings.solver_steps):
        gradient = np.vstack([matrix.transposed_dot(point.slopes), point.slopes.sum(axis=0)])
        slope = whitening.slope(gradient + penalty.ridge(point.coef)[1])
        beta = max(np.vdot(slope, slope - last), 0) / (np.vdot(last, last) or np.inf)
        direction, last = beta * direction - slope, slope
        step, before = whitening.step(direction), point.value
        point = _line_search(fit, penalty, point, step, linear_predictor(matrix, step))
        if before - point.value < fit.settings.min_gain * point.value:
            break
    return point


def refit_weights(fit: Fit) -> Fit:
    """Refit the coefficients at the penalties of the state's posterior, and estimate the noise."""
    assert fit.posterior is not None
    coef, smooth, _, _ = _descend(fit, fit.posterior)
    determined, stops = fit.posterior.determined, np.cumsum(fit.sizes)
    groups = {
        group: fitted._replace(coef=coef[terms], effective=float(determined[terms].sum()))
        for (group, fitted), terms in zip(
            fit.groups.items(), map(slice, stops - fit.sizes, stops), strict=True
        )
    }
    noise = noise_level(fit.sample, fit.loss, smooth + fit.offset, determined.sum())
    noise = max(noise, _LEAST_NOISE * fit.null_noise)
    return replace(fit, groups=groups, intercept=coef[-1], smooth=smooth, noise=noise)


def _pruned(fit: Fit) -> Fit:
    """Return the state without the tensors whose coefficients the data hardly determine.

    Only the outermost group of a set of columns can be dropped, since the terms of a `Tensor` start
    from degree 1.
    """
    weak = {
        group
        for group in fit.outermost.values()
        if group.interacts and fit.groups[group].effective < fit.settings.min_effective
    }
    return replace(fit, groups={g: f for g, f in fit.groups.items() if g not in weak})


def _adapted(fit: Fit) -> Fit:
    """Return the state with any scale of its loss re-estimated, and its Hessians rescaled."""
    sample = fit.sample
    loss = fit.loss.with_scale_from_fit(fit.eta, sample.y, sample.weights, fit.effective)
    if loss is fit.loss:
        return fit
    new = replace(fit, loss=loss)
    factor = float(new.curvature.sum() / fit.curvature.sum())
    return replace(new, hessians=fit.hessians.times(factor), noise=fit.noise / factor)


def refit_groups(fit: Fit, n_updates: int) -> Fit:
    """Refit the coefficients and then update the priors, `n_updates` times.

    Between updates, steps move to better thresholds and weak tensors are dropped.
    """
    plan = None
    fit = replace(fit, y=winsorised(fit.sample, fit.loss, fit.eta, fit.unexplained))
    for update in range(n_updates):
        fit = _adapted(fit if plan is None else _pruned(move_steps(fit)))
        sample, hessians, smooth = fit.sample, fit.hessians, fit.smooth
        if plan is None or plan.size != fit.size or plan.columns is not sample.columns:
            plan, is_precise = sample.plan(fit.terms), fit.noise < _PRECISE_NOISE * fit.null_noise
            if update:  # new terms start at zero, so only moving or pruning changes the predictor
                smooth = linear_predictor(FeatureMatrix(plan, sample.part.X), fit.coefficients)
        hessians = hessians.of(sample, fit.terms, fit.curvature, is_precise)
        variances = np.array([fitted.variance for fitted in fit.groups.values()])
        penalty = Penalty.of(fit.penalty(variances).repeat(fit.sizes) * fit.smoothness_factors)
        posterior = Posterior(sample, plan, hessians, penalty)
        fit = refit_weights(replace(fit, hessians=hessians, posterior=posterior, smooth=smooth))
        fit = with_updated_priors(fit, posterior.determined)
    return fit
