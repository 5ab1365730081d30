"""What an unattended search must not do. `make battery` runs many more such cases."""

import numpy as np
import pandas as pd
import pytest
from battery import (
    LIMIT,
    UNEVEN_LIMIT,
    Case,
    cases,
    over_constant,
    over_equal_weights,
    uneven_cases,
)
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss, mean_squared_error

from orthofeat import OrthogonalClassifier, OrthogonalFeatures, OrthogonalRegressor


@pytest.mark.parametrize("case", cases([300], [0, 0.5])[::5] + cases([1000], [0])[::4], ids=str)
def test_never_much_worse_than_a_constant(case):
    assert over_constant(case) <= LIMIT


@pytest.mark.parametrize("case", uneven_cases([500])[::3] + uneven_cases([500])[1::4], ids=str)
def test_uneven_weights_cost_little(case):
    assert over_equal_weights(case) <= UNEVEN_LIMIT


def test_a_heavy_row_still_has_its_whole_weight(rng):
    X = rng.normal(size=(500, 3))
    y, weights = X[:, 0] + rng.normal(size=500), np.where(np.arange(500) == 7, 1e6, 1)
    model = OrthogonalRegressor().fit(X, y, weights)
    F = model.features_.transform(X)
    assert_allclose(model.predict(X), Ridge(model.alpha_).fit(F, y, weights).predict(F), atol=1e-6)
    assert model.predict(X[7:8]) == pytest.approx(y[7], abs=1e-3)


def test_weights_that_are_precisions_are_used(rng):
    X, sizes = rng.normal(size=(3000, 5)), np.ceil(1000 / np.arange(1, 1001))
    truth = np.sin(2 * X[:, 0]) + X[:, 1] + X[:, 2] * X[:, 3] / 2
    y = truth[:1000] + rng.normal(size=1000) / np.sqrt(4 * sizes)
    assert OrthogonalRegressor().fit(X[:1000], y, sizes).score(X[1000:], truth[1000:]) > 0.95


def test_a_wild_target_is_named(rng):
    X = rng.normal(size=(600, 3))
    y = X[:, 0] + rng.normal(size=600)
    y[432] = -400
    with pytest.warns(UserWarning, match="The target -400 in row 432"):
        OrthogonalRegressor().fit(X, y, np.arange(600) > 9)


def test_a_column_that_was_left_out_has_no_band(rng):
    X = rng.normal(size=(60, 400))
    model = OrthogonalRegressor().fit(X, 2 * X[:, 0] + rng.normal(size=60))
    absent = next(j for j in range(400) if f"x{j}" not in model.term_names_)
    assert np.isnan(model.effect(absent)["upper"]).all()
    assert (model.effect(0)["upper"] > model.effect(0)["lower"]).all()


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


@pytest.mark.filterwarnings("ignore:The target .* holds nearly all")
@pytest.mark.parametrize("table", ["copied rows", "noise categories"])
def test_outliers_that_share_a_cell_by_chance_get_no_lookup(table):
    assert over_constant(Case(table, "skewed", "auto", 10_000, 0.5)) <= LIMIT


def test_a_tied_value_that_decides_its_class_is_no_copy(rng):
    X = np.minimum(rng.exponential(size=(4000, 1)), 1)
    model = OrthogonalClassifier().fit(X, rng.random(4000) < X[:, 0] ** 2)
    assert_allclose(model.predict_proba([[0.3], [0.7]])[:, 1], [0.09, 0.49], atol=0.05)
