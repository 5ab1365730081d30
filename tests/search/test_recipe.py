import numpy as np
import pandas as pd
import polars as pl
import pytest
from model_data import mixed_frame, regression
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss

from orthofeat import OrthogonalClassifier, OrthogonalFeatures, OrthogonalRegressor


def rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


def test_a_raw_frame_gives_a_model_near_the_noise():
    frame, y = mixed_frame()
    model = OrthogonalRegressor().fit(frame, y)
    assert rmse(model, *mixed_frame(seed=1)) < 0.23
    assert set(list(model.term_importances_)[:3]) == {"town", "income:town", "age"}
    assert model.loss_ == "squared_error"
    assert model.cv_results_["mean_test_score"][0] == pytest.approx(-0.04, rel=0.2)

    assert type(model.features_) is OrthogonalFeatures
    F = clone(model.features_).fit_transform(frame)
    assert_allclose(model.coef_, Ridge(model.alpha_).fit(F, y).coef_, atol=1e-8)
    same = pl.from_pandas(frame)
    assert_allclose(OrthogonalRegressor().fit(same, y).predict(same), model.predict(frame))


@pytest.mark.parametrize("scale", [1e-130, 1e-30, 1e30, 1e130])
def test_the_unit_of_the_target_does_not_matter(scale):
    X, y = regression()
    expected = OrthogonalRegressor().fit(X, y).predict(X)
    assert_allclose(OrthogonalRegressor().fit(X, scale * y).predict(X), scale * expected, rtol=1e-4)


def test_the_link_follows_the_data():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(2000, 4))
    counts = rng.poisson(np.exp(2 * X.sum(axis=1)))
    assert OrthogonalRegressor().fit(X, counts).loss_ == "poisson"
    assert OrthogonalRegressor(OrthogonalFeatures()).fit(X, counts).loss_ == "squared_error"
    additive = 10 * X.sum(axis=1) + rng.random(2000)
    assert OrthogonalRegressor().fit(X, additive).loss_ == "squared_error"


def test_interactions_without_main_effects_are_found():
    X = np.random.default_rng(0).normal(size=(3000, 6))
    y = X[:, 1] * X[:, 4] > 0
    model = OrthogonalClassifier().fit(X[:2000], y[:2000])
    assert model.score(X[2000:], y[2000:]) > 0.95
    assert next(iter(model.term_importances_)) == "x1:x4"


def test_noise_is_not_fitted():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(3000, 10)), rng.normal(size=3000)
    assert (
        rmse(OrthogonalRegressor().fit(X[:1000], y[:1000]), X[1000:], y[1000:])
        < 1.03 * y[1000:].std()
    )


def test_separable_classes_get_confident_probabilities():
    X, y = make_blobs(300, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
    model = OrthogonalClassifier().fit(X, y)
    new, labels = make_blobs(3000, centers=[[0, 0], [9, 0], [0, 9]], random_state=1)
    assert log_loss(labels, model.predict_proba(new)) < 0.002


def test_wide_tables_and_many_categories_stay_within_the_budget():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 600))).add_prefix("c")
    frame["shop"] = pd.Categorical(np.arange(300) % 280)
    y = 3 * frame["c500"] + rng.normal(size=300)
    model = OrthogonalRegressor().fit(frame, y)
    assert len(model.coef_) == model.features_.n_output_features_ <= 700
    assert next(iter(model.term_importances_)) == "c500"


def test_candidates_and_lasso_apply_to_the_chosen_features():
    frame, y = mixed_frame(600)
    model = OrthogonalRegressor(degree=[1, 8], l1_ratio=1).fit(frame, y)
    assert model.degree_ == 8
    assert (model.coef_ == 0).any()
    assert rmse(model, *mixed_frame(seed=1)) < 0.35


@pytest.mark.parametrize("column", [np.zeros(30), np.full(30, np.nan), ["a"] * 30, np.arange(30)])
@pytest.mark.parametrize("y", [np.full(30, 2.0), np.arange(30) % 2 * 4.0])
def test_tables_with_nothing_to_learn(column, y):
    frame = pd.DataFrame({"only": column})
    assert_allclose(OrthogonalRegressor().fit(frame, y).predict(frame), 2, atol=0.5)


def test_few_rows_of_very_many_columns():
    X = np.random.default_rng(0).normal(size=(600, 1200))
    y = X[:, 7] + X[:, 1100] ** 2
    assert OrthogonalRegressor().fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.85


def test_a_clone_keeps_the_order_of_an_identifiers_labels(rng):
    code = np.where(rng.random(4000) < 0.3, rng.integers(60, size=4000), np.arange(4000) + 60)
    frame = pd.DataFrame({"a": np.char.add("s", code.astype(str)), "x": rng.normal(size=4000)})
    y = rng.normal(size=4060)[code] * (code < 60) + frame["x"] + rng.normal(0, 0.2, 4000)
    features = OrthogonalRegressor().fit(frame, y).features_
    assert_allclose(clone(features).fit_transform(frame), features.transform(frame), atol=1e-10)


def test_a_step_in_a_fast_log_is_named_by_its_time_and_survives_a_clone(rng):
    frame = pd.DataFrame({"t": pd.date_range("2024-03-01", periods=2000, freq="100ms")})
    y = 3.0 * (np.arange(2000) > 1203) + rng.normal(0, 0.1, 2000)
    features = OrthogonalRegressor().fit(frame, y).features_
    assert "t>2024-03-01T00:02:00" in features.derived
    assert_allclose(clone(features).fit_transform(frame), features.transform(frame), atol=1e-6)
