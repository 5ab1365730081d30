"""Models on OrthogonalFeatures, beside the same models on the pipeline's stored features."""

from functools import partial

import numpy as np
from baselines import Chained, lognormal
from jobs import Job, Rival
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import log_loss

import orthofeat as of


def data(n_rows=1_000_000):
    """X, a numeric target, and classes."""
    X, rng = lognormal(n_rows), np.random.default_rng(1)
    signal = np.sin(3 * np.log(X[:, 0])) + np.log(X[:, 1]) + np.tanh(X[:, 2] - 1)
    return X, signal + rng.normal(size=len(X)), rng.random(len(X)) < expit(signal)


def ridge_fit(degree=20, n_rows=1_000_000, **options):
    X, y, _ = data(n_rows)
    return partial(of.OrthogonalRegressor(of.OrthogonalFeatures(degree), **options).fit, X, y)


def stored_ridge_fit(degree=20):
    X, y, _ = data()
    return lambda: RidgeCV().fit(Chained(X, degree).transform(X), y)


def predict(degree=20, l1_ratio=0):
    return partial(ridge_fit(degree, alpha=2000, l1_ratio=l1_ratio)().predict, lognormal())


def stored_predict():
    X, y, _ = data()
    chained = Chained(X, 20)
    ridge = RidgeCV().fit(chained.transform(X[:10_000]), y[:10_000])
    return lambda: ridge.predict(chained.transform(X))


def logistic_fit(degree=20):
    X, _, y = data()
    return partial(of.OrthogonalClassifier(of.OrthogonalFeatures(degree), alpha=1.0).fit, X, y)


def stored_logistic_fit(solver):
    X, _, y = data()

    def fit():
        return LogisticRegression(solver=solver).fit(Chained(X, 20).transform(X), y)

    def objective(model, inputs):
        return (
            log_loss(y, model.predict_proba(inputs), normalize=False) + (model.coef_**2).sum() / 2
        )

    # The baseline stops at its default tolerance, which must not be the tighter one.
    ours = logistic_fit()()
    assert objective(ours, X) <= objective(fit(), ours.features_.transform(X)) * (1 + 1e-12)
    return fit


def jobs():
    yield Job("ridge fit, choosing alpha", ridge_fit, [Rival("RidgeCV", stored_ridge_fit, 10)], 200)
    yield Job("predict", predict, [Rival("pipeline", stored_predict, faster=60)])
    yield Job(
        "predict after a lasso", partial(predict, l1_ratio=1), [Rival("all weights", predict)]
    )
    # Its other solvers take longer.
    rival = Rival("LogisticRegression, L-BFGS", partial(stored_logistic_fit, "lbfgs"), faster=2)
    yield Job("logistic fit", logistic_fit, [rival])
    title = "ridge fit, degree 10,000 on 5,000 x 8, alpha=0"
    yield Job(title, partial(ridge_fit, 10_000, 5000, alpha=0), most_mb=1000)
