"""The parameter `lookups`, against a Python dict."""

import bisect
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import orthofeat as of

RUSH = {
    "columns": {"shop": {"labels": ["a", "b"]}, "hour": {"edges": [6, 12]}},
    "entries": [[0, 0], [0, 1], [1, 2], [-1, 1], [1, -1]],
    "values": [0.1, 0.2, 0.3, 0.4, 0.5],
}
FRAME = pd.DataFrame(
    {
        "shop": ["a", "a", "a", "b", "b", None, "b", "c", None],
        "hour": [-50, 5.999, 6, 12, 11, 7, np.nan, 7, np.nan],
    }
)
EXPECTED = [0.1, 0.1, 0.2, 0.3, 0, 0.4, 0.5, 0, 0]


def only(table, **parameters):
    """Features whose only outputs are those of one lookup."""
    penalty = {None: None, "table": 1.0} | parameters.pop("penalty", {})
    return of.OrthogonalFeatures(lookups={"table": table}, penalty=penalty, **parameters)


def test_a_row_gets_the_value_of_its_entry_or_else_zero():
    features = only(RUSH).fit(FRAME)
    assert_array_equal(features.transform(FRAME)[:, 0], EXPECTED)
    assert features.get_feature_names_out().tolist() == ["table"]
    assert (features.kinds_.tolist(), features.degrees_.tolist()) == (["lookup"], [[1, 1]])
    assert features.transform(pd.DataFrame({"shop": ["new"], "hour": [7.0]})) == 0
    assert_array_equal(pickle.loads(pickle.dumps(features)).transform(FRAME)[:, 0], EXPECTED)
    assert_allclose(features.operator(FRAME) @ [2.0], 2 * np.array(EXPECTED))


def test_a_table_is_the_same_after_a_fit_on_other_rows():
    other = clone(only(RUSH, category_order={"shop": ["z", "b", ...]}))
    assert_array_equal(other.fit(FRAME[::-1]).transform(FRAME)[:, 0], EXPECTED)
    # Labels that a fit has not seen have no effect, as in its one-hot outputs.
    assert_array_equal(only(RUSH).fit(FRAME[:3]).transform(FRAME)[:4, 0], [0.1, 0.1, 0.2, 0])


def test_a_lookup_follows_the_other_outputs_and_takes_a_penalty():
    table = RUSH | {"values": np.outer(RUSH["values"], [1, -2, 3])}
    features = of.OrthogonalFeatures(2, lookups={"rush": table}, penalty={"rush": 4})
    F = features.fit_transform(FRAME)
    assert_array_equal(F[:, :-3], of.OrthogonalFeatures(2).fit_transform(FRAME))
    assert_allclose(F[:, -3:], np.outer(EXPECTED, [1, -2, 3]) / 2)
    assert features.get_feature_names_out()[-3:].tolist() == ["rush[0]", "rush[1]", "rush[2]"]
    assert_array_equal(features.select([-1, -3]).transform(FRAME), F[:, [-1, -3]])
    assert_array_equal(features.set_params(sparse_output=True).transform(FRAME).toarray(), F)


def test_distinct_values_match_in_either_precision():
    values = np.array([-1e30, -0.7, 0, 1e-30, 0.1, 3, 16_777_216])
    table = {"columns": {0: {"values": values}}, "entries": range(7), "values": np.arange(1, 8)}
    features = only(table).fit(values[:, None])
    for dtype in (np.float32, np.float64):
        assert_array_equal(features.transform(values[:, None].astype(dtype))[:, 0], range(1, 8))
    assert not features.transform([[-1e300], [0.10001], [2], [4], [16_777_217], [np.nan]]).any()


def test_keys_of_dates_and_their_cycles():
    times = pd.DataFrame({"t": pd.to_datetime(["2024-01-01 05:00", "2024-03-01 13:00"] * 2)})
    times.loc[2:, "t"] += pd.Timedelta(hours=8)
    february = pd.Timestamp("2024-02-01").timestamp()
    columns = {"t": {"edges": [february]}, ("t", "day"): {"edges": [12 * 3600]}}
    table = {"columns": columns, "entries": [[0, 0], [1, 1], [0, 1]], "values": [1, 2, 3]}
    features = only(table, period={"t": "day"})
    assert_array_equal(features.fit_transform(times)[:, 0], [1, 2, 3, 2])
    assert features.degrees_.tolist() == [[1]]


