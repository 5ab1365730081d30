"""What the automatic models carry on beyond their training dates."""

import numpy as np
import pandas as pd
import pytest
from forecasts import forecast_cases, over_lasting_level
from numpy.testing import assert_allclose
from scipy import signal
from sklearn import clone
from sklearn.metrics import root_mean_squared_error as rmse

from orthofeat import OrthogonalClassifier, OrthogonalRegressor


def forecast_error(times, mean, noise, ahead, rng):
    X, y = pd.DataFrame({"t": times}), mean + rng.normal(0, noise, len(times))
    return rmse(
        mean[-ahead:], OrthogonalRegressor().fit(X[:-ahead], y[:-ahead]).predict(X[-ahead:])
    )


def busy_days(rng, n_rows, shift=0.0):
    """Many rows a day, whose noise is shared within each shop. One shop shifts at day 200."""
    day, shop = rng.integers(0, 360, n_rows), rng.integers(0, 3, n_rows)
    lasting = shift * (day > 200) * (shop == 0)
    y = lasting + rng.normal(size=(360, 3))[day, shop] + rng.normal(size=n_rows)
    times = pd.Timestamp("2013") + pd.to_timedelta(day + rng.random(n_rows), unit="D")
    return pd.DataFrame({"t": times, "shop": pd.Categorical(shop)}), y, lasting, day < 300


@pytest.mark.parametrize("case", [c for c in forecast_cases() if c.step != "hourly"], ids=str)
def test_a_forecast_is_near_the_level_that_lasts(case):
    assert over_lasting_level(case) <= case.limit


@pytest.mark.parametrize("shift", [0, 3])
def test_the_noise_of_days_passes_and_a_shift_carries_on(shift, rng):
    X, y, lasting, past = busy_days(rng, 30_000, shift)
    model = OrthogonalRegressor().fit(X[past], y[past])
    assert rmse(lasting[~past], model.predict(X[~past])) < 0.45
    assert rmse(y[past], model.predict(X[past])) < 1.15
    F = model.features_.transform(X)
    fixed = clone(model.features_).set_params(lookups=model.features_.lookups_)
    assert_allclose(fixed.fit(X[past]).transform(X), F, atol=1e-6)
    reused = OrthogonalRegressor(model.features_).fit(X[past], y[past])
    assert rmse(lasting[~past], reused.predict(X[~past])) < 0.5
    assert_allclose(F @ model.coef_ + model.intercept_, model.predict(X), atol=1e-9)


def test_the_level_changes_nothing_within_the_training_dates(rng):
    X, y, _, past = busy_days(rng, 8000, 3)
    features = OrthogonalRegressor().fit(X[past], y[past]).features_
    level, last = clone(features), clone(features).set_params(extrapolation="constant")
    within = [each.fit(X[past], y[past]).transform(X[past]) for each in (level, last)]
    assert_allclose(*within, atol=1e-9)
    assert not np.allclose(level.transform(X[~past]), last.transform(X[~past]))


def drifting(seed, n_days):
    y = signal.lfilter([1], [1, -0.96], np.random.default_rng(seed).normal(size=n_days))
    return pd.DataFrame({"t": pd.date_range("2019-03", periods=n_days)}), y


@pytest.mark.parametrize("n_days", [500, 750, 1100])
def test_drift_is_no_season(n_days):
    cycles = [
        OrthogonalRegressor().fit(*drifting(s, n_days)).features_.period["t"] for s in range(15)
    ]
    assert sum("year" in each for each in cycles) <= 1


def test_a_fixed_degree_leaves_out_a_cycle_that_does_not_recur():
    X, y = drifting(0, 750)
    features = OrthogonalRegressor(degree=5).fit(X, y).features_
    assert "year" not in features.period["t"]
    names = clone(features).fit(X, y).get_feature_names_out()
    assert names.tolist() == features.get_feature_names_out().tolist()


def test_a_classifier_forecasts_no_noise(rng):
    X, y, _, past = busy_days(rng, 10_000)
    model = OrthogonalClassifier().fit(X[past], np.digitize(y[past], [-0.6, 0.6]))
    assert np.abs(model.predict_proba(X[~past]) - 1 / 3).mean() < 0.06


def test_a_monotone_date_stays_monotone_and_a_linear_one_runs_on(rng):
    X = pd.DataFrame({"t": pd.date_range("2020", periods=400)})
    y = np.arange(300) / 100 + rng.normal(0, 0.3, 300)
    rising = OrthogonalRegressor(monotonic_cst=[1]).fit(X[:300], y).predict(X)
    assert np.diff(rising).min() > -1e-9
    linear = OrthogonalRegressor(extrapolation="linear").fit(X[:300], y).predict(X)
    assert linear[-7:].mean() == pytest.approx(3.96, abs=0.2)


@pytest.mark.parametrize("stamps", ["MS", "ME"])
def test_three_years_of_months_show_their_season(stamps, rng):
    times = pd.date_range("2015", periods=48, freq=stamps)
    mean = np.array([0, -8, 2, 6, 12, 9, 22, 20, 3, -2, 10, 35.0])[times.month - 1]
    assert forecast_error(times, mean, 2, 12, rng) < 3


def test_a_payday_is_found(rng):
    times = pd.date_range("2020", "2024")
    assert forecast_error(times, 10.0 * (times.day == 15), 2, 180, rng) < 0.6


def test_one_date_of_every_year_can_differ(rng):
    times = pd.date_range("2016", "2023-12-31")
    assert forecast_error(times, 50.0 * ((times.month == 7) & (times.day == 4)), 2, 365, rng) < 1.2


@pytest.mark.parametrize(("n_days", "n_shifted"), [(3650, 110), (1200, 30), (1200, 15), (300, 25)])
def test_a_recent_shift_carries_on(n_days, n_shifted, rng):
    mean = 10.0 * (np.arange(n_days + 50) >= n_days - n_shifted)
    assert forecast_error(pd.date_range("2015", periods=len(mean)), mean, 1, 50, rng) < 1.5


def test_a_last_wild_day_does_not(rng):
    mean = 8.0 * (np.arange(1050) == 999)
    assert forecast_error(pd.date_range("2015", periods=1050), mean, 1, 50, rng) < 0.2


@pytest.mark.parametrize("years", [(2015, 2016, 2018, 2019), (2015, 2017, 2019), (2017, 2019)])
@pytest.mark.parametrize("strays", [[], ["1970"]])
def test_years_without_rows_do_not_hide_a_season(years, strays, rng):
    times = pd.date_range("2015", "2020-12-31")
    times = pd.to_datetime(strays).append(times[times.year.isin([*years, 2020])])
    assert (
        forecast_error(times, 5 * np.sin(times.day_of_year.to_numpy() / 58.13), 1, 366, rng) < 0.5
    )


def test_a_level_beyond_the_range_cannot_be_monotone():
    model = OrthogonalRegressor(monotonic_cst=[1], extrapolation={"t": 0.5})
    with pytest.raises(ValueError, match="monotonic_cst names column 't', whose extrapolation"):
        model.fit(pd.DataFrame({"t": pd.date_range("2020", periods=99)}), np.arange(99))
