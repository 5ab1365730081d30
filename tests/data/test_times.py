import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from features.reference import names
from numpy.testing import assert_allclose, assert_array_equal

from orthofeat import OrthogonalFeatures

pytestmark = pytest.mark.filterwarnings("error")
SECONDS = pd.Series(np.append(np.random.default_rng(0).integers(-(10**9), 2 * 10**9, 200), np.nan))
DATES = pd.to_datetime(SECONDS, unit="s")
each_library = pytest.mark.parametrize(
    "convert",
    [lambda f: f, pl.from_pandas, pa.table, lambda f: f.astype(object)],
    ids=["pandas", "polars", "arrow", "objects"],
)


def features_of(X, **options):
    return OrthogonalFeatures(4, **options).fit_transform(X)


@each_library
@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
@pytest.mark.parametrize("zone", [None, "UTC", "Asia/Kathmandu"])
def test_dates_are_their_seconds(convert, unit, zone):
    dates = DATES if zone is None else DATES.dt.tz_localize("UTC").dt.tz_convert(zone)
    X = convert(pd.DataFrame({"t": dates.dt.as_unit(unit)}))
    assert_array_equal(features_of(X), features_of(SECONDS.to_frame()))


@each_library
@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_durations_are_their_seconds(convert, unit):
    X = convert(pd.DataFrame({"t": pd.to_timedelta(SECONDS, unit="s").dt.as_unit(unit)}))
    assert_array_equal(features_of(X), features_of(SECONDS.to_frame()))


@each_library
def test_times_of_day_are_their_seconds(convert):
    X = convert(pd.DataFrame({"t": DATES.dt.time.where(DATES.notna(), None)}))
    assert_array_equal(features_of(X), features_of((SECONDS % 86_400).to_frame()))


@pytest.mark.parametrize("form", ["%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%SZ", "%Y%m%dT%H%M%S+0000"])
def test_iso_text_is_a_date(form):
    X = pd.DataFrame({"t": DATES.dt.strftime(form)})
    assert_array_equal(features_of(X), features_of(SECONDS.to_frame()))


def test_period_declares_repeated_text_a_date():
    X = pd.DataFrame({"t": ["2024-01-03", "2024-01-01", "2024-01-02"] * 9})
    features = OrthogonalFeatures(1, period={"t": []}).fit(X)
    assert names(features) == ["P1(t)"]
    assert features.transform(X[:3]).ravel().tolist() == [1, -1, 0]


def test_nanoseconds_stay_apart():
    X = pd.DataFrame({"t": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(9), "ns")})
    assert_allclose(features_of(X), features_of(np.arange(9.0)[:, None]), atol=1e-12)


def test_dates_beyond_the_range_of_nanoseconds():
    X = pl.DataFrame({"t": [dt.date(1, 1, 1), dt.date(9999, 12, 31), dt.date(2000, 1, 1)]})
    assert features_of(X)[:, 0].tolist() == [-1, 1, 0]


def test_cycles_follow_the_clocks_of_the_zone_of_fit():
    dates = pd.Series(pd.date_range("2023-01-01", "2025-01-01", freq="7h", tz="America/New_York"))
    options = {
        "degree": {"t": 0, ("t", "day"): 3, ("t", "week"): 3},
        "period": {"t": ["day", "week"]},
    }
    features = OrthogonalFeatures(**options).fit(dates.to_frame("t"))
    expected = OrthogonalFeatures(**options).fit_transform(dates.dt.tz_localize(None).to_frame("t"))
    for zone in ("America/New_York", "UTC", "Asia/Tokyo"):
        assert_array_equal(features.transform(dates.dt.tz_convert(zone).to_frame("t")), expected)


@pytest.mark.parametrize(
    ("later", "message"),
    [
        (SECONDS, "has numbers, whose unit is unknown"),
        (DATES.dt.tz_localize("UTC"), "with a time zone, but fit saw dates"),
        (DATES - DATES[0], "holds durations, but fit saw dates"),
        (pd.Series(["01/02/2024"]), "to_datetime"),
    ],
)
def test_another_kind_of_value_is_refused(later, message):
    features = OrthogonalFeatures().fit(DATES.to_frame("t"))
    with pytest.raises(ValueError, match=f"'t'.*{message}"):
        features.transform(later.to_frame("t"))


def test_dates_in_place_of_numbers_are_refused():
    with pytest.raises(ValueError, match="'t' must hold numbers, but has dates"):
        OrthogonalFeatures().fit(SECONDS.to_frame("t")).transform(DATES.to_frame("t"))


@pytest.mark.parametrize("text", ["09:00-13:00", "09:00:00-13:00:00", "2020-01-02+05:00", "1:00AM"])
def test_what_only_resembles_iso_is_refused(text):
    with pytest.raises(ValueError, match="looks like dates"):
        OrthogonalFeatures().fit(pd.DataFrame({"t": [text]}))


@pytest.mark.parametrize("zone", ["UTC", "Asia/Tokyo"])
def test_an_offset_that_fit_did_not_see_is_named(zone):
    dates = pd.Series(pd.date_range("2021", periods=900, freq="7h", tz="Europe/Oslo"), name="t")
    features = OrthogonalFeatures(period={"t": "day"}).fit(dates[:200].astype(str).to_frame())
    assert features.transform(dates.astype(str).to_frame()).shape == (900, 24)
    with pytest.warns(UserWarning, match="'t' has the UTC offset"):
        features.transform(dates.dt.tz_convert(zone).astype(str).to_frame())
