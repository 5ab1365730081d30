"""Models on OrthogonalFeatures(20) of 1,000,000 x 8, beside the chained pipeline's."""

import numpy as np
import pytest
from baselines import Chained, lognormal
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import log_loss

import orthofeat as of


@pytest.fixture(scope="module")
def data():
    X, rng = lognormal(), np.random.default_rng(1)
    signal = np.sin(3 * np.log(X[:, 0])) + np.log(X[:, 1]) + np.tanh(X[:, 2] - 1)
    return X, signal + rng.normal(size=len(X)), rng.random(len(X)) < expit(signal)


def regressor(degree=20, **options):
    return of.OrthogonalRegressor(of.OrthogonalFeatures(degree), **options)


@pytest.mark.parametrize("contender", ["orthofeat", "RidgeCV"])
def test_ridge_fit(race, extra_memory, data, contender):
    X, y, _ = data
    job = "ridge fit, choosing alpha"
    if contender == "orthofeat":
        race(job, contender, lambda: regressor().fit(X, y), rounds=5)
        extra_memory("ridge fit beyond its input (target 200 MB)", lambda: regressor().fit(X, y))
    else:
        race(
            job,
            contender,
            lambda: RidgeCV().fit(Chained(X, 20).transform(X), y),
            at_least=10,
            rounds=2,
        )


@pytest.mark.parametrize("contender", ["orthofeat", "pipeline", "after a lasso"])
def test_predict(race, data, contender):
    X, y, _ = data
    if contender == "pipeline":
        chained = Chained(X, 20)
        ridge = RidgeCV().fit(chained.transform(X[:10_000]), y[:10_000])
        race(
            "predict", contender, lambda: ridge.predict(chained.transform(X)), at_least=60, rounds=3
        )
        return
    model = regressor(alpha=2000, l1_ratio=float("lasso" in contender)).fit(X, y)
    if "lasso" in contender:
        contender += f", {np.count_nonzero(model.coef_)} weights"
    race("predict", contender, lambda: model.predict(X), rounds=20)


# sag, saga and liblinear take many times as long as these.
@pytest.mark.parametrize("contender", ["orthofeat", "lbfgs", "newton-cholesky", "newton-cg"])
def test_logistic_fit(race, data, contender):
    X, _, y = data
    ours = of.OrthogonalClassifier(of.OrthogonalFeatures(20), alpha=1.0)
    if contender == "orthofeat":
        race("logistic fit", contender, lambda: ours.fit(X, y), rounds=3)
        return
    theirs = LogisticRegression(solver=contender)
    race(
        "logistic fit",
        contender,
        lambda: theirs.fit(Chained(X, 20).transform(X), y),
        at_least=2,
        rounds=2,
    )

    def objective(model, inputs):
        return (
            log_loss(y, model.predict_proba(inputs), normalize=False) + (model.coef_**2).sum() / 2
        )

    # The baseline stops at its default tolerance, which must not be the tighter one.
    reached = objective(ours.fit(X, y), X)
    assert reached <= objective(theirs, ours.features_.transform(X)) * (1 + 1e-12)


@pytest.mark.parametrize("alpha", [0, "auto"])
def test_more_features_than_rows(benchmark, extra_memory, data, alpha):
    X, y = data[0][:5000], data[1][:5000]
    label = f"degree 10,000 on 5,000 x 8, alpha={alpha} (target 1,000 MB)"
    model = regressor(10_000, alpha=alpha)
    benchmark.pedantic(lambda: extra_memory(label, lambda: model.fit(X, y)), rounds=1)
