"""The public face of a `FeatureMatrix`: SciPy's ``LinearOperator``."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from orthofeat._core.arrays import FLOAT64, Array
from orthofeat._data.rows import as_vector
from orthofeat._data.weights import checked_weights
from orthofeat._features.matrix import FeatureMatrix


def _real_or_complex(product: Callable[[Array], Array], values: Any) -> Array:
    array = np.asarray(values)
    if array.dtype.kind == "c":
        return product(array.real) + 1j * product(array.imag)
    return product(array)


class FeatureOperator(LinearOperator):
    """Features of a table, computed in float64 from blocks of rows whenever they are used.

    Sums run over blocks in a fixed order, so they do not depend on the thread count.
    """

    def __init__(self, matrix: FeatureMatrix) -> None:
        super().__init__(FLOAT64, matrix.shape)
        self._matrix = matrix

    def _matvec(self, x: Array) -> Array:
        return self._matmat(x.reshape(-1, 1))

    def _rmatvec(self, x: Array) -> Array:
        return self._rmatmat(x.reshape(-1, 1))

    def _matmat(self, X: Array) -> Array:
        return _real_or_complex(self._matrix.dot, X)

    def _rmatmat(self, X: Array) -> Array:
        return _real_or_complex(self._matrix.transposed_dot, X)

    def blocks(self) -> Iterator[tuple[slice, Array]]:
        """Yield a slice of rows and its features, in a new array of a few megabytes."""
        return self._matrix.blocks()

    def gram(self, sample_weight: Any = None) -> Array:
        """Return F.T @ diag(sample_weight) @ F."""
        weights = as_vector(sample_weight, "sample_weight", self.shape[0])
        return self._matrix.gram(None if weights is None else checked_weights(weights))

    def row_gram(self) -> Array:
        """Return F @ F.T, which is the smaller matrix if features outnumber rows."""
        return self._matrix.row_gram()
