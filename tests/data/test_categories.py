import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from features.reference import chained, names
from numpy.testing import assert_allclose, assert_array_equal

from orthofeat import OrthogonalFeatures, Tensor

each_library = pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
SIZES = ["small", "medium", "large"]


@each_library
def test_one_hot_with_gaps_and_unseen_categories(isa, make):
    features = OrthogonalFeatures().fit(make({"k": ["b", None, "a", "b"]}))
    assert names(features) == ["k=a", "k=b", "missing(k)"]
    assert features.categories_ == [["a", "b"]]
    F = features.transform(make({"k": ["b", "new", None, "a"]}))
    assert F.tolist() == [[0, 1, 0], [0, 0, 0], [0, 0, 1], [1, 0, 0]]
    assert features.transform(make({"k": [None]})).tolist() == [[0, 0, 1]]


@pytest.mark.parametrize("declared", [["k"], [1], [False, True], np.array([False, True])])
def test_declared_numbers(declared):
    frame = pd.DataFrame({"x": [1, 2, 3], "k": [10, 9, 10]})
    features = OrthogonalFeatures(1, categorical_features=declared)
    assert features.fit_transform(frame).tolist() == [[-1, 0, 1], [0, 1, 0], [1, 0, 1]]
    assert names(features) == ["P1(x)", "k=9", "k=10"]


def test_text_must_be_declared_in_arrays_and_beside_a_list():
    frame = pd.DataFrame({"x": [1, 2], "k": ["a", "b"]})
    with pytest.raises(ValueError, match=r"'x1' must hold numbers.*categorical_features"):
        OrthogonalFeatures().fit(frame.to_numpy())
    for declared in (None, ["x"]):
        with pytest.raises(ValueError, match="'k' must hold numbers"):
            OrthogonalFeatures(categorical_features=declared).fit(frame)
    features = OrthogonalFeatures(1, categorical_features=[1]).fit([[1, "a"], [2, "b"]])
    assert names(features) == ["P1(x0)", "x1=a", "x1=b"]


def arrow_dictionary(ordered):
    array = pa.DictionaryArray.from_arrays([2, 0, 1], SIZES, ordered=ordered)
    return pd.DataFrame({"k": pd.arrays.ArrowExtensionArray(array)})


@pytest.mark.parametrize(
    ("frame", "expected"),
    [
        (pd.DataFrame({"k": pd.Categorical(SIZES[::-1], [*SIZES, "unused"])}), SIZES),
        (pl.DataFrame({"k": pl.Series(SIZES[::-1], dtype=pl.Enum(SIZES))}), SIZES),
        (arrow_dictionary(ordered=True), SIZES),
        (arrow_dictionary(ordered=False), sorted(SIZES)),
        (pl.DataFrame({"k": pl.Series(SIZES, dtype=pl.Categorical)}), sorted(SIZES)),
        (pd.DataFrame({"k": ["b", 1, "a"]}), [1, "a", "b"]),
    ],
)
def test_default_order(frame, expected):
    assert OrthogonalFeatures().fit(frame).categories_ == [expected]


def test_categories_are_matched_by_value_and_not_by_code():
    features = OrthogonalFeatures().fit(pd.DataFrame({"k": pd.Categorical(SIZES, SIZES)}))
    F = features.transform(pd.DataFrame({"k": pd.Categorical(SIZES, SIZES[::-1])}))
    assert_array_equal(F, np.eye(3))


@pytest.mark.parametrize("later", [[2, 1], [2.0, 1.0], ["2", "1"]])
@pytest.mark.parametrize("first", [[1, 2, 3], ["1", "2", "3+"]])
def test_a_batch_read_with_another_dtype(first, later):
    features = OrthogonalFeatures(categorical_features=["k"]).fit(pd.DataFrame({"k": first}))
    assert features.transform(pd.DataFrame({"k": later})).tolist() == [[0, 1, 0], [1, 0, 0]]


@pytest.mark.parametrize("gap", [[], [None]])
@pytest.mark.parametrize("make", [lambda d: pd.DataFrame(d, dtype="Int64"), pl.DataFrame, pa.table])
def test_long_integer_codes_stay_distinct(make, gap):
    frame = make({"k": [2**60, 2**60 + 1, *gap]})
    features = OrthogonalFeatures(categorical_features=["k"]).fit(frame)
    assert features.categories_ == [[2**60, 2**60 + 1]]


