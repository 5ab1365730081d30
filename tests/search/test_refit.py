"""A state of the search against dense linear algebra."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, optimize, stats
from sklearn.linear_model import PoissonRegressor, Ridge

from orthofeat import OrthogonalFeatures
from orthofeat._data.names import ColumnIndex
from orthofeat._data.sources import open_rows
from orthofeat._data.weights import weigh
from orthofeat._features.fitting import fit_table
from orthofeat._glm.losses import Poisson, SquaredError
from orthofeat._glm.targets import numeric_target
from orthofeat._search.backfitting import fit_lookups_to_all_rows
from orthofeat._search.constraints import Constraints
from orthofeat._search.hessians import Hessians
from orthofeat._search.judge.left_out import left_out
from orthofeat._search.judge.refitted import FoldRefitter
from orthofeat._search.judge.verdicts import Judge
from orthofeat._search.loop import PROPOSERS
from orthofeat._search.proposers.lookups import new_lookup
from orthofeat._search.refit import refit, refit_bundles
from orthofeat._search.sample import Bundle, Sample
from orthofeat._search.settings import SETTINGS
from orthofeat._search.state import State

UNPOOLED = replace(
    SETTINGS,
    pooling=0,
    tensor_pooling=0,
    noise_margin=0,
    smoothness_range=(2, 2),
    curvature_drift=0,
)
BUNDLES = [Bundle((0,), (5,), (0,)), Bundle((1,), (4,), (0,)), Bundle((0, 1), (3, 3), (0, 0))]


def start(X, y, loss, weights=None):
    rows, weighting = weigh(open_rows(X, y, weights))
    rows, target = numeric_target(rows)
    features = OrthogonalFeatures(20, family="empirical", include_linear=True)
    table = fit_table(features, rows, weighting, ColumnIndex(["a", "b"], False))
    sample = Sample.of(table, target, UNPOOLED, Constraints.read(None, None, table.index), None, 0)
    fit = State.constant(sample, loss)
    for bundle in BUNDLES:
        fit = fit.with_bundle(bundle, fit.unit / 3)
    return fit


def settled(X, y, loss, weights=None):
    return refit_bundles(start(X, y, loss, weights), 60)


def stored(fit):
    """The features, and the bundle of each."""
    F = np.vstack([block for _, block in fit.sample.matrix(fit.terms).blocks()])
    return F, np.repeat(range(len(fit.bundles)), fit.sizes)


@pytest.fixture
def table(rng):
    X = rng.uniform(-1, 1, (120, 2))
    return X, np.sin(3 * X[:, 0]) + X[:, 1] ** 2 + X[:, 0] * X[:, 1] + 3 * X.sum(axis=1)


def test_variances_and_noise_maximise_the_marginal_likelihood(table, rng):
    X, signal = table
    y = signal + 0.3 * rng.normal(size=len(X))
    fit = settled(X, y, SquaredError())
    F, bundle = stored(fit)
    contrasts = linalg.null_space(np.ones((1, len(y)))).T  # the intercept has a flat prior

    def surprise(logs):
        covariance = (F * np.exp(logs[bundle])) @ F.T + np.exp(logs[-1]) * np.eye(len(y))
        normal = stats.multivariate_normal(cov=contrasts @ covariance @ contrasts.T)
        return -normal.logpdf(contrasts @ y)

    best = optimize.minimize(surprise, np.full(len(fit.bundles) + 1, -2.0)).x
    assert_allclose([*fit.variances, fit.noise], np.exp(best), rtol=1e-3)


def test_effective_weights_are_the_trace_of_the_hat_matrix(table, rng):
    X, signal = table
    fit = settled(X, signal + 0.3 * rng.normal(size=len(X)), SquaredError())
    F, bundle = stored(fit)
    F -= F.mean(axis=0)
    shares = np.linalg.solve(F.T @ F + np.diag(fit.penalties[bundle]), F.T @ F)
    effective = [fitted.effective for fitted in fit.bundles.values()]
    assert_allclose(effective, np.bincount(bundle, shares.diagonal()), rtol=1e-6)


@pytest.mark.parametrize("repeats", [1, 3])
@pytest.mark.parametrize(("loss", "tolerance"), [(SquaredError(), 1e-6), (Poisson(), 0.02)])
def test_leave_one_out_error_is_that_of_refitting(table, rng, loss, tolerance, repeats):
    X, signal = table
    y = rng.poisson(np.exp(1 + signal / 3)).astype(float)
    fit = settled(X, y, loss, rng.integers(1, repeats + 1, len(y)))
    weights = fit.sample.weights
    F, bundle = stored(fit)
    F /= np.sqrt(fit.penalties[bundle])

    def without(i):
        fewer = weights * (np.arange(len(y)) != i)
        poisson = PoissonRegressor(alpha=1 / fewer.sum(), solver="newton-cholesky", tol=1e-8)
        model = Ridge(1.0) if loss.is_least_squares else poisson
        return model.fit(F, y, fewer).predict(F[[i]])[0]

    expected = np.average((list(map(without, range(len(y)))) - y) ** 2, weights=weights)
    training = np.average((loss.mean(fit.eta[:, 0]) - y) ** 2, weights=weights)
    found = np.average((loss.mean(left_out(fit).eta[:, 0]) - y) ** 2, weights=weights)
    assert found == pytest.approx(expected, rel=tolerance)
    assert training < 0.92 * expected


@pytest.mark.parametrize("loss", [SquaredError(), Poisson()])
def test_real_folds_are_those_of_refitting(rng, loss):
    X = rng.integers(-4, 5, (600, 2)) / 4  # Every fold has the whole range, so nothing is clipped.
    y = rng.poisson(np.exp(2 + np.sin(3 * X[:, 0]) + X[:, 0] * X[:, 1])).astype(float)
    fit = settled(X, y, loss)
    F, bundle = stored(fit)
    F /= np.sqrt(fit.penalties[bundle])
    held_out = FoldRefitter().held_out(fit)
    for fold, (training, _) in enumerate(fit.sample.splits.folds):
        poisson = PoissonRegressor(alpha=1 / training.sum(), solver="newton-cholesky", tol=1e-8)
        model = (Ridge(1.0) if loss.is_least_squares else poisson).fit(F, y, training)
        rows, eta = (each[held_out.folds == fold] for each in held_out[:2])
        assert_allclose(loss.mean(eta[:, 0]), model.predict(F[rows]), rtol=0.01)


def test_an_interaction_that_the_data_do_not_determine_is_dropped(table, rng):
    X, _ = table
    fit = start(X, np.sin(3 * X[:, 0]) + X[:, 1] + 0.05 * rng.normal(size=len(X)), SquaredError())
    fit = refit_bundles(fit.with_bundle(BUNDLES[2], 1e-9 * fit.unit), 2)
    assert [bundle.columns for bundle in fit.bundles] == [(0,), (0,), (1,), (1,)]


def test_hessians_that_grow_by_blocks_equal_one_made_afresh(table, rng):
    X, signal = table
    fit, hessians = start(X, signal, SquaredError()), Hessians.empty()
    F, curvature = np.column_stack([stored(fit)[0], np.ones(len(X))]), rng.random((len(X), 1))
    for size in (4, 15, 9, fit.size):
        chosen = rng.permutation(fit.size)[:size]
        hessians = hessians.of(fit.sample, fit.terms.take(chosen), curvature, False)
        part = F[:, [*chosen, -1]]
        expected = part.T @ (part * curvature)
        assert_allclose(hessians.matrices[0] * hessians.unit, expected, atol=1e-10)


def test_backfitting_reaches_the_ridge_on_all_entries(rng):
    X = rng.uniform(-1, 1, (500, 2))
    y, weights = np.sin(20 * X).sum(axis=1) + rng.normal(size=500), rng.random(500) + 0.5
    fit = refit_bundles(start(X, y, SquaredError(), weights), 1)
    codings = [fit.sample.ranked(j).bins(30) for j in (0, 1)]
    fit = replace(fit, lookups=tuple(new_lookup(fit, [c], c.partition, 3.0, 0) for c in codings))
    for _ in range(10):
        fit = fit_lookups_to_all_rows(fit)
    Z = np.hstack([np.eye(30)[lookup.entries] for lookup in fit.lookups])
    ridge = Ridge(3.0, fit_intercept=False).fit(Z, y - fit.smooth[:, 0], fit.sample.weights)
    assert_allclose(fit.lookup_sum[:, 0], ridge.predict(Z), atol=1e-3)


@pytest.mark.parametrize("name", PROPOSERS)
def test_proposing_and_refitting_leave_a_state_as_it_was(name, rng):
    X = rng.uniform(-1, 1, (2000, 2))
    y = np.sin(12 * X[:, 0]) * np.cos(4 * X[:, 1]) + 3 * (X[:, 0] > 0.3) + rng.normal(0, 0.1, 2000)
    fit = refit(start(X, y, SquaredError()))

    def contents():
        return [fit.coefficients, fit.smooth, fit.residuals, fit.by_lane, fit.hessians.matrices]

    before, columns = [array.copy() for array in contents()], list(fit.sample.columns)
    if (proposal := PROPOSERS[name](fit, 100)) is not None:
        assert Judge().gain(fit, refit(proposal.state)) > 0
    for now, then in zip(contents(), before, strict=True):
        assert_array_equal(now, then)
    assert fit.sample.columns == columns
