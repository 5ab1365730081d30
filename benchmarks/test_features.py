"""Raw table to features. Unless stated, 1,000,000 x 8 float64 at degree 20."""

import numba
import numpy as np
import pytest
from baselines import Chained, floor, lognormal, numpy_features, uniform
from scipy import stats
from sklearn.preprocessing import QuantileTransformer
from threadpoolctl import threadpool_limits

import orthofeat as of
from orthofeat import _kernels
from orthofeat._core.config import available_instruction_sets

SWEEPS = 4


@numba.njit(parallel=True, fastmath=True)
def numba_loop(T, out, a, c):
    degree = len(a)
    for i in numba.prange(T.shape[0]):
        for j in range(T.shape[1]):
            before, value = 0.0, 1.0
            for k in range(degree):
                before, value = value, a[k] * T[i, j] * value - c[k] * before
                out[i, j * degree + k] = value


def numba_features(T, degree):
    k, out = np.arange(degree), np.empty((len(T), T.shape[1] * degree))
    numba_loop(T, out, (2 * k + 1) / (k + 1), k / (k + 1))
    return out


@pytest.mark.parametrize("contender", ["orthofeat", "floor", "NumPy", "Numba"])
def test_legendre_features(race, contender):
    T, ours = uniform(), of.LegendreScalarPolynomialFeatures(20)
    function, options = {
        "orthofeat": (lambda: ours.transform(T), {}),
        "floor": (lambda: floor(T.size * 20), {"at_most": 1.25}),
        "NumPy": (lambda: numpy_features(T, 20), {"at_least": 10, "rounds": 3}),
        "Numba": (lambda: numba_features(T, 20), {"at_least": 1}),
    }[contender]
    race("LegendreScalarPolynomialFeatures.transform", contender, function, **options)


@pytest.mark.parametrize("contender", ["orthofeat", "floor", "pipeline"])
@pytest.mark.parametrize(
    ("n_rows", "n_columns", "degree", "dtype"),
    [
        (1_000_000, 8, 20, "float64"),
        (1_000_000, 8, 20, "float32"),
        (100_000, 100, 10, "float64"),
        (5_000, 8, 4_000, "float64"),
        (1_000, 8, 20, "float64"),
    ],
)
def test_transform(race, contender, n_rows, n_columns, degree, dtype):
    X = lognormal(n_rows, n_columns, dtype)
    job = f"OrthogonalFeatures.transform, {n_rows:,} x {n_columns} {dtype}, degree {degree}"
    is_main = (n_rows, dtype) == (1_000_000, "float64")
    if contender == "floor":
        race(
            job, contender, lambda: floor(X.size * degree, dtype), at_most=1.5 if is_main else None
        )
    elif contender == "pipeline":
        chained = Chained(X, degree)
        race(
            job, contender, lambda: chained.transform(X), at_least=20 if is_main else None, rounds=3
        )
    else:
        features = of.OrthogonalFeatures(degree).fit(X)
        race(job, contender, lambda: features.transform(X))


@pytest.mark.parametrize("contender", ["orthofeat", "pipeline"])
def test_one_row(race, contender):
    X = lognormal(10_000)
    model = Chained(X, 20) if contender == "pipeline" else of.OrthogonalFeatures(20).fit(X)
    race(
        "transform of one row", contender, lambda: model.transform(X[:1]), at_least=10, rounds=2000
    )


@pytest.mark.parametrize("contender", ["orthofeat", "scikit-learn"])
def test_fit(race, contender):
    X = lognormal()
    model = (
        of.OrthogonalFeatures(20)
        if contender == "orthofeat"
        else QuantileTransformer(subsample=None)
    )
    race("OrthogonalFeatures.fit", contender, lambda: model.fit(X), at_least=4, rounds=5)


@pytest.mark.parametrize("contender", ["orthofeat", "one thread", *available_instruction_sets()])
def test_threads_and_instruction_sets(race, contender):
    X, before = lognormal(), _kernels.get_isa()
    features = of.OrthogonalFeatures(20).fit(X)
    _kernels.set_isa(contender if _kernels.supports_isa(contender) else before)
    try:
        with threadpool_limits(1 if contender == "one thread" else None):
            race("threads and instruction sets", contender, lambda: features.transform(X))
    finally:
        _kernels.set_isa(before)


OPTIONS = {
    "orthofeat": {},
    "Chebyshev": {"family": "chebyshev"},
    "Jacobi(1, 2)": {"family": of.Jacobi(1, 2)},
    "hermite_e": {"family": "hermite_e", "normalize": True},
    "empirical": {"family": "empirical"},
    "10% gaps": {},
    "Hyperbolic(12)": {"interactions": [of.Hyperbolic(12)]},
    "Tensor of degree 20": {"interactions": [of.Tensor([0, 1], 20)]},
    "Python: scipy.stats.lognorm": {"mapping": stats.lognorm(1)},
    "Python: callable divisor": {"divisor": np.sqrt},
}


@pytest.mark.parametrize("contender", OPTIONS)
def test_options(race, contender):
    X = lognormal()
    if "gaps" in contender:
        X[np.random.default_rng(1).random(X.shape) < 0.1] = np.nan
    features = of.OrthogonalFeatures(20, **OPTIONS[contender]).fit(X)
    options = {
        "at_most": None if "Python" in contender else 1.5,
        "per": features.n_output_features_,
    }
    race("options, per output value", contender, lambda: features.transform(X), **options)


@pytest.mark.parametrize("contender", ["orthofeat", "all outputs"])
def test_select(race, contender):
    X = lognormal()
    features = of.OrthogonalFeatures(20).fit(X)
    if contender == "orthofeat":
        features = features.select(np.random.default_rng(0).permutation(160) < 16)
    race("select of a random tenth", contender, lambda: features.transform(X), at_least=3)


SIZES = {
    "orthofeat": (100_000, 8, 20),
    "10x the rows": (1_000_000, 8, 20),
    "10x the columns": (100_000, 80, 20),
    "10x the degree": (100_000, 8, 200),
}


@pytest.mark.parametrize("contender", SIZES)
def test_growth(race, extra_memory, contender):
    n_rows, n_columns, degree = SIZES[contender]
    X = lognormal(n_rows, n_columns)
    features = of.OrthogonalFeatures(degree).fit(X)
    race("growth from 100,000 x 8 at degree 20", contender, lambda: features.transform(X))
    label = (
        f"transform beyond its output, {n_rows:,} x {n_columns} at degree {degree} (target 32 MB)"
    )
    extra_memory(label, lambda: features.transform(X), allowed=X.nbytes * degree)
