"""The intercept of a quantile model, set so that new targets lie below it at the right rate.

A fit lies closer to its own rows than to new ones, so its intervals would be too narrow. The
smoothing of the loss has a bias too. Both are removed by a constant, which held-out rows give.
"""

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._data.rows import Part, sample_rows
from orthofeat._glm.design import DesignMatrix
from orthofeat._glm.folds import Folds
from orthofeat._glm.iterative import refit_without_fold
from orthofeat._glm.penalty import Penalty
from orthofeat._glm.problem import Problem, predictor_of

# At most this many rows set the level, which is then right to a thousandth.
_MOST_ROWS = 1 << 18
# With this many rows for each feature, a fit's own rows give the level to a thousandth or two.
ENOUGH_ROWS_PER_FEATURE = 250


def _shifted(problem: Problem, coef: Array, eta: Array, part: Part[object], count: float) -> Array:
    shift = problem.loss.best_shift(eta, part.y, part.each_weight(), count)
    return np.vstack([coef[:-1], coef[-1] + shift])


def by_own_rows(problem: Problem, coef: Array) -> Array:
    """Return `coef` with the intercept that minimises the unsmoothed loss of the training rows."""
    part = sample_rows(problem.rows, _MOST_ROWS, 0)
    return _shifted(problem, coef, predictor_of(part, coef), part, np.inf)


def by_held_out_rows(problem: Problem, coef: Array, part: Part[DesignMatrix]) -> Array:
    """Return `coef` with the intercept that suits rows whose offset says what holding out does."""
    return _shifted(problem, coef, predictor_of(part, coef), part, len(part.y))


def by_folds(
    problem: Problem, coef: Array, folds: Folds, penalty: Penalty, are_random: bool
) -> Array:
    """Return `coef` with the intercept that suits the rows that the `folds` hold out.

    A random fold differs from the fit to all rows also by having fewer, which is discounted.
    """
    share = 1 - 1 / folds.count if are_random else 1
    each = []
    for fold in range(folds.count):
        part = sample_rows(problem.restrict(folds, fold, True).rows, _MOST_ROWS, 0)
        refitted = refit_without_fold(problem, folds, fold, coef, penalty)
        eta = predictor_of(part, coef + share * (refitted - coef))
        is_held = part.each_weight() > 0
        each.append((eta[is_held], part.y[is_held], part.each_weight()[is_held]))
    eta, y, weights = map(np.concatenate, zip(*each, strict=True))
    if not are_random and len(y) < min(problem.loss.rows_for_level, problem.rows.n_rows):
        return by_own_rows(problem, coef)
    return _shifted(problem, coef, eta, Part(None, y, weights), len(y))
