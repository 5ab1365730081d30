import math

import numpy as np
import pytest
import sklearn
from allocations import peak_memory
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from parity import (
    assert_same,
    assert_same_error,
    generators,
    layouts,
    recorded,
    sizes,
)
from scipy import sparse
from sklearn import preprocessing

from orthofeat import PolynomialFeatures

Original = preprocessing.PolynomialFeatures
settings = st.fixed_dictionaries(
    {
        "degree": st.integers(0, 5) | st.tuples(st.integers(0, 5), st.integers(0, 5)).map(sorted),
        "interaction_only": st.booleans(),
        "include_bias": st.booleans(),
        "order": st.sampled_from("CF"),
    }
).filter(lambda chosen: np.max(chosen["degree"]) or chosen["include_bias"])
RTOL = {"f": 1e-6, "e": 0}


def fit_both(X, **parameters):
    return PolynomialFeatures(**parameters).fit(X), Original(**parameters).fit(X)


@given(
    chosen=settings,
    rng=generators,
    shape=st.tuples(sizes, st.integers(1, 6)),
    dtype=st.sampled_from("dfegi?"),
    layout=layouts,
)
def test_dense_matches_scikit_learn(isa, chosen, rng, shape, dtype, layout):
    X = layout(rng.uniform(-3, 3, shape).astype(dtype))
    ours, theirs = fit_both(X, **chosen)
    assert ours.n_output_features_ == theirs.n_output_features_
    # Older scikit-learn forgets the order when it cuts off the low degrees.
    expected = np.asarray(theirs.transform(X), order=chosen["order"])
    assert_same(ours.transform(X), expected, rtol=RTOL.get(expected.dtype.char, 1e-14))


@given(chosen=settings, n_columns=st.integers(1, 6))
def test_powers_and_names_match_scikit_learn(chosen, n_columns):
    ours, theirs = fit_both(np.ones((1, n_columns)), **chosen)
    assume(theirs.n_output_features_)
    assert_same(ours.powers_, theirs.powers_)
    for names in None, ["a b", "", "c^2", "1", "é", "z"][:n_columns]:
        assert_same(ours.get_feature_names_out(names), theirs.get_feature_names_out(names))


@given(
    chosen=settings,
    rng=generators,
    shape=st.tuples(st.integers(1, 20), st.integers(1, 4)),
    dtype=st.sampled_from("dfi"),
    kind=st.sampled_from(["csr_array", "csr_matrix", "csc_array", "csc_matrix", "coo_array"]),
)
def test_sparse_matches_scikit_learn(chosen, rng, shape, dtype, kind):
    dense = rng.uniform(-3, 3, shape) * (rng.random(shape) < 0.6)
    X = getattr(sparse, kind)(dense.astype(dtype))
    ours, theirs = fit_both(X, **chosen)
    assume(theirs.n_output_features_ > chosen["include_bias"])
    result = ours.transform(X)
    assert_same(result, theirs.transform(X), rtol=RTOL.get(dtype, 1e-14))
    result.check_format(full_check=True)
    assert result.indices.dtype == np.int32


@pytest.mark.skipif("sparse_interface" not in sklearn.get_config(), reason="no such setting")
def test_sparse_interface_setting():
    with sklearn.config_context(sparse_interface="sparray"):
        assert (
            type(PolynomialFeatures().fit_transform(sparse.csr_matrix([[1]]))) is sparse.csr_array
        )


def test_threads_split_the_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_001, 5)) * (rng.random((20_001, 5)) < 0.7)
    ours, theirs = fit_both(X, degree=3)
    for points in X, sparse.csr_array(X):
        assert_same(ours.transform(points), theirs.transform(points), rtol=1e-14)


def test_wide_sparse_input_gets_64_bit_indices():
    X = sparse.csr_array(([2.0, 3.0], [0, 69_999], [0, 2]), shape=(1, 70_000))
    result = PolynomialFeatures(2).fit_transform(X)
    assert result.shape == (1, 2_450_105_001)
    assert result.indices.tolist() == [0, 1, 70_000, 70_001, 140_000, 2_450_105_000]
    assert result.data.tolist() == [1, 2, 3, 4, 6, 9]


@pytest.mark.parametrize(("dtype", "value"), [("d", 1e200), ("f", 1e30), ("e", 1e3)])
def test_overflow(isa, dtype, value):
    X = np.array([[value, -2], [1, 2]], dtype)
    ours, theirs = fit_both(X, degree=3)
    result, our_warnings = recorded(lambda: ours.transform(X))
    expected, their_warnings = recorded(lambda: theirs.transform(X))
    assert_same(result, expected, rtol=RTOL.get(dtype, 1e-14))
    assert our_warnings == their_warnings == {RuntimeWarning}
    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        ours.transform(X)


@pytest.mark.parametrize("degree", [0, 2, (3, 3)])
@pytest.mark.parametrize(
    "X",
    [
        np.array([[1, np.nan]]),
        np.array([[1, np.inf]], "f"),
        np.array([[1, np.nan]], "e"),
        sparse.csr_array([[1, np.nan]]),
        np.ones((1, 3)),
        np.ones((0, 2)),
        np.ones(2),
        np.ones((1, 2), complex),
        [["a", "b"]],
    ],
)
def test_bad_input_fails_as_in_scikit_learn(degree, X):
    ours, theirs = fit_both([[1, 2]], degree=degree, interaction_only=True)
    assert_same_error(lambda: ours.transform(X), lambda: theirs.transform(X))