NUMBERS = st.floats(allow_nan=False, allow_infinity=False)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.sets(NUMBERS, max_size=6).map(sorted), min_size=1, max_size=4), st.integers(0))
def test_any_edges_give_what_bisection_and_a_dict_give(edges, seed):
    rng = np.random.default_rng(seed)
    with np.errstate(over="ignore"):
        near = [np.r_[e, np.nextafter(e, np.inf), np.nextafter(e, -np.inf), 0] for e in edges]
    X = np.column_stack([rng.choice([*x[np.isfinite(x)], np.nan], 200) for x in near])
    keys = [
        tuple(-1 if np.isnan(x) else bisect.bisect(e, x) for x, e in zip(row, edges, strict=True))
        for row in X
    ]
    known = {key: rng.normal() for key in keys[:100]}
    table = {
        "columns": {j: {"edges": each} for j, each in enumerate(edges)},
        "entries": list(known),
        "values": list(known.values()),
    }
    found = only(table).fit(np.eye(len(edges))).transform(X)
    assert_array_equal(found[:, 0], [known.get(key, 0) for key in keys])


def test_a_table_without_entries_gives_zeros():
    assert not only(RUSH | {"entries": [], "values": []}).fit_transform(FRAME).any()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"extra": 1}, "the keys 'columns', 'entries' and 'values'"),
        ({"columns": {}}, "1 to 4 columns"),
        ({"columns": {"town": {"labels": []}}}, "unknown column 'town'"),
        ({"columns": {"shop": {"edges": [1]}}}, "'shop'.*the one key 'labels'"),
        ({"columns": {"hour": {"labels": [1]}}}, "'hour'.*'edges' or 'values'"),
        ({"columns": {"shop": {"labels": "ab"}}}, "must be a list"),
        ({"columns": {"shop": {"labels": ["a", "a"]}}}, "'a' twice"),
        ({"columns": {"hour": {"edges": [2, 1]}}}, "increasing order"),
        ({"columns": {"hour": {"values": [np.nan]}}}, "finite numbers"),
        ({"values": [1, 2, 3, 4, np.inf]}, "a finite number"),
        ({"values": [1, 2]}, "2 rows"),
        ({"values": 1}, "not a valid table"),
        ({"entries": [[0.5, 0]] * 5}, "integers"),
        ({"entries": [[0, 3]] * 5}, r"\[0, 3\] is out of range"),
        ({"entries": [[-2, 0]] * 5}, "out of range"),
        ({"entries": [[0, 0]] * 5}, "an entry twice"),
        ({"values": np.broadcast_to(0.0, 10**9)}, "limit of 10000000"),
    ],
)
def test_a_bad_table_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        only(RUSH | change).fit(FRAME)


def test_a_lookup_needs_a_new_name_and_has_no_polynomials():
    with pytest.raises(ValueError, match="lookups needs names that no column has"):
        of.OrthogonalFeatures(lookups={"hour": RUSH}).fit(FRAME)
    with pytest.raises(ValueError, match="names the lookup 'table'"):
        only(RUSH, interactions=[of.Tensor(["hour", "table"], 1)]).fit(FRAME)


def test_constraints_refuse_a_users_lookup_that_would_break_them():
    y, features = np.arange(9.0), only(RUSH, family="empirical")
    for constraint in ({"monotonic_cst": {"hour": 1}}, {"interaction_cst": "no_interactions"}):
        with pytest.raises(ValueError, match=next(iter(constraint))):
            of.OrthogonalRegressor(features, alpha=1, **constraint).fit(FRAME, y)
    alone = {"columns": {"hour": {"edges": [6]}}, "entries": [0], "values": [1]}
    with pytest.raises(ValueError, match="key of the lookup 'table'"):
        of.OrthogonalRegressor(only(alone, family="empirical"), monotonic_cst=[0, 1]).fit(FRAME, y)
