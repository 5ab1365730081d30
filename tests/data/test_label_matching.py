"""A known label is found in any dtype, and a doubtful one is named."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from orthofeat import OrthogonalFeatures, OrthogonalRegressor, QuantileTransformer

pytestmark = pytest.mark.filterwarnings("error")


def fitted(labels):
    return OrthogonalFeatures(categorical_features=["k"]).fit(pd.DataFrame({"k": labels}))


@pytest.mark.parametrize(
    ("labels", "later"),
    [
        (["01", "x"], [1]),
        (["01", "x"], [1.0]),
        ([1, 2], ["01"]),
        (["a", "b"], [b"a"]),
        ([b"a", b"b"], ["a"]),
        ([0.1, 0.2], np.float32([0.1])),
        (np.float32([0.1, 0.2]), [0.1]),
        ([0.1, 0.2], [Decimal("0.10")]),
        (["2020-01-01 10:00:00", "never"], ["2020-01-01T10:00:00.000000"]),
        (["False", "maybe"], [False]),
        ([False, True], ["false"]),
        (["2024-01-31", "never"], [dt.date(2024, 1, 31)]),
        (pd.to_datetime(["2024-01-31", "2024-02-01"]), ["2024-01-31"]),
    ],
)
def test_a_label_in_another_dtype(labels, later):
    assert fitted(labels).transform(pd.DataFrame({"k": later})).tolist() == [[1, 0]]


@pytest.mark.parametrize(
    ("labels", "later", "message"),
    [
        (["01", "1"], [1], "could mean any of"),
        ([2**60, 2**60 + 1], [2.0**60], "could mean any of"),
        (["Oslo", "Lima"], ["OSLO"], "differs from 'Oslo' only in case"),
        (["Oslo", "Lima"], [" Oslo"], "differs from 'Oslo' only in case"),
        (["\u00e9", "b"], ["e\u0301"], "Unicode form"),
        (["EU", "NA"], [None], "where fit saw none but the label 'NA'"),
        (["a", "b"], [0], "holds numbers, but held text"),
    ],
)
def test_a_doubtful_label_is_named_and_gives_zeros(labels, later, message):
    features = fitted(labels)
    with pytest.warns(UserWarning, match=f"Column 'k'.*{message}"):
        assert not features.transform(pd.DataFrame({"k": later})).any()


def test_text_is_not_matched_through_its_number():
    assert not fitted(["01", "02"]).transform(pd.DataFrame({"k": ["1"]})).any()


def test_text_in_a_column_that_was_blank_is_unseen():
    features = OrthogonalFeatures(1).fit(pd.DataFrame({"k": [np.nan, np.nan]}))
    assert features.transform(pd.DataFrame({"k": ["a", None]})).tolist() == [[0, 0], [0, 1]]


def test_an_empty_text_is_a_gap_if_fit_saw_gaps():
    assert fitted(["a", None]).transform(pd.DataFrame({"k": [""]})).tolist() == [[0, 1]]


def test_booleans_that_became_text():
    features = OrthogonalFeatures(1).fit(pd.DataFrame({"k": [True, False, None]}))
    assert features.transform(pd.DataFrame({"k": ["True", None]})).tolist() == [[1, 0], [0, 1]]


def test_an_arrow_dictionary_of_intervals_is_refused_by_name():
    with pytest.raises(ValueError, match="Column 'k' has dtype"):
        OrthogonalFeatures().fit(pa.table(pd.DataFrame({"k": pd.cut(np.arange(9), 3)})))


def test_an_arrow_dictionary_of_booleans():
    table = pa.table({"k": pa.array([True, None, False]).dictionary_encode()})
    assert OrthogonalFeatures().fit_transform(table).tolist() == [[0, 1, 0], [0, 0, 1], [1, 0, 0]]


@pytest.mark.parametrize("name", ["decimal32", "decimal64", "decimal128", "decimal256"])
def test_arrow_decimals_are_numbers(name):
    if not hasattr(pa, name):
        pytest.skip(f"this pyarrow has no {name}")
    values = pa.array([Decimal("1.5"), None, Decimal("0.25")], getattr(pa, name)(5, 2))
    F = OrthogonalFeatures(1).fit_transform(pa.table({"x": values}))
    assert F.tolist() == [[1, 0], [0, 1], [-1, 0]]


def test_a_masked_array_of_objects():
    X = np.ma.array([[1, "a"], [9, "b"], [2, "z"]], object, mask=[[0, 0], [1, 0], [0, 1]])
    F = OrthogonalFeatures(1, categorical_features=[1]).fit_transform(X)
    assert F.tolist() == [[-1, 0, 1, 0, 0], [0, 1, 0, 1, 0], [1, 0, 0, 0, 1]]


@pytest.mark.parametrize("make", [np.asarray, pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("dtypes", [(np.float64, np.float32), (np.float32, np.float64)])
def test_float32_does_not_split_a_tie(rng, make, dtypes):
    X = rng.choice([0.1, 0.2, 0.3, 0.7], (500, 1))
    first, later = (make(X.astype(dtype)) for dtype in dtypes)
    features = OrthogonalFeatures(3).fit(first)
    assert_allclose(features.transform(later), features.transform(first), atol=1e-6)
    assert_allclose(features.transform(later[:1]), features.transform(first)[:1], atol=1e-6)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_integers_that_float64_merges_are_named(make):
    with pytest.warns(UserWarning, match="'n' has integers near"):
        OrthogonalFeatures().fit(make({"n": 2**60 + np.arange(9)}))
    assert OrthogonalFeatures().fit(make({"n": 2**56 * np.arange(9)})).n_output_features_ == 8


@pytest.mark.parametrize("labels", [[0, 1], [("a", "x"), ("a", "y")], [0.5, 1.5]])
def test_moved_columns_are_noticed_whatever_their_labels(rng, labels):
    frame = pd.DataFrame(rng.random((50, 2)), columns=pd.Index(labels))
    features = OrthogonalFeatures().fit(frame)
    assert_array_equal(features.transform(frame), features.transform(frame.to_numpy()))
    moved = frame.iloc[:, ::-1]
    for method in (features.transform, OrthogonalRegressor().fit(frame, rng.random(50)).predict):
        with pytest.raises(ValueError, match="order"):
            method(moved)
    with pytest.warns(UserWarning, match="order"):
        QuantileTransformer(n_quantiles=9).fit(frame).transform(moved)
