"""Each test has data on which the search does badly without one of its mechanisms, by outcome.

Errors are against the true function, on new rows. A bound lies well between the outcomes with
and without the mechanism, so that it holds for any search that does the same job. Where the
mechanism can be switched off, the test also runs without it, and must then fail.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss

from orthofeat import OrthogonalClassifier, OrthogonalRegressor
from orthofeat._search import settings

NEW_ROWS = 2000


@pytest.fixture
def without(request, monkeypatch):
    monkeypatch.setattr(settings, "SETTINGS", replace(settings.SETTINGS, without=request.param))


def needs(mechanism):
    fails = pytest.mark.xfail(raises=AssertionError, strict=True)
    cases = [pytest.param((), id="with"), pytest.param((mechanism,), id="without", marks=fails)]
    both = pytest.mark.parametrize("without", cases, indirect=True)
    return lambda test: both(pytest.mark.usefixtures("without")(test))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def uniform(rng, n_rows, n_columns):
    """`n_rows` to fit, then the new rows."""
    return rng.uniform(-1, 1, (n_rows + NEW_ROWS, n_columns))


def fit(X, truth, noise):
    return OrthogonalRegressor().fit(X[:-NEW_ROWS], truth[:-NEW_ROWS] + noise)


def error(model, X, truth):
    return float(np.sqrt(np.mean((model.predict(X[-NEW_ROWS:]) - truth[-NEW_ROWS:]) ** 2)))


def n_interactions(model):
    return sum(":" in term for term in model.term_importances_)


@needs("ranking")
def test_categories_interact_in_the_order_of_their_effects(rng):
    # The slope is smooth in a shop's effect, and erratic in its label.
    shop = rng.integers(100, size=2000 + NEW_ROWS)
    effect = rng.permutation(np.linspace(-1, 1, 100))[shop]
    x = rng.uniform(-1, 1, len(shop))
    frame, truth = pd.DataFrame({"shop": pd.Categorical(shop), "x": x}), effect * (2 + x)
    assert error(fit(frame, truth, rng.normal(0, 0.2, 2000)), frame, truth) < 0.13


@needs("tensors")
def test_three_columns_interact(rng):
    X = uniform(rng, 1500, 6)
    truth = X[:, :2].prod(axis=1) + 3 * X[:, :3].prod(axis=1)
    assert error(fit(X, truth, rng.normal(0, 0.1, 1500)), X, truth) < 0.15


@needs("tensors")
def test_four_columns_interact(rng):
    X = uniform(rng, 1500, 6)
    truth = X[:, :2].prod(axis=1) + X[:, :3].prod(axis=1) + 3 * X[:, :4].prod(axis=1)
    assert error(fit(X, truth, rng.normal(0, 0.1, 1500)), X, truth) < 0.12


@needs("doubling")
def test_a_map_of_a_narrow_diagonal_strip_is_resolved(rng):
    # On the strip, products of the two coordinates are far from orthogonal, so each alone
    # promises little.
    along, across = uniform(rng, 2000, 2).T
    X = np.column_stack([along + 0.1 * across, along - 0.1 * across])
    truth = np.sin(6 * along) * np.cos(3 * across)
    assert error(fit(X, truth, rng.normal(0, 0.1, 2000)), X, truth) < 0.068


def test_the_link_is_not_chosen_for_fitting_the_training_rows(rng):
    # The truth is additive, but a log link can chase the largest values of a skewed target.
    losses = []
    for _ in range(5):
        X = rng.uniform(size=(200, 10))
        y = (1 + 5 * X[:, 0] + 5 * X[:, 1]) * rng.lognormal(size=200)
        losses.append(OrthogonalRegressor().fit(X, y).loss_)
    assert losses.count("squared_error") >= 3


@needs("degrees")
def test_a_wavy_column_gets_a_high_degree(rng):
    X = uniform(rng, 1000, 3)
    truth = np.sin(15 * X[:, 0]) + X[:, 1]
    assert error(fit(X, truth, rng.normal(0, 0.5, 1000)), X, truth) < 0.15


def test_each_column_gets_its_own_penalty(rng):
    # A penalty that is light enough for the first column lets the other five fit noise.
    codes = rng.integers(60, size=(600 + NEW_ROWS, 6))
    frame = pd.DataFrame(codes).add_prefix("c").astype("category")
    truth = rng.normal(0, 3, 60)[codes[:, 0]]
    assert error(fit(frame, truth, rng.normal(size=600)), frame, truth) < 0.7


def test_outliers_do_not_attract_interactions(rng):
    X = uniform(rng, 1000, 16)
    truth = 10 * X[:, 0] + 3 * X[:, 1] * X[:, 2]
    noise = rng.normal(0, 0.1, 1000)
    noise[:3] = rng.choice([-10, 10], 3)
    assert error(fit(X, truth, noise), X, truth) < 0.2


def test_twin_columns_do_not_repeat_an_interaction(rng):
    # Any one of sixteen pairs would do.
    X = np.repeat(uniform(rng, 1000, 2), 4, axis=1)
    truth = np.sin(3 * X[:, 0] * X[:, 4])
    model = fit(X, truth, rng.normal(0, 0.1, 1000))
    assert n_interactions(model) < 8
    assert error(model, X, truth) < 0.1


def test_noise_gets_hardly_any_interactions(rng):
    X = uniform(rng, 1000, 20)
    truth = np.zeros(len(X))
    model = fit(X, truth, rng.normal(size=1000))
    assert n_interactions(model) < 10
    assert error(model, X, truth) < 0.35


def test_the_few_useful_columns_of_a_wide_table_are_found(rng):
    # They come late, and one has no linear effect.
    X = uniform(rng, 150, 500)
    truth = X[:, 450] + 2 * X[:, 490] ** 2
    assert error(fit(X, truth, rng.normal(0, 0.3, 150)), X, truth) < 0.55


@needs("steps")
def test_thresholds_become_steps(rng):
    X = np.exp(2 * uniform(rng, 1500, 5))
    X[rng.random(X.shape) < 0.1] = np.nan
    truth = 2.0 * (X[:, 0] > 3) * (1 + (X[:, 1] < 0.5))
    model = fit(X, truth, rng.normal(0, 0.1, 1500))
    assert np.quantile(np.abs(model.predict(X[-NEW_ROWS:]) - truth[-NEW_ROWS:]), 0.95) < 0.15
    assert set(list(model.term_importances_)[:3]) == {"x0", "x1", "x0:x1"}
    assert_allclose(
        clone(model.features_).fit_transform(X[:1500]), model.features_.transform(X[:1500])
    )


@needs("steps")
def test_a_rule_of_thresholds_is_learnt_as_well_as_by_trees(rng):
    X = np.exp(2 * uniform(rng, 2000, 6))
    X[rng.random(X.shape) < 0.1] = np.nan
    y = (X[:, 0] > 3) & (X[:, 1] < 2) | (X[:, 2] < 0.2)
    ours, trees = (
        log_loss(y[2000:], model.fit(X[:2000], y[:2000]).predict_proba(X[2000:]))
        for model in (OrthogonalClassifier(), HistGradientBoostingClassifier())
    )
    assert ours < max(trees, 0.01)


@needs("direction")
def test_a_sum_that_levels_off_gets_a_direction(rng):
    X = uniform(rng, 3000, 12)
    truth = np.tanh(X.sum(axis=1))
    model = fit(X, truth, rng.normal(0, 0.1, 3000))
    assert error(model, X, truth) < 0.1
    assert_allclose(
        clone(model.features_).fit_transform(X[:3000]), model.features_.transform(X[:3000])
    )


@needs("links")
def test_a_target_that_levels_off_at_both_ends_is_predicted_between_them(rng):
    X = uniform(rng, 1500, 3)
    truth = 8 / (1 + np.exp(-6 * X.sum(axis=1))) - 3
    y = np.clip(truth + rng.normal(0, 0.01, len(X)), -3, 5)
    model = fit(X, y, 0)
    assert error(model, X, truth) < 0.05
    assert -3 <= model.predict(X).min() < model.predict(X).max() <= 5


@needs("tensors")
def test_three_columns_interact_although_no_two_do(rng):
    X = uniform(rng, 3000, 20)
    truth = 2 * X[:, 3] + 2 * X[:, 3] * X[:, 11] * X[:, 17]
    assert error(fit(X, truth, rng.normal(0, 0.3, 3000)), X, truth) < 0.12


@needs("steps")
def test_a_far_sentinel_does_not_hide_a_threshold(rng):
    X = uniform(rng, 2000, 2)
    X[:3, 0] = -999_999
    truth = 3 * (X[:, 0] > 0.37) + X[:, 1]
    assert error(fit(X, truth, rng.normal(0, 0.05, 2000)), X, truth) < 0.02


@needs("products")
def test_many_weak_interactions_are_caught_together(rng):
    X = uniform(rng, 700, 12)
    pairs = np.einsum("ni,ij,nj->n", X, np.triu(rng.normal(0, 0.12, (12, 12)), 1), X)
    truth = np.sin(2 * X).sum(axis=1) / 2 + pairs
    model = fit(X, truth, rng.normal(0, 0.5, 700))
    assert error(model, X, truth) < 0.9 * np.hypot(pairs.std(), 0.14)


@needs("lookups")
def test_the_cells_of_two_columns_get_their_own_effects(rng):
    codes = rng.integers(60, size=(20_000 + NEW_ROWS, 2))
    frame, truth = pd.DataFrame(codes).astype("category"), rng.normal(size=(60, 60))[tuple(codes.T)]
    assert error(fit(frame, truth, rng.normal(0, 0.3, 20_000)), frame, truth) < 0.3


@needs("leaps")
def test_a_median_leaps_to_a_few_far_rows(rng):
    X = uniform(rng, 4000, 3)
    truth = 200.0 * (X[:, 0] > 0.96)
    y = rng.poisson(truth + 0.1)[:-NEW_ROWS] - 3
    model = OrthogonalRegressor(loss="quantile").fit(X[:-NEW_ROWS], y)
    assert np.abs(model.predict(X) + 3 - truth)[-NEW_ROWS:].mean() < 1


@needs("variables")
def test_a_polynomial_of_the_values_is_fitted_almost_exactly(rng):
    X = uniform(rng, 400, 3)
    X[-NEW_ROWS:] *= 0.9
    truth = X[:, 0] ** 3 + X[:, 1] * X[:, 2] ** 2
    assert np.std((fit(X, truth, 0).predict(X) - truth)[-NEW_ROWS:]) < 1e-4
