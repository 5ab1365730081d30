"""What people do without orthofeat, and the floor that memory sets for everyone."""

import numpy as np
from numpy.polynomial import legendre
from sklearn.preprocessing import QuantileTransformer

from orthofeat._core.threads import parallel_map, thread_count


def lognormal(n_rows=1_000_000, n_columns=8, dtype=np.float64):
    return np.random.default_rng(0).lognormal(size=(n_rows, n_columns)).astype(dtype)


def uniform(n_rows=1_000_000, n_columns=8, dtype=np.float64):
    return np.random.default_rng(0).uniform(-1, 1, (n_rows, n_columns)).astype(dtype)


def floor(size, dtype=np.float64):
    """All cores filling a new array."""
    pieces = np.array_split(np.empty(size, dtype), thread_count())
    parallel_map(lambda piece: piece.fill(1), pieces, size)


def numpy_features(T, degree):
    return legendre.legvander(T, degree)[..., 1:].reshape(len(T), -1)


class Chained:
    """QuantileTransformer, 2u - 1, legvander."""

    def __init__(self, X, degree):
        self.quantiles, self.degree = QuantileTransformer(subsample=None).fit(X), degree

    def transform(self, X):
        return numpy_features(2 * self.quantiles.transform(X) - 1, self.degree)
