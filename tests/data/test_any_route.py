"""The same rows give the same features, however they arrive."""

import io
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone

from orthofeat import OrthogonalClassifier, OrthogonalFeatures, OrthogonalRegressor, Tensor


def raw_frame(seed, n=120, zone=None):
    rng = np.random.default_rng(seed)
    t = pd.Timestamp("2022", tz=zone) + pd.to_timedelta(rng.integers(0, 10**8, n), "s")
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=n),
            "tied": rng.integers(0, 4, n) / 8,
            "angle": rng.integers(-720, 720, n),
            "code": rng.choice(["01", "02", "7", "x"], n),
            "word": rng.choice(["a", "é", "c d", "rare"], n, p=[0.5, 0.3, 0.18, 0.02]),
            "flag": pd.array(rng.random(n) < 0.5, "boolean"),
            "t": t,
            "wait": pd.to_timedelta(rng.integers(0, 10**6, n), "s"),
        }
    )
    return frame.mask(rng.random(frame.shape) < 0.1)


FEATURES = OrthogonalFeatures(
    3,
    period={"angle": 360, "t": ["day", "week", "year"]},
    extrapolation={"t": "linear"},
    interactions=[Tensor([("t", "day"), "code"], 2), Tensor([("word", "missing"), "x"], 1)],
    min_frequency=6,
    handle_unknown="error",
)


def routes(frame):
    text = frame.to_csv(index=False)
    yield pl.from_pandas(frame)
    yield pa.table(frame)
    yield frame.convert_dtypes(dtype_backend="pyarrow")
    yield pd.read_csv(io.StringIO(text), float_precision="round_trip")
    yield pl.read_csv(text.encode())
    options = pyarrow.csv.ConvertOptions(strings_can_be_null=True)
    yield pyarrow.csv.read_csv(io.BytesIO(text.encode()), convert_options=options)


@pytest.mark.filterwarnings("error::UserWarning")
@settings(max_examples=8)
@given(st.integers(0, 999), st.sampled_from([None, "UTC", "Europe/Oslo"]))
def test_any_library_whole_or_by_row_and_through_csv(seed, zone):
    frame = raw_frame(seed, zone=zone)
    features = clone(FEATURES).fit(frame)
    expected = features.transform(frame)
    features = pickle.loads(pickle.dumps(features))
    for rows in (slice(None), *(slice(i, i + 1) for i in range(6))):
        for X in (frame[rows], *routes(frame[rows])):
            assert_array_equal(features.transform(X), expected[rows])
    lazy = dd.from_pandas(frame, 3)
    assert_array_equal(features.transform(lazy).compute(), expected)
    for X in (lazy, pl.from_pandas(frame), pa.table(frame)):
        assert_allclose(clone(FEATURES).fit(X).transform(frame), expected, atol=1e-9)


def test_cycles_and_trends_of_a_long_memmap(tmp_path, monkeypatch, rng):
    for module in ("rows", "sources"):
        monkeypatch.setattr(f"orthofeat._data.{module}.MEMMAP_PART_ROWS", 300)
    X = rng.normal(size=(1000, 2))
    np.save(tmp_path / "X.npy", X)
    features = OrthogonalFeatures(3, period={0: 2}, extrapolation="linear")
    F = features.fit_transform(np.load(tmp_path / "X.npy", mmap_mode="r"))
    assert_allclose(F, features.fit_transform(X), atol=1e-9)


@pytest.mark.parametrize("column", ["x", "word"])
def test_a_gap_interacts_in_the_automatic_model(column):
    frame = raw_frame(0, 3000).drop(columns=["t", "wait"]).fillna({"tied": 0})
    truth = np.where(frame[column].isna(), 8, -8) * (frame["tied"] - 0.2)
    y = truth + np.random.default_rng(0).normal(0, 0.3, len(frame))
    model = OrthogonalRegressor().fit(frame[:2000], y[:2000])
    assert np.std(model.predict(frame[2000:]) - truth[2000:]) < 0.15


def test_automatic_features_refit_on_rows_with_new_labels():
    frame = raw_frame(0, 400)
    model = OrthogonalClassifier(categorical_features=["tied", "code", "word"])
    model.fit(frame, frame["x"] > 0)
    assert "tied=0.125" in model.features_.get_feature_names_out()
    other = frame.assign(word=frame["word"].fillna("new"))
    assert "word=new" in clone(model.features_).fit(other).get_feature_names_out()


def test_the_automatic_model_is_the_same_on_dask():
    frame = raw_frame(0, 1500)
    y = (frame["x"] > 0.5) * (frame["word"] == "a") + np.random.default_rng(0).normal(0, 0.2, 1500)
    models = [OrthogonalRegressor().fit(X, y.to_numpy()) for X in (frame, dd.from_pandas(frame, 3))]
    assert_allclose(*(model.predict(frame) for model in models), atol=1e-7)
