import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skl2onnx import to_onnx
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.utils import get_tags

import orthofeat as of

# float32 cannot tell these values apart, so a cast of the input would show.
X = 1e9 + np.random.default_rng(0).lognormal(size=(300, 3))
FRAME = pd.DataFrame(X, columns=list("abc")).assign(d=list("xyz") * 100)
SMALL = (X - 1e9).astype(np.float32)


def single(**options):
    return of.OrthogonalFeatures(6, dtype=np.float32, **options)


def rounded(table, **options):
    return of.OrthogonalFeatures(6, **options).fit_transform(table).astype(np.float32)


@pytest.mark.parametrize("table", [X, FRAME, pl.from_pandas(FRAME), X.astype(int)])
@pytest.mark.parametrize("options", [{}, {"family": "empirical"}, {"order": "F"}])
def test_the_float64_result_is_rounded_once(table, options):
    features, expected = single(**options), rounded(table, **options)
    assert_array_equal(features.fit_transform(table), expected, strict=True)
    assert_array_equal(features.transform(table[:1]), expected[:1], strict=True)


def test_float32_input_can_give_float64():
    wide = of.OrthogonalFeatures(6, dtype=np.float64).fit_transform(SMALL)
    assert wide.dtype == np.float64
    assert (wide != wide.astype(np.float32)).any()
    assert_array_equal(wide.astype(np.float32), rounded(SMALL))


@pytest.mark.parametrize("dtype", ["float32", "f4", np.dtype("f4"), float, "double"])
def test_any_spelling_of_the_two_floats(dtype):
    features = of.OrthogonalFeatures(2, dtype=dtype)
    assert features.fit_transform(X).dtype == dtype
    assert get_tags(features).transformer_tags.preserves_dtype == [np.dtype(dtype).name]


@pytest.mark.parametrize("dtype", [np.float16, int, complex, ">f4", "nonsense", "f4,(", 3, object])
def test_other_dtypes_are_refused(dtype):
    with pytest.raises(ValueError, match=r"'dtype'.*float32.*float64"):
        of.OrthogonalFeatures(dtype=dtype).fit(X)
    with pytest.raises(ValueError, match="'dtype'"):
        of.OrthogonalFeatures().fit(X).set_params(dtype=dtype).transform(X)


@pytest.mark.parametrize("asked", [None, np.float32, np.float64])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("table", [X, SMALL])
def test_transform_into_takes_either_float(asked, dtype, table):
    features = of.OrthogonalFeatures(6, dtype=asked).fit(table)
    out = features.transform_into(table, np.empty((300, 18), dtype))
    assert_array_equal(out, features.set_params(dtype=dtype).transform(table), strict=True)
    with pytest.raises(ValueError, match="float16, but the result has dtype float32 or float64"):
        features.transform_into(table, np.empty((300, 18), np.float16))


@pytest.mark.parametrize("container", ["pandas", "polars"])
def test_set_output(container):
    result = single().set_output(transform=container).fit_transform(FRAME)
    assert_array_equal(result.to_numpy(), rounded(FRAME), strict=True)


def test_dask_declares_and_gives_the_dtype():
    lazy = single().fit_transform(da.from_array(X, (70, 3)))
    assert lazy.dtype == np.float32
    assert_array_equal(lazy.compute(), rounded(X), strict=True)
    lazy = single().fit_transform(dd.from_pandas(FRAME, 3))
    assert set(lazy.dtypes) == {np.dtype("f4")}
    assert_array_equal(lazy.compute().to_numpy(), rounded(FRAME), strict=True)


def test_select_clone_and_pickle_keep_it():
    features, expected = single().fit(X), rounded(X)
    assert_array_equal(features.select([4, 1]).transform(X), expected[:, [4, 1]], strict=True)
    for twin in (clone(features).fit(X), pickle.loads(pickle.dumps(features))):
        assert_array_equal(twin.transform(X), expected, strict=True)


@pytest.mark.parametrize(("table", "dtype"), [(X, np.float32), (SMALL, np.float64)])
def test_onnx(table, dtype):
    features = of.OrthogonalFeatures(6, dtype=dtype).fit(table)
    session = onnxruntime.InferenceSession(to_onnx(features, table[:1]).SerializeToString())
    (result,) = session.run(None, {"X": table})
    assert_allclose(result, features.transform(table), atol=10 * np.finfo(dtype).resolution)
    assert result.dtype == dtype


@pytest.mark.parametrize("scaler", [StandardScaler(), MinMaxScaler()])
@pytest.mark.parametrize(("table", "dtype"), [(X, np.float32), (SMALL, None), (SMALL, np.float64)])
def test_onnx_of_a_pipeline_that_goes_on(table, dtype, scaler):
    pipeline = make_pipeline(of.OrthogonalFeatures(3, dtype=dtype), clone(scaler)).fit(table)
    session = onnxruntime.InferenceSession(to_onnx(pipeline, table[:1]).SerializeToString())
    assert_allclose(session.run(None, {"X": table})[0], pipeline.transform(table), atol=1e-5)


@pytest.mark.parametrize("n_rows", [1, 300])
def test_overflow_of_float32_warns(isa, n_rows):
    features = single(mapping=None).fit(X)
    with pytest.warns(RuntimeWarning, match="overflow"):
        assert np.isinf(features.transform(X[:n_rows])).any()
    with pytest.warns(RuntimeWarning, match="overflow"):
        features.transform_into(X[:n_rows], np.empty((n_rows, 18), np.float32))


def test_a_model_still_computes_in_float64():
    y = np.sin(X[:, 0])
    models = [of.OrthogonalRegressor(f).fit(X, y) for f in (single(), of.OrthogonalFeatures(6))]
    assert_array_equal(*(model.predict(X) for model in models), strict=True)
    assert models[0].features_.transform(X).dtype == np.float32
