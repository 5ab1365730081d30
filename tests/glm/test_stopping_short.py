"""A fit reaches its optimum, or says that it has not."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import mean_tweedie_deviance, root_mean_squared_error
from sklearn.model_selection import KFold

from orthofeat import Jacobi, OrthogonalClassifier, OrthogonalFeatures, OrthogonalRegressor


def with_a_tiny_target(tiny):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(400, 2))
    y = np.exp(np.sin(X[:, 0])) * rng.gamma(8, 1 / 8, 400)
    y[7] = tiny
    return X, y


@pytest.mark.parametrize(("power", "tiny"), [(2.5, 1e-30), (3, 1e-12), (4, 1e-9), (4, 1e-30)])
def test_a_tiny_target_does_not_hide_the_gains_of_a_tweedie_fit(power, tiny):
    X, y = with_a_tiny_target(tiny)
    model = OrthogonalRegressor(OrthogonalFeatures(4), alpha=2, loss="tweedie", power=power)
    F = model.fit(X, y).features_.transform(X)
    mean = model.predict(X)
    slopes = (mean - y) * mean ** (1 - power)  # of half the deviance, in the linear predictor
    assert_allclose(np.append(slopes @ F + 2 * model.coef_, slopes.sum()), 0, atol=1e-4)


def test_a_tiny_target_leaves_the_choice_of_alpha_alone_and_stays_in_the_scores():
    options = {"alpha": [1e4, 1, 100], "loss": "tweedie", "power": 4, "cv": KFold(2)}
    model = OrthogonalRegressor(OrthogonalFeatures(4), **options)
    X, y = with_a_tiny_target(1e-12)
    assert model.fit(X, y).alpha_ == 1
    deviance = mean_tweedie_deviance(y, model.predict(X), power=4)
    assert_allclose(model.cv_results_["mean_test_score"], -deviance, rtol=1e-9)


@pytest.mark.parametrize("alpha", [1.0, [1.0, 100.0]])
def test_a_ridge_on_features_of_very_different_sizes(alpha, rng):
    X = rng.normal(size=(500, 4))
    y = X.sum(axis=1) + rng.normal(size=500) / 10
    sizes = np.array([1, 1e20, 1e-3, 1e10])
    model = OrthogonalRegressor(OrthogonalFeatures(1, mapping=None), alpha=alpha).fit(X * sizes, y)
    centred = X - X.mean(axis=0)
    penalty = np.diag(model.alpha_ / sizes**2)
    expected = linalg.solve(centred.T @ centred + penalty, centred.T @ y, assume_a="pos")
    assert_allclose(model.coef_ * sizes, expected, atol=1e-8)


@pytest.mark.parametrize(("n_rows", "degree"), [(3000, 80), (300, 1300)], ids=["long", "wide"])
def test_a_ridge_that_float64_cannot_hold_is_solved_or_warns(n_rows, degree, rng, recwarn):
    X = rng.uniform(-1, 1, (n_rows, 2))
    y = np.cos(4 * X[:, 0]) - X[:, 1] + rng.normal(size=n_rows) / 10
    features = OrthogonalFeatures(degree, family=Jacobi(12, 0), normalize=True)
    error = root_mean_squared_error(y, OrthogonalRegressor(features, alpha=1).fit(X, y).predict(X))
    assert error < 0.11 or "badly scaled" in str(recwarn.pop(ConvergenceWarning).message)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_the_grid_goes_on_while_the_held_out_loss_falls(l1_ratio, rng):
    X, new = rng.uniform(-1, 1, (2, 150, 6))
    features = OrthogonalFeatures(5, mapping=None).fit(X)
    coef = np.zeros(30)
    coef[::5] = np.logspace(0, -5, 6)
    model = OrthogonalRegressor(features, l1_ratio=l1_ratio).fit(X, features.transform(X) @ coef)
    assert_allclose(model.predict(new), features.transform(new) @ coef, atol=3e-6)
    assert (np.diff(model.cv_results_["param_alpha"]) < 0).all()


@pytest.mark.parametrize("model", [OrthogonalRegressor, OrthogonalClassifier])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"monotonic_cst": [1, 0], "l1_ratio": 0.5}, "monotonic_cst needs l1_ratio=0"),
        ({"monotonic_cst": {"a": -1}, "l1_ratio": 1}, "monotonic_cst needs l1_ratio=0"),
        ({"features": OrthogonalFeatures(), "period": {"a": 7}}, "period is for features='auto'"),
    ],
)
def test_parameters_that_conflict_are_refused_before_the_table_is_looked_at(
    model, options, message
):
    with pytest.raises(ValueError, match=message):
        model(**options).fit("no table", [0, 1])
