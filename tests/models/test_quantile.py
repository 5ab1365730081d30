"""loss="quantile", against true quantiles and against scikit-learn's exact solver."""

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from model_data import regression, shops
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import QuantileRegressor
from sklearn.metrics import mean_pinball_loss
from versions import needs_batches

from orthofeat import OrthogonalFeatures, OrthogonalRegressor
from orthofeat._glm.losses.pinball import Pinball

pytestmark = pytest.mark.filterwarnings("error")
FEATURES = {"auto": "auto", "own": OrthogonalFeatures(8, family="empirical")}
either = pytest.mark.parametrize("features", FEATURES.values(), ids=FEATURES)


def model(features="auto", level=0.5, **options):
    return OrthogonalRegressor(features, loss="quantile", quantile=level, **options)


def uneven(n_rows, rng, noise=stats.norm):
    """The noise grows tenfold along the second column."""
    X = rng.uniform(-1, 1, (n_rows, 3))
    centre, spread = np.sin(3 * X[:, 0]), 0.55 + 0.45 * X[:, 1]
    y = centre + spread * noise.rvs(size=n_rows, random_state=rng)
    return X, y, lambda level: centre + spread * noise.ppf(level)


@given(st.floats(0.01, 0.99), st.floats(-30, 30), st.floats(0.01, 3))
def test_the_loss_has_its_derivatives_and_stays_near_the_pinball_loss(level, error, radius):
    loss, y = Pinball(level, radius=radius), np.zeros(3)
    step = 1e-4 * loss.width
    eta = error + step * np.array([[-1], [0], [1]])
    values, slopes = loss.evaluate(eta, y)
    assert slopes[1, 0] == pytest.approx((values[2] - values[0]) / (2 * step), abs=1e-7)
    observed = loss.for_solving(None).curvature_at(eta, y)[1, 0]
    assert observed == pytest.approx((slopes[2, 0] - slopes[0, 0]) / (2 * step), abs=1e-3 / radius)
    exact = mean_pinball_loss([0], [error], alpha=level)
    assert loss.comparable_losses(eta, y)[1] == pytest.approx(exact)
    assert -1e-12 <= values[1] - exact <= loss.width * np.log(2) + 1e-12


@either
@pytest.mark.parametrize("level", [0.1, 0.5, 0.9])
@pytest.mark.parametrize("noise", [stats.norm, stats.cauchy, stats.expon], ids=lambda d: d.name)
def test_quiet_and_noisy_rows_are_covered_alike(features, level, noise, rng):
    fitted = model(features, level).fit(*uneven(10_000, rng, noise)[:2])
    X, y, _ = uneven(40_000, rng, noise)
    is_below, is_quiet = y < fitted.predict(X), X[:, 1] < 0
    assert_allclose([is_below[is_quiet].mean(), is_below[~is_quiet].mean()], level, atol=0.025)


@pytest.mark.parametrize("level", [0.05, 0.5, 0.8])
@pytest.mark.parametrize(("alpha", "l1_ratio"), [(0, 0), (20, 1)])
def test_it_nearly_reaches_the_exact_optimum(level, alpha, l1_ratio, rng):
    X, y, _ = uneven(3000, rng)
    ours = model(OrthogonalFeatures(4), level, alpha=alpha, l1_ratio=l1_ratio).fit(X, y)
    F = ours.features_.transform(X)
    exact = QuantileRegressor(quantile=level, alpha=alpha / len(y)).fit(F, y)

    def objective(m):
        loss = mean_pinball_loss(y, F @ m.coef_ + m.intercept_, alpha=level)
        return len(y) * loss + alpha * np.abs(m.coef_).sum()

    assert objective(ours) == pytest.approx(objective(exact), rel=2e-3)


@either
@pytest.mark.parametrize(
    ("unit", "shift"), [(1e-100, 0), (1e-9, 0), (1e9, 0), (1e100, 0), (1, 1e7)]
)
def test_any_unit_gives_the_same_model(features, unit, shift, rng):
    X, y, _ = uneven(1500, rng)
    expected = model(features, 0.8).fit(X, y).predict(X)
    scaled = model(features, 0.8).fit(X, y * unit + shift).predict(X)
    assert_allclose((scaled - shift) / unit, expected, atol=1e-3)


@either
@pytest.mark.parametrize("size", [1e3, 1e9, 1e15, 1e100])
def test_wild_targets_do_not_move_the_median(features, size, rng):
    X, y, truth = uneven(3000, rng)
    y[:90] = size * rng.choice([-1, 1], 90)
    assert np.std(model(features).fit(X, y).predict(X) - truth(0.5)) < 0.08


def test_the_warning_about_a_wild_target_names_this_loss():
    X, y = regression()
    y[7] = 1e5
    with pytest.warns(UserWarning, match="row 7.*loss='quantile'"):
        OrthogonalRegressor().fit(X, y)


@either
def test_weights_move_the_quantile(features, rng):
    X, y = rng.random((6000, 2)), rng.random(6000)
    fitted = model(features).fit(X, y, sample_weight=2 * y)  # whose median is the root of 1/2
    assert np.abs(fitted.predict(X) - 0.5**0.5).mean() < 0.015


