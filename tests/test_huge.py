"""Offsets past 2^31 elements. Each test holds one array of about 9 GB."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import orthofeat
from orthofeat import (
    LegendreScalarPolynomialFeatures,
    OrthogonalFeatures,
    PolynomialFeatures,
    QuantileTransformer,
)

pytestmark = pytest.mark.huge
LIMIT = 2**31


def check_rows(function, X):
    """Rows from all over a huge result equal the same rows computed alone."""
    result = function(X)
    assert result.size > LIMIT
    rows = np.r_[:50, 50 : len(X) : len(X) // 200, len(X) - 50 : len(X)]
    assert_array_equal(result[rows], function(X[rows]))


def points(n_rows, n_columns):
    return np.random.default_rng(0).random((n_rows, n_columns), np.float32)


def test_legvander():
    check_rows(lambda x: orthofeat.legvander(x, 1023), points(2_200_001, 1)[:, 0])


def test_chebvander2d():
    check_rows(lambda X: orthofeat.chebvander2d(*X.T, [31, 31]), points(2_200_001, 2))


def test_legendre_features_of_high_degree():
    check_rows(LegendreScalarPolynomialFeatures(40_000).transform, points(7001, 8))


@pytest.mark.parametrize("order", ["C", "F"])
def test_orthogonal_features(order):
    X = points(2_200_001, 4)
    check_rows(OrthogonalFeatures(256, order=order).fit(X).transform, X)


@pytest.mark.parametrize("order", ["C", "F"])
def test_polynomial_features(order):
    X = points(2_200_001, 10)
    check_rows(PolynomialFeatures(4, order=order).fit(X).transform, X)


def test_more_rows_than_fit_in_32_bits_in_place():
    X = np.zeros((LIMIT + 1001, 1), np.float32)
    X[-1001:, 0] = np.arange(1001)
    transformer = QuantileTransformer(n_quantiles=2, copy=False).fit([[-1000], [1000]])
    assert np.shares_memory(transformer.transform(X), X)
    assert (X[: LIMIT : 2**20] == 0.5).all()
    assert_allclose(X[-1001:, 0], np.linspace(0.5, 1, 1001), rtol=2**-24)


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("order", ["C", "F"])
def test_input_and_output_with_huge_strides(order, step):
    small = points(24, 3)
    memory = np.zeros((24, LIMIT // 22), np.float32)[::step]  # untouched pages cost nothing
    view = (memory if order == "C" else memory.T)[:24, :24]
    X, out = view[:, :3] if order == "C" else view[:, ::11], view[:, 4:10]
    X[:] = small
    features = OrthogonalFeatures(2).fit(X)
    expected = OrthogonalFeatures(2).fit_transform(small)
    assert_array_equal(features.transform_into(X, out), expected)
    assert_array_equal(orthofeat.legvander(X, 5), orthofeat.legvander(small, 5))
    assert_array_equal(orthofeat.interp_cdf(X, [0, 1]), small)


def test_operator_on_more_features_than_32_bits_count():
    X = np.broadcast_to(1.0, (2_200_001, 1))
    operator = OrthogonalFeatures(1000, mapping=None).fit([[-1], [1]]).operator(X)
    assert (operator @ np.ones(1000) == 1000).all()
    assert (operator.T @ np.ones(len(X)) == len(X)).all()


def test_sparse_columns_past_32_bits():
    X = sparse.csr_array(([2.0, 3.0], [0, 69_999], [0, 2]), shape=(1, 70_000))
    result = PolynomialFeatures(2).fit_transform(X)
    assert result.shape == (1, 2_450_105_001)
    assert result.indices.tolist() == [0, 1, 70_000, 70_001, 140_000, 2_450_105_000]
    assert result.data.tolist() == [1, 2, 3, 4, 6, 9]
