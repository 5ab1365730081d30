import numpy as np
import pytest
from model_data import classification, logistic_reference, regression
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, ShuffleSplit, StratifiedKFold, TimeSeriesSplit

from orthofeat import Hyperbolic, OrthogonalClassifier, OrthogonalFeatures, OrthogonalRegressor
from orthofeat._features.matrix import FeatureMatrix
from orthofeat._glm.folds import ShuffledFolds
from orthofeat._glm.problem import Problem

RESAMPLED = [(np.random.default_rng(0).integers(0, 80, 100), np.arange(80, 120))]


@pytest.mark.parametrize("degrees", [[2, 0, 9], [3, 850]])
@pytest.mark.parametrize(
    "cv", [KFold(3), ShuffleSplit(2, random_state=0), TimeSeriesSplit(2), RESAMPLED], ids=type
)
def test_scores_are_those_of_refitting_ridge_on_each_fold(cv, degrees):
    X, y = regression(120)
    weights = np.random.default_rng(0).random(120)
    features = OrthogonalFeatures(interactions=[Hyperbolic(6)])
    model = OrthogonalRegressor(features, degree=degrees, alpha=[0.1, 30, 2], cv=cv)
    results = model.fit(X, y, weights).cv_results_
    assert len(results["params"]) == 3 * len(degrees)
    splits = cv if isinstance(cv, list) else list(cv.split(X))
    for i, params in enumerate(results["params"]):
        F = (
            clone(features)
            .set_params(degree=params["degree"])
            .fit_transform(X, sample_weight=weights)
        )
        errors = [
            (Ridge(params["alpha"]).fit(F[train], y[train], weights[train]).predict(F) - y) ** 2
            for train, _ in splits
        ]
        for side, name in enumerate(["train", "test"]):
            pooled = np.hstack(
                [[e[s[side]], weights[s[side]]] for e, s in zip(errors, splits, strict=True)]
            )
            expected = -np.average(pooled[0], weights=pooled[1])
            assert results[f"mean_{name}_score"][i] == pytest.approx(expected, rel=1e-6)
    best = results["params"][np.argmax(results["mean_test_score"])]
    assert {"alpha": model.alpha_, "degree": model.degree_} == best
    direct = OrthogonalRegressor(features, **best).fit(X, y, weights)
    assert_allclose(model.coef_, direct.coef_, atol=1e-9)
    assert_array_equal(model.features_.transform(X), direct.features_.transform(X))
    assert model.features_.degree == model.degree_


@pytest.mark.parametrize("n_classes", [2, 3])
def test_classifier_scores(n_classes):
    X, y = classification(n_classes, 300)
    model = OrthogonalClassifier(OrthogonalFeatures(5), alpha=[1, 10], cv=StratifiedKFold(2))
    F = model.fit(X, y).features_.transform(X)
    train, test = next(StratifiedKFold(2).split(X, y))
    for i, alpha in enumerate([1, 10]):
        probabilities = logistic_reference(F[train], y[train], alpha).predict_proba(F)
        for name, rows in [("train", train), ("test", test)]:
            expected = -log_loss(y[rows], probabilities[rows])
            assert model.cv_results_[f"split0_{name}_score"][i] == pytest.approx(expected, abs=1e-3)


def test_squared_error_computes_each_rows_features_once(monkeypatch):
    X, y = regression(500)
    seen, original = [], FeatureMatrix.gram
    monkeypatch.setattr(
        FeatureMatrix, "gram", lambda self, *a: seen.append(self.shape[0]) or original(self, *a)
    )
    OrthogonalRegressor(OrthogonalFeatures(), degree=[2, 5, 9]).fit(X, y)
    assert seen == [100] * 5


@pytest.mark.parametrize("cv", [TimeSeriesSplit(5), KFold(5)], ids=type)
def test_a_splitter_takes_one_pass_or_at_most_one_for_each_split(monkeypatch, cv):
    X, y = regression()
    passes, moments = [], Problem.moments
    monkeypatch.setattr(Problem, "moments", lambda *a: passes.append(1) or moments(*a))
    model = OrthogonalRegressor(OrthogonalFeatures(), degree=[2, 5, 9], cv=cv)
    expected = model.fit(X, y).cv_results_["mean_test_score"], model.coef_
    assert len(passes) == 1
    monkeypatch.setattr("orthofeat._glm.least_squares.FOLD_BYTES", 0)
    assert_allclose(model.fit(X, y).cv_results_["mean_test_score"], expected[0])
    assert_allclose(model.coef_, expected[1])
    assert len(passes) == 1 + 5


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("scale", [1e-4, 1e4])
def test_the_automatic_grid_brackets_the_best_alpha_in_any_unit(scale, l1_ratio):
    X, y = regression(200)
    features = OrthogonalFeatures(30, penalty=scale)
    model = OrthogonalRegressor(features, l1_ratio=l1_ratio).fit(X, y)
    alphas = model.cv_results_["param_alpha"]
    assert alphas.min() < model.alpha_ < alphas.max()


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_the_automatic_grid_for_classes(l1_ratio):
    model = OrthogonalClassifier(OrthogonalFeatures(20), l1_ratio=l1_ratio).fit(*classification(2))
    alphas = model.cv_results_["param_alpha"]
    assert alphas.min() < model.alpha_ < alphas.max()


@pytest.mark.parametrize("count", [2, 5, 7])
def test_shuffled_folds_are_a_balanced_partition_however_rows_are_split(count):
    folds = ShuffledFolds(count, seed=3)
    held = np.array([folds.counts(k, True, np.arange(1003), None) for k in range(count)])
    assert_array_equal(held.sum(axis=0), 1)
    assert np.ptp(held.sum(axis=1)) <= 1
    assert 0.5 < held[0, ::count].mean() * count < 1.5  # no periodic pattern
    pieces = [
        folds.counts(1, False, np.arange(a, b), None)
        for a, b in [(0, 3), (3, 4), (4, 611), (611, 1003)]
    ]
    assert_array_equal(np.concatenate(pieces), ~held[1])


def test_folds_repeat_unless_seeded_otherwise():
    X, y = regression()
    scores = [
        OrthogonalRegressor(OrthogonalFeatures(), random_state=seed).fit(X, y).cv_results_
        for seed in (None, None, 1)
    ]
    assert_array_equal(scores[0]["mean_test_score"], scores[1]["mean_test_score"])
    assert (scores[0]["mean_test_score"] != scores[2]["mean_test_score"]).any()


def test_a_class_of_one_row_survives_being_held_out():
    X, y = classification(2, 60)
    y[0] = 2
    model = OrthogonalClassifier(OrthogonalFeatures(3)).fit(X, y)
    assert np.isfinite(model.cv_results_["mean_test_score"]).all()
    assert model.predict_proba(X).shape == (60, 3)
