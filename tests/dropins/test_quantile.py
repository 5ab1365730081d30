import inspect

import numpy as np
import pandas as pd
import pytest
from allocations import peak_memory
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from parity import (
    assert_same,
    assert_same_error,
    generators,
    layouts,
    recorded,
    tables,
)
from scipy import sparse, special
from sklearn import preprocessing

from orthofeat import QuantileTransformer, quantile_transform
from orthofeat._dropins.quantile_fit import TAKES_WEIGHTS
from orthofeat._quantiles.percentiles import (
    averaged_ranks,
    percentile_ranks,
    percentiles,
    sort_present,
)

pytestmark = pytest.mark.filterwarnings("ignore:n_quantiles")

Original = preprocessing.QuantileTransformer
Z = 5.199337582605575
QUARTILE = special.ndtri(0.75)
distributions = st.sampled_from(["uniform", "normal"])


def column(values, dtype=float):
    return np.array(values, dtype)[:, None]


def fit_both(X, **parameters):
    ours, theirs = QuantileTransformer(**parameters).fit(X), Original(**parameters).fit(X)
    assert ours.n_quantiles_ == theirs.n_quantiles_
    assert_same(ours.references_, theirs.references_)
    assert_array_equal(ours.quantiles_, theirs.quantiles_)
    return ours, theirs


@given(X=tables(), m=st.integers(1, 700), dtype=st.sampled_from("dfe"), layout=layouts)
def test_uniform_matches_scikit_learn(isa, X, m, dtype, layout):
    X = X.astype(dtype)
    ours, theirs = fit_both(layout(X), n_quantiles=m)
    points = layout(np.vstack([X, X / 2 - 1, X + 9]))
    expected = theirs.transform(points)
    assert_same(ours.transform(points), expected, atol=4 * np.finfo(expected.dtype).eps)


@given(X=tables(), m=st.integers(1, 700), layout=layouts)
def test_normal_matches_scikit_learn(isa, X, m, layout):
    ours, theirs = fit_both(X, n_quantiles=m, output_distribution="normal")
    points = layout(np.vstack([X, X / 2 - 1, X + 9]))
    assert_same(ours.transform(points), theirs.transform(points), atol=1e-9)


@given(X=tables(), rng=generators, distribution=distributions, layout=layouts)
def test_inverse_matches_scikit_learn(isa, X, rng, distribution, layout):
    ours, theirs = fit_both(X, n_quantiles=50, output_distribution=distribution)
    ends = np.outer([-9, -Z, 0, 0.5, 1, Z, 9, np.nan], np.ones(X.shape[1]))
    points = layout(np.vstack([rng.normal(0.5, 1, X.shape), theirs.transform(X), ends]))
    atol = 1e-12 * np.nanmax(np.abs(X))
    assert_same(ours.inverse_transform(points), theirs.inverse_transform(points), atol=atol)


