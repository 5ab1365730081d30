"""Each drop-in beside its original, swept over sizes, degrees, dtypes and layouts."""

from functools import partial
from importlib import import_module

import numpy as np
import pandas as pd
from baselines import lognormal, numpy_features, scaled, uniform

import orthofeat as of
from jobs.job import Job, Rival

SIZES = [1, 10, 100, 1000, 10_000, 100_000, 1_000_000]
MOST_TIME = 1.15  # over the original's
MODULES = {"leg": "legendre", "pol": "polynomial", "che": "chebyshev"}

# From n random points to the argument that a call gets.
FORMS = {
    "": lambda x: x,
    "float32": lambda x: x.astype(np.float32),
    "integers": lambda x: (2 * x).astype(int),
    "complex": lambda x: x + 0j,
    "a list": lambda x: x.tolist(),
    "a pandas Series": pd.Series,
    "30% NaN": lambda x: np.where(x < -0.4, np.nan, x),
    "every other value": lambda x: x.repeat(2)[::2],
    "a matrix in F order": lambda x: x.reshape(-1, min(len(x), 10)).T,
    "a slice of a matrix": lambda x: x.repeat(2).reshape(-1, 2 * min(len(x), 10))[:, :10],
}


def function_of(library, name):
    return getattr(import_module(f"{library}.polynomial.{MODULES[name[:3]]}"), name)


def points(n, form=""):
    return FORMS[form](uniform(n, 1)[:, 0])


def coefficients(*shape, dtype=float):
    return np.random.default_rng(1).normal(size=shape).astype(dtype)


def val(name, degree, form, n, library):
    c = coefficients(degree + 1, dtype=np.float32 if form == "float32" else float)
    return partial(function_of(library, name), points(n, form), c)


def val_of_many_series(n_points, n, library):
    return partial(function_of(library, "legval"), points(n_points), coefficients(4, scaled(n)))


def val_of_transposed(n, library):
    return partial(function_of(library, "legval"), points(n), coefficients(4, 21).T)


def val2d(degree, n, library):
    c = coefficients(degree + 1, degree + 1)
    return partial(function_of(library, "legval2d"), points(n), points(n)[::-1], c)


def grid2d(degree, n, library):
    axis, c = points(round(n**0.5)), coefficients(degree + 1, degree + 1)
    return partial(function_of(library, "leggrid2d"), axis, axis, c)


def vander(degree, form, n, library):
    return partial(function_of(library, "legvander"), points(n, form), degree)


def vander2d(degree, n, library):
    return partial(function_of(library, "legvander2d"), points(n), points(n), (degree, degree))


def fit(degree, form, options, n, library):
    x = points(max(n, 4 * degree + 2), form)
    return partial(function_of(library, "legfit"), x, np.sin(x), degree, **options)


def transform(name, options, n, library):
    module = of if library == "orthofeat" else import_module("sklearn.preprocessing")
    return partial(
        getattr(module, name)(**options).fit(lognormal(10_000, 4)).transform, lognormal(n, 4)
    )


def legendre_features(n, library):
    if library == "orthofeat":
        return partial(of.LegendreScalarPolynomialFeatures(20).transform, uniform(n, 4))
    return partial(numpy_features, uniform(n, 4), 20)


def described(name, degree, form=""):
    return f"{name}, degree {degree}" + (f", {form}" if form else "")


def curves():
    """For each curve: its panel, its label, and a function of the size and the library."""
    panel = "Evaluation by degree"
    for name, degree in [("polyval", 0), ("legval", 1), ("polyval", 3), ("chebval", 20)]:
        yield panel, described(name, degree), partial(val, name, degree, "")
    panel = "Evaluation by dtype"
    for degree, form in [
        (0, "float32"),
        (2, "float32"),
        (1, "integers"),
        (1, "complex"),
        (3, "30% NaN"),
    ]:
        yield panel, described("polyval", degree, form), partial(val, "polyval", degree, form)
    panel = "Evaluation by layout"
    for form in ("a list", "a pandas Series", *list(FORMS)[-3:]):
        yield panel, described("legval", 2, form), partial(val, "legval", 2, form)
    panel = "Several series and variables"
    yield panel, "legval, n series of degree 3 at one point", partial(val_of_many_series, 1)
    yield panel, "legval, 4 transposed series of degree 20", val_of_transposed
    for degree in (0, 5):
        yield panel, described("legval2d", degree), partial(val2d, degree)
        yield panel, described("leggrid2d", degree), partial(grid2d, degree)
    panel = "Vandermonde matrices"
    for degree, form in [(0, ""), (2, "float32"), (2, "a matrix in F order"), (20, "")]:
        yield panel, described("legvander", degree, form), partial(vander, degree, form)
    yield panel, described("legvander2d", 3), partial(vander2d, 3)
    panel = "Fits"
    for degree, form in [(0, ""), (1, "float32"), (5, ""), (30, "")]:
        yield panel, described("legfit", degree, form), partial(fit, degree, form, {})
    yield panel, described("legfit", 3, "full=True"), partial(fit, 3, "", {"full": True})
    panel = "Transformers, on n rows of 4 columns"
    yield panel, "Legendre features, degree 20", legendre_features
    for label, name, options in [
        ("QuantileTransformer", "QuantileTransformer", {}),
        ("PolynomialFeatures(1)", "PolynomialFeatures", {"degree": 1}),
        ("PolynomialFeatures(3), F order", "PolynomialFeatures", {"degree": 3, "order": "F"}),
        ("SplineTransformer", "SplineTransformer", {}),
    ]:
        yield panel, label, partial(transform, name, options)
    yield (
        panel,
        "SplineTransformer, sparse",
        partial(transform, "SplineTransformer", {"sparse_output": True}),
    )


def jobs():
    for panel, label, prepare in curves():
        for n in SIZES:
            rival = Rival("the original", partial(prepare, n, "numpy"), within=MOST_TIME)
            ours = partial(prepare, n, "orthofeat")
            yield Job(
                f"{label}, at n = {n:,}", ours, [rival], since="0.3.0", point=(panel, label, n)
            )
