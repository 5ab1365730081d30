"""Models on OrthogonalFeatures, beside the same models on the pipeline's stored features."""

from functools import partial

import numpy as np
from baselines import Chained, lognormal, numpy_features
from jobs import Job, Rival, first_release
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
    return partial(ridge_fit(degree, 100_000, alpha=200, l1_ratio=l1_ratio)().predict, lognormal())


def stored_predict(part):
    """One step of the pipeline, on what the step before it gave."""
    X, y, _ = data()
    chained = Chained(X, 20)
    if part == 0:
        return lambda: 2 * chained.quantiles.transform(X) - 1
    T = 2 * chained.quantiles.transform(X) - 1
    if part == 1:
        return partial(numpy_features, T, 20)
    F = numpy_features(T, 20)
    return partial(RidgeCV().fit(F[:10_000], y[:10_000]).predict, F)


def gram(degree, family):
    """In the first release this is the dense product."""
    X = lognormal()
    return of.OrthogonalFeatures(degree, family=family).fit(X).operator(X).gram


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
    yield Job(
        "ridge fit, choosing alpha, degree 100", partial(ridge_fit, 100), [first_release(5)], 300
    )
    for degree, family, faster in [
        (100, "legendre", 8),
        (400, "legendre", 30),
        (100, "empirical", 20),
    ]:
        yield Job(
            f"gram, {family}, degree {degree}",
            partial(gram, degree, family),
            [first_release(faster)],
        )
    parts = Rival("the pipeline's parts", [partial(stored_predict, k) for k in range(3)], faster=70)
    yield Job("predict", predict, [parts])
    yield Job("predict, degree 400", partial(predict, 400), [Rival("degree 20", predict, within=2)])
    yield Job(
        "predict after a lasso", partial(predict, l1_ratio=1), [Rival("all weights", predict)]
    )
    # Its other solvers take longer.
    rival = Rival("LogisticRegression, L-BFGS", partial(stored_logistic_fit, "lbfgs"), faster=2)
    yield Job("logistic fit", logistic_fit, [rival])
    yield Job("logistic fit, degree 100", partial(logistic_fit, 100), [first_release(3)])
    title = "ridge fit, degree 10,000 on 5,000 x 8, alpha=0"
    yield Job(title, partial(ridge_fit, 10_000, 5000, alpha=0), most_mb=1000)
