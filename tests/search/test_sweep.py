"""An automatic model against the GLM that it contains. `make battery` draws thousands more."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import root_mean_squared_error as rmse
from sweep import SWEEP_LIMIT, Problem, over_glm

from orthofeat import OrthogonalClassifier, OrthogonalRegressor


@pytest.mark.filterwarnings("ignore:The target .* holds nearly all")
@pytest.mark.parametrize("seed", range(60))
def test_random_problems(seed):
    assert over_glm(Problem.of(seed)) <= SWEEP_LIMIT


@pytest.mark.parametrize("seed", range(4))
def test_a_line_over_a_heavy_tail_is_fitted_to_the_noise(seed):
    rng = np.random.default_rng(seed)
    X = rng.pareto(0.9, (20_000, 1))
    model = OrthogonalRegressor().fit(X, 3 * X[:, 0] + rng.normal(size=len(X)))
    assert model.loss_ == "squared_error"
    assert rmse(3 * X[:, 0], model.predict(X)) < 0.1


@pytest.mark.parametrize("by_offset", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_a_tariff_on_few_cells_of_uneven_exposure(seed, by_offset):
    rng, cells = (
        np.random.default_rng(seed),
        np.array(list(itertools.product(range(5), range(3), range(4)))),
    )
    X, rate = (
        pd.DataFrame(cells).add_prefix("c").astype("category"),
        0.08 * 1.2 ** cells.sum(axis=1),
    )
    years = rng.lognormal(5, 1.6, len(X))
    claims, model = rng.poisson(rate * years), OrthogonalRegressor(loss="poisson")
    if by_offset:
        ours = model.fit(X, claims, offset=np.log(years)).predict(X, offset=0)
    else:
        ours = model.fit(X, claims / years, years).predict(X)
    dummies, peer = (
        pd.get_dummies(X, dtype=float),
        PoissonRegressor(alpha=1e-7, solver="newton-cholesky"),
    )
    plain = peer.fit(dummies, claims / years, years).predict(dummies)
    assert rmse(np.log(rate), np.log(ours)) < 1.5 * rmse(np.log(rate), np.log(plain))


@pytest.mark.parametrize("loss", ["gamma", "poisson", "squared_error"])
def test_a_heavy_row_does_not_shape_the_steps_and_directions(loss, rng):
    X = rng.normal(size=(3000, 6))
    mean = np.exp(np.tanh(X.sum(axis=1)) + (X[:, 0] > 0.5))
    y, weights = rng.gamma(5, mean[:1500] / 5), np.r_[0, 1e8, np.ones(1498)]
    model = OrthogonalRegressor(loss=loss).fit(X[:1500], y, weights)
    assert rmse(mean[1500:], model.predict(X[1500:])) < 0.4 * mean.std()


@pytest.mark.parametrize("n_labels", [30, 300])
@pytest.mark.parametrize("has_number", [False, True])
def test_a_target_that_is_a_function_of_a_label_is_learnt(n_labels, has_number, rng):
    """All rows of a label are equal, so they look like copies of one row."""
    label, (prices, sizes) = rng.integers(n_labels, size=4000), rng.lognormal(size=(2, n_labels))
    X = pd.DataFrame({"product": pd.Categorical(label), "size": sizes[label] * has_number})
    assert OrthogonalRegressor().fit(X, prices[label]).score(X, prices[label]) > 0.999
    assert OrthogonalClassifier().fit(X, prices[label] > 1).score(X, prices[label] > 1) == 1


def test_the_score_of_copies_with_a_name_is_for_new_names(rng):
    x = rng.normal(size=400)
    X, y = pd.DataFrame({"id": pd.Categorical(range(400)), "x": x}), x + rng.normal(size=400)
    rows = np.arange(400).repeat(3)
    model = OrthogonalRegressor().fit(X.iloc[rows], y[rows])
    assert -model.cv_results_["mean_test_score"][0] == pytest.approx(1, abs=0.25)
    assert rmse(x, model.predict(X.assign(id=pd.Categorical(range(400, 800))))) < 0.2


@pytest.mark.parametrize("n_labels", [250, 270, 1000])
def test_many_labels_with_little_noise_are_fitted_as_by_least_squares(n_labels, rng):
    label = rng.integers(n_labels, size=7 * n_labels)
    X = pd.DataFrame({"shop": pd.Categorical(label), "x": rng.normal(size=len(label))})
    mean = rng.normal(size=n_labels)[label] + X["x"]
    model = OrthogonalRegressor().fit(X, mean + rng.normal(0, 1e-3, len(X)))
    assert rmse(mean, model.predict(X)) < 1e-3


@pytest.mark.parametrize("seed", [366, 1985, 2684, 2780])
def test_problems_whose_weights_are_uneven_precisions(seed):
    """The first three have few rows for each label. In the last, light rows suggest a step."""
    assert over_glm(Problem.of(seed)) <= SWEEP_LIMIT


def test_a_few_copies_do_not_make_an_identifier_worth_learning(rng):
    X = pd.DataFrame({"id": pd.Categorical(range(1000)), "x": rng.normal(size=1000)})
    y, rows = X["x"].to_numpy() + rng.normal(size=1000), np.r_[:1000, :10]
    assert rmse(X["x"], OrthogonalRegressor().fit(X.iloc[rows], y[rows]).predict(X)) < 0.2
