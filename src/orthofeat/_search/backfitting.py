"""Backfitting: a state's lookups are fitted to its residuals in turn, with its bundles fixed.

Every lookup is fitted in four **lanes** at once, each without a quarter of the rows. A row's sum of
the lookups comes from the lane that left it out. So the loss at that sum estimates the loss on new
rows, however much the lookups overlap.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from orthofeat._core.arrays import FLOAT32, TINY, Array
from orthofeat._kernels import backfit
from orthofeat._search.splits import N_LANES
from orthofeat._search.state import FittedLookup, State

# Penalties and working weights are clipped to this number and its inverse, and working residuals to
# its fourth root, so that float32 can compute with them and sum them.
_LARGE = 1e12


class _Working(NamedTuple):
    """The weighted least-squares problem that approximates the loss.

    Both arrays have the shape (outputs of the loss, rows, lanes).
    """

    residuals: Array
    weights: Array
    scale: float  # the curvature that a weight of 1 stands for
    longest: float = np.inf  # the longest step that an effect may take, in the unit of `eta`


def _linearised(state: State, by_lane: Array, is_counted: Array) -> _Working:
    """Return the working residuals and weights in each lane, at the lookups' sums `by_lane`.

    `is_counted` holds each row's weight in each lane's fit, which is 0 where the row is left out.
    """
    root, loss, n_outputs = state.unit**0.5, state.loss, state.loss.n_outputs
    if loss.is_least_squares:
        residuals = ((state.sample.y - state.smooth[:, 0]) / root).astype(np.float32)[
            :, None
        ] - by_lane
        return _Working(residuals, is_counted[None], 1.0)
    scale = state.row_curvature + TINY
    residuals, weights = np.empty((2, *by_lane.shape), np.float32)
    for lane in range(N_LANES):
        eta = state.smooth + root * by_lane[:, :, lane].T.astype(np.float64)
        slopes = loss.evaluate(eta, state.sample.y)[1]
        curvature, longest = loss.step_limits(eta, state.sample.y)
        # All classes move at once, so two that compete for the same rows would each take the full
        # step and overshoot. Doubling the curvature prevents that.
        curvature = curvature * min(n_outputs, 2)
        curvature = np.maximum(curvature, np.abs(slopes) / (_LARGE**0.25 * root) + TINY)
        residuals[:, :, lane] = (slopes / curvature).T / -root
        weights[:, :, lane] = np.minimum(curvature.T / scale, _LARGE)
    return _Working(residuals, weights * is_counted, scale, longest)


def _swept(state: State, lookup: FittedLookup, working: _Working) -> tuple[FittedLookup, Array]:
    """Refit one lookup, and return it with the derivative of its effects in its log penalty.

    The working residuals are updated in place.
    """
    penalty = float(np.clip(lookup.penalty / working.scale, 1 / _LARGE, _LARGE))
    longest = working.longest / state.unit**0.5
    effects, totals = lookup.effects.copy(), np.empty_like(lookup.effects)
    for k, residuals in enumerate(working.residuals):
        backfit(
            lookup.entries, working.weights[k], residuals, effects[k], totals[k], penalty, longest
        )
    return lookup._replace(effects=effects), effects * (-penalty / (totals + penalty))


def _tuned(
    state: State, lookups: Sequence[FittedLookup], derivatives: Sequence[Array], working: _Working
) -> list[FittedLookup]:
    """Tune the lookups' log penalties by a damped Gauss-Newton step on the left-out rows' loss."""
    rows = np.arange(
        0,
        len(state.sample),
        -(-len(state.sample) * state.loss.n_outputs // state.settings.tuning_values),
    )
    lanes = state.sample.splits.lanes[rows]
    # A row has no weight in its own lane, so its weight in a neighbouring lane is used.
    roots = np.sqrt(working.weights[:, rows, lanes - 1])
    moves = np.empty((len(lookups), *roots.shape), np.float32)
    for move, lookup, derivative in zip(moves, lookups, derivatives, strict=True):
        entries = lookup.entries[rows]
        flat = derivative.reshape(len(derivative), -1)
        move[:] = flat.take(entries * N_LANES + lanes, axis=1) * (roots * (entries >= 0))
    moves = moves.reshape(len(lookups), -1)
    residuals = (working.residuals[:, rows, lanes] * roots).ravel()
    # Only the rows that a penalty moves count towards its noise. Those of an entry that their lane
    # has not seen do not, and their errors can be far larger.
    squares = np.square(moves, dtype=np.float64)
    noises = squares @ np.square(residuals, dtype=np.float64) / (squares.sum(axis=1) + TINY)
    damping = 2 * np.diag(np.minimum(noises, state.noise / state.unit / working.scale))
    steps = np.linalg.lstsq(
        moves @ moves.T + damping, moves @ residuals, rcond=np.finfo(FLOAT32).resolution
    )[0]
    factors = np.exp(steps.clip(-np.log(2), np.log(2))).tolist()
    return [
        each._replace(penalty=each.penalty * f) for each, f in zip(lookups, factors, strict=True)
    ]


def _with_sums(state: State, lookups: tuple[FittedLookup, ...], by_lane: Array) -> State:
    left_out = by_lane[:, np.arange(len(state.sample)), state.sample.splits.lanes].T
    lookup_sum = left_out.astype(np.float64) * state.unit**0.5
    return replace(state, lookups=lookups, by_lane=by_lane, lookup_sum=lookup_sum)


def _backfit(state: State, is_counted: Array, tunes: bool) -> State:
    """Sweep over all lookups several times, and tune their penalties if `tunes` is true.

    `is_counted`, of shape (rows, lanes), says which rows each lane's fit uses.
    """
    lookups, by_lane = list(state.lookups), state.by_lane
    is_counted = (is_counted * state.sample.weights[:, None]).astype(np.float32)
    for sweeps_left in reversed(range(state.settings.solver_steps)):
        working = _linearised(state, by_lane, is_counted)
        by_lane = by_lane + working.residuals
        swept, derivatives = zip(
            *(_swept(state, lookup, working) for lookup in lookups), strict=True
        )
        by_lane -= working.residuals
        is_tuned = tunes and 0 < sweeps_left < state.settings.solver_steps - 1
        lookups = _tuned(state, swept, derivatives, working) if is_tuned else list(swept)
    return _with_sums(state, tuple(lookups), by_lane)


def refit_lookups(state: State) -> State:
    """Return the state with its lookups refitted in each lane, and their penalties tuned."""
    if not state.lookups:
        return state
    return _backfit(state, state.sample.splits.lanes[:, None] != np.arange(N_LANES), tunes=True)


def fit_lookups_to_all_rows(state: State) -> State:
    """Fit the effects to every row of the sample, starting from the mean of the lanes."""

    def mean(values: Array) -> Array:
        return np.asarray(values.mean(axis=2, keepdims=True).repeat(N_LANES, axis=2))

    lookups = tuple(lookup._replace(effects=mean(lookup.effects)) for lookup in state.lookups)
    state = replace(state, lookups=lookups, by_lane=mean(state.by_lane))
    return _backfit(state, np.ones((len(state.sample), N_LANES)), tunes=False)


def with_lookups_from(state: State, counts: Array) -> State:
    """Return the state with its lookups fitted afresh to rows that count `counts` times."""
    lookups = tuple(each._replace(effects=np.zeros_like(each.effects)) for each in state.lookups)
    state = replace(state, lookups=lookups, by_lane=np.zeros_like(state.by_lane))
    return _backfit(state, counts[:, None].repeat(N_LANES, axis=1), tunes=False)


def without_lookup(state: State, k: int) -> State:
    """Return the state without its lookup number `k`, and with nothing refitted."""
    lookup = state.lookups[k]
    by_lane = (
        state.by_lane - lookup.effects.take(lookup.entries, axis=1) * (lookup.entries >= 0)[:, None]
    )
    return _with_sums(state, state.lookups[:k] + state.lookups[k + 1 :], by_lane)
