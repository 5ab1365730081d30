import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from features.reference import chained, names
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import OneHotEncoder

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
        0, family="legendre", interactions=[Tensor(["x", "k"], (1, 9))], category_order={"k": SIZES}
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
ISO_DATES = ["2024-01-31", "2024-01-31T10:00:00Z", "20240131T100000Z", "2024-01", "10:30"]
OTHER_DATES = [
    "1/31/24",
    "31.01.2024",
    "31 Jan 2024",
    "31JAN2024",
    "January 31st, 2024",
    "Wed, 31 Jan 2024 10:00:00",
    "2024-Jan-31",
    "01/2024",
    "2024Q1",
]


@pytest.mark.parametrize("text", NUMBERS)
def test_numbers_as_text_are_refused_with_the_odd_cell(text):
    for texts in ([text, "7", "n.a."] * 4, [text, "n.a.", *map(str, range(20))] * 10):
        with pytest.raises(ValueError, match=r"'price'.*looks like numbers, but 'n\.a\.' is not"):
            OrthogonalFeatures().fit(pd.DataFrame({"price": texts}))


def test_a_few_repeated_numerals_are_categories():
    with warnings.catch_warnings(action="error"):
        features = OrthogonalFeatures().fit(pd.DataFrame({"k": ["1", "2", "3+"] * 5}))
    assert features.categories_ == [["1", "2", "3+"]]
    with pytest.warns(UserWarning, match="'k' is one-hot encoded, but all its text looks like"):
        features.fit(pd.DataFrame({"k": list(map(str, range(20))) * 5}))
    assert features.n_output_features_ == 20


@pytest.mark.parametrize("text", OTHER_DATES)
def test_other_spellings_of_dates_are_never_guessed(text):
    frame = pd.DataFrame({"day": [text]})
    for features in (OrthogonalFeatures(), OrthogonalFeatures(period={"day": []})):
        with pytest.raises(ValueError, match=r"'day' .*to_datetime"):
            features.fit(frame)


@pytest.mark.parametrize("text", ISO_DATES + OTHER_DATES)
def test_repeated_dates_as_text_stay_categories(text):
    with pytest.warns(UserWarning, match="'day' holds text that looks like dates"):
        assert OrthogonalFeatures().fit(pd.DataFrame({"day": [text] * 5})).categories_ == [[text]]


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
def test_an_identifier_alone_is_refused_unless_declared(make):
    frame = make({"user": [f"u{i}" for i in range(50)]})
    with (
        pytest.warns(UserWarning, match="identifier"),
        pytest.raises(ValueError, match="separator"),
    ):
        OrthogonalFeatures().fit(frame)
    assert OrthogonalFeatures(categorical_features=["user"]).fit(frame).n_output_features_ == 50


@each_library
def test_an_identifier_keeps_its_common_labels(make):
    users = [f"u{i}" for i in range(50)]
    frame = make({"user": users + ["ten"] * 10 + ["nine"] * 9, "x": np.arange(69)})
    with pytest.warns(UserWarning, match="'user' looks like an identifier") as caught:
        F = (features := OrthogonalFeatures(1, handle_unknown="error")).fit_transform(frame)
    assert len(caught) == 1
    assert names(features) == ["user=ten", "P1(x)"]
    assert F[:, 0].tolist() == [0] * 50 + [1] * 10 + [0] * 9
    assert_array_equal(features.transform(frame), F)


@pytest.mark.parametrize("least", [None, 1, 7, 1000, 0.05])
@pytest.mark.parametrize("most", [None, 1, 4, 12, 13, 50])
def test_rare_labels_are_pooled_as_by_one_hot_encoder(rng, least, most):
    frame = pd.DataFrame({"k": np.array(list("abcdefghijkl"))[rng.zipf(1.5, 200) % 12]})
    options = {"min_frequency": least, "max_categories": most}
    theirs = OneHotEncoder(sparse_output=False, **options).fit(frame)
    ours = OrthogonalFeatures(**options).fit(frame)
    assert_array_equal(ours.transform(frame), theirs.transform(frame))
    (rare,) = getattr(theirs, "infrequent_categories_", [None])
    assert ours.infrequent_categories_ == [None if rare is None else rare.tolist()]


def test_handle_unknown():
    known, new = pd.DataFrame({"k": ["a", "b"]}), pd.DataFrame({"k": ["a", "c", None]})
    with warnings.catch_warnings(action="error"):
        expected = OrthogonalFeatures().fit(known).transform(new)
    with pytest.warns(UserWarning, match="'k' has the value 'c'"):
        F = OrthogonalFeatures(handle_unknown="warn").fit(known).transform(new)
    assert F.tolist() == expected.tolist() == [[1, 0], [0, 0], [0, 0]]
    with pytest.raises(ValueError, match="'k' has the value 'c'"):
        OrthogonalFeatures(handle_unknown="error").fit(known).transform(new)


@pytest.mark.parametrize("form", ["100-10-10{:02}", "1.{}.0", "10.0.0.{}", "+44 20 7946 00{:02}"])
def test_identifiers_made_of_digits(form):
    frame = pd.DataFrame({"k": [form.format(i) for i in range(50)], "x": range(50)})
    with pytest.warns(UserWarning, match="'k' looks like an identifier"):
        assert names(OrthogonalFeatures(1).fit(frame)) == ["P1(x)"]


def test_pooling_labels_that_never_repeat_warns():
    with pytest.warns(UserWarning, match="no label repeats"):
        OrthogonalFeatures(min_frequency=5).fit(
            pd.DataFrame({"a;b": [f"u;{i}" for i in range(50)]})
        )
