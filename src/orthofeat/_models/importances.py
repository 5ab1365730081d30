"""How much each column, and each set of interacting columns, moves the prediction."""

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._features.operator import FeatureOperator
from orthofeat._features.terms import NO_COLUMN
from orthofeat._models.problem import Problem
from orthofeat._rows import sample_rows

_SAMPLE_ROWS = 8192


def term_importances(problem: Problem, coef: Array, seed: int) -> dict[str, float]:
    """The standard deviation of each term's share of the linear predictor, largest first."""
    plan = problem.plan
    outputs = np.flatnonzero(plan.terms.n_factors)
    if not len(outputs):
        return {}
    sets, groups = np.unique(np.sort(plan.terms.columns[outputs]), axis=0, return_inverse=True)
    order = np.argsort(groups.ravel(), kind="stable")
    outputs, starts = outputs[order], np.searchsorted(groups.ravel()[order], np.arange(len(sets)))

    sample = sample_rows(problem.rows, _SAMPLE_ROWS, seed)
    weights = np.ones(len(sample.X)) if sample.weights is None else sample.weights
    shares = weights / (weights.sum() or 1)
    first, second = np.zeros((2, coef.shape[1], len(sets)))
    for rows, block in FeatureOperator(plan.select(outputs), sample.X).blocks():
        for k, w in enumerate(coef[outputs].T):
            effects = np.add.reduceat(block * w, starts, axis=1)
            first[k] += shares[rows] @ effects
            second[k] += shares[rows] @ effects**2
    spread = np.sqrt(np.maximum(second - first**2, 0).mean(axis=0))
    return {
        ":".join(plan.names[j] for j in sets[i] if j != NO_COLUMN): float(spread[i])
        for i in np.argsort(-spread, kind="stable")
    }
