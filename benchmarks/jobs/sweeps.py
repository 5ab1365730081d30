"""Jobs that are the points of a picture: drop-ins by size, and a ridge by degree."""

from functools import partial
from importlib import import_module

from baselines import Chained, lognormal, numpy_features, uniform
from sklearn.linear_model import Ridge

import orthofeat as of
from jobs.drop_ins import NUMPY, SKLEARN, original
from jobs.features import TABLE
from jobs.job import Job, Rival
from jobs.models import data

ROWS = [1, 10, 100, 1000, 10_000, 100_000, 1_000_000]
DEGREES = [10, 20, 50, 100, 200, 400]
# The pipeline holds its features twice, which is 13 GB at this degree.
HIGHEST_STORED_DEGREE = 100


def transform(name, options, n_rows, library="orthofeat"):
    model = getattr(import_module(library), name)(**options).fit(lognormal(10_000))
    return partial(model.transform, lognormal(n_rows))


def legendre_features(n_rows, library="orthofeat"):
    if library == NUMPY:
        return partial(numpy_features, uniform(n_rows), 20)
    return partial(of.LegendreScalarPolynomialFeatures(20).transform, uniform(n_rows))


def vander(n_rows, library="orthofeat"):
    return partial(import_module(library).legvander, uniform(n_rows), 20)


def vander2d(n_rows, library="orthofeat"):
    return partial(import_module(library).legvander2d, uniform(n_rows), uniform(n_rows), (3, 3))


def size_jobs():
    cubic = partial(transform, "PolynomialFeatures")
    for label, prepare, library in [
        ("QuantileTransformer", partial(transform, "QuantileTransformer", {}), SKLEARN),
        ("Legendre features, degree 20", legendre_features, NUMPY),
        ("legvander, degree 20", vander, NUMPY),
        ("legvander2d, degrees 3 and 3", vander2d, NUMPY),
        ("PolynomialFeatures(3)", partial(cubic, {"degree": 3}), SKLEARN),
        ("PolynomialFeatures(3), F order", partial(cubic, {"degree": 3, "order": "F"}), SKLEARN),
    ]:
        for n_rows in ROWS:
            sized = partial(prepare, n_rows)
            title = f"{label}, on {n_rows:,} x 8"
            yield Job(title, sized, [original(sized, library)], point=(label, n_rows))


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
                point=(f'orthofeat, family="{family}"', degree),
            )
