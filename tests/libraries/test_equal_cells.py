"""Cells that Python or pandas take to be equal although they differ, and the ends of time."""

import datetime as dt
import io
import warnings
from fractions import Fraction
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from orthofeat import OrthogonalFeatures, OrthogonalRegressor
from orthofeat._data import zones
from orthofeat._data.times import Times

OSLO = ZoneInfo("Europe/Oslo")
OFFSETS = [dt.timezone(dt.timedelta(hours=hours)) for hours in (-5, 0, 9)]
START = dt.datetime(2024, 10, 26, 20, tzinfo=dt.UTC)
# Oslo's clocks show 2:00 and 2:30 twice that night.
NIGHT = [(START + dt.timedelta(minutes=30 * k)).astimezone(OSLO) for k in range(20)]
HOLDERS = {
    "pandas": lambda cells: pd.DataFrame({"t": pd.Series(cells, dtype=object)}),
    "polars": lambda cells: pl.DataFrame({"t": pl.Series(cells, dtype=pl.Object)}),
    "numpy": lambda cells: np.array(cells, object)[:, None],
}
SECONDS_IN = {"W": 604_800, "D": 86_400, "h": 3600, "m": 60, "s": 1}
SECONDS_IN |= {unit: Fraction(1, 1000**k) for k, unit in enumerate(["ms", "us", "ns", "ps"], 1)}


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
@pytest.mark.parametrize(
    "cells",
    [
        [instant.astimezone(zone) for instant in NIGHT for zone in OFFSETS],
        [pd.Timestamp(instant).tz_convert(zone) for instant in NIGHT for zone in OFFSETS],
        NIGHT,
        [dt.time(h + 5 * k, tzinfo=OFFSETS[k]) for h in range(12) for k in (0, 1)],
    ],
    ids=["offsets", "timestamps", "folds", "times of day"],
)
def test_times_that_compare_equal_are_read_as_their_text_is(hold, cells):
    text, features = [cell.isoformat() for cell in cells], OrthogonalFeatures(2, period={0: "day"})
    expected = features.fit_transform(HOLDERS["pandas"](text))
    assert_allclose(features.fit_transform(hold(cells)), expected, atol=1e-9)


def test_a_repeated_hour_holds_different_categories():
    arrow = pa.table({"t": pa.array(NIGHT).dictionary_encode()})
    for X in arrow, HOLDERS["pandas"](NIGHT), pd.DataFrame({"t": pd.Categorical(NIGHT)}):
        F = OrthogonalFeatures(categorical_features=[0]).fit_transform(X)
        assert_array_equal(F @ F.T, np.eye(len(NIGHT)))


def test_a_repeated_hour_is_told_apart_among_other_labels_and_in_a_given_order():
    X = HOLDERS["pandas"](["x", *NIGHT])
    for order in None, {"t": [*NIGHT[::-1], "x"]}:
        F = OrthogonalFeatures(1, categorical_features=[0], category_order=order).fit_transform(X)
        assert len(np.unique(F, axis=0)) == len(X)


def test_categories_of_times_warn_if_they_lose_nanoseconds():
    X = pd.DataFrame({"t": np.datetime64("2024", "ns") + np.arange(40) % 4})
    with pytest.warns(UserWarning, match="'t' has times less than a microsecond apart"):
        OrthogonalFeatures(categorical_features=["t"]).fit(X)


@pytest.mark.parametrize("dtype", [object, "string[python]"])
@pytest.mark.parametrize("labels", [["a\0b", "a\0c", "a"], ["caf\udce9", "th\udce9", "caf\udce8"]])
def test_text_does_not_end_at_a_nul_or_an_undecodable_byte(labels, dtype):
    F = OrthogonalFeatures().fit_transform(pd.DataFrame({"a": pd.Series(labels * 9, dtype=dtype)}))
    assert_array_equal(F[:3] @ F[:3].T, np.eye(3))


@given(st.integers(1 - 2**63, 2**63 - 1), st.sampled_from(list(SECONDS_IN)), st.sampled_from("Mm"))
@example(1 - 2**63, "ns", "M")
@example(1 - 2**63, "us", "m")
@example(2**63 - 1, "D", "M")
def test_every_time_has_its_seconds(count, unit, kind):
    times = Times.of_array(np.array([count, -(2**63)]).view(f"{kind}8[{unit}]"))
    assert_allclose(times.since(0), [float(count * SECONDS_IN[unit]), np.nan], 1e-15, 1e-15)


@pytest.mark.parametrize("dtype", [None, object])
def test_the_extremes_of_pandas_keep_their_order(dtype):
    ranges = pd.date_range("2020", periods=99), pd.timedelta_range("1h", periods=99)
    for values, kind in zip(ranges, (pd.Timestamp, pd.Timedelta), strict=True):
        features = OrthogonalFeatures(1).fit(pd.DataFrame({"t": values}))
        ends = pd.DataFrame({"t": pd.Series([kind.min, kind.max], dtype=dtype)})
        assert_array_equal(features.transform(ends), [[-1], [1]])


@pytest.mark.parametrize("convert", [pl.DataFrame.clone, pl.DataFrame.to_arrow])
def test_a_zone_is_looked_up_only_to_fit_its_cycles(convert, monkeypatch):
    X = convert(pl.DataFrame({"t": NIGHT}).select(pl.col("t").dt.convert_time_zone("Europe/Oslo")))
    features = OrthogonalFeatures(2, period={"t": "day"}).fit(X)
    expected = features.transform(X)
    zones._tabulate_cached.cache_clear()
    monkeypatch.setattr(zones, "ZoneInfo", lambda name: ZoneInfo("No/Where"))
    assert_array_equal(features.transform(X), expected)
    with pytest.raises(ValueError, match=r"'Europe/Oslo' is not in .* tzdata"):
        features.fit(X)


@pytest.mark.parametrize(
    ("marker", "shown"), [("n.a.", "'n.a.'"), ("?", r"'\?'"), (" ", "a blank")]
)
def test_a_stray_marker_among_a_few_numbers_is_named(marker, shown):
    text = "visits,b\n" + "".join(f"{cell},1\n" for cell in [*"0123" * 30, marker])
    with pytest.warns(UserWarning, match=f"'visits' is one-hot encoded, since it has {shown}"):
        OrthogonalFeatures(2).fit(pd.read_csv(io.StringIO(text)))
    with warnings.catch_warnings(action="error"):
        OrthogonalFeatures(2, categorical_features=["visits"]).fit(pd.read_csv(io.StringIO(text)))


def test_an_infinity_is_not_taken_for_the_stray_marker():
    X = pd.DataFrame({"visits": ["inf", *"0123" * 30, "inf", "?"]})
    with pytest.warns(UserWarning, match=r"since it has '\?'"):
        OrthogonalFeatures(2).fit(X)


@pytest.mark.parametrize("blank", ["", "  "])
def test_an_error_calls_a_blank_cell_blank(blank):
    numbers, text = (
        pd.DataFrame({"a": range(50)}),
        pd.DataFrame({"a": [*map(str, range(49)), blank]}),
    )
    labels = OrthogonalFeatures(handle_unknown="error").fit(pd.DataFrame({"a": [*"xy" * 9]}))
    for call in (
        lambda: OrthogonalFeatures().fit(text),
        lambda: OrthogonalFeatures().fit(numbers).transform(text[-1:]),
        lambda: labels.transform(text[-1:]),
        lambda: OrthogonalRegressor().fit(numbers, text["a"]),
        lambda: OrthogonalFeatures().fit(numbers, sample_weight=text["a"]),
    ):
        with pytest.raises(ValueError, match="a blank cell"):
            call()
