"""What people do without orthofeat, and the floor that memory sets for everyone."""

from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
from numpy.polynomial import legendre
from sklearn.preprocessing import QuantileTransformer

CORES = joblib.cpu_count()
_POOL = ThreadPoolExecutor(max(CORES - 1, 1))


def lognormal(n_rows=1_000_000, n_columns=8, dtype=np.float64):
    return np.random.default_rng(0).lognormal(size=(n_rows, n_columns)).astype(dtype)


def uniform(n_rows=1_000_000, n_columns=8, dtype=np.float64):
    return np.random.default_rng(0).uniform(-1, 1, (n_rows, n_columns)).astype(dtype)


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
        self.quantiles, self.degree = QuantileTransformer(subsample=None).fit(X), degree

    def transform(self, X):
        return numpy_features(2 * self.quantiles.transform(X) - 1, self.degree)
