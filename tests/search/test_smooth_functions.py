"""The default regressor as a surrogate of smooth functions."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from sklearn.base import clone
from sklearn.metrics import root_mean_squared_error as rmse
from smooth_functions import FUNCTIONS

from orthofeat import OrthogonalRegressor

BY_NAME = {function.name: function for function in FUNCTIONS}


def bowl(X):
    return np.square(X - [0.2, -0.4]).sum(axis=1) + X[:, 0] * X[:, 1] / 2


@pytest.mark.parametrize(
    ("name", "most"),
    [("Friedman", 1e-4), ("Branin", 1e-4), ("Logarithms of lognormal inputs", 0.03)],
)
def test_the_error_within_the_range_is_small(name, most):
    X, y, new, truth = BY_NAME[name].split(500)
    model, is_inside = OrthogonalRegressor().fit(X, y), ((new > X.min(0)) & (new < X.max(0))).all(1)
    assert rmse(truth[is_inside], model.predict(new[is_inside])) < most * truth.std()
    assert_allclose(
        clone(model.features_).fit(X, y).transform(new), model.features_.transform(new), atol=1e-6
    )


@pytest.mark.parametrize(("n_levels", "n_columns"), [(3, 4), (4, 3), (7, 3)])
def test_a_quadratic_is_found_between_the_levels_of_a_factorial_design(n_levels, n_columns, rng):
    def quadratic(X):
        return bowl(X[:, :2]) + np.square(X[:, 2:] - 0.3).sum(axis=1)

    X = np.array(list(itertools.product(*[np.linspace(-1, 1, n_levels)] * n_columns)))
    new = rng.uniform(-1, 1, (1000, n_columns))
    assert rmse(quadratic(new), OrthogonalRegressor().fit(X, quadratic(X)).predict(new)) < 0.01


def test_an_optimiser_finds_the_minimum_by_the_gradient(rng):
    X = rng.uniform(-1, 1, (300, 2))
    model = OrthogonalRegressor().fit(X, bowl(X))
    found = optimize.minimize(
        lambda x: model.predict(x[None])[0],
        [0.7, 0.7],
        jac=lambda x: model.predict_gradient(x[None])[0],
        bounds=[(-0.9, 0.9)] * 2,
    )
    assert_allclose(found.x, np.linalg.solve([[2, 0.5], [0.5, 2]], [0.4, -0.8]), atol=0.005)


def test_the_slope_of_a_noisy_fit_is_near_the_true_one(rng):
    X, new = rng.gamma(4, size=(4000, 2)), rng.uniform(2, 6, (1000, 2))
    model = OrthogonalRegressor().fit(
        X, np.sin(X[:, 0]) + np.log(X[:, 1]) + rng.normal(0, 0.3, 4000)
    )
    assert (
        rmse(np.column_stack([np.cos(new[:, 0]), 1 / new[:, 1]]), model.predict_gradient(new))
        < 0.12
    )


def test_a_function_of_one_direction_gets_polynomials_in_its_value():
    rng, weights = np.random.default_rng(1), [1, -1, 0.8, -0.6, 0.5, 1]
    X, new = rng.uniform(-1, 1, (600, 6)), rng.uniform(-0.7, 0.7, (300, 6))
    model = OrthogonalRegressor().fit(X, np.sin(X @ weights))
    assert rmse(np.outer(np.cos(new @ weights), weights), model.predict_gradient(new)) < 0.03
    again = clone(model.features_).fit(X, np.sin(X @ weights))
    assert_allclose(again.transform(new), model.features_.transform(new), atol=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_a_curve_does_not_swing_between_the_far_values_of_a_heavy_tail(seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.standard_cauchy(2000), rng.uniform(-1, 1, 2000)])
    X[0, 0] = 3 * np.abs(X[:, 0]).max()
    y = X[:, 0] / X[:, 0].std() + X[:, 1] ** 2 + rng.normal(0, 0.01, 2000)
    new = np.column_stack([np.linspace(0, X[0, 0], 200), np.zeros(200)])
    predicted = OrthogonalRegressor().fit(X, y).predict(new)
    assert -1 < predicted.min() < predicted.max() < y.max() + 1
