"""On a long table a sample guides the solver, and folds start from the fit to all rows."""

import numpy as np
import pandas as pd
import pytest
from model_data import classification, logistic_reference, regression
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import TweedieRegressor
from sklearn.model_selection import KFold

from orthofeat import OrthogonalClassifier, OrthogonalFeatures, OrthogonalRegressor
from orthofeat._data.rows import Part
from orthofeat._glm.folds import ListedFolds, ShuffledFolds
from orthofeat._glm.problem import Problem

N_ROWS = 25_000
FEATURES = OrthogonalFeatures(3)


@pytest.fixture
def rows_of_hessians(monkeypatch):
    """The number of rows behind each Hessian that is measured."""
    counts, measure = [], Problem.hessians

    def counted(problem, coef):
        counts.append(problem.rows.n_rows)
        return measure(problem, coef)

    monkeypatch.setattr(Problem, "hessians", counted)
    return counts


def without_a_sample(monkeypatch):
    monkeypatch.setattr("orthofeat._glm.iterative.guiding_sample", lambda problem: None)


def with_a_rare_flag():
    X, y = classification(2, N_ROWS)
    flag = np.isin(np.arange(N_ROWS), np.arange(6) * 1000 + 7)
    y[flag] = [1, 1, 1, 1, 0, 1]
    return pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "flag": pd.Categorical(flag)}), y


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_optimum_needs_no_hessian_of_all_rows(n_classes, weighted, rows_of_hessians, rng):
    X, y = classification(n_classes, N_ROWS)
    weights = rng.integers(1, 4, N_ROWS) / 2 if weighted else None
    model = OrthogonalClassifier(FEATURES, alpha=1).fit(X, y, weights)
    reference = logistic_reference(model.features_.transform(X), y, 1, sample_weight=weights)
    assert_allclose(model.coef_, reference.coef_, atol=1e-5)
    assert max(rows_of_hessians) < N_ROWS


@pytest.mark.parametrize("power", [1, 1.5, 2])
def test_losses_with_a_log_link(power, rng):
    X, y = regression(N_ROWS)
    y = rng.gamma(2, np.exp(y / 4))
    model = OrthogonalRegressor(FEATURES, alpha=1, loss="tweedie", power=power).fit(X, y)
    peer = TweedieRegressor(power=power, alpha=1 / N_ROWS, tol=1e-10, solver="newton-cholesky")
    assert_allclose(model.coef_, peer.fit(model.features_.transform(X), y).coef_, atol=1e-6)


@pytest.mark.parametrize(
    "options", [{"l1_ratio": 1, "alpha": 30}, {"monotonic_cst": [1, 0, -1], "alpha": 1}]
)
def test_an_l1_term_or_a_constraint_gives_the_same_fit(options, monkeypatch):
    X, y = classification(2, N_ROWS)
    model = OrthogonalClassifier(OrthogonalFeatures(3, family="empirical"), **options)
    guided = clone(model).fit(X, y).coef_
    without_a_sample(monkeypatch)
    assert_allclose(guided, model.fit(X, y).coef_, atol=1e-6)
    assert_array_equal(guided == 0, model.coef_ == 0)


def test_bands_from_a_sample_are_close_to_those_of_all_rows(monkeypatch):
    X, y = classification(2, N_ROWS)
    model = OrthogonalClassifier(FEATURES, alpha=1)
    sampled = model.fit(X, y).effect(0)
    without_a_sample(monkeypatch)
    exact = model.fit(X, y).effect(0)
    assert_allclose(sampled["upper"] - sampled["lower"], exact["upper"] - exact["lower"], rtol=0.05)


def test_a_rare_label_gets_its_optimum_and_its_band_from_all_rows(monkeypatch):
    X, y = with_a_rare_flag()
    model = OrthogonalClassifier(FEATURES, alpha=0.01)
    guided = clone(model).fit(X, y)
    reference = logistic_reference(guided.features_.transform(X), y, 0.01)
    assert_allclose(guided.coef_, reference.coef_, atol=1e-4)
    without_a_sample(monkeypatch)
    exact = model.fit(X, y).effect("flag")
    assert_allclose(guided.effect("flag")["upper"], exact["upper"], atol=1e-4)


@pytest.mark.parametrize("table", ["two classes", "three classes", "rare flag", "drift"])
def test_scores_agree_with_exact_ones_well_within_their_standard_error(table, monkeypatch):
    X, y = classification(3 if table == "three classes" else 2, N_ROWS)
    model = OrthogonalClassifier(FEATURES, alpha=[1e-3, 1, 100, 1e4], cv=4)
    if table == "rare flag":
        X, y = with_a_rare_flag()
    if table == "drift":  # each fold holds out its own range of a column
        order = X[:, 0].argsort()
        X, y, model = X[order], y[order], model.set_params(cv=KFold(4))
    quick = model.fit(X, y).cv_results_
    without_a_sample(monkeypatch)
    exact = model.fit(X, y).cv_results_
    for side in ("train", "test"):
        error = np.abs(quick[f"mean_{side}_score"] - exact[f"mean_{side}_score"])
        assert (error < 0.2 * exact[f"std_{side}_score"] / np.sqrt(3)).all()


@pytest.mark.parametrize(("start", "stop"), [(0, 23), (3, 4), (7, 19)])
@pytest.mark.parametrize("folds", [ShuffledFolds(5, 1), ListedFolds(KFold(3).split(range(23)), 23)])
def test_held_out_rows_do_not_depend_on_how_rows_are_split(folds, start, stop):
    whole, part = (
        folds.held_out_rows(Part(range(23))),
        folds.held_out_rows(Part(range(start, stop), start=start)),
    )
    assert_array_equal(np.sort(np.concatenate(whole)), np.arange(23))
    for rows, some in zip(whole, part, strict=True):
        assert_array_equal(rows[(rows >= start) & (rows < stop)], some + start)
