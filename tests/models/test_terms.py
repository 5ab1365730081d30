import base64
import json
import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from model_data import classification, mixed_frame, regression
from numpy.testing import assert_allclose, assert_array_equal
from promises.pickle_fixtures import FOLDER, table
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import RFE, SelectFromModel

from orthofeat import OrthogonalClassifier, OrthogonalFeatures, OrthogonalRegressor, Tensor


def dense_terms(model, X, weights=None):
    """From the stored features, by the inputs that each is made of."""
    F, coef = model.features_.transform(X), np.atleast_2d(model.coef_)
    inputs = [tuple(np.flatnonzero(row)) for row in model.features_.degrees_]
    sets = sorted(set(inputs) - {()}, key=lambda each: (len(each), each))
    masks = [[each == other for other in inputs] for each in sets]
    terms = np.stack([F[:, mask] @ coef[:, mask].T for mask in masks], axis=1)
    return (terms - np.average(terms, 0, weights)).squeeze()


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("family", "degree"), [("legendre", 3), ("empirical", 9), ("chebyshev", 90)]
)
def test_terms_are_the_centred_shares_of_the_linear_predictor(n_classes, family, degree, rng):
    frame, y = mixed_frame(600)
    tensors = [Tensor(["town", "age"], 2), Tensor(["age", "gain", "noise"], 1)]
    features = OrthogonalFeatures(degree, family=family, include_bias=True, interactions=tensors)
    weights, labels = rng.random(600), pd.qcut(y, n_classes, labels=False)
    model = OrthogonalClassifier(features, alpha=1).fit(frame, labels, weights)
    assert model.term_names_ == [*frame, "age:town", "age:gain:noise"]
    terms = model.predict_terms(frame)
    assert_allclose(terms, dense_terms(model, frame, weights), atol=1e-10)
    assert_allclose(terms.sum(1) + model.term_baseline_, model.decision_function(frame), atol=1e-10)
    spreads = np.average(terms.reshape(600, 7, -1) ** 2, 0, weights).mean(axis=1) ** 0.5
    assert_allclose([model.term_importances_[name] for name in model.term_names_], spreads)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_long_and_wide_table(l1_ratio, rng):
    X = rng.normal(size=(9000, 45))
    features = OrthogonalFeatures(2, interactions=[Tensor([3, 40], 2)])
    model = OrthogonalRegressor(features, alpha=100, l1_ratio=l1_ratio)
    model.fit(X, X[:, 3] * X[:, 40] + X[:, ::3].sum(axis=1))
    assert_allclose(model.predict_terms(X), dense_terms(model, X), atol=1e-10)


@pytest.mark.parametrize("features", [OrthogonalFeatures(0, include_bias=True), "auto"])
def test_a_model_of_nothing(features):
    X = regression(50)[0]
    model = OrthogonalRegressor(features, alpha=1).fit(X, np.full(50, 3.0))
    assert_allclose(model.predict_terms(X).sum(axis=1) + model.term_baseline_, 3)
    assert_allclose(model.feature_importances_, [0, 0, 0], atol=1e-12)
    assert_allclose(model.effect(0)["effect"], 0, atol=1e-12)


def test_names_are_unique():
    X, y = regression()
    frame = pd.DataFrame(np.c_[X, X**3], columns=["a", "b", "a:b", "b:c", "c", "a:b (2)"])
    tensors = [Tensor(pair, 1) for pair in (["a", "b"], ["a", "b:c"], ["a:b", "c"])]
    model = OrthogonalRegressor(OrthogonalFeatures(2, interactions=tensors), alpha=1).fit(frame, y)
    assert model.term_names_ == [*frame, "a:b (3)", "a:b:c", "a:b:c (2)"]
    assert model.term_importances_.keys() == set(model.term_names_)


def test_a_direction_hands_its_straight_part_back_to_its_columns(rng):
    X = rng.uniform(-1, 1, (6000, 7))
    slopes = np.array([3, 2, 2, 1, 1, 0.5, 0])
    y = np.tanh(X @ slopes / 3) + rng.normal(0, 0.05, len(X))
    model = OrthogonalRegressor(loss="squared_error").fit(X, y)
    assert "direction1" in model.term_names_
    terms = model.predict_terms(X)
    assert_allclose(terms.sum(axis=1) + model.term_baseline_, model.predict(X), atol=1e-10)
    assert_allclose(terms.mean(axis=0), 0, atol=1e-10)
    straight = np.linalg.lstsq(X - X.mean(axis=0), y, rcond=None)[0]
    assert_allclose([np.polyfit(X[:, j], terms[:, j], 1)[0] for j in range(7)], straight, atol=0.04)
    assert_array_equal(model.feature_importances_.argsort()[[0, 1, -1]], [6, 5, 0])
    with pytest.raises(ValueError, match="no curve of its own"):
        model.effect("direction1")


@pytest.mark.parametrize("n_classes", [2, 3])
def test_terms_are_lazy_on_dask(n_classes):
    X, y = classification(n_classes)
    frame = pd.DataFrame(X, columns=list("abc"))
    for data, lazy in ((X, da.from_array(X, chunks=(150, 3))), (frame, dd.from_pandas(frame, 3))):
        model = OrthogonalClassifier(OrthogonalFeatures(4), alpha=1)
        expected = model.fit(data, y).predict_terms(data), model.effect(0)["upper"]
        result = model.fit(lazy, y).predict_terms(lazy)
        assert result.shape[1:] == expected[0].shape[1:]
        assert_allclose(result.compute(), expected[0], atol=1e-6)
        assert_allclose(model.effect(0)["upper"], expected[1], atol=1e-6)


def test_selectors_take_the_importances_of_columns(rng):
    X = rng.normal(size=(800, 6))
    y = X[:, 1] * X[:, 4] + np.cos(2 * X[:, 2]) + rng.normal(0, 0.1, 800)
    options = {"estimator": OrthogonalRegressor(), "importance_getter": "feature_importances_"}
    for selector in (SelectFromModel(**options), RFE(**options, n_features_to_select=3)):
        assert_array_equal(selector.fit(X, y).get_support(indices=True), [1, 2, 4])


def test_an_unfitted_model_has_none_of_it():
    model = OrthogonalRegressor()
    assert not any(
        hasattr(model, a) for a in ("term_names_", "term_baseline_", "feature_importances_")
    )
    for call in (lambda: model.predict_terms([[0]]), lambda: model.effect(0)):
        with pytest.raises(NotFittedError):
            call()


def test_a_model_of_format_1_has_uncentred_terms_and_no_bands():
    records = map(json.loads, (FOLDER / "format_1.jsonl").read_text().splitlines())
    record = next(record for record in records if record["name"] == "automatic regressor")
    model, X = pickle.loads(base64.b64decode(record["pickle"])), table(60, "frame")
    assert model.term_baseline_ == model.intercept_
    assert_allclose(model.predict_terms(X).sum(axis=1) + model.intercept_, model.predict(X))
    assert model.feature_importances_.sum() == pytest.approx(sum(model.term_importances_.values()))
    curve = model.effect("a")
    assert np.isfinite(curve["effect"]).all()
    assert np.isnan([curve["lower"], curve["upper"]]).all()
