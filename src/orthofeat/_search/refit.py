"""Refitting the coefficients and prior variances of a state's bundles, with its lookups fixed."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._features.matrix import FeatureMatrix
from orthofeat._features.plan import Plan
from orthofeat._glm.penalty import Penalty
from orthofeat._glm.problem import linear_predictor
from orthofeat._search.backfitting import fit_lookups_to_all_rows, refit_lookups
from orthofeat._search.clusters import score_variances, with_clusters_left_out
from orthofeat._search.entries import effects_of
from orthofeat._search.noise import noise_level
from orthofeat._search.posterior import Posterior
from orthofeat._search.priors import with_updated_priors
from orthofeat._search.state import State
from orthofeat._search.thresholds import move_steps


class _Point(NamedTuple):
    """Some coefficients, with the objective and its gradient in the linear predictor there."""

    coef: Array
    smooth: Array  # the linear predictor without the lookups
    value: float  # the penalised loss
    slopes: Array  # the gradient of each row's weighted loss


def _evaluate(state: State, penalty: Penalty, coef: Array, smooth: Array) -> _Point:
    losses, slopes = state.loss.evaluate(smooth + state.lookup_sum, state.sample.y)
    value = float(losses @ state.sample.weights) + penalty.value(coef)
    return _Point(coef, smooth, value, slopes * state.sample.weights[:, None])


def _line_search(state: State, penalty: Penalty, at: _Point, step: Array, moves: Array) -> _Point:
    """Take a Newton step along `step`, and halve it while the penalised loss rises.

    `moves` is the change that `step` makes in the linear predictor. A step is doubled instead while
    the loss falls almost linearly, as the pinball loss does far from some targets.
    """

    def point_at(length: float) -> _Point:
        return _evaluate(state, penalty, at.coef + length * step, at.smooth + length * moves)

    eta, weights = at.smooth + state.lookup_sum, state.sample.weights
    slope = float(np.vdot(at.slopes, moves) + np.vdot(penalty.ridge(at.coef)[1], step))
    curvature = float(weights @ (state.loss.hessian_times(eta, moves) * moves).sum(axis=1))
    length, best = -slope / (curvature + 2 * penalty.value(step) or np.inf), at
    for _ in range(state.settings.most_steps):
        if (point := point_at(length)).value <= best.value:
            best = point
            if (
                not state.loss.has_scale
                or point.value - at.value >= state.settings.linear_gain * slope * length
            ):
                break
            length *= 2
        elif best is at:
            length /= 2
        else:
            break
    return best


def _descend(state: State, posterior: Posterior) -> _Point:
    """Take a few steps of preconditioned conjugate gradients, by Polak and Ribière's rule."""
    whitening, penalty = posterior.whitening, posterior.penalty
    matrix = FeatureMatrix(posterior.plan, state.sample.part.X)
    point = _evaluate(state, penalty, state.coefficients, state.smooth)
    direction, last = np.zeros((2, *point.coef.shape))
    for _ in range(1 if state.loss.is_least_squares else state.settings.solver_steps):
        gradient = np.vstack([matrix.transposed_dot(point.slopes), point.slopes.sum(axis=0)])
        slope = whitening.slope(gradient + penalty.ridge(point.coef)[1])
        beta = max(np.vdot(slope, slope - last), 0) / (np.vdot(last, last) or np.inf)
        direction, last = beta * direction - slope, slope
        step, before = whitening.step(direction), point.value
        point = _line_search(state, penalty, point, step, linear_predictor(matrix, step))
        if before - point.value < state.settings.min_gain * point.value:
            break
    return point


def refit_coefficients(state: State) -> State:
    """Refit the coefficients at the penalties of the state's posterior, and estimate the noise."""
    assert state.posterior is not None
    coef, smooth, _, _ = _descend(state, state.posterior)
    determined, stops = state.posterior.determined, np.cumsum(state.sizes)
    bundles = {
        bundle: fitted._replace(coef=coef[terms], effective=float(determined[terms].sum()))
        for (bundle, fitted), terms in zip(
            state.bundles.items(), map(slice, stops - state.sizes, stops), strict=True
        )
    }
    noise = noise_level(state.sample, state.loss, smooth + state.lookup_sum, determined.sum())
    noise = max(noise, state.settings.least_noise * state.null_noise)
    return replace(state, bundles=bundles, intercept=coef[-1], smooth=smooth, noise=noise)


