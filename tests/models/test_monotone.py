import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from model_data import classification, mixed_frame, regression
from numpy.testing import assert_allclose
from scipy import optimize, special
from sklearn.base import clone

from orthofeat import OrthogonalClassifier, OrthogonalFeatures, OrthogonalRegressor, Tensor


def empirical(degree=6, **options):
    return OrthogonalFeatures(degree, family="empirical", **options)


def assert_monotone(model, X, column, sign, rows=(0, 1, 2)):
    """At, between and far beyond the training values."""
    X = pd.DataFrame(X)
    seen = np.unique(X[column].dropna()).astype(float)
    span = np.ptp(seen) + 1
    beyond = np.linspace(seen[0] - 3 * span, seen[-1] + 3 * span, 400)
    x = np.unique([*seen, *(seen[1:] + seen[:-1]) / 2, *beyond])
    for row in rows:
        varied = X.iloc[[row] * len(x)].copy()
        varied[column] = x
        scores = getattr(model, "decision_function", model.predict)(varied)
        fall = np.maximum.accumulate(sign * scores) - sign * scores
        assert fall.max() <= 1e-10 * (1 + np.abs(scores).max())


@pytest.mark.parametrize("loss", ["squared_error", "poisson", "log_loss"])
def test_it_is_the_optimum_of_a_dense_solver(loss, rng):
    X, y = regression(300)
    X, weights = X.round(1), rng.random(300)
    options = {"alpha": 2, "monotonic_cst": [1, -1, 0]}
    if loss == "log_loss":
        y, model = 1.0 * (y > 3.4), OrthogonalClassifier(empirical(5), **options)
    else:
        model = OrthogonalRegressor(empirical(5), loss=loss, **options)
    features = model.fit(X, y, weights).features_
    F = np.column_stack([features.transform(X), np.ones(len(X))])
    grids = [np.outer(np.unique(X[:, j]), np.arange(3) == j) for j in (0, 1)]
    rises = [
        sign * np.diff(features.transform(g), axis=0)
        for sign, g in zip((1, -1), grids, strict=True)
    ]
    A = np.pad(np.vstack(rises), ((0, 0), (0, 1)))
    total, mean = {
        "squared_error": (lambda eta: eta**2 / 2, lambda eta: eta),
        "poisson": (np.exp, np.exp),
        "log_loss": (lambda eta: np.logaddexp(0, eta), special.expit),
    }[loss]

    def objective(w):
        eta, shrunk = F @ w, np.append(w[:-1], 0)
        value = weights @ (total(eta) - y * eta) + shrunk @ shrunk
        return value / 300, (F.T @ (weights * (mean(eta) - y)) + 2 * shrunk) / 300

    reference = optimize.minimize(
        objective,
        np.zeros(F.shape[1]),
        jac=True,
        method="SLSQP",
        constraints=optimize.LinearConstraint(A, 0),
        options={"ftol": 1e-15, "maxiter": 1000},
    )
    assert (A @ reference.x < 1e-9).sum() > 3
    assert_allclose(np.append(model.coef_, model.intercept_), reference.x, atol=1e-6)


@settings(max_examples=40)
@given(
    st.integers(0, 1000),
    st.sampled_from([0, 1, 3, 12, 60]),
    st.sampled_from([0, 1e-3, 10]),
    st.sampled_from(["constant", "linear"]),
    st.sampled_from(["quantile", "minmax"]),
    st.sampled_from([1, -1]),
)
def test_it_holds_for_every_value(seed, degree, alpha, extrapolation, mapping, sign):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=int(rng.choice([20, 1500])))
    y = np.sin(rng.uniform(0, 6) * x) + rng.normal(0, 0.3, len(x))
    kinds = [x, x.round(), np.exp(3 * x), np.maximum(x, 0), np.where(x > 1.5, np.nan, x)]
    X = np.column_stack([kinds[seed % 5], x + rng.normal(size=len(x))])
    features = empirical(
        degree, extrapolation=extrapolation, mapping=mapping, include_linear=seed % 2 == 0
    )
    model = OrthogonalRegressor(features, alpha=alpha, monotonic_cst={0: sign}).fit(X, y)
    assert_monotone(model, X, 0, sign)


def test_a_bound_that_does_not_bind_changes_nothing(rng):
    X = rng.random((2000, 2))
    y = 5 * X[:, 0] + np.sin(9 * X[:, 1]) + rng.normal(0, 0.05, 2000)
    free = OrthogonalRegressor(empirical(3), alpha=1).fit(X, y)
    assert_allclose(clone(free).set_params(monotonic_cst=[1, 0]).fit(X, y).coef_, free.coef_)


