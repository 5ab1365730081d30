"""The estimate of a state's loss on new rows, and the one rule by which two states compare."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from orthofeat._core.arrays import TINY, Array
from orthofeat._search.judge.left_out import HeldOut, is_trusted, left_out
from orthofeat._search.judge.refitted import FoldRefitter
from orthofeat._search.state import State

# A function from a state, some rows' linear predictors and their targets to each row's error.
_Measure: TypeAlias = Callable[[State, Array, Array], Array]


def _own_loss(state: State, eta: Array, y: Array) -> Array:
    return state.loss.comparable_losses(eta, y)


def _squared_error(state: State, eta: Array, y: Array) -> Array:
    return np.asarray(np.square(state.loss.mean(eta[:, 0]) - y))


class Score(NamedTuple):
    """The estimate of a state's mean error on new rows."""

    mean: float  # the estimate, with `selection_cost` included
    selection_cost: float  # the error that is hidden because the same rows chose the terms
    held_out: HeldOut
    # The error of each row of `held_out`. If rows were left out alone, there is one for every row
    # of the sample, which is its training error unless it was left out.
    errors: Array

    def by_fold(self) -> Array:
        """Return the estimate from each fold alone. The rows must have been held out by folds."""
        _, _, weights, folds = self.held_out
        assert folds is not None
        means = np.bincount(folds, self.errors * weights) / np.bincount(folds, weights)
        return np.asarray(means + self.selection_cost)


def _score(state: State, held_out: HeldOut, measure: _Measure) -> Score:
    """Return the score of a state by some predictions for held-out rows."""
    sample, (rows, eta, weights, folds) = state.sample, held_out
    shift = state.loss.best_shift(eta, sample.y[rows], weights)  # as the final fit will make
    fitted = measure(state, state.eta + shift, sample.y)
    errors = measure(state, eta + shift, sample.y[rows])
    training, mean = np.average(fitted, weights=sample.weights), np.average(errors, weights=weights)
    if folds is None:  # few rows were left out, so they tell only how much the error rises
        mean += training - np.average(fitted[rows], weights=weights)
        fitted[rows], errors = errors, fitted
    free = max(sample.count - state.effective, 1)
    # The scale converts from the loss to the measure. A state that has fitted the levels of its
    # clusters also understates its noise, by as much as it understates its error.
    is_understated = sample.splits.clusters is not None and state.loss.has_dispersion
    scale = max(training, mean if is_understated else 0) / state.mean_loss if state.mean_loss else 1
    cost = scale * state.noise * state.selection_nats / free
    return Score(float(np.nan_to_num(mean + cost, nan=np.inf)), float(cost), held_out, errors)


def _standard_error(state: State, before: Score, after: Score) -> float:
    """Return the standard error of the difference between two scores on the same rows."""
    sample, (rows, _, weights, folds) = state.sample, before.held_out
    changes = after.errors - before.errors
    size = np.abs(changes).max() or 1.0
    changes, weights = changes / size, sample.weights if folds is None else weights
    deviations = (changes - np.average(changes, weights=weights)) * weights / weights.sum()
    variance = deviations @ deviations
    if sample.splits.clusters is not None:
        by_cluster = np.bincount(sample.splits.clusters[rows], deviations)
        variance = max(variance, by_cluster @ by_cluster)
    return float(variance**0.5 * size)


def _unevenness(before: State, after: State) -> float:
    """Return by what factor two states differ more in an average row than in the heavy rows.

    If weights are precisions, a new row may be heavy where all training rows were light. A term
    that fits those rows by chance then costs that much more than their weights show.
    """
    sample = before.sample
    if not sample.precision_power or before.loss.name != after.loss.name:
        return 1.0
    squares = np.square(after.eta - before.eta).sum(axis=1) / before.unit + TINY
    ratio = squares.mean() / np.average(squares, weights=sample.weights)
    return float(max(ratio, 1) ** sample.precision_power)


class Judge:
    """The judge of one search. Each state must come directly from a refit, on the same rows."""

    def __init__(self) -> None:
        self._left_out = WeakKeyDictionary[State, HeldOut]()
        self._by_folds = WeakKeyDictionary[State, HeldOut]()
        self._refitter = FoldRefitter()

    def _held_out(self, state: State, by_folds: bool) -> HeldOut:
        known = self._by_folds if by_folds else self._left_out
        if state not in known:
            known[state] = self._refitter.held_out(state) if by_folds else left_out(state)
        return known[state]

    def needs_folds(self, state: State) -> bool:
        """Return whether only real folds show how a state predicts new rows."""
        splits = state.sample.splits
        if splits.clusters is not None:
            return True
        return bool(splits.folds) and not is_trusted(state, self._held_out(state, False))

    def score(self, state: State) -> Score:
        """Return the estimate of a state's mean loss on new rows."""
        return _score(state, self._held_out(state, self.needs_folds(state)), _own_loss)

    def predictions(self, state: State) -> HeldOut:
        """Return held-out predictions for enough rows of the sample to set a quantile's level."""
        if self.needs_folds(state):
            by_folds = self._held_out(state, True)
            if len(by_folds.rows) >= min(state.loss.rows_for_level, len(state.sample)):
                return by_folds
        return left_out(state, True)

    def gain(self, before: State, after: State, standard_errors: float | None = None) -> float:
        """Return the fraction of the error on new rows that `after` is fairly sure to save.

        That is the estimated saving, less `standard_errors` of it or the usual number. It is
        negative unless `after` is clearly better. States whose losses differ are compared by their
        squared errors.
        """
        if standard_errors is None:
            standard_errors = before.settings.standard_errors
        by_folds = self.needs_folds(before) or self.needs_folds(after)
        measure = _own_loss if before.loss.name == after.loss.name else _squared_error
        with np.errstate(over="ignore", invalid="ignore"):
            old, new = (_score(s, self._held_out(s, by_folds), measure) for s in (before, after))
            saving = old.mean - new.mean - standard_errors * _standard_error(before, old, new)
            chance = max(new.selection_cost - old.selection_cost, 0)
            saving -= chance * (_unevenness(before, after) - 1)
            return float(np.nan_to_num(saving / (old.mean or 1), nan=-1.0))

    def better(self, before: State, after: State) -> State:
        """Return `after` if its `gain` is positive, and otherwise `before`."""
        return after if self.gain(before, after) > 0 else before
