"""Arrays whose dtype spells out a byte order, as those of ctypes and shared memory do."""

import ctypes
import multiprocessing

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import orthofeat as of
from orthofeat._core.arrays import kernel_ready
from orthofeat._core.program import ProgramBuilder

RNG = np.random.default_rng(0)
X = RNG.random((3000, 3))
WEIGHTS = RNG.random(3000)


def shared(array):
    result = np.ctypeslib.as_array(multiprocessing.RawArray(array.dtype.char, array.size))
    result[:] = array.ravel()
    return result.reshape(array.shape)


def swapped(array):
    return array.astype(array.dtype.newbyteorder())


def sparse_with(wrap, values):
    matrix = sparse.csc_matrix(values)
    matrix.data = wrap(matrix.data)
    return matrix


def through_operator(wrap, X):
    operator = of.OrthogonalFeatures(40).fit(X).operator(wrap(X))
    products = operator @ wrap(np.ones(120)), operator.T @ wrap(WEIGHTS)
    return np.concatenate([*products, operator.gram(wrap(WEIGHTS)).ravel()])


def through_model(model, y):
    return lambda wrap, X: model.fit(wrap(X), wrap(y), wrap(WEIGHTS)).predict(wrap(X))


def through_features(**settings):
    features = of.OrthogonalFeatures(5, **settings)
    return lambda wrap, X: features.fit_transform(wrap(X), sample_weight=wrap(WEIGHTS))


JOBS = {
    "vander": lambda wrap, X: of.legvander(wrap(X), 4),
    "vander2d": lambda wrap, X: of.chebvander2d(wrap(X[:, 0]), wrap(X[:, 1]), [2, 3]),
    "val": lambda wrap, X: of.legval(wrap(X), wrap(WEIGHTS[:40])),
    "fit": lambda wrap, X: of.legfit(wrap(2 * X[:, 0] - 1), wrap(X[:, 1]), 3, w=wrap(WEIGHTS)),
    "monomials": lambda wrap, X: of.PolynomialFeatures().fit_transform(wrap(X)),
    "legendre": lambda wrap, X: of.LegendreScalarPolynomialFeatures().fit_transform(wrap(X)),
    "quantiles": lambda wrap, X: of.QuantileTransformer(copy=False).fit_transform(wrap(X.copy())),
    "features": through_features(include_linear=True),
    "empirical": through_features(family="empirical", divisor="exp"),
    "operator": through_operator,
    "ridge": through_model(of.OrthogonalRegressor(of.OrthogonalFeatures(30)), X.sum(axis=1)),
    "poisson": through_model(
        of.OrthogonalRegressor(of.OrthogonalFeatures(3), alpha=1, loss="poisson"), X.sum(axis=1)
    ),
}


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("wrap", [shared, swapped])
@pytest.mark.parametrize("job", JOBS)
def test_input_is_read_as_any_other(job, wrap, dtype):
    values = X.astype(dtype)
    tolerance = 1e-4 if wrap is swapped and dtype is np.float32 else 1e-10  # it may be widened
    expected = JOBS[job](np.array, values)
    assert_allclose(JOBS[job](wrap, values), expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("transformer", [of.PolynomialFeatures(), of.QuantileTransformer()])
def test_sparse_values_in_shared_memory(transformer, dtype):
    found, expected = (
        transformer.fit_transform(sparse_with(wrap, X.astype(dtype))) for wrap in (shared, np.array)
    )
    assert_array_equal(found.toarray(), expected.toarray())


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_out_may_be_shared_but_not_swapped(dtype):
    values = X.astype(dtype)
    features = of.OrthogonalFeatures(4).fit(values)
    for expected, write in [
        (of.legvander(values, 3), lambda out: of.legvander(values, 3, out=out)),
        (features.transform(values), lambda out: features.transform_into(values, out)),
    ]:
        out = shared(np.zeros_like(expected))
        assert write(out) is out
        assert_array_equal(out, expected)
        with pytest.raises(ValueError, match="out has dtype"):
            write(swapped(expected))


def test_shared_memory_is_not_copied():
    array = shared(X)
    assert kernel_ready(array) is array


def test_the_kernel_takes_only_native_byte_order():
    builder = ProgramBuilder()
    builder.load(1, output=0)
    program, out = builder.build()._program, np.zeros((2, 1))
    program.store(((ctypes.c_double * 2 * 2)((1, 2), (3, 4)),), out)
    assert_array_equal(out, [[2], [4]])
    for inputs, target in [(swapped(X[:2]), out), (X[:2], swapped(out))]:
        with pytest.raises(TypeError, match="native"):
            program.store((inputs,), target)