@pytest.mark.parametrize("distribution", ["uniform", "normal"])
@pytest.mark.parametrize("dtype", ["f", "e", "g", ">f4", ">f8", "i1", "u8", "?", object])
def test_dtypes(distribution, dtype):
    X = np.random.default_rng(0).permutation(120).reshape(40, 3).astype(dtype)
    ours, theirs = fit_both(X, n_quantiles=40, output_distribution=distribution)
    assert_same(ours.quantiles_, theirs.quantiles_)
    result = theirs.transform(X)
    tolerance = {"f": 1e-5, "e": 1e-3}.get(dtype, 1e-9)
    assert_same(ours.transform(X), result, atol=tolerance)
    back = theirs.inverse_transform(result)
    assert_same(ours.inverse_transform(result), back, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize("make_state", [int, np.random.RandomState])
def test_same_subsample(make_state):
    X = np.random.default_rng(0).normal(size=(30_000, 3))
    X[::7, 1] = np.nan
    ours, theirs = (kind(random_state=make_state(5)) for kind in (QuantileTransformer, Original))
    for _ in range(2):  # a generator moves on between fits
        assert_same(ours.fit(X).quantiles_, theirs.fit(X).quantiles_)
    assert_same(ours.transform(X), theirs.transform(X), atol=1e-14)


@given(
    rng=generators,
    kind=st.sampled_from(["csc_array", "csc_matrix", "csr_array", "coo_matrix", "lil_array"]),
    dtype=st.sampled_from("di"),
    ignore=st.booleans(),
    subsample=st.sampled_from([None, 100]),
    distribution=distributions,
)
def test_sparse_matches_scikit_learn(isa, rng, kind, dtype, ignore, subsample, distribution):
    dense = rng.uniform(-50 * ignore, 100, (300, 5)) * (
        rng.random((300, 5)) < [0, 0.02, 0.3, 0.8, 1]
    )
    X = getattr(sparse, kind)(dense.astype(dtype))
    ours, theirs = fit_both(
        X,
        n_quantiles=20,
        ignore_implicit_zeros=ignore,
        subsample=subsample,
        output_distribution=distribution,
        random_state=0,
    )
    result = theirs.transform(X)
    assert_same(ours.transform(X), result, atol=1e-9)
    assert_same(ours.inverse_transform(result), theirs.inverse_transform(result), atol=1e-10)
    assert_array_equal(X.toarray(), dense.astype(dtype))


@pytest.mark.parametrize("distribution", ["uniform", "normal"])
@pytest.mark.parametrize("kind", [np.array, sparse.csc_array])
def test_tables_too_large_to_keep(monkeypatch, distribution, kind):
    monkeypatch.setattr("orthofeat._quantiles.cdf._KEPT_KNOTS", 0)
    rng = np.random.default_rng(0)
    X = rng.random((50, 20)).round(1)
    ours, theirs = fit_both(X, n_quantiles=50, output_distribution=distribution)
    points = rng.uniform(0, 2, (2000, 20)) * (rng.random((2000, 20)) < np.linspace(0, 1, 20))
    points[:3, -1] = np.nan, 1, 9
    points = kind(points)
    assert_same(ours.transform(points), theirs.transform(points), atol=1e-9)
    assert_same(ours.inverse_transform(points), theirs.inverse_transform(points), atol=1e-12)


@pytest.mark.parametrize("dtype", "dfe")
@pytest.mark.parametrize("method", ["transform", "inverse_transform"])
def test_copy_false(dtype, method):
    X = np.random.default_rng(0).random((70, 20)).astype(dtype)
    fitted = QuantileTransformer().fit(X)
    expected = getattr(fitted, method)(X)
    apply = getattr(fitted.set_params(copy=False), method)

    frozen = np.broadcast_to(X.copy(), X.shape)
    assert_array_equal(apply(frozen), expected)
    assert_array_equal(frozen, X)

    spoiled = X.copy()
    spoiled[-1, -1] = np.inf
    with pytest.raises(ValueError, match="infinity"):
        apply(spoiled)
    assert_array_equal(spoiled[:-1], X[:-1])

    if dtype != "e":
        stored = sparse.csc_array(X)
        assert apply(stored) is stored
        assert_array_equal(stored.toarray(), expected)
    assert apply(X) is X
    assert_array_equal(X, expected)


def test_changed_attributes_take_effect():
    fitted = QuantileTransformer(n_quantiles=2).fit(column([0, 4]))
    assert fitted.transform([[1]]) == 0.25
    fitted.quantiles_[1] = 2
    assert fitted.transform([[1]]) == 0.5
    assert fitted.set_params(output_distribution="normal").transform([[1]]) == pytest.approx(0)
    fitted.quantiles_ = fitted.quantiles_[:1]
    with pytest.raises(ValueError, match="Fit the transformer again"):
        fitted.transform([[1]])


@pytest.mark.parametrize(
    ("X", "parameters"),
    [
        (column([1, 2]), {}),
        (column([1, 2]), {"n_quantiles": 2}),
        (column([1, 2]), {"n_quantiles": 2, "ignore_implicit_zeros": True}),
        (np.array([[1, np.nan], [2, np.nan]]), {"n_quantiles": 2}),
        (sparse.csc_array([[1, np.nan], [2, np.nan]]), {"n_quantiles": 2}),
        (pd.DataFrame({"a": [1, 2]}, dtype="float16"), {"n_quantiles": 2}),
        (pd.DataFrame({"a": [1, None, 2]}, dtype="Int64"), {"n_quantiles": 2}),
    ],
)
def test_same_warnings(X, parameters):
    ours, our_warnings = recorded(lambda: QuantileTransformer(**parameters).fit_transform(X))
    theirs, their_warnings = recorded(lambda: Original(**parameters).fit_transform(X))
    assert_same(ours, theirs)
    assert our_warnings == their_warnings


@pytest.mark.parametrize("method", ["fit", "transform", "inverse_transform"])
@pytest.mark.parametrize(
    "X",
    [
        column([1, np.inf]),
        column([1, -np.inf], "f"),
        column([1, np.inf], "e"),
        column(np.append(np.ones(200_000), [np.inf, -np.inf])),
        sparse.csc_array([[np.inf]]),
        sparse.csc_array((0, 1)),
        np.ones(3),
        np.ones((0, 1)),
        np.ones((2, 1, 1)),
        column([1j], complex),
        [["a"]],
        None,
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value encountered in reduce:RuntimeWarning")
def test_bad_input_fails_as_in_scikit_learn(method, X):
    ours, theirs = (getattr(fitted, method) for fitted in fit_both(column([1, 2])))
    assert_same_error(lambda: ours(X), lambda: theirs(X))


def test_negative_sparse_values_and_wrong_widths_are_refused():
    fitted = QuantileTransformer().fit(column([1, 2]))
    for method in fitted.fit, fitted.transform:
        with pytest.raises(ValueError, match="non-negative"):
            method(sparse.csc_array([[-1.0]]))
    for method in fitted.transform, fitted.inverse_transform:
        for X in np.ones((1, 2)), sparse.csc_array(np.ones((1, 2))):
            with pytest.raises(ValueError, match="2 features"):
                method(X)


@pytest.mark.parametrize(
    "parameters",
    [{"axis": 2}, {"axis": "0"}, {"n_quantiles": 0}, {"subsample": 5}, {"copy": 1}, {"X": 3}],
)
def test_function_refuses_what_the_original_does(parameters):
    parameters = {"X": column([1, 2])} | parameters
    assert_same_error(
        lambda: quantile_transform(**parameters),
        lambda: preprocessing.quantile_transform(**parameters),
    )


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("kind", [np.array, sparse.csr_array, pd.DataFrame])
def test_function_matches_scikit_learn(axis, kind):
    X = kind(np.random.default_rng(0).random((30, 20)))
    options = {"axis": axis, "n_quantiles": 9, "subsample": 15, "random_state": 0}
    expected = preprocessing.quantile_transform(X, **options)
    assert_same(quantile_transform(X, **options), expected, atol=1e-14)


def test_fit_has_the_originals_parameters():
    ours, theirs = (inspect.signature(kind.fit) for kind in (QuantileTransformer, Original))
    assert list(ours.parameters) == list(theirs.parameters)


@pytest.mark.skipif(not TAKES_WEIGHTS, reason="this scikit-learn takes no weights")
@pytest.mark.parametrize("dtype", "df")
@pytest.mark.parametrize("subsample", [None, 50])
def test_weights(dtype, subsample):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(200, 3)).astype(dtype), rng.integers(0, 4, 200)
    options = {"n_quantiles": 20, "subsample": subsample, "random_state": 0}
    ours, theirs = QuantileTransformer(**options), Original(**options)
    expected, atol = theirs.fit_transform(X, sample_weight=weights), 4 * np.finfo(dtype).eps
    assert_same(ours.fit_transform(X, sample_weight=weights), expected, atol=atol)
    with pytest.raises(ValueError, match="Negative"):
        ours.fit(X[:, :1], sample_weight=-weights)
    assert_same(ours.transform(X), expected, atol=atol)


@given(X=tables(), m=st.integers(1, 700), dtype=st.sampled_from("dfe"))
def test_both_percentile_methods_are_numpys(X, m, dtype):
    values, levels = sort_present(X[:, 0], np.dtype(dtype)), np.linspace(0, 1, m)
    for name, method in ("linear", percentile_ranks), ("averaged_inverted_cdf", averaged_ranks):
        expected = np.percentile(values, 100 * levels, method=name)
        assert_array_equal(percentiles(values.take, len(values), levels, method), expected)


# Inputs on which the original fails.

UNITS = [("d", 1e-9), ("d", 1e-300), ("d", 2.0**-1070), ("d", 1e300), ("f", 1e-30), ("f", 1e30)]
UNITS += [("e", 2.0**-24), ("e", 1000)]


@pytest.mark.parametrize(("dtype", "unit"), UNITS)
def test_normal_output_does_not_depend_on_unit_or_dtype(isa, dtype, unit):
    tolerance = max(1e-12, 2 * np.finfo(dtype).eps)
    for values, expected in [
        ([1, 2, 3, 4, 5], [-Z, -QUARTILE, 0, QUARTILE, Z]),
        ([1, 1, 3, 5, 5], [-Z, -Z, 0, Z, Z]),
    ]:
        X = column(np.multiply(values, unit), dtype)
        fitted = QuantileTransformer(n_quantiles=5, output_distribution="normal").fit(X)
        result = fitted.transform(X)
        assert_allclose(result[:, 0], expected, rtol=tolerance, atol=1e-12)
        assert_allclose(fitted.inverse_transform(result), X, rtol=tolerance)


@pytest.mark.parametrize("dtype", "dfe")
def test_normal_ends_return_to_the_extremes(dtype):
    X = column([-60_000, 1, 2, 3, 60_000], dtype)
    fitted = QuantileTransformer(n_quantiles=5, output_distribution="normal").fit(X)
    assert_array_equal(fitted.inverse_transform(fitted.transform(X))[::4], X[::4])


@pytest.mark.parametrize(("dtype", "top"), [("d", 1e308), ("f", 3e38), ("e", 6e4), ("d", 2e-323)])
def test_no_overflow_between_knots(isa, dtype, top):
    X = column([-top, top], dtype)
    fitted = QuantileTransformer(n_quantiles=2).fit(X)
    points, levels = np.vstack([X, X / 2, 0 * X]), column([0, 1, 0.25, 0.75, 0.5, 0.5], dtype)
    assert_allclose(fitted.transform(points), levels, rtol=1e-15)
    assert_allclose(fitted.inverse_transform(levels), points, rtol=1e-15)
    if dtype != "e":  # SciPy has no sparse float16
        fitted = QuantileTransformer(n_quantiles=2, ignore_implicit_zeros=True)
        fitted.fit(sparse.csc_array(X))
        result = fitted.transform(sparse.csc_array(X / 2))
        assert_allclose(result.toarray(), levels[2:4], rtol=1e-15)


@pytest.mark.parametrize(("dtype", "top"), [("d", 1e308), ("f", 3e38), ("e", 6e4)])
def test_no_overflow_in_the_knots(dtype, top):
    X = column([-top, -top, top, top], dtype)
    fitted = QuantileTransformer(n_quantiles=3).fit(X)
    assert_array_equal(fitted.quantiles_, [X[0], [0], X[-1]])


@pytest.mark.parametrize("dtype", "dfi")
@pytest.mark.parametrize("kind", ["csc", "csr", "coo"])
def test_duplicates_and_unsorted_indices(dtype, kind):
    data, rows = np.array([5, -1, 1, 3, 2, 2], dtype), [3, 1, 0, 1, 2, 2]
    X = {
        "csc": lambda: sparse.csc_array((data.copy(), rows, [0, 6]), shape=(5, 1)),
        "csr": lambda: sparse.csr_array((data[[2, 1, 3, 4, 5, 0]], [0] * 6, [0, 1, 3, 5, 6, 6])),
        "coo": lambda: sparse.coo_array((data.copy(), (rows, [0] * 6)), shape=(5, 1)),
    }[kind]()
    before = X.data.copy()
    result = QuantileTransformer(n_quantiles=5).fit_transform(X)
    assert_allclose(result.toarray().T, [[0.25, 0.5, 0.75, 1, 0]])
    assert_array_equal(X.data, before)


@pytest.mark.parametrize("ignore", [False, True])
@pytest.mark.parametrize("n_rows", [1000, 100_000])
def test_subsample_does_not_miss_a_sparse_column(ignore, n_rows):
    X = sparse.csc_array(column(np.append(np.arange(1, 12), np.zeros(n_rows - 11))))
    options = {"n_quantiles": 10, "ignore_implicit_zeros": ignore, "random_state": 0}
    result = QuantileTransformer(subsample=10, **options).fit_transform(X).data
    if ignore:
        assert len(set(result)) >= 10
    else:
        assert (np.diff(result) > 0).all()
        assert_array_equal(
            result, QuantileTransformer(subsample=None, **options).fit_transform(X).data
        )


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("kind", [np.array, sparse.csc_array])
@pytest.mark.parametrize("filler", [np.nan, 0.0])
def test_subsample_does_not_miss_a_mostly_empty_column(seed, kind, filler):
    X = np.full((200, 1), filler)
    X[[3, 50, 120], 0] = 1, 2, 3
    fitted = QuantileTransformer(n_quantiles=5, subsample=10, random_state=seed).fit(kind(X))
    result = fitted.transform(column([1, 2, 3]))[:, 0]
    if filler:
        assert_allclose(result, [0, 0.5, 1])
    else:
        assert fitted.quantiles_[0] < fitted.quantiles_[-1]


@pytest.mark.parametrize("kind", [np.array, sparse.csc_array])
def test_numpy_integer_parameters_do_not_wrap(kind):
    X = kind(np.random.default_rng(0).random((1000, 1)))
    ours = QuantileTransformer(n_quantiles=np.int8(127), subsample=np.uint8(255), random_state=0)
    theirs = Original(n_quantiles=127, subsample=255, random_state=0)
    assert_array_equal(ours.fit(X).quantiles_, theirs.fit(X).quantiles_)


@pytest.mark.parametrize("subsample", [None, 10_000])
def test_sparse_column_is_never_made_dense(subsample):
    X = sparse.csc_array(([7.0], [5], [0, 1]), shape=(10**7, 1))
    fitted = QuantileTransformer(subsample=subsample)
    assert peak_memory(lambda: fitted.inverse_transform(fitted.fit(X).transform(X))) < 10**6
    assert fitted.inverse_transform(fitted.transform(X)).data == 7
    assert_array_equal(fitted.quantiles_[:, 0], [0] * 999 + [7])
