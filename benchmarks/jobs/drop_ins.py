"""The drop-ins beside their originals."""

import subprocess
import sys
from functools import partial
from importlib import import_module

import numpy as np
import pandas as pd
from baselines import lognormal, numpy_features, scaled, uniform
from scipy import sparse

import orthofeat as of
from jobs.features import N_ROWS, TABLE
from jobs.job import Job, Rival, floor_of

NUMPY, SKLEARN = "numpy.polynomial.legendre", "sklearn.preprocessing"
FAMILIES = ["chebvander", "hermvander", "hermevander", "lagvander", "polyvander"]


def start_python(code):
    return partial(subprocess.run, [sys.executable, "-c", code], check=True)


def vander(name="legvander", library="orthofeat"):
    return partial(getattr(import_module(library), name), uniform(), 20)


def vander_into():
    T = uniform()
    return partial(of.legvander, T, 20, out=of.legvander(T, 20))


def vander_into_rows():
    T = uniform()
    return partial(of.legvander, T, 20, out=np.ones((*T.shape, 21)))


def vander_of_several(degrees, library="orthofeat"):
    function = getattr(import_module(library), f"legvander{len(degrees)}d")
    return partial(function, *uniform(len(degrees), scaled(N_ROWS)), degrees)


def legval(library="orthofeat"):
    coefficients = np.random.default_rng(1).normal(size=101)
    return partial(import_module(library).legval, uniform(1_000_000, 1)[:, 0], coefficients)


def legfit(n_points, degree, high=1, library="orthofeat"):
    x = (uniform(n_points, 1)[:, 0] + 1) / 2 * (high + 1) - 1
    return partial(import_module(library).legfit, x, np.sin(9 * x) + x**2, degree, full=high < 1)


def polynomial_of(library):
    return import_module(f"{library.partition('.')[0]}.polynomial")


def legval_of_series(library="orthofeat"):
    x, c = pd.Series(uniform(N_ROWS, 1)[:, 0]), np.random.default_rng(1).normal(size=21)
    return partial(import_module(library).legval, x, c)


def legval_of_transposed(library="orthofeat"):
    c = np.random.default_rng(1).normal(size=(100, 21)).T
    return partial(import_module(library).legval, uniform(10_000, 1)[:, 0], c)


def legfit_of_many(library="orthofeat"):
    x, y = uniform(4000, 1)[:, 0], lognormal(4000, 1000)
    return partial(import_module(library).legfit, x, y, 10)


def legval2d(library="orthofeat"):
    c = np.random.default_rng(1).normal(size=(6, 6))
    return partial(polynomial_of(library).legendre.legval2d, *uniform(N_ROWS, 2).T.copy(), c)


def leggrid2d(library="orthofeat"):
    axis, c = np.linspace(-1, 1, scaled(2048)), np.random.default_rng(1).normal(size=(6, 6))
    return partial(polynomial_of(library).legendre.leggrid2d, axis, axis, c)


def class_fit(library="orthofeat"):
    x = 100 * uniform(N_ROWS, 1)[:, 0]
    return partial(polynomial_of(library).Legendre.fit, x, np.sin(x / 20), 10)


def splines(method, sparse_output=False, library="orthofeat"):
    cls, X = import_module(library).SplineTransformer, lognormal()
    transformer = cls(12, knots="quantile", sparse_output=sparse_output).fit(X)
    return partial(getattr(transformer, method), X)


def legendre_features():
    return partial(of.LegendreScalarPolynomialFeatures(20).transform, uniform())


def numba_features():
    import numba

    @numba.njit(parallel=True, fastmath=True)
    def loop(T, out, a, c):
        degree = len(a)
        for i in numba.prange(T.shape[0]):
            for j in range(T.shape[1]):
                before, value = 0.0, 1.0
                for k in range(degree):
                    before, value = value, a[k] * T[i, j] * value - c[k] * before
                    out[i, j * degree + k] = value

    T, k = uniform(), np.arange(20)
    return lambda: loop(T, np.empty((len(T), 160)), (2 * k + 1) / (k + 1), k / (k + 1))


def quantile_fit(subsample, library="orthofeat"):
    model = import_module(library).QuantileTransformer(subsample=subsample, random_state=0)
    return partial(model.fit, lognormal())


def quantile_method(method="transform", distribution="uniform", library="orthofeat"):
    X, options = lognormal(), {"output_distribution": distribution, "random_state": 0}
    model = import_module(library).QuantileTransformer(**options).fit(X)
    if method == "inverse_transform":
        X = of.quantile_transform(X, **options)
    return partial(getattr(model, method), X)


def monomials(order, library="orthofeat"):
    X = uniform(250_000)
    return partial(import_module(library).PolynomialFeatures(4, order=order).fit(X).transform, X)


