import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from model_data import regression
from numpy.testing import assert_allclose
from sklearn.linear_model import ElasticNet, Ridge

from orthofeat import OrthogonalFeatures, OrthogonalRegressor
from orthofeat._glm import linalg, newton, solver_choice


def minimum_norm(F, y):
    w = np.linalg.lstsq(F - F.mean(axis=0), y - y.mean(), rcond=1e-12)[0]
    return w, y.mean() - F.mean(axis=0) @ w


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("alpha", [1e-3, 1.0, 1e3])
@pytest.mark.parametrize(("n_rows", "degree"), [(400, 8), (60, 40), (1000, 250), (80, 900)])
def test_ridge(n_rows, degree, alpha, weighted):
    X, y = regression(n_rows)
    weights = np.random.default_rng(0).random(n_rows).round(1) if weighted else None
    model = OrthogonalRegressor(OrthogonalFeatures(degree), alpha=alpha).fit(X, y, weights)
    F = model.features_.transform(X)
    reference = Ridge(alpha, solver="svd").fit(F, y, weights)
    assert_allclose(model.coef_, reference.coef_, rtol=0, atol=1e-8)
    assert model.intercept_ == pytest.approx(reference.intercept_, abs=1e-8)
    assert_allclose(model.predict(X), reference.predict(F), rtol=0, atol=1e-8)


@pytest.mark.parametrize(
    ("n_rows", "degree", "decimals"),
    [(400, 8, 9), (400, 20, 0), (50, 100, 9), (60, 1000, 9), (200, 1000, 0), (1300, 1000, 0)],
)
def test_alpha_zero_is_the_minimum_norm_solution(n_rows, degree, decimals):
    X, y = regression(n_rows)
    X = X.round(decimals)
    model = OrthogonalRegressor(OrthogonalFeatures(degree), alpha=0).fit(X, y)
    w, intercept = minimum_norm(model.features_.transform(X), y)
    assert_allclose(model.coef_, w, rtol=0, atol=1e-7 * np.abs(w).max())
    assert model.intercept_ == pytest.approx(intercept, rel=1e-7)


def test_ill_conditioned_features_keep_their_digits():
    X, y = regression()
    model = OrthogonalRegressor(OrthogonalFeatures(14, mapping="minmax"), alpha=0)
    F = model.fit(np.exp(X), y).features_.transform(np.exp(X))
    assert np.linalg.cond(F) > 1e5
    w, intercept = minimum_norm(F, y)
    assert_allclose(model.predict(np.exp(X)), F @ w + intercept, atol=1e-7)


def test_features_far_from_zero():
    X, y = regression()
    model = OrthogonalRegressor(OrthogonalFeatures(1, mapping=None), alpha=1).fit(X + 1e6, y + 1e6)
    assert_allclose(model.coef_, Ridge(1).fit(X, y).coef_, atol=1e-8)


@given(
    st.integers(0, 99),
    st.sampled_from([0.1, 1.0, 10.0, 1e4]),
    st.sampled_from([0.3, 1.0]),
    st.booleans(),
)
def test_lasso_and_elastic_net(seed, alpha, l1_ratio, weighted):
    X, y = regression(200, seed)
    weights = np.random.default_rng(seed).integers(0, 4, 200) if weighted else np.ones(200)
    model = OrthogonalRegressor(OrthogonalFeatures(8), alpha=alpha, l1_ratio=l1_ratio)
    F = model.fit(X, y, weights).features_.transform(X)
    reference = ElasticNet(alpha / weights.sum(), l1_ratio=l1_ratio, tol=1e-13, max_iter=10**5)
    assert_allclose(model.coef_, reference.fit(F, y, weights).coef_, rtol=0, atol=1e-7)
    assert ((model.coef_ == 0) == (reference.coef_ == 0)).all()


@pytest.mark.parametrize(
    ("n_rows", "degree", "decimals"), [(300, 15, 0), (40, 60, 9), (50, 2100, 9)]
)
def test_lasso_on_singular_features_meets_its_optimality_conditions(n_rows, degree, decimals):
    X, y = regression(n_rows)
    model = OrthogonalRegressor(OrthogonalFeatures(degree), alpha=0.05, l1_ratio=1)
    F = model.fit(X.round(decimals), y).features_.transform(X.round(decimals))
    pull, active = F.T @ (y - F @ model.coef_ - model.intercept_), model.coef_ != 0
    assert np.abs(pull).max() <= 0.05 + 1e-6
    assert_allclose(pull[active], 0.05 * np.sign(model.coef_[active]), atol=1e-6)


@pytest.mark.parametrize(("alpha", "l1_ratio"), [(2.0, 0.0), (0.0, 0.0), (2.0, 0.5)])
def test_solvers_for_problems_too_large_for_a_gram_matrix(monkeypatch, alpha, l1_ratio):
    X, y = regression(40)
    model = OrthogonalRegressor(OrthogonalFeatures(50), alpha=alpha, l1_ratio=l1_ratio, tol=1e-9)
    exact = model.fit(X, y).coef_
    monkeypatch.setattr(solver_choice, "_MOST_DUAL_ROWS", 0)
    for module in ("solver_choice", "newton", "solver"):
        monkeypatch.setattr(f"orthofeat._glm.{module}.DENSE_SIZE", 4)
    assert newton.DENSE_SIZE == 4
    assert_allclose(model.fit(X, y).coef_, exact, atol=1e-5)
    assert model.n_iter_ > 1


def test_cholesky_in_short_calls(monkeypatch):
    monkeypatch.setattr(linalg, "_ONE_CALL_CHOLESKY", 0)
    A = np.random.default_rng(0).normal(size=(700, 600))
    assert_allclose(np.triu(linalg.cholesky(A.T @ A)), np.linalg.cholesky(A.T @ A).T, atol=1e-10)
    assert linalg.cholesky(-A.T @ A) is None


@pytest.mark.parametrize("settings", [{}, {"alpha": 0}, {"l1_ratio": 1}, {"loss": "poisson"}])
def test_no_features_predicts_the_mean(settings):
    X, y = regression()
    model = OrthogonalRegressor(OrthogonalFeatures(0), **settings).fit(X, y)
    assert_allclose(model.predict(X), y.mean())
