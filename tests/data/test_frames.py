import datetime
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from features.reference import chained, largest_correlation, names
from numpy.testing import assert_allclose, assert_array_equal

from orthofeat import OrthogonalFeatures


def frame_of(values, dtype):
    if isinstance(dtype, pa.DataType):
        return pa.table({"a": pa.array(values, dtype)})
    if isinstance(dtype, str):
        return pd.DataFrame({"a": pd.Series(values, dtype=dtype)})
    return pl.DataFrame({"a": pl.Series(values, dtype=dtype)})


@pytest.mark.parametrize(
    "dtype",
    [
        *["float64", "object", "Int8", "UInt64", "Float64", "Sparse[float]"],
        *["int32[pyarrow]", "double[pyarrow]", pl.Int8, pl.UInt64, pl.Float64, pl.Decimal(9, 2)],
        *[pa.int64(), pa.float64()],
    ],
    ids=str,
)
def test_numbers_with_gaps(dtype):
    F = OrthogonalFeatures(1, n_quantiles=3).fit_transform(frame_of([1, None, 9, 2], dtype))
    assert F.dtype == np.float64
    assert F.tolist() == [[-1, 0], [0, 1], [1, 0], [0, 0]]


def test_every_kind_of_gap_among_objects():
    values = [Decimal(1), None, pd.NA, np.nan, pd.NaT, np.float32(2)]
    for X in (frame_of(values, "object"), np.array(values, object)[:, None]):
        assert OrthogonalFeatures(1).fit_transform(X).tolist() == [[-1, 0], *[[0, 1]] * 4, [1, 0]]


@pytest.mark.parametrize("dtype", ["object", "boolean", "bool[pyarrow]", pl.Boolean, pa.bool_()])
def test_booleans_are_numbers_unless_declared(dtype):
    frame = frame_of([True, None, False], dtype)
    assert OrthogonalFeatures(1).fit_transform(frame).tolist() == [[1, 0], [0, 1], [-1, 0]]
    declared = OrthogonalFeatures(categorical_features=["a"]).fit(frame)
    assert names(declared) == ["a=False", "a=True", "missing(a)"]


@pytest.mark.parametrize(
    "dtype",
    ["object", "string", "string[pyarrow]", "category", pl.String, pl.Categorical, pa.string()],
    ids=str,
)
def test_text(dtype):
    F = OrthogonalFeatures().fit_transform(frame_of(["é", None, "a", "é"], dtype))
    assert F.tolist() == [[0, 1, 0], [0, 0, 1], [1, 0, 0], [0, 1, 0]]


@pytest.mark.parametrize(
    "dtype",
    ["float64", "object", "string", "null[pyarrow]", pl.Null, pl.String, pa.null()],
    ids=str,
)
def test_an_empty_column_may_hold_numbers_later(dtype):
    features = OrthogonalFeatures(1).fit(frame_of([None, None], dtype))
    assert features.transform(frame_of([3, None], "float64")).tolist() == [[0, 0], [0, 1]]


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float[pyarrow]", pl.Float32], ids=str)
def test_float32_columns(dtype):
    assert OrthogonalFeatures().fit_transform(frame_of([1, None, 2], dtype)).dtype == np.float32


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("flags", [[True, False], [True, None]])
def test_flags_and_text_keep_float32_with_or_without_gaps(make, flags):
    frame = make({"x": np.float32([1, 2]), "flag": flags, "k": ["a", "b"]})
    assert OrthogonalFeatures().fit_transform(frame).dtype == np.float32


DAYS = [datetime.date(2024, 1, 1), datetime.date(2024, 1, 2)]


@pytest.mark.parametrize(
    "frame",
    [
        *(frame_of(DAYS, t) for t in ["object", "datetime64[ns]", "date32[pyarrow]", pl.Date]),
        pd.DataFrame({"a": pd.date_range("2024", periods=2, tz="UTC")}),
        pd.DataFrame({"a": pd.to_timedelta([1, 2], unit="s")}),
        pd.DataFrame({"a": pd.period_range("2024", periods=2, freq="Y")}),
        pd.DataFrame({"a": pd.period_range("2024", periods=2, freq="Y")}).astype(object),
        pl.DataFrame({"a": [datetime.time(1), datetime.time(2)]}),
    ],
)
def test_dates_are_numbers(frame):
    assert OrthogonalFeatures(1).fit_transform(frame).tolist() == [[-1], [1]]


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"a": [1j]}),
        frame_of([np.complex64(1j)], "object"),
        pd.DataFrame({"a": [[1]]}),
        pl.DataFrame({"a": [[1]]}),
    ],
)
def test_other_contents_are_refused_by_name(frame):
    with pytest.raises((TypeError, ValueError), match="Column 'a'"):
        OrthogonalFeatures().fit(frame)


