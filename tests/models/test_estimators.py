import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from model_data import classification, mixed_frame, regression
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.utils.estimator_checks import parametrize_with_checks

from orthofeat import OrthogonalClassifier, OrthogonalFeatures, OrthogonalRegressor, Tensor


@parametrize_with_checks(
    [
        OrthogonalRegressor(),
        OrthogonalClassifier(),
        OrthogonalRegressor(OrthogonalFeatures(3)),
        OrthogonalClassifier(OrthogonalFeatures(3), alpha=1.0),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


def changed(values, value):
    values = np.array(values, dtype=type(value) if value is not None else object)
    values[3] = value
    return values


X, Y = regression(50)
LABELS = classification(2, 50)[1]


@pytest.mark.parametrize(
    ("settings", "data", "message"),
    [
        ({}, (X, changed(Y, np.nan)), "y contains NaN"),
        ({}, (X, changed(Y, np.inf)), "y contains infinity"),
        ({}, (X, changed(Y, None)), "y contains NaN or missing"),
        ({}, (X, changed(Y, "a")), "y must hold numbers"),
        ({}, (X, np.ma.masked_greater(Y, 4)), "y contains masked"),
        ({}, (X, Y * 1e-200), "too little to square"),
        ({"cv": "loo"}, (X, Y), "cv must be an integer"),
        ({"cv": GroupKFold(2)}, (X, Y), "GroupKFold needs groups"),
        ({}, (X, Y[1:]), "X has 50 rows, but y has 49"),
        ({"l1_ratio": 1}, (X, X), "MultiOutputRegressor"),
        ({}, (X, Y, changed(Y, -1.0)), "negative"),
        ({}, (X, Y, 0 * Y), "non-zero weight"),
        ({"features": "auto"}, (changed(X, np.inf), Y), "'x0' contains infinity"),
        ({"loss": "poisson"}, (X, changed(Y, -1.0)), "never negative"),
        ({"alpha": [1, -1]}, (X, Y), "alpha must be a finite number"),
        ({"alpha": []}, (X, Y), "empty list"),
        ({"degree": [1, -1]}, (X, Y), "degree must be non-negative"),
        ({"cv": [([0, 1], [50])]}, (X, Y), "X has 50"),
    ],
)
def test_bad_input_names_its_cause_and_changes_nothing(settings, data, message):
    model = OrthogonalRegressor(OrthogonalFeatures(2)).fit(X[:, :2], Y)
    before = model.predict(X[:, :2])
    with pytest.raises(ValueError, match=message):
        model.set_params(**settings).fit(*data)
    assert_array_equal(model.predict(X[:, :2]), before)


@pytest.mark.parametrize(
    ("y", "weights", "message"),
    [
        (np.ones(50), None, "only one class"),
        (Y, None, "Unknown label type"),
        (pd.Series(["a", None] * 25, dtype="string"), None, "missing"),
    ],
)
def test_bad_classes(y, weights, message):
    with pytest.raises(ValueError, match=message):
        OrthogonalClassifier().fit(X, y, weights)


@pytest.mark.parametrize("dtype", [object, "category", "string", "boolean", "Int64"])
def test_pandas_labels(dtype):
    labels = LABELS if dtype in ("boolean", "Int64") else np.array(["no", "yes"])[LABELS]
    model = OrthogonalClassifier(OrthogonalFeatures(3), alpha=1.0)
    expected = model.fit(X, labels).predict(X)
    assert_array_equal(model.fit(X, pd.Series(labels).astype(dtype)).predict(X), expected)


@pytest.mark.parametrize("dtype", [int, bool])
def test_integers_and_booleans_held_as_objects_are_labels(dtype):
    labels = LABELS.astype(dtype)
    model = OrthogonalClassifier(OrthogonalFeatures(3), alpha=1.0)
    expected = model.fit(X, labels).predict(X)
    assert_array_equal(model.fit(X, labels.astype(object)).predict(X), expected, strict=True)


@pytest.mark.parametrize("settings", [{}, {"l1_ratio": 0.5}, {"l1_ratio": 1}, {"loss": "poisson"}])
@pytest.mark.parametrize("unit", [1e-130, 1e6, 1e135])
def test_the_grid_of_alphas_suits_any_unit_of_y(settings, unit):
    X, y = regression(200)
    model = OrthogonalRegressor(OrthogonalFeatures(4), cv=2, **settings)
    expected = model.fit(X, y).score(X, y)
    assert model.fit(X, y * unit).score(X, y * unit) == pytest.approx(expected, abs=0.01)
    results = model.cv_results_
    if not settings:  # two folds of one size
        gap = results["split0_test_score"] - results["split1_test_score"]
        assert_allclose(results["std_test_score"], abs(gap) / 2)


def test_a_large_offset_in_y_does_not_bring_in_the_log_link():
    assert OrthogonalRegressor().fit(X, Y + 1e12).loss_ == "squared_error"


def test_clip():
    model = OrthogonalRegressor(OrthogonalFeatures(1, mapping=None), clip=True).fit(X, X[:, 0])
    assert_allclose(model.predict([[1e9, 0, 0], [-1e9, 0, 0]]), [X[:, 0].max(), X[:, 0].min()])


def test_predict_skips_features_of_zero_weight_and_follows_edits():
    X, y = regression()
    calls = []
    features = OrthogonalFeatures(6, divisor={2: lambda x: calls.append(1) or np.ones_like(x)})
    model = OrthogonalRegressor(features, alpha=15, l1_ratio=1).fit(X, y)
    F = model.features_.transform(X)
    assert model.coef_[:12].any()
    assert not model.coef_[12:].any()
    calls.clear()
    assert_allclose(model.predict(X), F @ model.coef_ + model.intercept_)
    assert not calls
    model.coef_[-1] = 1
    assert_allclose(model.predict(X), F @ model.coef_ + model.intercept_)
    model.coef_ = model.coef_[:5]
    with pytest.raises(ValueError, match="coef_ has shape"):
        model.predict(X)


def test_term_importances_are_standard_deviations_of_the_terms():
    frame, y = mixed_frame(500)
    features = OrthogonalFeatures(4, interactions=[Tensor(["town", "income"], 3)])
    model = OrthogonalRegressor(features, alpha=1).fit(frame, y)
    effects, used = model.features_.transform(frame) * model.coef_, model.features_.degrees_ > 0
    assert len(model.term_importances_) == 6
    for name, importance in model.term_importances_.items():
        chosen = (used == frame.columns.isin(name.split(":"))).all(axis=1)
        assert importance == pytest.approx(effects[:, chosen].sum(axis=1).std())
    assert list(model.term_importances_.values()) == sorted(model.term_importances_.values())[::-1]


def test_grid_search_and_pickle():
    frame, y = mixed_frame(300)
    model = OrthogonalRegressor(OrthogonalFeatures())
    search = GridSearchCV(model, {"features__degree": [0, 5]}, cv=2, n_jobs=2).fit(frame, y)
    assert search.best_params_ == {"features__degree": 5}
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict(frame), search.predict(frame))


@pytest.mark.parametrize("verbose", [False, True])
def test_progress(capsys, verbose):
    OrthogonalClassifier(alpha=[1, 2], verbose=verbose).fit(X, LABELS)
    out, err = capsys.readouterr()
    assert not out
    assert "cross-validating: 100%" in err if verbose else not err


INTERRUPTED = """
import signal, numpy as np, orthofeat as of
X = np.random.default_rng(0).normal(size=(1_000_000, 8))
model = of.OrthogonalClassifier(of.OrthogonalFeatures(600))
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.alarm(1)
try:
    model.fit(X, X[:, 0] > X[:, 1])
except KeyboardInterrupt:
    print("interrupted", hasattr(model, "classes_"))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_ends_a_fit_of_hours_and_leaves_the_model_unfitted():
    output = subprocess.check_output([sys.executable, "-c", INTERRUPTED], text=True, timeout=120)
    assert output.strip() == "interrupted False"
