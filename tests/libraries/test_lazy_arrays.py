"""Masks on Dask arrays, and xarray's wrappers."""

import dask
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import orthofeat as of

RNG = np.random.default_rng(0)
VALUES = RNG.integers(0, 40, (240, 3))
Y = (VALUES[:, 0] + RNG.integers(0, 9, 240) > 22).astype(int)
MASK = RNG.random(VALUES.shape) < 0.2
MASK[:70] = False  # so that a partition has no gap
OWN = [
    of.OrthogonalFeatures(3),
    of.OrthogonalFeatures(3, family="empirical", categorical_features=[2]),
    of.OrthogonalRegressor(of.OrthogonalFeatures(3)),
    of.OrthogonalClassifier(of.OrthogonalFeatures(3), alpha=1.0),
    of.OrthogonalRegressor(),
]
DROP_INS = [
    of.QuantileTransformer(n_quantiles=20),
    of.PolynomialFeatures(),
    of.LegendreScalarPolynomialFeatures(),
]


@pytest.fixture(autouse=True)
def _local_scheduler():
    with dask.config.set(scheduler="synchronous"):
        yield


def output(estimator, X):
    methods = ("transform", "predict_proba", "predict")
    return next(getattr(estimator, m) for m in methods if hasattr(estimator, m))(X)


def masked(dtype=float):
    array = np.ma.array(np.where(MASK, -999, VALUES).astype(dtype), mask=MASK)
    return da.from_array(array, (70, 2), asarray=False)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int32])
@pytest.mark.parametrize("estimator", OWN, ids=repr)
def test_a_mask_means_gaps(estimator, dtype):
    gaps = np.where(MASK, np.nan, VALUES).astype(np.float32 if dtype is np.float32 else float)
    expected, fitted = clone(estimator).fit(gaps, Y), clone(estimator).fit(masked(dtype), Y)
    lazy = output(fitted, masked(dtype))
    assert lazy.dtype == lazy.compute().dtype == output(expected, gaps).dtype
    assert_allclose(lazy.compute(), output(expected, gaps), atol=1e-6)
    if hasattr(estimator, "score"):
        assert fitted.score(masked(dtype), Y) == pytest.approx(expected.score(gaps, Y))


def test_a_mask_is_refused_where_gaps_are():
    with pytest.raises(ValueError, match="missing values"):
        of.OrthogonalFeatures(handle_missing="error").fit(masked())


@pytest.mark.parametrize("estimator", DROP_INS, ids=repr)
def test_drop_ins_read_through_a_mask_as_scikit_learn_does(estimator):
    expected = clone(estimator).fit_transform(np.where(MASK, -999.0, VALUES))
    assert_array_equal(clone(estimator).fit_transform(masked()).compute(), expected)
    assert_array_equal(clone(estimator).fit_transform(masked().compute()), expected)


@pytest.mark.parametrize("lazy_table", [False, True])
@pytest.mark.parametrize("lazy_vector", [False, True])
@pytest.mark.parametrize("model", OWN[2:4], ids=repr)
def test_masked_targets_and_weights_are_refused(model, lazy_vector, lazy_table):
    def vector(mask):
        array = np.ma.array(Y + 1, mask=mask)
        return da.from_array(array, 100, asarray=False) if lazy_vector else array

    X = da.from_array(VALUES, (70, 3)) if lazy_table else VALUES
    fitted = clone(model).fit(X, vector(False), vector(False))
    for method in (fitted.fit, fitted.score):
        with pytest.raises(ValueError, match="y contains masked"):
            method(X, vector(MASK[:, 0]))
        with pytest.raises(ValueError, match="sample_weight contains masked"):
            method(X, Y + 1, vector(MASK[:, 0]))


@pytest.mark.parametrize("holds", ["numpy", "dask", "lazy coordinate"])
@pytest.mark.parametrize("estimator", [*OWN[:4], *DROP_INS], ids=repr)
def test_a_data_array_is_what_it_holds(estimator, holds):
    xarray = pytest.importorskip("xarray")
    X, y = xarray.DataArray(VALUES, dims=("row", "column")), xarray.DataArray(Y, dims="row")
    if holds == "dask":
        X, y = X.chunk(row=70, column=2), y.chunk(100)
    elif holds == "lazy coordinate":
        X = X.assign_coords(label=("row", da.arange(len(Y))))
    expected, fitted = clone(estimator).fit(VALUES, Y), clone(estimator).fit(X, y)
    found = output(fitted, X)
    assert type(found) is (da.Array if holds == "dask" else np.ndarray)
    assert_allclose(np.asarray(found), output(expected, VALUES), atol=1e-7)
    if hasattr(estimator, "score"):
        assert fitted.score(X, y, y + 1) == pytest.approx(expected.score(VALUES, Y, Y + 1))


def test_a_lazy_dataset_is_refused():
    xarray = pytest.importorskip("xarray")
    with pytest.raises(TypeError, match="not a Dataset"):
        of.OrthogonalFeatures().fit(xarray.Dataset({"a": ("row", Y)}).chunk(100))
