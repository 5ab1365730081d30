"""Models on OrthogonalFeatures, beside the same models on the pipeline's stored features."""

from functools import partial

import numpy as np
from baselines import Chained, lognormal
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.metrics import log_loss

import orthofeat as of
from jobs.features import TABLE
from jobs.job import Job, Rival

DEGREES = [10, 20, 50, 100, 200, 400]
# The pipeline holds its features twice, which is 13 GB at this degree.
HIGHEST_STORED_DEGREE = 100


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


def stored_predict():
    X, y, _ = data()
    chained = Chained(X, 20)
    ridge = RidgeCV().fit(chained.transform(X[:10_000]), y[:10_000])
    return lambda: ridge.predict(chained.transform(X))


def gram(degree, family):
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
    title = f"Ridge fit of {TABLE} at degree 100, choosing alpha"
    yield Job(title, partial(ridge_fit, 100), most_mb=300, over_release={"0.1.0": 5})
    title = "Ridge fit of 5,000 x 8 at degree 10,000 and alpha=0"
    yield Job(title, partial(ridge_fit, 10_000, 5000, alpha=0), most_mb=1000)
    # L-BFGS is the quickest of its solvers here.
    rival = Rival("LogisticRegression", partial(stored_logistic_fit, "lbfgs"), faster=2)
    yield Job(f"Logistic fit of {TABLE} at degree 20", logistic_fit, [rival])
    title = f"Logistic fit of {TABLE} at degree 100"
    yield Job(title, partial(logistic_fit, 100), over_release={"0.1.0": 3})
    for degree, family, faster in [
        (100, "legendre", 8),
        (400, "legendre", 30),
        (100, "empirical", 20),
    ]:
        title = f"operator(X).gram() of {TABLE} at degree {degree}, {family} family"
        yield Job(title, partial(gram, degree, family), over_release={"0.1.0": faster})
    rival = Rival("the pipeline and RidgeCV", stored_predict, faster=70)
    yield Job(f"predict of {TABLE} at degree 20", predict, [rival])
    rival = Rival("degree 20", predict, within=2)
    yield Job(f"predict of {TABLE} at degree 400", partial(predict, 400), [rival])
    title = f"predict of {TABLE} at degree 20, after a lasso"
    yield Job(title, partial(predict, l1_ratio=1), [Rival("a ridge's predict", predict)])


def classifier_fit(n_classes, alpha):
    X, y, classes = data()
    if n_classes > 2:
        classes = np.searchsorted(np.quantile(y, np.arange(1, n_classes) / n_classes), y)
    return partial(of.OrthogonalClassifier(of.OrthogonalFeatures(20), alpha=alpha).fit, X, classes)


def count_fit(loss, alpha):
    X, y, _ = data()
    counts = np.random.default_rng(2).poisson(np.exp(y / 3))
    model = of.OrthogonalRegressor(of.OrthogonalFeatures(20), alpha=alpha, loss=loss)
    return partial(model.fit, X, counts)


def iterated_jobs():
    for name, prepare, alpha in [
        ("Two classes", partial(classifier_fit, 2), 1.0),
        ("Two classes", partial(classifier_fit, 2), "auto"),
        ("Five classes", partial(classifier_fit, 5), 1.0),
        ("Poisson loss", partial(count_fit, "poisson"), 1.0),
        ("Poisson loss", partial(count_fit, "poisson"), "auto"),
        ("Tweedie loss", partial(count_fit, "tweedie"), 1.0),
    ]:
        how, faster = ("choosing alpha", 4) if alpha == "auto" else ("with a fixed alpha", 2)
        title = f"{name} on {TABLE} at degree 20, {how}"
        yield Job(title, partial(prepare, alpha), since="0.2.0", over_release={"0.2.0": faster})
    for alpha, how in (1.0, "with a fixed alpha"), ("auto", "choosing alpha"):
        squared = Rival("squared error", partial(quantile_fit, "squared_error", alpha), within=8)
        title = f"Quantile loss on {TABLE} at degree 20, {how}"
        yield Job(title, partial(quantile_fit, "quantile", alpha), [squared])
    for n_rows in 20_000, 200_000:
        stored = Rival("Ridge on stored features", partial(targets_fit, n_rows, True), within=1)
        title = f"Ridge fit of 200 targets on {n_rows:,} x 8 at degree 20"
        yield Job(title, partial(targets_fit, n_rows, False), [stored], since="0.4.0")


def targets_fit(n_rows, is_stored):
    X, features = data(n_rows)[0], of.OrthogonalFeatures(20)
    Y = np.random.default_rng(3).normal(size=(len(X), 200))
    if is_stored:
        return partial(Ridge().fit, features.fit_transform(X), Y)
    return partial(of.OrthogonalRegressor(features, alpha=1).fit, X, Y)


def quantile_fit(loss, alpha):
    model = of.OrthogonalRegressor(of.OrthogonalFeatures(20), alpha=alpha, loss=loss, quantile=0.9)
    return partial(model.fit, *data()[:2])


def ridge(degree, family):
    model = of.OrthogonalRegressor(of.OrthogonalFeatures(degree, family=family), alpha=1)
    return partial(model.fit, *data()[:2])


def stored_ridge(degree):
    X, y, _ = data()
    return lambda: Ridge(copy_X=False).fit(Chained(X, degree).transform(X), y)


def degree_jobs():
    for family in ("legendre", "empirical"):
        for degree in DEGREES:
            rivals = []
            if family == "legendre" and degree <= HIGHEST_STORED_DEGREE:
                rivals.append(Rival("stored features and Ridge", partial(stored_ridge, degree)))
            yield Job(
                f"Ridge fit of {TABLE} at degree {degree} and a fixed alpha, {family} family",
                partial(ridge, degree, family),
                rivals,
                point=("", f'orthofeat, family="{family}"', degree),
            )
