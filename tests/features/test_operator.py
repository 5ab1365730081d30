import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.sparse.linalg import LinearOperator, lsqr, svds
from threadpoolctl import threadpool_limits

from orthofeat import Hyperbolic, OrthogonalFeatures

SETTINGS = [
    {"degree": 5},
    {"degree": 70, "family": "empirical", "include_bias": True, "include_linear": True},
    {"degree": 3, "interactions": [Hyperbolic(12, 3, penalty=4)], "smoothness": 1},
    {"degree": 3, "mapping": stats.lognorm(1), "divisor": "linear"},
    {"degree": 260},
]


def table(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.lognormal(size=(n_rows, 3))
    X[rng.random(X.shape) < 0.05] = np.nan
    return X


@pytest.mark.parametrize("settings", SETTINGS)
def test_everything_agrees_with_the_stored_matrix(isa, settings):
    X, rng = table(1301), np.random.default_rng(1)
    features = OrthogonalFeatures(**settings).fit(X)
    F, operator = features.transform(X), features.operator(X)
    W, V, weights = rng.normal(size=(F.shape[1], 3)), rng.normal(size=(len(X), 3)), rng.random(1301)
    assert isinstance(operator, LinearOperator)
    assert operator.shape == F.shape
    for ours, expected in [
        (operator @ W, F @ W),
        (operator @ W[:, 0], F @ W[:, 0]),
        (operator @ (1j * W), F @ (1j * W)),
        (operator.T @ V, F.T @ V),
        (operator.rmatvec(V[:, 0]), F.T @ V[:, 0]),
        (operator.gram(), F.T @ F),
        (operator.gram(weights), F.T @ (F * weights[:, None])),
        (operator.row_gram(), F @ F.T),
    ]:
        assert ours.shape == expected.shape
        assert_allclose(ours, expected, rtol=0, atol=1e-12 * np.abs(expected).max())
    rows, blocks = zip(*operator.blocks(), strict=True)
    assert_array_equal(np.vstack(blocks), F)
    assert_array_equal(np.r_[rows], np.arange(len(X)))


@given(st.integers(1, 300), st.integers(0, 40), st.integers(0, 99))
def test_adjoint_identity(isa, n_rows, degree, seed):
    X, rng = table(n_rows, seed), np.random.default_rng(seed)
    operator = OrthogonalFeatures(degree, include_bias=True).fit(X).operator(X)
    w, v = rng.normal(size=operator.shape[1]), rng.normal(size=n_rows)
    assert (operator @ w) @ v == pytest.approx(w @ (operator.T @ v), abs=1e-10)


def test_scipy_solvers():
    X = table(500)
    features = OrthogonalFeatures(6, include_bias=True).fit(X)
    F, operator, y = features.transform(X), features.operator(X), np.sin(np.arange(500))
    solution = lsqr(operator, y, atol=1e-14, btol=1e-14, iter_lim=200)[0]
    assert_allclose(solution, np.linalg.lstsq(F, y, rcond=None)[0], atol=1e-10)
    values = svds(operator, k=3, random_state=0, return_singular_vectors=False)
    assert_allclose(np.sort(values)[::-1], np.linalg.svd(F, compute_uv=False)[:3])


def test_sums_are_float64_and_independent_of_threads():
    X = table(100_000).astype(np.float32)
    operator = OrthogonalFeatures(10, include_bias=True).fit(X).operator(X)
    v = np.full(len(X), 0.1, np.float32)
    threaded = operator.gram(), operator.T @ v
    with threadpool_limits(1):
        assert_array_equal(operator.gram(), threaded[0])
        assert_array_equal(operator.T @ v, threaded[1])
    assert threaded[1][0] == pytest.approx(len(X) * float(v[0]), rel=1e-12)


def test_bad_input_is_refused():
    X = table(20)
    features = OrthogonalFeatures().fit(X)
    with pytest.raises(ValueError, match="negative"):
        features.operator(X).gram(-np.ones(20))
    with pytest.raises(ValueError, match="sample_weight has 3"):
        features.operator(X).gram(np.ones(3))
    X[4, 1] = np.inf
    with pytest.raises(ValueError, match="'x1' contains infinity"):
        features.operator(X)
