import math
import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.interpolate import BSpline
from sklearn import preprocessing

import orthofeat
from orthofeat import SplineTransformer
from orthofeat._dropins import spline

Original = preprocessing.SplineTransformer
MODES = ["error", "constant", "linear", "continue", "periodic"]
takes_missing = pytest.mark.skipif(
    "handle_missing" not in Original().get_params(), reason="needs a newer scikit-learn"
)


@pytest.fixture(autouse=True)
def our_fit_at_any_size(monkeypatch):
    monkeypatch.setattr(spline, "_FEWEST_ROWS", 0)


@pytest.fixture
def never_the_original(monkeypatch):
    """Return a function that transforms by the original, which ours must then not fall back on."""
    transform = Original.transform
    monkeypatch.setattr(Original, "transform", None)
    return transform


def table(seed, n_rows=200):
    """A smooth column, one with ties inside, and one with ties at each end."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(3, n_rows))
    return np.column_stack([np.exp(x[0]), np.where(abs(x[1]) < 1, 0, x[1]), x[2].clip(-0.5, 0.5)])


def dense(result):
    return result.toarray() if sparse.issparse(result) else result


def is_clear_of_tied_ends(transformer, X):
    """The cells at which scikit-learn's splines are right."""
    knots = knots_of(transformer).T[transformer.degree : -transformer.degree]
    return ~((knots[0] > X) & (knots[0] == knots[1]) | (knots[-1] <= X) & (knots[-1] == knots[-2]))


def knots_of(transformer):
    return np.array([each.t for each in transformer.bsplines_])


