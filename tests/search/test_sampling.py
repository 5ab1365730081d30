"""Tables that are longer than the search's sample, which these tests make small."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from sklearn.metrics import root_mean_squared_error as rmse

from orthofeat import OrthogonalClassifier, OrthogonalRegressor
from orthofeat._search import settings
from orthofeat._search.sampling import water_level

N_ROWS = 200_000


@pytest.fixture(autouse=True)
def _small_sample(monkeypatch):
    monkeypatch.setattr(settings, "SETTINGS", replace(settings.SETTINGS, sample_rows=10_000))


def test_predictions_follow_the_whole_training_range(rng):
    X = rng.lognormal(0, 1.5, (N_ROWS, 1))
    y = 2 * X[:, 0] + rng.normal(size=N_ROWS)
    assert rmse(y, OrthogonalRegressor().fit(X, y).predict(X)) < 1.02


@pytest.mark.parametrize("rare", [1.0, np.nan, "label"])
def test_a_few_striking_rows_count(rare, rng):
    rows, z = rng.choice(N_ROWS, 15, replace=False), rng.normal(size=N_ROWS)
    column = np.full(N_ROWS, "usual" if rare == "label" else 0.0)
    column[rows] = rare
    y = z + rng.normal(size=N_ROWS)
    y[rows] += 8
    frame = pd.DataFrame({"z": z, "rare": column})
    effects = OrthogonalRegressor().fit(frame, y).predict(frame.iloc[rows]) - z[rows]
    assert effects.mean() > 6


def test_all_events_of_a_rare_class_count(rng):
    """An even sample would hold about 25 events, which show no interaction."""
    X = rng.normal(size=(N_ROWS, 4))
    eta = -7 + 2 * np.tanh(2 * X[:, 1]) * np.tanh(2 * X[:, 2])
    chances = 1 / (1 + np.exp(-eta))
    model = OrthogonalClassifier().fit(X, rng.random(N_ROWS) < chances)
    assert np.average((model.decision_function(X) - eta) ** 2, weights=chances) < 0.2


def test_few_rows_with_weight_are_all_seen(rng):
    X, weights = rng.normal(size=(N_ROWS, 2)), np.arange(N_ROWS) % 500 == 0
    truth = np.sin(2 * X[:, 0])
    y = np.where(weights, truth + rng.normal(0, 0.1, N_ROWS), 50)
    assert rmse(truth, OrthogonalRegressor().fit(X, y, weights).predict(X)) < 0.1


@hypothesis_settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 1000), min_size=1, max_size=20), st.floats(1, 5000))
def test_strata_share_their_budget(counts, total):
    level = water_level(np.array(counts, float), total)
    assert np.minimum(counts, level).sum() == pytest.approx(min(total, sum(counts)))
