"""The paths that only large outputs take."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone

from orthofeat import (
    LegendreScalarPolynomialFeatures,
    OrthogonalFeatures,
    PolynomialFeatures,
    QuantileTransformer,
    Tensor,
)


def test_a_wide_table_gives_what_its_columns_give_alone(rng):
    X = rng.lognormal(size=(300, 70))
    X[rng.random(X.shape) < 0.05] = np.nan
    features = OrthogonalFeatures(3, interactions=[Tensor([40, 5], 2)], include_bias=True).fit(X)
    alone = [OrthogonalFeatures(3).fit_transform(X[:, [j]]) for j in range(70)]
    products = (alone[40][:, :2, None] * alone[5][:, None, :2]).reshape(300, 4)
    expected = np.hstack([np.ones((300, 1)), *alone, products])
    assert_array_equal(features.transform(X), expected)
    assert_array_equal(features.transform(X[7:8]), expected[7:8])
    weights = rng.normal(size=expected.shape[1])
    assert_allclose(features.operator(X) @ weights, expected @ weights, atol=1e-12)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("n_columns", [3, 45])
def test_streamed_rows_are_the_same(monkeypatch, rng, dtype, n_columns):
    X = rng.normal(size=(20_011, n_columns)).astype(dtype)
    features = OrthogonalFeatures(7).fit(X)
    expected = features.transform(X)
    monkeypatch.setattr("orthofeat._core.routine._STREAMING_BYTES", 0)
    wider = np.zeros((len(X), expected.shape[1] + 3), dtype)
    for out in (np.zeros_like(expected), wider[:, 1:-2]):
        assert_array_equal(features.transform_into(X, out), expected)
    assert not wider[:, [0, -2, -1]].any()


@pytest.mark.parametrize(
    "transformer",
    [
        OrthogonalFeatures(3),
        LegendreScalarPolynomialFeatures(3),
        PolynomialFeatures(),
        QuantileTransformer(n_quantiles=9),
    ],
    ids=lambda transformer: type(transformer).__name__,
)
def test_polars_gets_columns_that_it_need_not_copy(monkeypatch, rng, transformer):
    X = rng.random((50, 3))
    expected = clone(transformer).fit_transform(X)
    given, build = [], pl.DataFrame.__init__
    monkeypatch.setattr(
        pl.DataFrame,
        "__init__",
        lambda self, data, **k: given.append(data) or build(self, data, **k),
    )
    with config_context(transform_output="polars"):
        assert_array_equal(clone(transformer).fit_transform(X).to_numpy(), expected)
    assert expected.flags.c_contiguous
    assert given[0].flags.f_contiguous
