"""The search's fit against dense linear algebra."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, optimize, stats
from sklearn.linear_model import PoissonRegressor, Ridge

from orthofeat import OrthogonalFeatures
from orthofeat._data.names import ColumnIndex
from orthofeat._data.sources import open_rows
from orthofeat._data.weights import weigh
from orthofeat._features.fitting import fit_table
from orthofeat._glm.losses import Poisson, SquaredError
from orthofeat._glm.targets import numeric_target
from orthofeat._search.constraints import Constraints
from orthofeat._search.evidence import Evidence
from orthofeat._search.rounds import _grow
from orthofeat._search.sample import Group, Sample
from orthofeat._search.settings import SETTINGS
from orthofeat._search.validation import left_out_error

UNPOOLED = replace(
    SETTINGS,
    pooling=0,
    own_pooling=0,
    luck_pooling=0,
    few_events=0,
    tempered_rows=0,
    smoothness_step=0,
)
GROUPS = [Group((0,), (5,), (0,)), Group((1,), (4,), (0,)), Group((0, 1), (3, 3), (0, 0))]


def start(X, y, loss, weights=None):
    rows, weighting = weigh(open_rows(X, y, weights))
    rows, target = numeric_target(rows)
    table = fit_table(
        OrthogonalFeatures(family="empirical", include_linear=True),
        rows,
        weighting,
        ColumnIndex(["a", "b"], False),
    )
    fit = Evidence(
        Sample.of(table, False, UNPOOLED, Constraints.read(None, None, table.index)), loss, target
    )
    for group in GROUPS:
        fit.add(group, fit.unit / 3)
    return fit


def settled(X, y, loss, weights=None):
    fit = start(X, y, loss, weights)
    for _ in range(12):
        fit.fit(5)
    return fit


def stored(fit):
    """The features, and the group of each."""
    F = np.vstack([block for _, block in fit.sample.matrix(fit.terms()).blocks()])
    return F, np.repeat(
        range(len(fit.groups)), [len(group.weights) for group in fit.groups.values()]
    )


def variances(fit):
    return np.array([group.variance for group in fit.groups.values()])


@pytest.fixture
def table(rng):
    X = rng.uniform(-1, 1, (120, 2))
    return X, np.sin(3 * X[:, 0]) + X[:, 1] ** 2 + X[:, 0] * X[:, 1]


def test_variances_and_noise_maximise_the_marginal_likelihood(table, rng):
    X, signal = table
    y = signal + 0.3 * rng.normal(size=len(X))
    fit = settled(X, y, SquaredError())
    F, group = stored(fit)
    contrasts = linalg.null_space(np.ones((1, len(y)))).T  # the intercept has a flat prior

    def surprise(logs):
        covariance = (F * np.exp(logs[group])) @ F.T + np.exp(logs[-1]) * np.eye(len(y))
        return -stats.multivariate_normal(cov=contrasts @ covariance @ contrasts.T).logpdf(
            contrasts @ y
        )

    best = optimize.minimize(surprise, np.full(4, -2.0)).x
    assert_allclose([*variances(fit), fit.noise], np.exp(best), rtol=1e-3)


def test_effective_weights_are_the_trace_of_the_hat_matrix(table, rng):
    X, signal = table
    fit = settled(X, signal + 0.3 * rng.normal(size=len(X)), SquaredError())
    F, group = stored(fit)
    F -= F.mean(axis=0)
    shares = np.linalg.solve(F.T @ F + np.diag(fit.penalty(variances(fit))[group]), F.T @ F)
    effective = [fitted.effective for fitted in fit.groups.values()]
    assert_allclose(effective, np.bincount(group, shares.diagonal()), rtol=1e-6)


@pytest.mark.parametrize("repeats", [1, 3])
@pytest.mark.parametrize(("loss", "tolerance"), [(SquaredError(), 1e-6), (Poisson(), 0.02)])
def test_leave_one_out_error_is_that_of_refitting(table, rng, loss, tolerance, repeats):
    X, signal = table
    y = rng.poisson(np.exp(1 + signal)).astype(float)
    fit = settled(X, y, loss, rng.integers(1, repeats + 1, len(y)))
    weights = fit.sample.weights
    F, group = stored(fit)
    F /= np.sqrt(fit.penalty(variances(fit))[group])

    def left_out(i):
        fewer = weights * (np.arange(len(y)) != i)
        poisson = PoissonRegressor(alpha=1 / fewer.sum(), solver="newton-cholesky", tol=1e-8)
        model = Ridge(1.0) if loss.is_least_squares else poisson
        return model.fit(F, y, fewer).predict(F[[i]])[0]

    expected = np.average((list(map(left_out, range(len(y)))) - y) ** 2, weights=weights)
    training = np.average((loss.mean(fit.eta[:, 0]) - y) ** 2, weights=weights)
    assert left_out_error(fit) == pytest.approx(expected, rel=tolerance)
    assert training < 0.92 * expected


def test_an_interaction_that_the_data_do_not_determine_is_pruned(table, rng):
    X, _ = table
    fit = start(X, np.sin(9 * X[:, 0]) + X[:, 1] + 0.05 * rng.normal(size=len(X)), SquaredError())
    fit.add(GROUPS[2], 1e-9 * fit.unit)
    fit.fit(2)
    _grow(fit, 1, 50)
    assert [group.columns for group in fit.groups if group.interacts] == []


def test_hessians_that_grow_by_blocks_equal_one_made_afresh(table, rng):
    X, signal = table
    fit = start(X, signal, SquaredError())
    terms, curvature = fit.terms(), rng.random((len(X), 1))
    F = np.column_stack([stored(fit)[0], np.ones(len(X))])
    for size in (4, 15, 9, terms.size):
        chosen = rng.permutation(terms.size)[:size]
        (hessian,) = fit.hessians.of(terms.take(chosen), curvature, False) * fit.hessians.unit
        part = F[:, [*chosen, -1]]
        assert_allclose(hessian, part.T @ (part * curvature), atol=1e-10)
