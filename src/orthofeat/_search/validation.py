"""How a fit would do on rows that it had not seen, by leaving out one at a time.

One Newton step from the fit to all rows moves a row's eta by ``q * slope / (1 - q * curvature)``,
where ``q = x @ inverse(H + P) @ x``. For squared error that is exact.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import blas

from orthofeat._core.arrays import Array
from orthofeat._search.evidence import Evidence


def _left_out(fit: Evidence, rows: slice) -> Array:
    sample, eta, roots = fit.sample, fit.eta[rows], fit.last_roots
    q, multiply = np.empty_like(eta), blas.get_blas_funcs("trmm", roots)
    for some, block in sample.matrix(fit.last_terms)[rows].blocks():
        padded = np.column_stack([block, np.ones(len(block))])
        for k, root in enumerate(roots):
            q[some, k] = np.square(multiply(1.0, root, padded.T, trans_a=True)).sum(axis=0)
    # Of a weight that is a number of rows, one is left out.
    q *= (1 if sample.counted.are_counts else sample.weights[rows, None]) / fit.hessians.unit
    curvature = fit.loss.curvature(eta)
    q = np.minimum(q, fit.settings.most_leverage / (curvature + 1e-300))
    return np.asarray(eta + q * fit.loss.evaluate(eta, sample.y[rows])[1] / (1 - q * curvature))


def _rise(fit: Evidence, errors: Callable[[Array, Array], Array]) -> float:
    """In the mean of `errors` of eta and y. A large fit leaves out only some of its rows."""
    settings, n_rows = fit.settings, len(fit.eta)
    affordable = max(settings.left_out_work / fit.last_hessians.size, settings.fewest_rows / 2)
    rows = slice(None, None, max(int(n_rows / affordable), 1))
    y, weights = fit.sample.y[rows], fit.sample.weights[rows]
    return float(
        np.average(errors(_left_out(fit, rows), y) - errors(fit.eta[rows], y), weights=weights)
    )


def left_out_error(fit: Evidence) -> float:
    """The mean squared error, for a loss with one output."""

    def errors(eta: Array, y: Array) -> Array:
        return np.asarray(np.square(fit.loss.mean(eta[:, 0]) - y))

    training = np.average(errors(fit.eta, fit.sample.y), weights=fit.sample.weights)
    return float(training + _rise(fit, errors))


def optimism_of(fit: Evidence) -> float:
    """By how much the mean loss on new rows should exceed that on the sample."""
    return _rise(fit, lambda eta, y: fit.loss.evaluate(eta, y)[0]) + fit.selection_cost()