@pytest.mark.parametrize("extrapolation", MODES)
@given(
    seed=st.integers(0, 999),
    degree=st.sampled_from([2, 3, 5]),
    n_knots=st.sampled_from([6, 12, 40]),
    knots=st.sampled_from(["uniform", "quantile"]),
    include_bias=st.booleans(),
    order=st.sampled_from("CF"),
    dtype=st.sampled_from("dfi"),
)
def test_dense_features_are_scikit_learns(
    isa, never_the_original, extrapolation, seed, degree, n_knots, knots, include_bias, order, dtype
):
    options = {"knots": knots, "extrapolation": extrapolation, "include_bias": include_bias}
    X = (10 * table(seed)).astype(dtype)
    ours, theirs = (
        cls(n_knots, degree, order=order, **options).fit(X) for cls in (SplineTransformer, Original)
    )
    assert_array_equal(knots_of(ours), knots_of(theirs))
    assert vars(ours).keys() == vars(theirs).keys()
    if extrapolation == "periodic":  # where rounding decides on which side of a tie a value falls
        X = X[:, :1]
        ours.fit(X), theirs.fit(X)
    new = X if extrapolation == "error" else np.vstack([X, (1.3 * X - 0.21).astype(dtype)])
    result, expected = ours.transform(new), never_the_original(theirs, new)
    assert (result.dtype, result.strides) == (expected.dtype, expected.strides)
    is_right = np.repeat(is_clear_of_tied_ends(theirs, new), result.shape[1] // X.shape[1], axis=1)
    result, expected = result[is_right], expected[is_right]
    tolerance = 1e-4 if dtype == "f" else 1e-11
    assert_allclose(result, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("extrapolation", MODES)
@pytest.mark.parametrize("include_bias", [True, False])
@pytest.mark.parametrize(("n_knots", "degree"), [(2, 0), (2, 1), (4, 3), (7, 0), (7, 2), (20, 15)])
def test_sparse_features_equal_dense_ones(extrapolation, include_bias, n_knots, degree):
    X, options = table(0, 3000), {"extrapolation": extrapolation, "include_bias": include_bias}
    new = X if extrapolation == "error" else 2 * X
    result, expected = (
        SplineTransformer(n_knots, degree, sparse_output=asked, **options).fit(X).transform(new)
        for asked in (True, False)
    )
    result.check_format(full_check=True)
    assert_allclose(result.toarray(), expected, rtol=1e-15)
    assert result.nnz == np.count_nonzero(expected)
    assert type(result) is type(Original(sparse_output=True).fit_transform(X))


@pytest.mark.parametrize("degree", [0, 1, 4, 15, 16])
def test_splines_are_scipys(isa, degree):
    x = np.random.default_rng(degree).lognormal(size=(500, 1))
    ours = SplineTransformer(9, degree, knots="quantile").fit(x)
    result = ours.transform(x)
    expected = BSpline.design_matrix(x[:, 0], ours.bsplines_[0].t, degree).toarray()
    assert_allclose(result, expected, rtol=1e-12)  # relative, so zeros are exact


@pytest.mark.parametrize("degree", [0, 1])
def test_linear_extrapolation_treats_every_column_as_it_does_the_first(degree):
    x = np.linspace(0, 4, 5)[:, None]
    new = np.array([[-1.0], [0.5], [3.5], [6.0]])
    ours = SplineTransformer(5, degree, extrapolation="linear").fit(np.hstack([x, x, x]))
    expected = (
        [[2, -1, 0, 0, 0], [0.5, 0.5, 0, 0, 0], [0, 0, 0, 0.5, 0.5], [0, 0, 0, -2, 3]]
        if degree
        else np.eye(4)[[0, 0, 3, 3]]
    )
    assert_array_equal(ours.transform(np.hstack([new] * 3)), np.hstack([expected] * 3))


@pytest.mark.parametrize("extrapolation", MODES)
@pytest.mark.parametrize("sparse_output", [False, True])
@pytest.mark.parametrize(("degree", "dtype"), [(0, "d"), (1, "d"), (3, "d"), (3, "g"), (16, "d")])
def test_tied_ends_continue_the_splines_between_them(extrapolation, sparse_output, degree, dtype):
    X = table(0, 2000)[:, 2:]
    options = {"knots": "quantile", "extrapolation": extrapolation}
    ours = SplineTransformer(18, degree, sparse_output=sparse_output, **options).fit(X)
    assert_allclose(dense(ours.transform(X.astype(dtype))).sum(axis=1), 1)
    if extrapolation in ("error", "periodic"):
        return
    (basis,) = ours.bsplines_
    for end, step in [(-0.5, -0.01), (0.5, 0.01)]:
        inside = np.nextafter(end, 0)
        order = {"constant": 0, "linear": min(degree, 1), "continue": degree}[extrapolation]
        terms = [basis(inside, nu) * step**nu / math.factorial(nu) for nu in range(order + 1)]
        result = dense(ours.transform(np.array([[end], [end + step]], dtype)))
        assert_allclose(result, [terms[0], sum(terms)], atol=1e-9)


@takes_missing
@pytest.mark.filterwarnings("ignore:All-NaN")
@pytest.mark.parametrize("extrapolation", MODES)
@pytest.mark.parametrize("sparse_output", [False, True])
@pytest.mark.parametrize("degree", [3, 16])
@pytest.mark.parametrize("weights", [None, np.ones(200)])
def test_an_empty_column_gives_zeros(extrapolation, sparse_output, degree, weights):
    X, options = table(0)[:, :2] * [1, np.nan], {"extrapolation": extrapolation}
    options |= {"knots": "quantile", "handle_missing": "zeros", "sparse_output": sparse_output}
    ours = SplineTransformer(18, degree, **options).fit(X, sample_weight=weights)
    if extrapolation != "error":
        X[::2, 1] = 7
    filled, empty = np.hsplit(dense(ours.transform(X)), 2)
    assert_allclose(filled.sum(axis=1), 1)
    assert not empty.any()


def test_bins_go_on_beyond_their_range():
    ours = SplineTransformer(3, 0).fit([[0], [2]])
    assert_array_equal(ours.transform([[-5], [5]]), np.eye(2))


@takes_missing
@pytest.mark.parametrize("extrapolation", MODES)
@pytest.mark.parametrize("sparse_output", [False, True])
def test_gaps_give_zeros(never_the_original, extrapolation, sparse_output):
    X = np.random.default_rng(0).normal(size=(90, 3))
    X[::7, 1] = np.nan
    options = {"knots": "quantile", "extrapolation": extrapolation, "handle_missing": "zeros"}
    result = SplineTransformer(sparse_output=sparse_output, **options).fit_transform(X)
    assert_allclose(dense(result), never_the_original(Original(**options).fit(X), X), atol=1e-12)


@pytest.mark.parametrize("sparse_output", [False, True])
@pytest.mark.parametrize("value", [np.nan, np.inf, 99, "text"])
def test_errors_are_scikit_learns(sparse_output, value):
    X = table(0)
    bad = np.vstack([X, [[value, 0, 0]]])
    messages = []
    for cls in (SplineTransformer, Original):
        transformer = cls(extrapolation="error", sparse_output=sparse_output).fit(X)
        for call in (transformer.transform, *([] if value == 99 else [transformer.fit])):
            with pytest.raises(ValueError) as error:  # noqa: PT011
                call(bad)
            messages.append(str(error.value))
    assert messages[: len(messages) // 2] == messages[len(messages) // 2 :]


def test_a_failed_fit_changes_nothing():
    transformer = SplineTransformer().fit(table(0))
    before = transformer.transform(table(1))
    with pytest.raises(ValueError, match="NaN"):
        transformer.fit(np.full((9, 5), np.nan))
    assert_array_equal(transformer.transform(table(1)), before)


def test_coefficients_that_are_changed_in_place_are_followed():
    X = np.array([[0.0], [1.0]])
    transformer = SplineTransformer(2, 1).fit(X)
    assert_array_equal(transformer.transform(X), np.eye(2))
    transformer.bsplines_[0].c[0, 1] = 5
    assert_array_equal(transformer.transform(X), [[1, 5], [0, 1]])


def test_changes_to_the_fitted_splines_are_followed():
    X = table(0)[:, :1]
    ours, theirs = SplineTransformer().fit(X), Original().fit(X)
    ours.transform(X)
    for change in (lambda s: (s.t + 0.5, s.c, s.k), lambda s: (s.t, 2 * s.c, s.k)):
        for each in (ours, theirs):
            each.bsplines_ = [BSpline(*change(each.bsplines_[0]), extrapolate=False)]
        assert_allclose(ours.transform(X), theirs.transform(X), atol=1e-14)
        assert_array_equal(pickle.loads(pickle.dumps(ours)).transform(X), ours.transform(X))


@pytest.mark.parametrize("knots", ["uniform", "quantile", np.arange(12.0).reshape(4, 3) / 4 - 1])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("sparse_output", [False, True])
def test_dask(knots, weighted, sparse_output):
    X, options = table(0, 900), {"n_knots": 6, "knots": knots}
    weights = np.random.default_rng(0).integers(0, 4, len(X)) if weighted else None
    theirs = Original(**options).fit(X, sample_weight=weights)
    frame = pd.DataFrame(X, columns=list("abc"))
    for lazy in (da.from_array(X, (250, 3)), dd.from_pandas(frame, 3)):
        ours = SplineTransformer(sparse_output=sparse_output, **options)
        result = ours.fit_transform(lazy, sample_weight=weights)
        result = result if sparse_output else result.compute()
        assert_array_equal(knots_of(ours), knots_of(theirs))
        assert sparse.issparse(result) == sparse_output
        is_right = is_clear_of_tied_ends(theirs, X).all(axis=1)
        assert_allclose(dense(result)[is_right], theirs.transform(X)[is_right], atol=1e-13)
    assert ours.feature_names_in_.tolist() == list("abc")


def test_dask_refuses_gaps_as_scikit_learn_does():
    with pytest.raises(ValueError, match="NaN"):
        SplineTransformer().fit(da.from_array(np.array([[0.0], [1], [2], [np.nan]]), 2))


@pytest.mark.parametrize("name", ["SplineTransformer", "PolynomialFeatures", "QuantileTransformer"])
def test_a_pipeline_on_dask_that_asks_for_frames_gets_them(name):
    X = table(0, 1000)
    ours, theirs = (
        getattr(library, name)().set_output(transform="pandas").fit_transform(da.from_array(X, 400))
        for library in (orthofeat, preprocessing)
    )
    pd.testing.assert_frame_equal(ours, theirs, atol=1e-9)


@pytest.mark.parametrize("extrapolation", ["periodic", "continue"])
def test_a_constant_column_at_degree_zero_is_scikit_learns(extrapolation):
    X, options = np.c_[np.arange(9.0), np.ones(9)], {"degree": 0, "extrapolation": extrapolation}
    ours = SplineTransformer(**options).fit(X)
    try:
        expected = Original(**options).fit_transform(X)
    except RuntimeWarning:
        pytest.skip("this scikit-learn divides by the constant column's period of 0")
    for each in ours, pickle.loads(pickle.dumps(ours)):
        assert_array_equal(each.transform(X)[:, 4:], expected[:, 4:])
