"""The drop-ins beside their originals."""

import subprocess
import sys
from functools import partial
from importlib import import_module

import numpy as np
from baselines import lognormal, numpy_features, uniform
from jobs import Job, Rival, floor_of
from scipy import sparse

import orthofeat as of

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
    return partial(of.legvander, uniform(), 20, out=np.ones((1_000_000, 8, 21)))


def vander_of_several(degrees, library="orthofeat"):
    function = getattr(import_module(library), f"legvander{len(degrees)}d")
    return partial(function, *uniform(len(degrees), 1_000_000), degrees)


def legval(library="orthofeat"):
    coefficients = np.random.default_rng(1).normal(size=101)
    return partial(import_module(library).legval, uniform(1_000_000, 1)[:, 0], coefficients)


def legfit(n_points, degree, high, library="orthofeat"):
    x = (uniform(n_points, 1)[:, 0] + 1) / 2 * (high + 1) - 1
    return partial(import_module(library).legfit, x, np.sin(9 * x) + x**2, degree, full=True)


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


def quantile_method(method, distribution, library="orthofeat"):
    X, options = lognormal(), {"output_distribution": distribution, "random_state": 0}
    model = import_module(library).QuantileTransformer(**options).fit(X)
    if method == "inverse_transform":
        X = of.quantile_transform(X, **options)
    return partial(getattr(model, method), X)


def monomials(order, library="orthofeat"):
    X = uniform(250_000)
    return partial(import_module(library).PolynomialFeatures(4, order=order).fit(X).transform, X)


def sparse_monomials(layout, library="orthofeat"):
    X = sparse.random(50_000, 200, 0.03, format=layout, random_state=0)
    return partial(import_module(library).PolynomialFeatures(3).fit(X).transform, X)


def beside(title, prepare, library, faster, *others):
    original = Rival(
        "NumPy" if "numpy" in library else "scikit-learn", partial(prepare, library=library), faster
    )
    return Job(title, prepare, [original, *others])


def jobs():
    numpy_alone = Rival("import numpy", partial(start_python, "import numpy"), within=2)
    code = "from orthofeat import legvander"
    yield Job(f"{code}, whole process", partial(start_python, code), [numpy_alone])

    families = [Rival(name, partial(vander, name)) for name in FAMILIES]
    yield beside("legvander", vander, NUMPY, 8, floor_of(168_000_000), *families)
    for title, prepare in (("its own layout", vander_into), ("C order", vander_into_rows)):
        yield Job(f"legvander, out= in use, {title}", prepare, [floor_of(168_000_000, within=1.1)])
    for degrees in ((10, 10), (4, 4, 4)):
        title = f"legvander{len(degrees)}d, 1,000,000 points, degrees {degrees[0]}"
        floor = floor_of(1_000_000 * (degrees[0] + 1) ** len(degrees))
        yield beside(title, partial(vander_of_several, degrees), NUMPY, 1, floor)
    yield beside("legval, 1,000,000 points, degree 100", legval, NUMPY, 30)._replace(is_new=True)
    for *shape, faster in [
        (1_000_000, 100, 1, 20),
        (1_000_000, 100, 0, 1),  # ill-conditioned
        (1_000_000, 2, 1, 1),
        (1000, 10, 1, 1),
        (20, 2, 1, 1),
    ]:
        title = "legfit, {:,} points, degree {}, x from -1 to {}".format(*shape)
        yield beside(title, partial(legfit, *shape), NUMPY, faster)._replace(is_new=True)
    rivals = [
        Rival("NumPy", lambda: partial(numpy_features, uniform(), 20), faster=10),
        Rival("a parallel Numba loop", numba_features, faster=1),
        floor_of(160_000_000, within=1.25),
    ]
    yield Job("LegendreScalarPolynomialFeatures.transform", legendre_features, rivals)

    for subsample in (None, 10_000):
        yield beside(
            f"QuantileTransformer.fit, subsample={subsample}",
            partial(quantile_fit, subsample),
            SKLEARN,
            None,
        )
    for method in ("transform", "inverse_transform"):
        for distribution in ("uniform", "normal"):
            faster = 55 if (method, distribution) == ("transform", "uniform") else 20
            prepare = partial(quantile_method, method, distribution)
            yield beside(f"QuantileTransformer.{method}, {distribution}", prepare, SKLEARN, faster)
    for order, faster, within in (("C", 5, 1.3), ("F", 1, None)):
        title, floor = (
            f"PolynomialFeatures(4), 250,000 x 8, {order} order",
            floor_of(250_000 * 495, within=within),
        )
        yield beside(title, partial(monomials, order), SKLEARN, faster, floor)
    for layout in ("csr", "csc"):
        title = f"PolynomialFeatures(3), {layout}, 50,000 x 200, 3% non-zero"
        yield beside(title, partial(sparse_monomials, layout), SKLEARN, 1)
