import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from parity import assert_same, layouts, tables
from sklearn.preprocessing import QuantileTransformer

from orthofeat import interp_cdf
from orthofeat._quantiles.cdf import interpolate


@given(X=tables(), m=st.integers(1, 300), dtype=st.sampled_from("df"), layout=layouts)
def test_matches_scikit_learn(isa, X, m, dtype, layout):
    fitted = QuantileTransformer(n_quantiles=min(m, len(X))).fit(X)
    points = layout(np.vstack([X, fitted.quantiles_, 1.5 * X - 1, X + 1e3]).astype(dtype))
    result = interp_cdf(points, fitted.quantiles_)
    assert result.dtype == dtype
    expected = fitted.transform(points.astype(float))
    assert_allclose(result, expected, rtol=0, atol=1e-14 if dtype == "d" else 1e-7)


@pytest.mark.parametrize(
    ("quantiles", "x", "expected"),
    [
        ([4, 4, 4], [3, 4, 5], [0, 0, 1]),
        ([4], [3, 4, 5], [0, 0, 0]),
        ([0, 1, 1, 1, 2], [0.5, 1, 1.5], [0.125, 0.5, 0.875]),
        ([0, 0, 1, 2, 2], [0, 0.5, 1.5, 2], [0, 0.375, 0.625, 1]),
        ([0, 1], [np.nan, -1e308, 1e308], [np.nan, 0, 1]),
        ([np.nan, np.nan], [0, np.nan], [np.nan, np.nan]),
        ([-1e308, 1e308], [-5e307, 0, 5e307], [0.25, 0.5, 0.75]),
        ([0, 2e-323], [5e-324, 1e-323], [0.25, 0.5]),
    ],
)
def test_ties_ends_and_extremes(isa, quantiles, x, expected):
    assert_allclose(interp_cdf(x, quantiles), expected, rtol=1e-15)


def test_floats_beside_a_tie_are_outside_it(isa):
    x = [np.nextafter(1, 0), 1, np.nextafter(1, 2)]
    assert_allclose(interp_cdf(x, [0, 1, 1, 1, 2]), [0.25, 0.5, 0.75], rtol=1e-15)


def test_rows_do_not_depend_on_their_batch(isa):
    x = np.random.default_rng(0).lognormal(0, 3, 100_000)
    quantiles = np.sort(x[:1000])
    assert_array_equal(interp_cdf(x, quantiles)[5000:5013], interp_cdf(x[5000:5013], quantiles))


@pytest.mark.parametrize("order", "CF")
def test_one_set_of_quantiles_serves_all_columns(order):
    X = np.arange(40).reshape(2, 20).copy(order)
    assert_same(interp_cdf(X, [0, 64]), X / 64)


@pytest.mark.parametrize("shape", [(0,), (0, 2), (3, 0)])
def test_empty_input(shape):
    assert interp_cdf(np.empty(shape), [0, 1]).shape == shape


@pytest.mark.parametrize(
    ("x", "quantiles", "error", "message"),
    [
        ([np.inf], [0, 1], ValueError, "infinity"),
        ([0], [1, 0], ValueError, "sorted"),
        ([[0, 0]], [[0, 0], [1, np.nan]], ValueError, "column 1"),
        ([0], [0, np.inf], ValueError, "finite"),
        ([0], [], ValueError, "empty"),
        ([[0, 0]], np.zeros((2, 3)), ValueError, "2 columns"),
        (0, [0, 1], ValueError, "dimensions"),
        ([[[0]]], [0, 1], ValueError, "dimensions"),
        (["a"], [0, 1], TypeError, "real numbers"),
        ([0], [0, 1j], TypeError, "real numbers"),
    ],
)
def test_bad_input(x, quantiles, error, message):
    with pytest.raises(error, match=message):
        interp_cdf(x, quantiles)


def test_interpolate_matches_numpy(isa):
    rng = np.random.default_rng(0)
    x, (knots, levels) = rng.normal(0, 2, 500), np.sort(rng.normal(size=(2, 50)))
    assert_allclose(interpolate(x, knots, levels), np.interp(x, knots, levels), rtol=0, atol=1e-14)