@pytest.mark.parametrize("model", [OrthogonalRegressor(), OrthogonalClassifier()])
def test_the_search_keeps_the_column_to_itself(model):
    frame, y = mixed_frame(3000)
    signs = {"income": 1, "age": -1, "gain": 1, "noise": 1}
    frame = frame.assign(other=frame["income"].rank() % 7)
    y = y > np.median(y) if isinstance(model, OrthogonalClassifier) else y
    model = clone(model).set_params(monotonic_cst=signs).fit(frame, y)
    degrees = model.features_.degrees_
    assert not degrees[(degrees > 0).sum(axis=1) > 1][:, [0, 1, 2, 4]].any()
    for column, sign in signs.items():
        assert_monotone(model, frame, column, sign, range(6))


def test_steps_are_bound_too_and_can_be_refitted(rng):
    X = rng.random((4000, 5))
    y = 2.0 * (X[:, 0] > 0.3) - (X[:, 0] > 0.7) + np.exp(X[:, 1:].sum(1)) / 5
    model = OrthogonalRegressor(monotonic_cst={0: 1}).fit(X, y + rng.normal(0, 0.1, 4000))
    assert any(name.startswith("x0") for name in model.features_.derived)
    assert_monotone(model, X, 0, 1)
    ramp = empirical(derived={"ramp": {0: ([0.2, 0.5, 0.9], [0, 2, 1])}})
    for features in (model.features_, ramp):
        again = OrthogonalRegressor(features, alpha=1, monotonic_cst={0: 1})
        assert_monotone(again.fit(X[:900], y[:900]), X, 0, 1)


def test_a_date_has_a_bound_trend_and_free_cycles(rng):
    hours = np.arange(24 * 60)
    frame = pd.DataFrame({"t": pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h")})
    y = np.sin(hours / 200) + hours / 500 + np.cos(hours * np.pi / 12) + rng.normal(0, 0.1, 1440)
    model = OrthogonalRegressor(monotonic_cst={"t": 1}, extrapolation="linear").fit(frame, y)
    weekly = pd.DataFrame({"t": pd.date_range("2023-10-02", periods=40, freq="7D")})
    assert np.diff(model.predict(weekly)).min() >= -1e-10
    assert np.ptp(model.predict(frame[:24])) > 1.5
    model.fit(frame, hours / 500 + rng.normal(0, 0.3, 1440))
    assert model.term_names_ == ["t"]
    assert np.diff(model.predict(frame)).min() >= -1e-10


@pytest.mark.parametrize("loss", ["squared_error", "gamma"])
def test_folds_score_the_bound_model_and_dask_agrees(loss):
    X, y = regression(600)
    model = OrthogonalRegressor(empirical(), degree=[0, 2, 5], loss=loss, monotonic_cst=[1, 1, 0])
    results = model.fit(X, y).cv_results_
    free = clone(model).set_params(monotonic_cst=None).fit(X, y).cv_results_
    assert results["mean_test_score"].max() < 2 * free["mean_test_score"].max()
    assert_monotone(model, X, 1, 1)
    model.set_params(degree=5, alpha=1)
    lazy = clone(model).fit(da.from_array(X, chunks=(250, 3)), y)
    assert_allclose(lazy.predict(X), model.fit(X, y).predict(X), rtol=1e-7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": OrthogonalFeatures(family="legendre")}, "family='empirical'.*'age'"),
        ({"features": empirical(divisor={"age": "linear"})}, "no divisor.*'age'"),
        ({"features": empirical(interactions=[Tensor(["age", "gain"], 2)])}, "'age'.*Take it out"),
        (
            {"features": empirical(derived={"s": {k: ([0, 1], [0, 1]) for k in ("age", "gain")}})},
            "'age'.*Take it out",
        ),
        ({"monotonic_cst": {"town": 1}}, "'town' holds categories"),
        ({"period": {"age": 10}}, "'age' is periodic"),
        ({"monotonic_cst": {"size": 1}}, "unknown column 'size'"),
        ({"monotonic_cst": {"age": 2}}, "-1, 0 or 1"),
        ({"monotonic_cst": {"age": "up"}}, "-1, 0 or 1"),
        ({"monotonic_cst": [1, 0]}, "5 columns"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(ValueError, match=message):
        OrthogonalRegressor(**{"monotonic_cst": {"age": 1}} | options).fit(*mixed_frame(200))


def test_it_is_for_one_output():
    with pytest.raises(ValueError, match="3 classes"):
        OrthogonalClassifier(monotonic_cst=[1, 0, 0]).fit(*classification(3))