def _pruned(state: State) -> State:
    """Return the state without the tensors whose coefficients the data hardly determine.

    Only the outermost bundle of a set of columns can be dropped, since the terms of a `Tensor`
    start from degree 1.
    """
    weak = {
        bundle
        for bundle in state.outermost.values()
        if bundle.interacts and state.bundles[bundle].effective < state.settings.min_effective
    }
    return replace(state, bundles={g: f for g, f in state.bundles.items() if g not in weak})


def _adapted(state: State) -> State:
    """Return the state with any scale of its loss re-estimated, and its Hessians rescaled."""
    sample = state.sample
    loss = state.loss.with_scale_from_fit(state.eta, sample.y, sample.weights, state.effective)
    if loss is state.loss:
        return state
    new = replace(state, loss=loss)
    factor = float(new.curvature.sum() / state.curvature.sum())
    return replace(new, hessians=state.hessians.times(factor), noise=state.noise / factor)


def _design_effects(state: State, plan: Plan) -> Array:
    """Return the factor, of at least 1, by which clusters raise the noise for each bundle."""
    if state.sample.splits.clusters is None or not state.bundles:
        return np.ones(len(state.bundles))
    matrix, slopes = (
        FeatureMatrix(plan, state.sample.part.X),
        with_clusters_left_out(state.sample, state.posterior, state.slopes, state.curvature)
        / state.noise**0.5,
    )
    each = score_variances(state.sample, matrix, slopes, state.hessians)
    variances, curvatures = (np.add.reduceat(x, np.cumsum(state.sizes) - state.sizes) for x in each)
    return np.maximum(variances / np.where(curvatures > 0, curvatures, np.inf), 1)


def _with_hessians(state: State) -> State:
    hessians = state.hessians.of(state.sample, state.terms, state.curvature, state.is_precise)
    return replace(state, hessians=hessians)


def _refit(state: State, plan: Plan, penalties: Array) -> State:
    penalty = Penalty.of(penalties.repeat(state.sizes) * state.smoothness_factors)
    posterior = Posterior(state.sample, plan, state.hessians, penalty)
    return refit_coefficients(replace(state, posterior=posterior, penalties=penalties))


def refit_at_penalties(state: State, penalties: Array) -> State:
    """Refit the coefficients of a fitted state, at these penalties for its bundles."""
    assert state.posterior is not None
    return _refit(_with_hessians(state), state.posterior.plan, penalties)


def refit_bundles(state: State, n_fits: int) -> State:
    """Refit the coefficients `n_fits` times, at the penalties that the priors give.

    Between the fits, the priors are updated, steps move to better thresholds, and weak tensors are
    dropped.
    """
    plan = state.sample.plan(state.terms)
    for count in range(n_fits):
        if count:
            state = _pruned(move_steps(with_updated_priors(state)))
            if plan.size != state.size or plan.columns is not state.sample.columns:
                plan = state.sample.plan(state.terms)
                state = replace(state, smooth=state.sample.predictor(plan, state.coefficients))
        state = _with_hessians(_adapted(state))
        effects = _design_effects(state, plan)
        pairs = zip(state.bundles.items(), effects.tolist(), strict=True)
        state = replace(
            state, bundles={b: fitted._replace(design_effect=d) for (b, fitted), d in pairs}
        )
        state = _refit(state, plan, state.penalty(state.variances / effects))
    return state


def refit(state: State, n_fits: int = 2) -> State:
    """Refit a state's lookups, and then its bundles `n_fits` times, updating priors in between."""
    return refit_bundles(refit_lookups(state), n_fits)


def fitted_jointly(state: State) -> State:
    """Return the state with its lookups fitted to every row, in place of the lanes.

    The bundles were fitted beside lookups that had left each row out, and took the errors of those
    for noise. Where the true noise is far lower, bundles and lookups take turns to refit.
    """
    if not state.lookups:
        return state
    state, noise, penalties = fit_lookups_to_all_rows(state), state.noise, state.penalties
    for _ in range(state.settings.most_steps):
        each = (effects_of(state, lookup) for lookup in state.lookups)
        entries = sum((e.curvatures / (e.curvatures + e.penalty)).sum() for e in each)
        left = noise_level(state.sample, state.loss, state.eta, state.effective + entries)
        lighter = np.maximum(penalties * min(left / noise, 1), state.penalty(np.inf))
        turned = refit_at_penalties(state, lighter)
        if turned.mean_loss >= (1 - state.settings.settling_gain) * state.mean_loss:
            break
        state = fit_lookups_to_all_rows(replace(turned, noise=noise))
    return state
