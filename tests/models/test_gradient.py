"""`predict_gradient`, against differences of the predictions and against `derivative`."""

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from allocations import peak_memory
from numpy.testing import assert_allclose, assert_array_equal
from versions import needs_batches

from orthofeat import OrthogonalClassifier, OrthogonalFeatures, OrthogonalRegressor, Tensor

pytestmark = pytest.mark.filterwarnings("error")
OWN = OrthogonalFeatures(12, mapping="smooth", interactions=Tensor([0, 1], 3))


def table(rng, n_rows=1500):
    X = pd.DataFrame(rng.normal(size=(n_rows, 5)), columns=list("abcde"))
    eta = 2 * np.tanh(X.sum(axis=1) / 2) + X["a"] * X["b"] / 3 + (X["c"] > 0.5)
    X = X.assign(label=rng.choice(list("xyz"), n_rows), e=X["e"].mask(X.index % 20 == 0))
    return X, eta + (X["label"] == "x") + rng.normal(0, 0.1, n_rows)


def assert_matches_differences(model, X, method, **offset):
    found, step = model.predict_gradient(X, **offset), 1e-7
    for j, name in enumerate("abcde"):
        low, high = (method(X.assign(**{name: X[name] + k * step}), **offset) for k in (-1, 1))
        is_close = np.isclose(found[:, j], (high - low) / (2 * step), rtol=1e-4, atol=1e-5)
        assert is_close.mean() > 0.99  # a few rows lie within a step of a knot
    assert not found[:, 5].any()


@pytest.mark.parametrize("features", ["auto", OWN], ids=["auto", "own"])
@pytest.mark.parametrize("loss", ["auto", "poisson", "gamma", "bounded", "quantile"])
def test_every_link(features, loss, rng):
    X, y = table(rng)
    model = OrthogonalRegressor(features, loss=loss, alpha=1).fit(X, np.exp(y))
    assert_matches_differences(model, table(rng, 500)[0], model.predict)


def test_an_offset_counts_under_a_link_and_a_clipped_prediction_is_flat(rng):
    X, y = table(rng)
    model = OrthogonalRegressor(OWN, loss="poisson", alpha=1, clip=True).fit(X, np.exp(y), offset=0)
    new, offset = table(rng, 500)[0], rng.normal(0, 2, 500)
    assert_matches_differences(model, new, model.predict, offset=offset)
    assert not model.predict_gradient(new, offset=100).any()
    with pytest.raises(ValueError, match="fitted with an offset"):
        model.predict_gradient(new)


@pytest.mark.parametrize("features", ["auto", OWN], ids=["auto", "own"])
@pytest.mark.parametrize("edges", [[0], [-1, 1]])
def test_a_classifier_differentiates_its_decision_function(features, edges, rng):
    X, y = table(rng)
    model = OrthogonalClassifier(features, alpha=1).fit(
        X, np.digitize(y + rng.normal(size=len(y)), edges)
    )
    assert_matches_differences(model, table(rng, 500)[0], model.decision_function)


@pytest.mark.parametrize("family", ["legendre", "empirical"])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_it_is_the_derivative_of_the_features_times_the_coefficients(family, l1_ratio, rng):
    X = rng.lognormal(size=(2000, 3))
    model = OrthogonalRegressor(OrthogonalFeatures(60, family=family), alpha=9, l1_ratio=l1_ratio)
    model.fit(X, np.sin(X[:, 0]) + X[:, 1])
    expected = np.transpose([model.features_.derivative(X, j) @ model.coef_ for j in range(3)])
    assert_allclose(model.predict_gradient(X), expected, atol=1e-9 * np.abs(expected).max())


def test_it_stores_no_features(rng):
    X = rng.random((100_000, 4))
    model = OrthogonalRegressor(OrthogonalFeatures(20), alpha=1).fit(X, X[:, 0])
    assert peak_memory(model.predict_gradient, X) < 1.5 * X.nbytes


@pytest.mark.parametrize("n_classes", [2, 3])
def test_dask_input_gives_a_lazy_result(n_classes, rng):
    X = rng.random((300, 2))
    model = OrthogonalClassifier(OWN, alpha=1).fit(X, (X[:, 0] * n_classes).astype(int))
    assert_array_equal(model.predict_gradient(da.from_array(X, (90, 2))), model.predict_gradient(X))


@needs_batches
def test_a_stream_gives_a_column_for_each_input(rng):
    X = pl.DataFrame(rng.random((300, 2)), ["a", "b"])
    model = OrthogonalRegressor(OWN, alpha=1).fit(X, X["a"])
    found = model.predict_gradient(X.lazy()).collect()
    assert found.columns == ["a", "b"]
    assert_array_equal(found, model.predict_gradient(X))
