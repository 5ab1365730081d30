"""A column with many labels is solved for apart from the other features, to the same result."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from model_data import logistic_reference
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.linear_model import Lasso, Ridge
from sklearn.model_selection import KFold, cross_val_score

from orthofeat import OrthogonalClassifier, OrthogonalFeatures, OrthogonalRegressor
from orthofeat._core.bordered import Bordered
from orthofeat._features.labels import dominant_labels
from orthofeat._features.transformer import plan_of
from orthofeat._glm.linalg import Factor


def shops(label_counts=(200,), n_rows=2000):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"price": rng.normal(size=n_rows)})
    y = np.sin(2 * X["price"].to_numpy()) + rng.normal(size=n_rows) / 2 + 3
    for j, count in enumerate(label_counts):
        codes = (count * rng.random(n_rows) ** 2).astype(int)
        X[f"label{j}"] = pd.Categorical(codes)
        y += rng.normal(size=count)[codes]
    X.loc[::50, "label0"] = np.nan
    X["size"] = rng.lognormal(size=n_rows)
    return X, y


def stored(model, X):
    assert len(dominant_labels(plan_of(model.features_)))
    return model.features_.transform(X)


@given(st.integers(0, 999), st.integers(0, 6), st.integers(1, 5))
def test_a_bordered_matrix_acts_as_its_dense_form(seed, n_labels, n_others):
    rng, size = np.random.default_rng(seed), n_labels + n_others
    labels = np.sort(rng.choice(size, n_labels, replace=False))
    own = np.eye(n_labels + 1)[rng.integers(n_labels + 1, size=30), :n_labels]
    rest = rng.normal(size=(30, n_others))
    matrix = Bordered(labels, own.sum(axis=0), own.T @ rest, rest.T @ rest)
    F = np.empty((30, size))
    F[:, labels], F[:, matrix.others] = own, rest
    dense, v, kept = F.T @ F, rng.normal(size=size), np.flatnonzero(rng.random(size) < 0.7)
    assert_allclose(matrix.dense(), dense, atol=1e-12)
    assert_allclose(matrix.take(kept).dense(), dense[np.ix_(kept, kept)], atol=1e-12)
    assert matrix.quadratic(v) == pytest.approx(v @ dense @ v)
    factor = Factor(matrix, np.full(size, 0.5))
    expected = np.linalg.solve(dense + np.eye(size) / 2, v)
    assert_allclose(factor.solve(factor.solve(v, True), False), expected, atol=1e-8)


@pytest.mark.parametrize("label_counts", [(200,), (5, 200), (350, 140)])
def test_gram(label_counts, rng):
    X, _ = shops(label_counts)
    features, weights = OrthogonalFeatures(4).fit(X), rng.random(len(X))
    F = features.transform(X)
    assert_allclose(features.operator(X).gram(weights), F.T * weights @ F, atol=1e-9)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("alpha", [1e-9, 1.0, 1e4])
@pytest.mark.parametrize("label_counts", [(200,), (350, 140)])
def test_ridge(label_counts, alpha, weighted, rng):
    X, y = shops(label_counts)
    weights = rng.integers(0, 4, len(y)) / 2 if weighted else np.ones(len(y))
    model = OrthogonalRegressor(OrthogonalFeatures(4), alpha=alpha).fit(X, y, weights)
    F = stored(model, X)
    reference = Ridge(alpha, solver="svd").fit(F, y, weights)
    assert_allclose(model.predict(X)[weights > 0], reference.predict(F)[weights > 0], atol=1e-7)
    assert_allclose(model.coef_, reference.coef_, atol=max(1e-8, 1e-12 / alpha))


@pytest.mark.parametrize("label_counts", [(200,), (350, 140)])
def test_alpha_zero_is_the_minimum_norm_solution(label_counts):
    X, y = shops(label_counts)
    model = OrthogonalRegressor(OrthogonalFeatures(4), alpha=0).fit(X, y)
    F = stored(model, X)
    expected = np.linalg.lstsq(F - F.mean(axis=0), y - y.mean(), rcond=1e-12)[0]
    assert_allclose(model.coef_, expected, atol=1e-7)


def test_scores_of_folds():
    X, y = shops()
    model = OrthogonalRegressor(OrthogonalFeatures(4), alpha=[0.01, 3], cv=KFold(4)).fit(X, y)
    F, scoring = stored(model, X), "neg_mean_squared_error"
    expected = [cross_val_score(Ridge(a), F, y, cv=4, scoring=scoring).mean() for a in (0.01, 3)]
    assert_allclose(model.cv_results_["mean_test_score"], expected, rtol=1e-8)


def test_lasso():
    X, y = shops()
    model = OrthogonalRegressor(OrthogonalFeatures(4), alpha=5, l1_ratio=1).fit(X, y)
    F = stored(model, X)
    assert_allclose(model.predict(X), Lasso(5 / len(y), tol=1e-12).fit(F, y).predict(F), atol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_logistic_regression(n_classes):
    X, y = shops()
    y = np.digitize(y, [3, 4][: n_classes - 1])
    model = OrthogonalClassifier(OrthogonalFeatures(4), alpha=1).fit(X, y)
    assert_allclose(model.coef_, logistic_reference(stored(model, X), y, 1).coef_, atol=1e-5)


@pytest.mark.parametrize("column", ["label0", "price"])
def test_bands_are_those_of_the_dense_matrix(column, monkeypatch):
    X, y = shops()
    model = OrthogonalRegressor(OrthogonalFeatures(4), alpha=2)
    bordered = model.fit(X, y).effect(column)
    monkeypatch.setattr("orthofeat._features.labels._FEWEST_LABELS", 10**6)
    assert_allclose(bordered["upper"], clone(model).fit(X, y).effect(column)["upper"], atol=1e-7)


def test_partitions_give_the_same_answer():
    X, y = shops((350, 140))
    model = OrthogonalRegressor(OrthogonalFeatures(4), alpha=1)
    in_parts = clone(model).fit(dd.from_pandas(X, npartitions=3), y)
    assert_allclose(in_parts.predict(X), model.fit(X, y).predict(X), atol=1e-7)


def test_more_labels_than_a_dense_matrix_holds_are_solved_in_closed_form():
    X, y = shops((20_000,), 40_000)
    model = OrthogonalRegressor(OrthogonalFeatures(4), alpha=1).fit(X, y)
    assert len(model.coef_) > 10_000
    assert model.n_iter_ == 1
    slopes = model.features_.operator(X).T @ (y - model.predict(X))
    assert_allclose(slopes, model.coef_, atol=1e-7)
