"""Approximate leave-one-out predictions, from the factorised Hessians of a state.

The lookups' sums are already out of fold. For the bundles, one Newton step from the fit to all rows
moves a left-out row's linear predictor by ``q * slope / (1 - q * curvature)``, where ``q = x @
inverse(H + P) @ x``. For squared error that step is exact.
"""

from typing import NamedTuple

import numpy as np

from orthofeat._core.arrays import TINY, Array
from orthofeat._search.state import State


class HeldOut(NamedTuple):
    """Predictions for some rows of the sample, each from a fit that did not see the row."""

    rows: Array  # the rows' numbers in the sample, which repeat if several folds hold a row out
    eta: Array  # the rows' linear predictors
    weights: Array
    folds: Array | None = None  # the fold that held out each row, or None if it was left out alone


def left_out_variances(state: State) -> Array:
    """Return ``q / (1 - q * curvature)`` for the sample's `validation_rows`.

    At a noise of 1, this is the variance of a row's linear predictor in the fit without the row.
    """
    sample, rows = state.sample, state.sample.validation_rows
    assert state.posterior is not None
    # The leverage q * curvature stays below 1 only with the curvature that the Hessian was made of.
    q, curvature = state.posterior.row_variances, state.hessians.curvature[rows]
    if sample.counted.are_counts:  # a weight counts rows, and only one of them is left out
        curvature = curvature / sample.weights[rows, None]
    q = np.minimum(q, state.settings.most_leverage / (curvature + TINY))
    return np.asarray(q / (1 - q * curvature))


def left_out(state: State, has_all_rows: bool = False) -> HeldOut:
    """Return the leave-one-out predictions of the sample's `validation_rows`.

    With `has_all_rows`, the other rows are included too, and are given the mean variance.
    """
    sample, rows, variances = state.sample, state.sample.validation_rows, left_out_variances(state)
    if has_all_rows:
        known, variances = variances, np.tile(variances.mean(axis=0), (len(sample), 1))
        variances[rows], rows = known, np.arange(len(sample))
    eta, weights = state.eta[rows], sample.weights[rows]
    slopes = state.loss.evaluate(eta, sample.y[rows])[1]
    if not sample.counted.are_counts:
        slopes = slopes * weights[:, None]
    return HeldOut(rows, eta + variances * slopes, weights)


def is_trusted(state: State, held_out: HeldOut) -> bool:
    """Return whether the result of `left_out` rests on steps that are short enough to be right.

    A long step is common where classes nearly separate, or where one row determines a term.
    """
    rows, eta, weights, _ = held_out
    is_long = np.abs(eta - state.eta[rows]).max(axis=1) > state.loss.longest_step
    losses = state.loss.comparable_losses(eta, state.sample.y[rows]) * weights
    return bool(losses[is_long].sum() <= state.settings.doubtful_loss * losses.sum())