def test_whole_weights_are_repeats_with_own_features(rng):
    X, y, _ = uneven(500, rng)
    counts, own = rng.integers(0, 4, 500), OrthogonalFeatures(4, mapping=None)
    weighted = model(own, 0.3, alpha=1).fit(X, y, counts)
    repeated = model(own, 0.3, alpha=1).fit(X.repeat(counts, 0), y.repeat(counts))
    assert_allclose(weighted.predict(X), repeated.predict(X), atol=1e-6)


@either
@pytest.mark.parametrize("level", [0.1, 0.9])
def test_a_monotone_quantile(features, level, rng):
    X, y, _ = uneven(4000, rng)
    fitted = model(features, level, monotonic_cst=[1, 0, 0]).fit(X, y)
    line = np.column_stack([np.linspace(-2, 2, 500), np.zeros((500, 2))])
    assert np.diff(fitted.predict(line)).min() > -1e-9
    assert np.mean(y < fitted.predict(X)) == pytest.approx(level, abs=0.01)


@either
def test_rows_in_parts_give_the_same_model(features, rng):
    X, y, _ = uneven(3000, rng)
    expected = model(features, 0.9).fit(X, y).predict(X)
    chunked = model(features, 0.9).fit(da.from_array(X, (900, 3)), da.from_array(y, 900))
    assert_allclose(chunked.predict(X), expected, atol=1e-5)


@needs_batches
@either
def test_a_stream_gives_the_same_model(features, rng):
    X, y, _ = uneven(3000, rng)
    expected = model(features, 0.9).fit(X, y).predict(X)
    frame = pl.DataFrame({"a": X[:, 0], "b": X[:, 1], "c": X[:, 2], "y": y})
    streamed = model(features, 0.9).fit(frame.lazy(), "y")
    assert_allclose(streamed.predict(frame.drop("y")), expected, atol=1e-5)


def test_lookups_and_explanations():
    fitted = model(level=0.9).fit(*shops(20_000)[:2])
    X, y, mean = shops(10_000, seed=1)
    prediction = fitted.predict(X)
    assert fitted.features_.lookups
    assert fitted.loss_ == "quantile"
    assert np.std(prediction - mean) < 0.2
    assert np.mean(y < prediction) == pytest.approx(0.9, abs=0.025)
    terms = pd.DataFrame(fitted.predict_terms(X)).sum(axis=1)
    assert_allclose(terms + fitted.term_baseline_, prediction, atol=1e-9)


@either
@pytest.mark.parametrize("level", [0.1, 0.5, 0.99])
@pytest.mark.parametrize("value", [0, 7, -1e12])
@pytest.mark.parametrize("n_rows", [5, 1500])
def test_a_constant_target(features, level, value, n_rows, rng):
    X = rng.random((n_rows, 2))
    fitted = model(features, level).fit(X, np.full(n_rows, value))
    assert_allclose(fitted.predict(X), value, rtol=1e-9, atol=1e-12)


@either
@pytest.mark.parametrize("level", [0.1, 0.5, 0.95])
def test_a_target_that_is_mostly_zero(features, level, rng):
    X = rng.random((4000, 3))
    chance = 0.1 + 0.2 * X[:, 0]
    y = rng.exponential(size=4000) * (rng.random(4000) < chance)
    truth = np.maximum(np.log(chance / (1 - level)), 0)
    error = np.abs(model(features, level).fit(X, y).predict(X) - truth).mean()
    assert error < (0.25 if level > 0.9 else 0.005)


@either
def test_a_target_without_noise(features, rng):
    X = rng.uniform(-1, 1, (2000, 2))
    y = X[:, 0] ** 2 - X[:, 1]
    assert np.abs(model(features, 0.9).fit(X, y).predict(X) - y).mean() < 0.01


def test_more_features_than_rows(rng):
    X, y, truth = uneven(150, rng)
    fitted = model(OrthogonalFeatures(100, smoothness=2)).fit(X, y)
    assert np.std(fitted.predict(X) - truth(0.5)) < 0.3


@pytest.mark.parametrize("level", [0, 1, -0.1, 50, np.nan, "median", None])
def test_a_level_must_lie_between_0_and_1(level):
    with pytest.raises(ValueError, match="'quantile' parameter"):
        model(level=level).fit(*regression())


def test_a_minority_of_large_targets_is_no_outlier(rng):
    is_large, x = rng.random(10_000) < 0.2, rng.random((10_000, 2))
    size = 2 + np.sin(6 * x[:, 0]) * x[:, 1] + 0.05 * rng.normal(size=10_000)
    X, y = np.column_stack([is_large, x]), rng.normal(size=10_000) + 1000 * is_large * size
    assert np.abs(model().fit(X[:5000], y[:5000]).predict(X[5000:]) - y[5000:]).mean() < 13


@pytest.mark.parametrize("level", [1e-5, 1e-9, 1 - 1e-12])
def test_a_level_beyond_the_rows_stays_near_them(level, rng):
    X, y, _ = uneven(1500, rng)
    prediction = model(level=level).fit(X, y).predict(X)
    assert np.mean(y < prediction) == pytest.approx(level, abs=0.01)
    assert np.abs(prediction).mean() < 2 * np.abs(y).max()
