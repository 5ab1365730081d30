import numpy as np
import pandas as pd
import pytest
from features.reference import names
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from orthofeat import OrthogonalFeatures, OrthogonalRegressor, Tensor


@given(st.integers(1, 12), st.floats(1e-3, 1e6), st.integers(0, 99))
def test_orthonormal_periodic_and_continuous(degree, period, seed):
    rng = np.random.default_rng(seed)
    x, weights = rng.normal(0, 0.4, (1500, 1)) * period, rng.random(1500)
    features = OrthogonalFeatures(degree, period={0: period}).fit(x, sample_weight=weights)
    F = np.column_stack([np.ones(len(x)), features.transform(x)])
    assert_allclose(F.T * weights @ F / weights.sum(), np.eye(2 * degree + 1), atol=1e-9)
    assert_allclose(features.transform(x - 3 * period), F[:, 1:], atol=1e-9)
    before, after = features.transform(np.array([[1 - 1e-12], [1e-12]]) * period)
    assert_allclose(before, after, atol=1e-8)


def test_they_span_the_harmonics(isa):
    hours = pd.DataFrame({"hour": np.arange(240) % 24})
    features = OrthogonalFeatures(2, period={"hour": 24}).fit(hours)
    assert names(features) == ["C1(hour)", "C2(hour)", "C3(hour)", "C4(hour)"]
    assert features.kinds_.tolist() == ["periodic"] * 4
    assert features.degrees_.ravel().tolist() == [1, 1, 2, 2]
    angles = hours.to_numpy() * np.pi / 12 * [1, 2]
    waves, F = np.hstack([np.cos(angles), np.sin(angles)]), features.transform(hours)
    assert_allclose(F @ (F.T @ waves) / len(F), waves, atol=1e-12)


@pytest.mark.parametrize("count", [1, 2, 3, 7, 12])
def test_few_values_give_fewer_outputs(count):
    x = np.arange(5.0 * count)[:, None] / count
    assert OrthogonalFeatures(8, period={0: 1}).fit(x).n_output_features_ == count - 1


def test_a_date_has_the_same_phase_in_every_year():
    days = pd.DataFrame({"t": pd.date_range("2019", "2022")})
    features = OrthogonalFeatures(2, period={"t": "year"}).fit(days)
    assert names(features)[:3] == ["P1(t)", "P2(t)", "C1(t@year)"]
    later = pd.DataFrame({"t": pd.to_datetime(["1900-07-04", "2024-07-04", "2101-07-04"])})
    F = features.transform(later)[:, 2:]
    assert_allclose(F, F[[0, 0, 0]], atol=1e-12)


def test_cycles_interact_and_can_be_selected(rng):
    X = pd.DataFrame({"t": pd.date_range("2024", periods=500, freq="5h"), "x": rng.random(500)})
    tensor = Tensor([("t", "day"), "x"], 1)
    features = OrthogonalFeatures(1, period={"t": "day"}, interactions=[tensor]).fit(X)
    F = features.set_output(transform="pandas").transform(X)
    assert_allclose(F["C2(t@day) P1(x)"], F["C2(t@day)"] * F["P1(x)"])
    assert_array_equal(features.select([5, 1]).transform(X), F.iloc[:, [5, 1]])


@pytest.mark.parametrize(
    ("period", "message"),
    [
        ({"x": 0}, "must be a positive number"),
        ({"t": "decade"}, "must be a positive number"),
        ({"t": 24}, "must be a word such as 'day'"),
        ({"x": "day"}, "has numbers, whose unit is unknown"),
        ({"d": "year"}, "durations, which have no 'year'"),
        ({"z": 1}, "unknown column 'z'"),
    ],
)
def test_bad_periods(period, message):
    X = pd.DataFrame({"x": [1, 2], "t": pd.date_range("2024", periods=2)})
    with pytest.raises(ValueError, match=message):
        OrthogonalFeatures(period=period).fit(X.assign(d=X["t"].diff()))


def test_the_automatic_model_finds_cycles_and_continues_a_trend(rng):
    t = pd.date_range("2020", "2024", freq="7h")
    days = (t - t[0]) / pd.Timedelta("1D")
    truth = np.sin(2 * np.pi * days) + (t.day_of_week > 4) + np.cos(2 * np.pi * days / 365.25)
    truth = np.asarray(truth + days / 365)
    X, past = pd.DataFrame({"t": t.strftime("%Y-%m-%d %H:%M")}), t.year < 2023
    y = truth + rng.normal(0, 0.3, len(t))
    model = OrthogonalRegressor(extrapolation="linear").fit(X[past], y[past])
    assert model.features_.period == {"t": ["day", "week", "year"]}
    assert np.sqrt(np.mean((model.predict(X[~past]) - truth[~past]) ** 2)) < 0.15


def test_a_day_of_the_month_has_one_phase_in_every_month():
    days = pd.DataFrame({"t": pd.date_range("1899-11-01", "2101-03-31")})
    F = OrthogonalFeatures({("t", "month"): 15, None: 0}, period={"t": "month"}).fit_transform(days)
    assert F.shape[1] == 30
    assert (pd.DataFrame(F).groupby(days["t"].dt.day).nunique() == 1).all(axis=None)
    assert len(np.unique(F, axis=0)) == 31


def test_the_months_cycle_runs_on_into_the_next_month():
    hours = pd.DataFrame({"t": pd.date_range("2023", "2025", freq="h")})
    features = OrthogonalFeatures({("t", "month"): 1, None: 0}, period={"t": "month"}).fit(hours)
    starts = pd.date_range("2023-02", "2025", freq="MS")
    before, after = (pd.DataFrame({"t": starts + pd.Timedelta(seconds=s)}) for s in (-1, 0))
    assert_allclose(features.transform(before), features.transform(after), atol=1e-4)