def test_a_category_stands_for_its_rank_in_interactions(rng):
    ranks, x = rng.integers(0, 3, 50), rng.random(50)
    frame = pd.DataFrame({"k": np.array(SIZES)[ranks], "x": x})
    features = OrthogonalFeatures(
        0, interactions=[Tensor(["x", "k"], (1, 9))], category_order={"k": SIZES}
    ).fit(frame)
    assert names(features)[3:] == ["P1(x) P1(k)", "P1(x) P2(k)"]
    expected = chained(*[x[:, None]] * 2, 1) * chained(*[ranks[:, None]] * 2, 2)
    assert_allclose(features.transform(frame)[:, 3:], expected, atol=1e-13)
    assert not features.transform(pd.DataFrame({"k": ["new", None], "x": 0.9})).any()


def test_category_order_may_come_from_unique():
    frame = pd.DataFrame({"k": ["b", None, "a"]})
    features = OrthogonalFeatures(category_order={"k": frame["k"].unique()}).fit(frame)
    assert names(features) == ["k=b", "k=a", "missing(k)"]


@pytest.mark.parametrize(
    ("order", "message"),
    [(["a"], r"lacks \['b'\]"), (["a", "b", "a"], "twice"), ("ab", "list"), ({"a", "b"}, "list")],
)
def test_bad_category_order(order, message):
    with pytest.raises(ValueError, match=message):
        OrthogonalFeatures(category_order={"k": order}).fit(pd.DataFrame({"k": ["a", "b"]}))


NUMBERS = ["1,234", "1.234,5", " 12 ", "$1,200.50", "12%", "(300)", "1 234", "1e-3", "5-", "-inf"]
DATES = [
    "2024-01-31",
    "2024-01-31T10:00:00Z",
    "20240131T100000Z",
    "1/31/24",
    "31.01.2024",
    "31 Jan 2024",
    "31JAN2024",
    "January 31st, 2024",
    "Wed, 31 Jan 2024 10:00:00",
    "2024-Jan-31",
    "2024-01",
    "01/2024",
    "2024Q1",
    "10:30",
]


@pytest.mark.parametrize("text", NUMBERS)
def test_numbers_as_text_are_refused(text):
    with pytest.raises(ValueError, match=r"'price' holds text that looks like numbers.*Convert"):
        OrthogonalFeatures().fit(pd.DataFrame({"price": [text, "7", "n.a."] * 10}))


@pytest.mark.parametrize("text", DATES)
def test_dates_as_text_are_never_silent(text):
    with pytest.raises(ValueError, match=r"'day' holds text that looks like dates.*Convert"):
        OrthogonalFeatures().fit(pd.DataFrame({"day": [text]}))
    with pytest.warns(UserWarning, match="'day' holds text that looks like dates"):
        OrthogonalFeatures().fit(pd.DataFrame({"day": [text] * 5}))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("text", ["market 1", "decile 10", "May", "Monday", "18-25", "11th", "A1"])
def test_ordinary_labels_pass(text):
    assert OrthogonalFeatures().fit(pd.DataFrame({"k": [text] * 5})).categories_ == [[text]]


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ([f"{i}.5 kg" for i in range(12)], "numbers followed by 'kg'"),
        (["Oslo", "Oslo ", "Lima"], "several forms of 'Oslo'"),
    ],
)
def test_doubtful_labels_warn(texts, message):
    with pytest.warns(UserWarning, match=f"'k' is one-hot encoded.*{message}"):
        OrthogonalFeatures().fit(pd.DataFrame({"k": texts * 5}))


@each_library
def test_identifiers_are_refused_unless_declared(make):
    frame = make({"user": [f"u{i}" for i in range(50)]})
    with pytest.raises(ValueError, match=r"'user' looks like an identifier.*Drop it"):
        OrthogonalFeatures().fit(frame)
    assert OrthogonalFeatures(categorical_features=["user"]).fit(frame).n_output_features_ == 50


def test_very_many_repeating_labels_are_refused():
    with pytest.raises(ValueError, match="identifier"):
        OrthogonalFeatures().fit(pd.DataFrame({"user": [f"u{i}" for i in range(10_001)] * 3}))
