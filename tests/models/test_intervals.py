"""The level of a quantile on new rows: skewed targets, many labels, groups and later dates."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.base import clone
from sklearn.metrics import mean_pinball_loss
from sklearn.model_selection import TimeSeriesSplit

from orthofeat import OrthogonalFeatures, OrthogonalRegressor

pytestmark = pytest.mark.filterwarnings("error")
FEATURES = {"auto": "auto", "own": OrthogonalFeatures(3, mapping=None)}
either = pytest.mark.parametrize("features", FEATURES.values(), ids=FEATURES)


def model(level=0.5, features="auto", **options):
    return OrthogonalRegressor(features, loss="quantile", quantile=level, **options)


def interval(X, y, features="auto", groups=None, **options):
    return [model(level, features, **options).fit(X, y, groups=groups) for level in (0.1, 0.9)]


def coverage(models, X, y):
    low, high = (each.predict(X) for each in models)
    return np.mean((low <= y) & (y <= high))


@pytest.mark.parametrize("level", [0.5, 0.8])
@pytest.mark.parametrize("lowest", [0, 5, -3])
@pytest.mark.parametrize(("share", "busy"), [(0.07, 8), (0.02, 200)])
def test_busy_rows_among_many_ties_are_found(level, lowest, share, busy, rng):
    X = rng.random((4000, 3))
    fitted = model(level).fit(X, lowest + rng.poisson(np.where(X[:, 0] < share, busy, 0.1)))
    prediction = fitted.predict(X) - lowest
    assert prediction[X[:, 0] < 0.8 * share].mean() == pytest.approx(
        stats.poisson.ppf(level, busy), rel=0.12
    )
    assert np.abs(prediction[X[:, 0] > 2 * share]).mean() < 0.1


def test_the_median_of_rain_is_zero_on_dry_days_and_follows_the_wet_ones(rng):
    X = rng.random((12_000, 2))
    chance, scale = 1 / (1 + np.exp(7 - 10 * X[:, 0])), 2 + 10 * X[:, 1]
    y = rng.exponential(scale) * (rng.random(len(X)) < chance)
    truth, new = scale * np.maximum(np.log(2 * chance), 0), slice(4000, None)
    prediction = model().fit(X[:4000], y[:4000]).predict(X[new])
    assert np.mean(prediction[chance[new] < 0.2] == 0) > 0.95
    assert mean_pinball_loss(y[new], prediction) < 1.02 * mean_pinball_loss(y[new], truth[new])


@pytest.mark.parametrize("level", [0.1, 0.5, 0.9])
@pytest.mark.parametrize(("n_labels", "spread"), [(250, 1), (270, 1), (300, 2), (1200, 1)])
def test_many_labels_match_each_labels_own_quantile(n_labels, spread, level, rng):
    n = 20 * n_labels
    label = rng.integers(n_labels, size=n + 30_000)
    y = rng.lognormal(2, spread, n_labels)[label] * rng.gamma(4, 0.25, len(label))
    X = pd.DataFrame({"item": pd.Categorical(label), "x": rng.random(len(y))})
    guesses = (
        model(level).fit(X[:n], y[:n]).predict(X[n:]),
        pd.Series(y[:n]).groupby(label[:n]).quantile(level)[label[n:]],
    )
    ours, own = (mean_pinball_loss(y[n:], guess, alpha=level) for guess in guesses)
    assert ours < 1.08 * own


def test_only_a_target_that_is_never_negative_has_a_floor(rng):
    X = rng.normal(size=(3000, 3))
    y, new = np.exp(X @ [1, 0.8, 0.6] + 0.4 * rng.normal(size=3000)), rng.normal(size=(5000, 3))
    assert model(0.1).fit(X, y).predict(new).min() >= 0
    assert model(0.1).fit(X, y - 1).predict(new).min() < -0.5
    assert model(0.1).fit(X, y, offset=y + 1).predict(new, offset=0).max() < 0


@either
@pytest.mark.parametrize("n_rows", [150, 3000])
@pytest.mark.parametrize("noise", [1e-2, 1e-4, 1e-6, 1e-9])
def test_the_level_holds_at_any_noise(features, n_rows, noise, rng):
    X = rng.uniform(-1, 1, (n_rows + 5000, 2))
    y = X @ [1, 0.5] + rng.normal(0, noise, len(X))
    prediction = model(0.8, features).fit(X[:n_rows], y[:n_rows]).predict(X[n_rows:])
    assert np.mean(y[n_rows:] < prediction) == pytest.approx(0.8, abs=n_rows**-0.5 + 0.01)


@either
@pytest.mark.parametrize("offset", [1e12, -1e12])
def test_a_far_target_gives_the_same_model_in_as_few_steps(features, offset, rng):
    X = rng.uniform(-1, 1, (2000, 2))
    y = (X[:, 0] ** 2 + rng.normal(size=2000) + offset) - offset
    near, far = (model(0.8, features).fit(X, y + each) for each in (0, offset))
    assert_allclose(far.predict(X) - offset, near.predict(X), atol=1e-3)
    assert far.n_iter_ <= near.n_iter_ + 2


@either
def test_intervals_of_small_tables_cover_on_average(features, rng):
    X = rng.normal(size=(6000, 6))
    y = X @ np.linspace(1, 0.2, 6) + rng.normal(size=len(X))
    tables = (slice(start, start + 100) for start in range(0, 1200, 100))
    each = [coverage(interval(X[rows], y[rows], features), X[1200:], y[1200:]) for rows in tables]
    assert np.mean(each) == pytest.approx(0.8, abs=0.04)


def test_an_interval_allows_for_the_errors_of_many_lookups(rng):
    labels = rng.integers(600, size=(12_000, 3))
    X = pd.DataFrame(labels).add_prefix("key").astype("category")
    y = rng.normal(size=(600, 3))[labels, range(3)].sum(axis=1) + rng.normal(size=len(X))
    assert coverage(interval(X[:4000], y[:4000]), X[4000:], y[4000:]) == pytest.approx(
        0.8, abs=0.04
    )


@pytest.mark.parametrize(
    "features", ["auto", OrthogonalFeatures(3, handle_unknown="ignore")], ids=FEATURES
)
def test_an_interval_holds_for_new_groups(features, rng):
    site = np.arange(20_000) // 20
    X = pd.DataFrame({"x": rng.normal(size=len(site)), "site": pd.Categorical(site)})
    y, old = X["x"] + 2 * rng.normal(size=1000)[site] + rng.normal(size=len(site)), site < 200
    alpha = "auto" if features == "auto" else 0.1
    models = interval(X[old], y[old], features, site[old], alpha=alpha)
    assert coverage(models, X[~old], y[~old]) == pytest.approx(0.8, abs=0.07)


def hourly(rng, daily_noise, n_days=700):
    X = pd.DataFrame({"t": pd.date_range("2023", periods=24 * n_days, freq="h")})
    levels = rng.normal(0, daily_noise, n_days).repeat(24)
    return X, 5 * np.sin(X["t"].dt.hour * np.pi / 12) + levels + rng.normal(size=len(X))


@pytest.mark.parametrize("daily_noise", [0, 2])
def test_an_interval_holds_within_before_and_after_the_training_dates(daily_noise, rng):
    X, y = hourly(rng, daily_noise)
    day, is_drawn = X.index // 24, rng.random(len(X)) < 0.8
    is_within = (day >= 250) & (day < 450)
    models = interval(X[is_within & is_drawn], y[is_within & is_drawn])
    for rows, margin in (is_within & ~is_drawn, 0.05), (day < 250, 0.1), (day >= 450, 0.1):
        assert coverage(models, X[rows], y[rows]) == pytest.approx(0.8, abs=margin)


@pytest.mark.parametrize("options", [{"cv": TimeSeriesSplit()}, {"extrapolation": "linear"}])
def test_a_forecast_interval_with_other_options(options, rng):
    X, y = hourly(rng, 2, 300)
    models = interval(X[:4800], y[:4800], **options)
    assert coverage(models, X[4800:], y[4800:]) == pytest.approx(0.8, abs=0.1)


def test_the_margin_beyond_the_dates_is_part_of_the_linear_model(rng):
    X, y = hourly(rng, 2, 120)
    fitted = model(0.9).fit(X[:2400], y[:2400])
    prediction = pickle.loads(pickle.dumps(fitted)).predict(X)
    assert prediction[2400:].mean() > prediction[:2400].mean() + 0.5
    assert_allclose(fitted.features_.transform(X) @ fitted.coef_ + fitted.intercept_, prediction)
    assert_allclose(fitted.predict_terms(X).sum(axis=1) + fitted.term_baseline_, prediction)
    assert np.isfinite(fitted.effect("t")["upper"]).all()
    assert np.isfinite(clone(fitted.features_).fit_transform(X, y)).all()


@pytest.mark.parametrize("step", [4, 6])
def test_a_forecast_interval_holds_with_few_rows_a_day(step, rng):
    X, y = (each[::step] for each in hourly(rng, 2))
    cut = len(X) * 3 // 7
    assert coverage(interval(X[:cut], y[:cut]), X[cut:], y[cut:]) == pytest.approx(0.8, abs=0.1)


def test_neither_an_unrelated_date_nor_a_related_one_changes_the_margin(rng):
    X, y = hourly(rng, 2, 500)
    days = rng.integers(18_000, size=len(X))
    X = X.assign(born=pd.to_datetime(days, unit="D"), sent=X["t"] + pd.to_timedelta(days, "min"))
    y += days / 1500
    assert coverage(interval(X[:4800], y[:4800]), X[4800:], y[4800:]) == pytest.approx(0.8, abs=0.1)


@either
def test_a_few_held_out_rows_do_not_set_the_level(features, rng):
    X = rng.normal(size=(6000, 2))
    y, splitter = X[:, 0] + rng.normal(size=6000), TimeSeriesSplit(3, test_size=1)
    prediction = model(0.9, features, cv=splitter).fit(X[:1000], y[:1000]).predict(X[1000:])
    assert np.mean(y[1000:] < prediction) == pytest.approx(0.9, abs=0.04)


def test_folds_by_date_leave_the_level_within_the_dates_alone(rng):
    X = pd.DataFrame({"t": pd.date_range("2020", periods=1000)})
    y = np.arange(1000) / 50 + rng.normal(size=1000)
    prediction = model(cv=TimeSeriesSplit()).fit(X, y).predict(X)
    assert np.mean(y < prediction) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("seed", range(8))
def test_a_row_far_out_in_a_heavy_tail_does_not_move_the_level(seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.poisson(2, 400), rng.lognormal(0, 2.5, 400)])
    line = (X / X.std(axis=0)).sum(axis=1)
    model = OrthogonalRegressor(loss="quantile", quantile=0.8)
    model.fit(X, line + rng.normal(0, 1e-3, 400))
    assert abs(np.median(model.predict(X) - line) - 0.84e-3) < 1e-3
