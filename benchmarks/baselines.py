"""What people do without orthofeat, and the floor that memory sets for everyone."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache

import joblib
import numpy as np
from numpy.polynomial import legendre
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, QuantileTransformer

CORES = joblib.cpu_count()
_POOL = ThreadPoolExecutor(max(CORES - 1, 1))


# Set by ``--small``, which only checks that the jobs run.
is_small = False
SMALL_ROWS = 500


def scaled(n_rows):
    return min(n_rows, SMALL_ROWS) if is_small else n_rows


def lognormal(n_rows=1_000_000, n_columns=8, dtype=np.float64):
    return np.random.default_rng(0).lognormal(size=(scaled(n_rows), n_columns)).astype(dtype)


def uniform(n_rows=1_000_000, n_columns=8, dtype=np.float64):
    return np.random.default_rng(0).uniform(-1, 1, (scaled(n_rows), n_columns)).astype(dtype)


def floor(size, dtype=np.float64):
    """All cores filling a new array."""
    own, *others = np.array_split(np.empty(size, dtype), CORES if size >= 400_000 else 1)
    helpers = [_POOL.submit(piece.fill, 1) for piece in others]
    own.fill(1)
    for helper in helpers:
        helper.result()


def numpy_features(T, degree):
    return legendre.legvander(T, degree)[..., 1:].reshape(len(T), -1)


class Chained:
    """QuantileTransformer, 2u - 1, legvander."""

    def __init__(self, X, degree):
        self.quantiles = QuantileTransformer(n_quantiles=min(len(X), 1000), subsample=None).fit(X)
        self.degree = degree

    def transform(self, X):
        return numpy_features(2 * self.quantiles.transform(X) - 1, self.degree)


@cache
def numba_pipeline():
    """Return the function that an expert might write for the main job, with Numba on all cores."""
    import numba

    @numba.njit(parallel=True, fastmath=True)
    def loop(X, knots, a, c, out):
        last = knots.shape[1] - 1
        for i in numba.prange(X.shape[0]):
            for j in range(X.shape[1]):
                k = min(max(np.searchsorted(knots[j], X[i, j]), 1), last)
                part = (X[i, j] - knots[j, k - 1]) / (knots[j, k] - knots[j, k - 1])
                t, before, value = 2 * (k - 1 + part) / last - 1, 0.0, 1.0
                for n in range(len(a)):
                    before, value = value, a[n] * t * value - c[n] * before
                    out[i, j * len(a) + n] = value

    def knots_of(column):
        positions = np.linspace(0, len(column) - 1, min(len(column), 1000))
        below, values = np.minimum(positions.astype(int), len(column) - 2), np.sort(column)
        return values[below] + (positions - below) * (values[below + 1] - values[below])

    def fit_transform(X, degree):
        with ThreadPoolExecutor(CORES) as pool:
            knots = np.array(list(pool.map(knots_of, X.T)))
        n, out = np.arange(degree), np.empty((len(X), X.shape[1] * degree))
        loop(X, knots, (2 * n + 1) / (n + 1), n / (n + 1), out)
        return out

    X = lognormal(SMALL_ROWS)
    assert np.allclose(fit_transform(X, 3), Chained(X, 3).transform(X))
    return fit_transform


def sparse_columns(degree):
    """The steps of `Chained` for a frame's numbers and OneHotEncoder for the rest, giving CSR."""
    numbers = make_pipeline(
        QuantileTransformer(n_quantiles=scaled(1000), subsample=None),
        FunctionTransformer(lambda U: numpy_features(2 * U - 1, degree)),
    )
    return ColumnTransformer(
        [("numbers", numbers, make_column_selector(dtype_include="number"))],
        remainder=OneHotEncoder(handle_unknown="ignore"),
        sparse_threshold=1,
    )