@pytest.mark.parametrize("degree", [-1, 2.0, (2, 1), (1, 2, 3), (-1, 2), "2", 0, (0, 0)])
def test_bad_degree_fails_as_in_scikit_learn(degree):
    assert_same_error(
        lambda: PolynomialFeatures(degree, include_bias=False).fit([[1]]),
        lambda: Original(degree, include_bias=False).fit([[1]]),
    )


# Inputs on which the original fails.


def test_unsorted_indices():
    X = sparse.csr_array([[3.0, 5, 2]])[:, [2, 0, 1]]
    indices = X.indices.copy()
    result = PolynomialFeatures(2).fit_transform(X)
    assert_array_equal(result.toarray(), [[1, 2, 3, 5, 4, 6, 10, 9, 15, 25]])
    assert_array_equal(X.indices, indices)


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
@pytest.mark.parametrize("dtype", "dfi")
@pytest.mark.parametrize("degree", [2, 3, 4])
def test_duplicates_and_stored_zeros(kind, dtype, degree):
    data, indices = np.array([1, 2, 3, 0, 4, -4, 5], dtype), [2, 0, 2, 1, 1, 1, 0]
    where = ((np.repeat([0, 2], [4, 3]), indices),)
    X = kind((data.copy(), *(where if kind is sparse.coo_array else (indices, [0, 4, 4, 7]))))
    expected = Original(degree).fit_transform(X.toarray())
    assert_array_equal(PolynomialFeatures(degree).fit_transform(X).toarray(), expected)
    assert_array_equal(X.data, data)


def test_stale_sorted_flag():
    X = sparse.csr_array([[2.0, 3.0]])
    assert X.has_canonical_format
    X.indices[:] = 1, 0
    assert_array_equal(PolynomialFeatures(2).fit_transform(X).toarray(), [[1, 3, 2, 9, 6, 4]])


@pytest.mark.parametrize("integer", [int, np.int8, np.uint8, np.int32, np.int64, np.uint64])
def test_counts_do_not_wrap(integer):
    X = np.ones((1, 100))
    with pytest.raises(ValueError, match="too large"):
        PolynomialFeatures(integer(40)).fit(X)
    assert PolynomialFeatures(integer(10)).fit(X).n_output_features_ == math.comb(110, 10)
    fitted = PolynomialFeatures((integer(126), integer(127))).fit([[1, 1]])
    assert fitted.transform([[1, 1]]).shape == (1, 256) == (1, len(fitted.powers_))
    assert fitted.get_feature_names_out()[-2:].tolist() == ["x0 x1^126", "x1^127"]


@pytest.mark.parametrize("interaction_only", [False, True])
def test_astronomical_counts_are_refused_at_once(interaction_only):
    with pytest.raises(ValueError, match="too large"):
        PolynomialFeatures(10**9, interaction_only=interaction_only).fit(np.ones((1, 100_000)))


def test_results_beyond_memory_are_refused():
    X = np.ones((1, 100))
    fitted = PolynomialFeatures(14).fit(X)
    for call in (
        lambda: fitted.transform(X),
        lambda: fitted.transform(sparse.csr_array(X)),
        lambda: fitted.powers_,
        fitted.get_feature_names_out,
    ):
        with pytest.raises(MemoryError, match="Lower the degree"):
            call()


@pytest.mark.parametrize("include_bias", [False, True])
@pytest.mark.parametrize("degree", [(4, 4), (5, 5), (7, 10**12)])
def test_empty_result(include_bias, degree):
    X = np.ones((2, 3))
    fitted = PolynomialFeatures(degree, interaction_only=True, include_bias=include_bias).fit(X)
    assert fitted.powers_.shape == (include_bias, 3)
    assert fitted.get_feature_names_out().tolist() == ["1"] * include_bias
    for points in X, X.astype("e"), sparse.csr_array(X), sparse.csc_array(X):
        assert fitted.transform(points).shape == (2, include_bias)


@pytest.mark.parametrize("kind", [np.array, np.float32, np.float16, sparse.csr_array])
@pytest.mark.parametrize("degree", [29, 30])
def test_high_degrees_need_no_lower_ones(kind, degree):
    X = np.ones((2, 30))
    X[:, [0, 29]] = 2, 3
    transformer = PolynomialFeatures((degree, degree), interaction_only=True)

    def outputs():
        result = transformer.fit_transform(kind(X))
        assert len(transformer.get_feature_names_out()) == len(transformer.powers_)
        return result

    assert peak_memory(outputs) < 10**6
    result = outputs()
    expected = (X[:, None] ** transformer.powers_).prod(axis=2)
    assert_allclose(result.toarray() if sparse.issparse(result) else result, expected)


def test_names_need_no_table_of_powers():
    fitted = PolynomialFeatures(1).fit(np.ones((1, 5000)))
    assert peak_memory(fitted.get_feature_names_out) < 5 * 10**6
    assert fitted.get_feature_names_out()[-1] == "x4999"
