"""Permitted interactions, class weights, and the gamma and Tweedie losses."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from model_data import classification, regression
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, TweedieRegressor
from sklearn.metrics import mean_tweedie_deviance

from orthofeat import OrthogonalClassifier, OrthogonalFeatures, OrthogonalRegressor, Tensor


def joined(model):
    """The sets of inputs that share an output."""
    sets = {frozenset(np.flatnonzero(row).tolist()) for row in model.features_.degrees_}
    return {each for each in sets if len(each) > 1}


@pytest.fixture(scope="module")
def tangled():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(-1, 1, (2500, 6)), columns=list("abcdef"))
    y = np.tanh(X.sum(axis=1)) + X.a * X.b * (1 + X.c) + X.e * X.f + rng.normal(0, 0.05, len(X))
    return X, y


def test_interactions_stay_within_their_sets(tangled):
    found = joined(OrthogonalRegressor(interaction_cst=[["a", 1], {"b", "c"}]).fit(*tangled))
    assert all(each in ({0, 1}, {1, 2}) or each <= {3, 4, 5} for each in found)
    assert found >= {frozenset({0, 1}), frozenset({4, 5})}
    found = joined(OrthogonalRegressor(interaction_cst=[range(5)]).fit(*tangled))
    assert found
    assert not any(5 in each for each in found)


@pytest.mark.parametrize(("word", "sizes"), [("pairwise", {2}), ("no_interactions", set())])
def test_the_words_limit_the_size_of_terms(tangled, word, sizes):
    assert set(map(len, joined(OrthogonalRegressor(interaction_cst=word).fit(*tangled)))) == sizes


def test_own_features_are_checked(tangled):
    features = OrthogonalFeatures(2, interactions=[Tensor(["a", "b"], 1)])
    model = OrthogonalRegressor(features, alpha=1, interaction_cst=[["a", "b"]])
    assert joined(model.fit(*tangled)) == {frozenset({0, 1})}
    for value, message in [
        ([["a"]], "forbids"),
        (["a", "b"], "lists of columns"),
        ([[9]], "6 col"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.set_params(interaction_cst=value).fit(*tangled)


@pytest.mark.parametrize("class_weight", ["balanced", {"a": 4, "b": 0.5}])
@pytest.mark.parametrize("cuts", [[4.5], [3, 4.5]])
def test_class_weights_are_those_of_logistic_regression(class_weight, cuts):
    X, y = regression()
    y = np.array(list("abc"))[np.digitize(y, cuts)]
    model = OrthogonalClassifier(OrthogonalFeatures(4), alpha=2, class_weight=class_weight)
    F = model.fit(X, y).features_.transform(X)
    reference = LogisticRegression(C=0.5, class_weight=class_weight, solver="newton-cg", tol=1e-10)
    assert_allclose(model.predict_proba(X), reference.fit(F, y).predict_proba(F), atol=1e-6)
    lazy = clone(model).fit(da.from_array(X, chunks=(150, 3)), y)
    assert_allclose(lazy.coef_, model.coef_, atol=1e-6)


def test_class_weights_multiply_sample_weights(rng):
    X, y = classification(2)
    weights = rng.random(len(y)) * (1 + y)
    balanced = weights * (weights.sum() / 2 / np.bincount(y, weights))[y]
    ours = OrthogonalClassifier(class_weight="balanced").fit(X, y, weights)
    assert_allclose(ours.coef_, OrthogonalClassifier().fit(X, y, balanced).coef_, atol=1e-6)


@pytest.mark.parametrize("light", [1e-7, 1e-4, 1e-2])
@pytest.mark.parametrize("seed", range(3))
def test_very_light_rows_are_not_memorised(light, seed):
    X = np.random.default_rng(seed).normal(size=(560, 2))
    model = OrthogonalClassifier(class_weight={1: light}).fit(X[:60], np.arange(60) % 2)
    assert model.predict(X[60:]).mean() < 0.02


@pytest.mark.parametrize("value", [{0: -1}, {0: 0, 1: 0}, {0: np.nan}, {"yes": 2}])
def test_bad_class_weights(value):
    with pytest.raises(ValueError, match="class_weight"):
        OrthogonalClassifier(class_weight=value).fit(*classification(2))


def amounts(power, n_rows=600):
    X, eta = regression(n_rows)
    rng = np.random.default_rng(1)
    y = rng.gamma(2, np.exp(eta / 2))
    return X, y * (rng.random(n_rows) < 0.4) if power < 2 else y


@pytest.mark.parametrize("power", [1, 1.001, 1.5, 1.99, 2, 3])
def test_tweedie_and_gamma_equal_scikit_learn(power, rng):
    X, y = amounts(power)
    weights = rng.random(len(y))
    options = {"loss": "gamma"} if power == 2 else {"loss": "tweedie", "power": power}
    model = OrthogonalRegressor(OrthogonalFeatures(5), alpha=3, **options).fit(X, y, weights)
    F = model.features_.transform(X)
    solver = "newton-cholesky" if power <= 2 else "lbfgs"  # above 2 the loss is not convex
    reference = TweedieRegressor(power=power, alpha=3 / weights.sum(), solver=solver, tol=1e-12)
    assert_allclose(model.predict(X), reference.fit(F, y, weights).predict(F), rtol=1e-5)


@pytest.mark.parametrize(("loss", "power"), [("tweedie", 1.3), ("gamma", 2)])
def test_they_take_automatic_features_in_any_unit_and_on_dask(loss, power):
    X, y = amounts(power, 3000)
    model = OrthogonalRegressor(loss=loss, power=power).fit(X, y)
    deviance = mean_tweedie_deviance(y, model.predict(X), power=power)
    assert deviance < 0.97 * mean_tweedie_deviance(y, np.full(len(y), y.mean()), power=power)
    assert -model.cv_results_["mean_train_score"] == pytest.approx(deviance)
    lazy = clone(model).fit(da.from_array(X, chunks=(1100, 3)), 1e6 * y)
    assert_allclose(lazy.predict(X), 1e6 * model.predict(X), rtol=1e-5)


def test_a_gamma_lasso_meets_its_optimality_conditions():
    X, y = amounts(2)
    model = OrthogonalRegressor(OrthogonalFeatures(8), alpha=9, l1_ratio=1, loss="gamma").fit(X, y)
    pull, active = model.features_.transform(X).T @ (y / model.predict(X) - 1), model.coef_ != 0
    assert np.abs(pull[~active]).max() <= 9
    assert_allclose(pull[active], 9 * np.sign(model.coef_[active]), atol=1e-4)


@pytest.mark.parametrize(
    ("options", "low", "message"),
    [
        ({"loss": "gamma"}, 0, "always positive.*'tweedie'"),
        ({"loss": "tweedie", "power": 2.5}, 0, "always positive"),
        ({"loss": "tweedie"}, -1, "never negative.*'squared_error'"),
        ({"loss": "tweedie", "power": 400}, 1, "overflows"),
        ({"loss": "tweedie", "power": 0.5}, 1, "power"),
    ],
)
def test_a_target_outside_the_range_is_named(options, low, message):
    with pytest.raises(ValueError, match=message):
        OrthogonalRegressor(**options).fit(regression()[0], np.arange(400.0) + low)
