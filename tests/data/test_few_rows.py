"""A few rows are read as plain lists and many by their library, with the same result."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from orthofeat import Hyperbolic, OrthogonalFeatures, OrthogonalRegressor
from orthofeat._data import encoder

FRAME = pd.DataFrame(
    {
        "x": [0.5, np.nan, -3, 2.5] * 10,
        "count": [3, 1, 2**40, 7] * 10,
        "flag": [True, False] * 20,
        "maybe": pd.array([1, None, 4, 2] * 10, "Int64"),
        "small": np.arange(40, dtype="f4") / 3,
        "text": ["a", None, "b", "c", "b"] * 8,
        "kind": pd.Categorical([10, 20, None, 30] * 10),
    }
)
LIBRARIES = {
    "pandas": lambda frame: frame,
    "objects": lambda frame: frame.astype({"text": object} if "text" in frame else {}),
    "Arrow dtypes": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "polars": lambda frame: pl.from_pandas(frame.drop(columns="kind", errors="ignore")),
}


@pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)
@pytest.mark.parametrize(
    "columns", [list(FRAME), ["count", "x"], ["small", "text"], ["text"]], ids=str
)
def test_each_row_gives_what_it_gives_among_all(convert, columns):
    features = OrthogonalFeatures(3, interactions=[Hyperbolic(4)]).fit(convert(FRAME[columns][:30]))
    X = convert(FRAME.assign(text=FRAME["text"].where(FRAME.index < 35, "new"))[columns])
    X = (pl if isinstance(X, pl.DataFrame) else pd).concat([X] * 26)
    expected = features.transform(X)
    for rows in [*(slice(i, i + 1) for i in range(28, 40)), slice(5), slice(35), slice(99)]:
        assert_array_equal(features.transform(X[rows]), expected[rows], strict=True)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_few_rows_skip_the_general_readers(monkeypatch, library):
    X = LIBRARIES[library](FRAME)
    model = OrthogonalRegressor(OrthogonalFeatures(2), alpha=1).fit(X, np.arange(40))
    expected = model.predict(X)
    monkeypatch.setattr(encoder, "read_columns", None)
    assert [model.predict(X[i : i + 1])[0] for i in range(5)] == expected[:5].tolist()
    assert_array_equal(model.predict(X), expected)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda row: row[row.columns[::-1]], "same order"),
        (lambda row: row.assign(x="high"), "must hold numbers"),
        (lambda row: row.assign(x=np.inf), "infinity"),
        (lambda row: row.assign(x=1j), "not real numbers"),
    ],
)
def test_one_bad_row_gets_the_usual_error(change, words):
    with pytest.raises(ValueError, match=words):
        OrthogonalFeatures().fit(FRAME).transform(change(FRAME[:1]))


@pytest.mark.parametrize(
    "convert",
    [
        lambda f: f,
        lambda f: f.astype(object),
        pl.from_pandas,
        pa.table,
        lambda f: f.to_numpy(object),
    ],
)
def test_labels_are_matched_from_block_to_block(monkeypatch, convert):
    monkeypatch.setattr("orthofeat._data.cells._FACTORIZED_ROWS", 150)
    labels = np.array([None, *(f"k{i:03}" for i in range(300))])
    codes = np.sort(np.arange(1204) % 301)[::-1]
    X = convert(pd.DataFrame({"k": labels[codes]}))
    F = OrthogonalFeatures(categorical_features=[0]).fit_transform(X)
    assert_array_equal(F, np.eye(301)[codes - 1])


@pytest.mark.parametrize(
    "column",
    [
        pd.array([2**53 + 1, 0, 5], "int64[pyarrow]"),
        np.array([-128, 0, 5], "i1"),
        pd.Categorical([2**60 + 1, 2**60, 5]),
    ],
    ids=["large", "lowest", "identifiers"],
)
@pytest.mark.parametrize(
    "other",
    [pd.Categorical([0, 1, 0]), list("xyx"), pd.array([1, 2, 3], "float[pyarrow]")],
    ids=type,
)
def test_integers_are_not_cast_to_suit_their_neighbours(column, other):
    X = pd.DataFrame({"a": column, "b": other, "z": [0.1, 0.2, 0.3]})
    features = OrthogonalFeatures(2).fit(X)
    assert_array_equal(features.transform(X[:1]), features.transform(pd.concat([X] * 400))[:1])


@pytest.mark.skipif(int(pa.__version__.split(".")[0]) < 19, reason="cannot encode string views")
def test_string_views():
    X = pd.DataFrame({"s": pd.arrays.ArrowExtensionArray(pa.array(list("aba"), pa.string_view()))})
    assert OrthogonalFeatures().fit_transform(X).tolist() == [[1, 0], [0, 1], [1, 0]]
