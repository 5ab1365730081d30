import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.polynomial.legendre import legvander
from numpy.testing import assert_allclose
from parity import assert_same, generators, layouts, recorded, sizes
from scipy import sparse

from orthofeat import LegendreScalarPolynomialFeatures as Legendre


def reference(X, degree, include_bias=False):
    return np.ascontiguousarray(legvander(X, degree)[..., 1 - include_bias :].reshape(len(X), -1))


@given(
    rng=generators,
    shape=st.tuples(sizes, st.integers(1, 9)),
    degree=st.integers(0, 100),
    include_bias=st.booleans(),
    dtype=st.sampled_from("dfi?"),
    layout=layouts,
)
def test_matches_numpy(isa, rng, shape, degree, include_bias, dtype, layout):
    X = layout(rng.uniform(-1, 1, shape).astype(dtype))
    expected = reference(X.astype(float), degree, include_bias).astype("f" if dtype == "f" else "d")
    result = Legendre(degree, include_bias).transform(X)
    assert_same(result, expected, atol=1e-7 if dtype == "f" else 1e-12)


@pytest.mark.parametrize("dtype", [np.float16, np.longdouble])
@pytest.mark.parametrize("include_bias", [False, True])
def test_other_floats_keep_their_dtype(dtype, include_bias):
    X = np.array([[0.1, 0.2], [0.3, -0.4]], dtype)
    assert_same(Legendre(3, include_bias).fit_transform(X), reference(X, 3, include_bias))


def test_degree_40_000():
    X = np.array([[0.3, -1], [0.999, 0]])
    assert_allclose(Legendre(40_000).transform(X), reference(X, 40_000), rtol=0, atol=1e-8)


def test_no_clipping_and_overflow_warns(isa):
    assert_allclose(Legendre(2).transform([[3]]), [[3, 13]])
    for X in np.array([[1e200]]), np.float32([[1e30]]):
        with pytest.warns(RuntimeWarning, match="overflow"):
            assert np.isposinf(Legendre(2).transform(X)[0, 1])


def test_frame_needs_no_fit():
    result, caught = recorded(lambda: Legendre(1).transform(pd.DataFrame({"a": [0.5]})))
    assert (result.tolist(), caught) == ([[0.5]], set())


@pytest.mark.parametrize("degree", [0, 3])
@pytest.mark.parametrize("dtype", "dfe")
@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_values_must_be_finite(degree, dtype, value, message):
    for method in Legendre(degree).fit, Legendre(degree).transform:
        with pytest.raises(ValueError, match=message):
            method(np.array([[0, value]], dtype))


@pytest.mark.parametrize(
    ("degree", "X", "error", "message"),
    [
        (-1, [[0]], ValueError, "degree"),
        (2.0, [[0]], TypeError, "degree"),
        (2, [0, 1], ValueError, "2D"),
        (2, [["a"]], ValueError, "string"),
        (2, np.empty((0, 2)), ValueError, "0 sample"),
        (2, sparse.csr_array([[1.0]]), TypeError, "dense"),
    ],
)
def test_bad_input(degree, X, error, message):
    for method in Legendre(degree).fit, Legendre(degree).transform:
        with pytest.raises(error, match=message):
            method(X)


def test_names_and_numpy_degrees():
    assert Legendre(1, True).get_feature_names_out(["a"]).tolist() == ["P0(a)", "P1(a)"]
    fitted = Legendre(np.uint8(255), True).fit([[0, 0]])
    assert fitted.transform([[0, 0]]).shape == (1, 512)
    assert fitted.get_feature_names_out()[-1] == "P255(x1)"