def sparse_monomials(layout, library="orthofeat"):
    X = sparse.random(scaled(50_000), 200, 0.03, format=layout, random_state=0)
    return partial(import_module(library).PolynomialFeatures(3).fit(X).transform, X)


def original(prepare, library, faster=None):
    name = "NumPy" if library.startswith("numpy") else "scikit-learn"
    return Rival(name, partial(prepare, library=library), faster)


def beside(title, prepare, library, faster, *others, since="0.1.0"):
    return Job(title, prepare, [original(prepare, library, faster), *others], since=since)


def numpy_jobs():
    numpy_alone = Rival("importing NumPy", partial(start_python, "import numpy"), within=2)
    prepare = partial(start_python, "from orthofeat import legvander")
    yield Job("A whole process that imports legvander", prepare, [numpy_alone])

    title, floor = f"legvander of {TABLE} at degree 20", partial(floor_of, N_ROWS, 168)
    yield beside(title, vander, NUMPY, 8, floor())
    for layout, prepare in (("its own layout", vander_into), ("C order", vander_into_rows)):
        yield Job(f"{title}, to an array in use in {layout}", prepare, [floor(within=1.1)])
    for name in FAMILIES:
        yield Job(f"{name} of {TABLE} at degree 20", partial(vander, name), [floor()])
    for degrees in ((10, 10), (4, 4, 4)):
        title = f"legvander{len(degrees)}d of 1,000,000 points at degrees {degrees[0]}"
        rival = floor_of(N_ROWS, (degrees[0] + 1) ** len(degrees))
        yield beside(title, partial(vander_of_several, degrees), NUMPY, 1, rival)
    yield beside("legval of 1,000,000 points at degree 100", legval, NUMPY, 30, since="0.2.0")
    for n_points, degree, high, faster in [
        (1_000_000, 100, 0, 1),
        (1_000_000, 2, 1, 1),
        (2048, 5, 1, 2),
        (20, 2, 1, 1),
    ]:
        title = f"legfit of {n_points:,} points at degree {degree}"
        title += "" if high == 1 else ", ill-conditioned with x from -1 to 0"
        yield beside(title, partial(legfit, n_points, degree, high), NUMPY, faster, since="0.2.0")
    for title, prepare, faster in [
        ("legfit of 1,000 series on the same 4,000 points at degree 10", legfit_of_many, 8),
        ("legval of a pandas Series of 1,000,000 points at degree 20", legval_of_series, 8),
        ("legval of 10,000 points, 100 transposed series of degree 20", legval_of_transposed, 8),
        ("legval2d of 1,000,000 points at degrees 5", legval2d, 15),
        ("leggrid2d of 2,048 x 2,048 points at degrees 5", leggrid2d, 5),
        ("Legendre.fit of 1,000,000 points at degree 10", class_fit, 8),
    ]:
        yield beside(title, prepare, NUMPY, faster, since="0.3.0")


def sklearn_jobs():
    rivals = [
        Rival("NumPy", lambda: partial(numpy_features, uniform(), 20), faster=10),
        Rival("a parallel Numba loop", numba_features, faster=1),
        floor_of(N_ROWS, 160, within=1.25),
    ]
    title = f"LegendreScalarPolynomialFeatures(20).transform of {TABLE}"
    yield Job(title, legendre_features, rivals)
    for subsample in (None, 10_000):
        title = f"QuantileTransformer(subsample={subsample}).fit of {TABLE}"
        yield beside(title, partial(quantile_fit, subsample), SKLEARN, None)
    for method, distribution in [
        ("transform", "normal"),
        ("inverse_transform", "uniform"),
        ("inverse_transform", "normal"),
    ]:
        title = f"QuantileTransformer.{method} of {TABLE} with {distribution} output"
        yield beside(title, partial(quantile_method, method, distribution), SKLEARN, 20)
    for order, faster, within in (("C", 5, 1.3), ("F", 1, None)):
        title = f"PolynomialFeatures(4).transform of 250,000 x 8 in {order} order"
        floor = floor_of(250_000, 495, within=within)
        yield beside(title, partial(monomials, order), SKLEARN, faster, floor)
    for layout in ("CSR", "CSC"):
        title = f"PolynomialFeatures(3).transform of 50,000 x 200 in {layout}, 3% non-zero"
        yield beside(title, partial(sparse_monomials, layout.lower()), SKLEARN, 1)
    title = "SplineTransformer.{} of " + TABLE + " with 12 quantile knots{}"
    new = partial(beside, since="0.3.0")
    yield new(title.format("fit", ""), partial(splines, "fit"), SKLEARN, 1)
    floor = floor_of(N_ROWS, 8 * 14)
    yield new(title.format("transform", ""), partial(splines, "transform"), SKLEARN, 15, floor)
    yield new(
        title.format("transform", ", to CSR"), partial(splines, "transform", True), SKLEARN, 1
    )


def jobs():
    yield from numpy_jobs()
    yield from sklearn_jobs()
