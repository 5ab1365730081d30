"""Backfitting: a state's lookups are fitted to its residuals in turn, with its groups fixed.

Every lookup is fitted four times at once, each time without one fold of the rows. A row's offset
comes from the fit that left it out. So the loss at that offset estimates the loss on new rows,
however much the lookups overlap.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._kernels import backfit
from orthofeat._search.sample import N_FOLDS
from orthofeat._search.state import Fit, LookupFit

# Penalties and working weights are clipped to these bounds, so that float32 can compute with them.
_FLOAT32_RANGE = 1e-12, 1e12
# Working residuals are limited to this size, by raising their curvature, so that float32 can sum
# them.
_LARGEST_RESIDUAL = 1e3
# Penalties are tuned on about `_TUNING_VALUES` residuals at most. Each step in their logarithms is
# damped by `_DAMPING`, and is no longer than `_LONGEST_STEP`.
_TUNING_VALUES, _DAMPING, _LONGEST_STEP = 100_000, 2.0, 0.7


class _Working(NamedTuple):
    """The weighted least-squares problem that approximates the loss.

    Both arrays have the shape (outputs of the loss, rows, folds).
    """

    residuals: Array
    weights: Array
    scale: float  # the curvature that a weight of 1 stands for


def _linearised(fit: Fit, by_fold: Array, is_counted: Array) -> _Working:
    """Return the working residuals and weights in each fold, at the lookups' sums `by_fold`.

    `is_counted` holds each row's weight in each fold's fit, which is 0 where the row is left out.
    """
    root, loss, n_outputs = fit.unit**0.5, fit.loss, fit.loss.n_outputs
    if loss.is_least_squares:
        residuals = ((fit.y - fit.smooth[:, 0]) / root).astype(np.float32)[:, None] - by_fold
        return _Working(residuals, is_counted[None], 1.0)
    scale = float(fit.curvature.sum() / fit.sample.count / n_outputs) + 1e-300
    residuals, weights = np.empty((2, *by_fold.shape), np.float32)
    for fold in range(N_FOLDS):
        eta = fit.smooth + root * by_fold[:, :, fold].T.astype(np.float64)
        slopes = loss.evaluate(eta, fit.y)[1]
        # All classes move at once, so two that compete for the same rows would each take the full
        # step and overshoot. Doubling the curvature prevents that.
        curvature = loss.curvature(eta) * min(n_outputs, 2)
        curvature = np.maximum(curvature, np.abs(slopes) / (_LARGEST_RESIDUAL * root) + 1e-300)
        residuals[:, :, fold] = (slopes / curvature).T / -root
        weights[:, :, fold] = np.minimum(curvature.T / scale, _FLOAT32_RANGE[1])
    return _Working(residuals, weights * is_counted, scale)


def _swept(fit: Fit, lookup: LookupFit, working: _Working) -> tuple[LookupFit, Array]:
    """Refit one lookup, and return it with the derivative of its effects in its log penalty.

    The working residuals are updated in place.
    """
    penalty = float(np.clip(lookup.penalty / working.scale, *_FLOAT32_RANGE))
    longest = fit.loss.longest_step / fit.unit**0.5
    effects, totals = lookup.effects.copy(), np.empty_like(lookup.effects)
    for k, residuals in enumerate(working.residuals):
        backfit(
            lookup.entries, working.weights[k], residuals, effects[k], totals[k], penalty, longest
        )
    return lookup._replace(effects=effects), effects * (-penalty / (totals + penalty))


def _tuned(
    fit: Fit, lookups: Sequence[LookupFit], derivatives: Sequence[Array], working: _Working
) -> list[LookupFit]:
    """Tune the lookups' log penalties by one Gauss-Newton step on the out-of-fold loss."""
    rows = np.arange(0, len(fit.y), -(-len(fit.y) * fit.loss.n_outputs // _TUNING_VALUES))
    folds = fit.sample.folds[rows]
    # A row has no weight in its own fold, so its weight in a neighbouring fold is used.
    roots = np.sqrt(working.weights[:, rows, folds - 1])
    moves = np.empty((len(lookups), *roots.shape), np.float32)
    for move, lookup, derivative in zip(moves, lookups, derivatives, strict=True):
        entries = lookup.entries[rows]
        flat = derivative.reshape(len(derivative), -1)
        move[:] = flat.take(entries * N_FOLDS + folds, axis=1) * (roots * (entries >= 0))
    moves = moves.reshape(len(lookups), -1)
    damping = _DAMPING * fit.noise / fit.unit / working.scale * np.eye(len(lookups))
    right_side = moves @ (working.residuals[:, rows, folds] * roots).ravel()
    steps = np.linalg.lstsq(moves @ moves.T + damping, right_side, rcond=1e-5)[0]
    factors = np.exp(steps.clip(-_LONGEST_STEP, _LONGEST_STEP)).tolist()
    return [
        each._replace(penalty=each.penalty * f) for each, f in zip(lookups, factors, strict=True)
    ]


def _backfit(fit: Fit, is_counted: Array, tunes: bool) -> Fit:
    """Sweep over all lookups several times, and tune their penalties if `tunes` is true.

    `is_counted`, of shape (rows, folds), says which rows each fold's fit uses.
    """
    lookups, by_fold = list(fit.lookups), fit.by_fold
    is_counted = (is_counted * fit.sample.weights[:, None]).astype(np.float32)
    for sweeps_left in reversed(range(fit.settings.solver_steps)):
        working = _linearised(fit, by_fold, is_counted)
        by_fold = by_fold + working.residuals
        swept, derivatives = zip(*(_swept(fit, lookup, working) for lookup in lookups), strict=True)
        by_fold -= working.residuals
        is_tuned = tunes and 0 < sweeps_left < fit.settings.solver_steps - 1
        lookups = _tuned(fit, swept, derivatives, working) if is_tuned else list(swept)
    left_out = by_fold[:, np.arange(len(fit.y)), fit.sample.folds].T
    offset = left_out.astype(np.float64) * fit.unit**0.5
    return replace(fit, lookups=tuple(lookups), by_fold=by_fold, offset=offset)


def refit_lookups(fit: Fit) -> Fit:
    """Return the state with its lookups refitted in each fold, and their penalties tuned."""
    if not fit.lookups:
        return fit
    return _backfit(fit, fit.sample.folds[:, None] != np.arange(N_FOLDS), tunes=True)


def fit_lookups_to_all_folds(fit: Fit) -> Fit:
    """Fit the effects to every row of the sample, starting from the mean of the folds."""

    def mean(values: Array) -> Array:
        return np.asarray(values.mean(axis=2, keepdims=True).repeat(N_FOLDS, axis=2))

    lookups = tuple(lookup._replace(effects=mean(lookup.effects)) for lookup in fit.lookups)
    fit = replace(fit, lookups=lookups, by_fold=mean(fit.by_fold))
    return _backfit(fit, np.ones((len(fit.y), N_FOLDS)), tunes=False)