def test_a_record_batch_is_a_table_with_names():
    table = pa.table({"price": [1.0, 5, 2, 9], "shop": ["north", "south"] * 2})
    (batch,) = table.to_batches()
    features = OrthogonalFeatures(2).fit(batch)
    assert features.feature_names_in_.tolist() == ["price", "shop"]
    assert_array_equal(features.transform(batch), OrthogonalFeatures(2).fit_transform(table))
    with pytest.raises(ValueError, match="same order"):
        features.transform(batch.select(["shop", "price"]))


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    ("columns", "message"), [("ba", "same order"), ("ac", "unseen at fit"), ("a", "now missing")]
)
def test_other_columns_at_transform(make, columns, message):
    features = OrthogonalFeatures().fit(make({"a": [1, 2], "b": [3, 4]}))
    with pytest.raises(ValueError, match=message):
        features.transform(make({name: [1] for name in columns}))


@pytest.mark.parametrize("table", ["california_housing_train", "concrete"])
def test_real_numbers_equal_the_chained_pipeline(isa, data_dir, table):
    frame = pd.read_csv(data_dir / f"{table}.csv").iloc[:, :-1]
    F = OrthogonalFeatures(21, family="legendre").fit_transform(frame)
    assert np.abs(F - chained(frame, frame, 21)).max() <= 1e-10


@pytest.mark.filterwarnings("ignore:Column 'dteday' holds text that looks like dates")
@pytest.mark.parametrize(
    "table", ["adult", "bike_hour", "california_housing_train", "concrete", "diamonds"]
)
def test_real_tables_from_every_reader(data_dir, table):
    path = data_dir / f"{table}.csv"
    frame = pd.read_csv(path, float_precision="round_trip")
    features = OrthogonalFeatures(3)
    expected = features.fit(frame).transform(frame[::40])
    expected_names = names(features)
    assert np.isfinite(expected).all()
    text = frame.select_dtypes(exclude="number")
    assert (features.kinds_ == "category").sum() == text.nunique().sum()
    assert (features.kinds_ == "missing").sum() == frame.isna().any().sum()
    for other in (
        frame.convert_dtypes(),
        frame.convert_dtypes(dtype_backend="pyarrow"),
        pl.read_csv(path, infer_schema_length=None),
    ):
        assert_array_equal(features.fit(other).transform(other[::40]), expected)
        assert names(features) == expected_names


def test_the_empirical_family_untangles_capital_gain(data_dir):
    gain = pd.read_csv(data_dir / "adult.csv", usecols=["capital_gain"])
    assert_allclose(
        largest_correlation(OrthogonalFeatures(20, family="legendre").fit_transform(gain)),
        0.998,
        1e-3,
    )
    F = OrthogonalFeatures(20, family="empirical").fit_transform(gain)
    assert largest_correlation(F) <= 1e-10


@pytest.mark.parametrize(
    "values",
    [
        ["u", "v"] * 30,
        pd.Categorical(["u", "v"] * 30),
        pd.date_range("2020", periods=60),
        pd.date_range("2020", periods=60, tz="Europe/Oslo"),
        pd.date_range("2020", periods=60).astype(str),
        pd.date_range("2020", periods=60).date,
        pd.period_range("2020", periods=60, freq="M"),
        np.arange(60.0),
    ],
    ids=lambda values: type(values[0]).__name__,
)
@pytest.mark.parametrize("options", [{}, {"period": {"c": "day"}}, {"categorical_features": None}])
def test_values_only_in_rows_of_zero_weight_are_a_column_of_gaps(values, options, rng):
    counted = np.arange(60) < 40
    X = pd.DataFrame({"a": rng.normal(size=60), "c": pd.Series(values).mask(counted)})
    features = OrthogonalFeatures(2, **options)
    expected = features.fit(X[counted]).transform(X)
    assert_allclose(features.fit_transform(X, sample_weight=1.0 * counted), expected)
    lazy = dd.from_pandas(X.assign(w=1.0 * counted), 3)
    features.fit(lazy[["a", "c"]], sample_weight=lazy["w"])
    assert_allclose(features.transform(X), expected)
