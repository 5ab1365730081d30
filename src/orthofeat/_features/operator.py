"""The public face of a `FeatureMatrix`: SciPy's ``LinearOperator``."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse.linalg import LinearOperator

from orthofeat._core.arrays import FLOAT64, Array
from orthofeat._data.rows import as_vector
from orthofeat._data.weights import checked_weights
from orthofeat._features.matrix import FeatureMatrix


def _of_matrices(product: Callable[[Array], Array], values: Any) -> Array:
    """`product` of a real or complex matrix, or of each in a batch, as SciPy 1.18 allows."""
    array = np.asarray(values)
    if array.dtype.kind == "c":
        return _of_matrices(product, array.real) + 1j * _of_matrices(product, array.imag)
    if array.ndim == 2:
        return product(array)
    side_by_side = np.moveaxis(array, -2, 0)
    result = product(side_by_side.reshape(len(side_by_side), math.prod(side_by_side.shape[1:])))
    return np.moveaxis(result.reshape(len(result), *side_by_side.shape[1:]), 0, -2)


def _of_vectors(product: Callable[[Array], Array], values: Any, length: int) -> Array:
    """`values` is one column, or else has vectors of this length along its last axis."""
    array = np.asarray(values)
    if array.shape == (length, 1):
        return _of_matrices(product, array)
    return _of_matrices(product, array[..., None])[..., 0]


class FeatureOperator(LinearOperator):
    """Features of a table, computed in float64 from blocks of rows whenever they are used.

    Sums run over blocks in a fixed order, so they do not depend on the thread count.
    """

    def __init__(self, matrix: FeatureMatrix) -> None:
        super().__init__(FLOAT64, matrix.shape)
        self._matrix = matrix

    def _matvec(self, x: Array) -> Array:
        return _of_vectors(self._matrix.dot, x, self.shape[1])

    def _rmatvec(self, x: Array) -> Array:
        return _of_vectors(self._matrix.transposed_dot, x, self.shape[0])

    def _matmat(self, X: Array) -> Array:
        return _of_matrices(self._matrix.dot, X)

    def _rmatmat(self, X: Array) -> Array:
        return _of_matrices(self._matrix.transposed_dot, X)

    def blocks(self) -> Iterator[tuple[slice, Array]]:
        """Yield a slice of rows and its features, in a new array of a few megabytes."""
        return self._matrix.blocks()

    def gram(self, sample_weight: ArrayLike | None = None) -> Array:
        """Return F.T @ diag(sample_weight) @ F."""
        weights = as_vector(sample_weight, "sample_weight", self.shape[0])
        return self._matrix.gram(None if weights is None else checked_weights(weights))

    def row_gram(self) -> Array:
        """Return F @ F.T, which is the smaller matrix if features outnumber rows."""
        return self._matrix.row_gram()
