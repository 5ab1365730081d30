"""With groups or a splitter, terms and scores are for rows that are new in that sense."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import (
    GroupKFold,
    GroupShuffleSplit,
    LeaveOneGroupOut,
    LeaveOneOut,
    ShuffleSplit,
    TimeSeriesSplit,
)

from orthofeat import OrthogonalClassifier, OrthogonalRegressor

N_OLD = 80  # the sites of the training rows


def sites(seed):
    """Rows of 400 sites, whose own effects a model could tell from the sites' three columns."""
    rng, site = np.random.default_rng(seed), np.arange(400).repeat(30)
    X = pd.DataFrame(rng.normal(size=(400, 3))[site], columns=list("abc"))
    X = X.assign(x=rng.normal(size=len(X)), z=rng.normal(size=len(X)))
    mean = 0.6 * X["a"] + np.sin(2 * X["x"]) + X["x"] * X["z"] / 2
    return X, mean + rng.normal(size=400)[site] + rng.normal(0, 0.4, len(X)), mean, site


def claimed(model):
    return -model.cv_results_["mean_test_score"].max()


@pytest.mark.parametrize(
    "cv",
    [5, GroupKFold(4), LeaveOneGroupOut(), GroupShuffleSplit(5, random_state=0), "pairs"],
    ids=str,
)
def test_a_model_for_new_groups_keeps_only_what_carries_over(cv):
    ratios = []
    for seed in range(5):
        X, y, mean, site = sites(seed)
        old, groups = site < N_OLD, site[site < N_OLD]
        if cv == "pairs":
            pairs = list(GroupKFold(5).split(groups, groups=groups))
            model = OrthogonalRegressor(cv=pairs).fit(X[old], y[old])
        else:
            model = OrthogonalRegressor(cv=cv).fit(X[old], y[old], groups=groups)
        error = mean_squared_error(y[~old], model.predict(X[~old]))
        assert error < 1.2 * mean_squared_error(y[~old], mean[~old])
        ratios.append(claimed(model) / error)
    assert np.mean(ratios) == pytest.approx(1, abs=0.2)


def test_without_groups_the_old_sites_are_learnt():
    X, y, _, site = sites(0)
    assert claimed(OrthogonalRegressor().fit(X[site < N_OLD], y[site < N_OLD])) < 0.4


def test_a_classifier_for_new_groups():
    X, y, _, site = sites(0)
    X, old = X.assign(site=pd.Categorical(site)), site < N_OLD
    model = OrthogonalClassifier().fit(X[old], y[old] > 0, groups=site[old])
    error = log_loss(y[~old] > 0, model.predict_proba(X[~old]))
    assert error < 0.62
    assert claimed(model) == pytest.approx(error, rel=0.15)


def test_a_splitter_by_time_scores_forecasts(rng):
    day = np.arange(400).repeat(10)
    X = pd.DataFrame(
        {"t": pd.Timestamp("2021") + pd.to_timedelta(day, "D"), "x": rng.normal(size=4000)}
    )
    y = np.abs(X["x"]) + rng.normal(size=400)[day] + rng.normal(0, 0.3, 4000)
    model = OrthogonalRegressor(cv=TimeSeriesSplit(4)).fit(X[:3000], y[:3000])
    error = mean_squared_error(y[3000:], model.predict(X[3000:]))
    assert error < 1.15 * mean_squared_error(y[3000:], np.abs(X["x"][3000:]))
    assert claimed(model) == pytest.approx(1.09, rel=0.25)
    splits = [model.cv_results_[f"split{k}_test_score"][0] for k in range(4)]
    assert_allclose(-np.mean(splits), claimed(model))


@pytest.mark.parametrize("cv", [LeaveOneOut(), ShuffleSplit(1), ShuffleSplit(30)], ids=str)
def test_splitters_of_random_rows_change_little(cv, rng):
    X = rng.uniform(-1, 1, (2400, 3))
    mean = np.sin(3 * X[:, 0]) + X[:, 1] * X[:, 2]
    cv.random_state = 0
    model = OrthogonalRegressor(cv=cv).fit(X[:400], mean[:400] + rng.normal(0, 0.2, 400))
    assert mean_squared_error(mean[400:], model.predict(X[400:])) < 0.01


def test_a_generator_of_splits_serves_the_search_and_the_candidates(rng):
    X = rng.normal(size=(300, 2))
    model = OrthogonalRegressor(degree=[1, 5], cv=TimeSeriesSplit(3).split(X))
    assert model.fit(X, np.sin(2 * X[:, 0]) + rng.normal(0, 0.1, 300)).degree_ == 5


def test_few_groups_do_not_lend_their_levels_to_columns_of_noise():
    claims, errors, best = [], [], []
    for seed in range(10):
        rng, site = np.random.default_rng(seed), np.arange(300).repeat(60)
        X = np.c_[rng.normal(size=(300, 4))[site], rng.normal(size=len(site))]
        y, old = (
            np.sin(2 * X[:, 4]) + rng.normal(size=300)[site] + rng.normal(0, 0.4, len(site)),
            site < 10,
        )
        model = OrthogonalRegressor().fit(X[old], y[old], groups=site[old])
        claims.append(claimed(model))
        errors.append(mean_squared_error(y[~old], model.predict(X[~old])))
        best.append(mean_squared_error(y[~old], np.sin(2 * X[~old, 4]) + y[old].mean()))
    assert np.mean(errors) < 1.2 * np.mean(best)
    assert np.mean(claims) == pytest.approx(np.mean(errors), rel=0.25)
