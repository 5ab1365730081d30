"""What an unattended search must not do. `make battery` runs many more such cases."""

import numpy as np
import pandas as pd
import pytest
from battery import LIMIT, cases, over_constant
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss, mean_squared_error

from orthofeat import OrthogonalClassifier, OrthogonalFeatures, OrthogonalRegressor


@pytest.mark.parametrize("case", cases([300], [0, 0.5])[::5] + cases([1000], [0])[::4], ids=str)
def test_never_much_worse_than_a_constant(case):
    assert over_constant(case) <= LIMIT


@pytest.mark.parametrize("loss", ["auto", "poisson"])
@pytest.mark.parametrize("seed", range(3))
def test_rare_counts_stay_near_their_mean(loss, seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(3000, 8)), rng.poisson(0.02, 1000)
    assert OrthogonalRegressor(loss=loss).fit(X[:1000], y).predict(X[1000:]).max() < 0.2


def test_only_the_automatic_model_has_a_floor(rng):
    X = rng.uniform(-1, 1, (500, 1))
    y = np.maximum(X[:, 0], 0) * rng.random(500)
    model = OrthogonalRegressor(degree=1).fit(X, y)
    assert model.predict(X).min() == 0
    assert -model.cv_results_["mean_train_score"] == pytest.approx(
        mean_squared_error(y, model.predict(X))
    )
    assert OrthogonalRegressor(degree=1, loss="squared_error").fit(X, y).predict(X).min() < 0
    assert OrthogonalRegressor(OrthogonalFeatures(1)).fit(X, y).predict(X).min() < 0


def test_a_value_seen_once_moves_a_score_little(rng):
    x = rng.normal(size=3000)
    y = rng.random(3000) < 1 / (1 + np.exp(3 - x))
    model = OrthogonalClassifier().fit(np.c_[x, np.arange(3000) == y.argmax()], y)
    assert np.diff(model.decision_function([[0, 0], [0, 1]])) < 1.5


def test_copies_and_the_unit_of_weights_change_nothing(rng):
    X = rng.random((200, 4))
    y, weights = np.sin(5 * X[:, 0]) + rng.normal(0, 0.5, 200), rng.integers(1, 4, 200)
    expected = OrthogonalRegressor().fit(X, y, weights).predict(X)
    rows = np.repeat(np.arange(200), 3 * weights)
    for data in ((X[rows], y[rows]), (X, y, 1000 * weights), (X, y, weights / 7)):
        assert_allclose(OrthogonalRegressor().fit(*data).predict(X), expected, atol=1e-6)


def test_rows_that_meet_by_chance_and_counts_of_cells_are_evidence(rng):
    X = rng.integers(0, 2, (50_000, 3))
    chance = 0.3 + 0.05 * X[:, 0]
    y = rng.random(len(X)) < chance
    cells, counts = np.unique(np.c_[X, y], axis=0, return_counts=True)
    for data in ((X, y), (cells[:, :3], cells[:, 3], counts)):
        assert (
            np.abs(OrthogonalClassifier().fit(*data).predict_proba(X)[:, 1] - chance).max() < 0.015
        )


def test_a_sum_of_chance_effects_is_no_direction(rng):
    X = pd.DataFrame(rng.integers(100, size=(1000, 6))).add_prefix("c").astype("category")
    assert OrthogonalRegressor().fit(X, rng.random(1000) < 0.02).features_.derived is None


@pytest.mark.parametrize(("n_rows", "n_columns"), [(200, 400), (400, 10), (1500, 5)])
@pytest.mark.parametrize("signal", [0, 2])
def test_the_test_score_is_honest(rng, n_rows, n_columns, signal):
    def claims_over_errors():
        X = rng.normal(size=(n_rows + 4000, n_columns))
        y = signal * (np.sin(2 * X[:, 0]) + X[:, 1] * (X[:, 2] > 0)) + rng.normal(size=len(X))
        (X, new), (y, truth) = np.split(X, [n_rows]), np.split(y, [n_rows])
        models = OrthogonalRegressor().fit(X, y), OrthogonalClassifier().fit(X, y > 0)
        errors = [
            mean_squared_error(truth, models[0].predict(new)),
            log_loss(truth > 0, models[1].predict_proba(new)),
        ]
        return np.divide([-model.cv_results_["mean_test_score"].max() for model in models], errors)

    ratios = np.mean([claims_over_errors() for _ in range(3)], axis=0)
    assert_allclose(ratios, 1, rtol=4 / n_rows**0.5)
