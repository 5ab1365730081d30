"""FeatureOperator, which presents a `FeatureMatrix` to users as a SciPy ``LinearOperator``."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse.linalg import LinearOperator

from orthofeat._core.arrays import FLOAT64, Array
from orthofeat._data.vectors import as_vector
from orthofeat._data.weights import checked_weights
from orthofeat._features.matrix import FeatureMatrix


def _apply_to_matrices(product: Callable[[Array], Array], values: Any) -> Array:
    """Apply `product` to a real or complex matrix, or to each in a batch, as SciPy 1.18 allows."""
    array = np.asarray(values)
    if array.dtype.kind == "c":
        return _apply_to_matrices(product, array.real) + 1j * _apply_to_matrices(
            product, array.imag
        )
    if array.ndim == 2:
        return product(array)
    side_by_side = np.moveaxis(array, -2, 0)
    result = product(side_by_side.reshape(len(side_by_side), math.prod(side_by_side.shape[1:])))
    return np.moveaxis(result.reshape(len(result), *side_by_side.shape[1:]), 0, -2)


def _apply_to_vectors(product: Callable[[Array], Array], values: Any, length: int) -> Array:
    """Apply `product` to one column of shape (length, 1), or to vectors along the last axis."""
    array = np.asarray(values)
    if array.shape == (length, 1):
        return _apply_to_matrices(product, array)
    return _apply_to_matrices(product, array[..., None])[..., 0]


class FeatureOperator(LinearOperator):
    """The feature matrix F of a table, as a ``LinearOperator`` that never stores it.

    `OrthogonalFeatures.operator` returns an instance. The features are computed in float64 from
    blocks of rows whenever they are used. Sums run over blocks in a fixed order, so they do not
    depend on the thread count.

    Parameters
    ----------
    matrix : FeatureMatrix
        The internal design matrix to wrap, which `OrthogonalFeatures.operator` supplies.
    """

    def __init__(self, matrix: FeatureMatrix) -> None:
        super().__init__(FLOAT64, matrix.shape)
        self._matrix = matrix

    def _matvec(self, x: Array) -> Array:
        return _apply_to_vectors(self._matrix.dot, x, self.shape[1])

    def _rmatvec(self, x: Array) -> Array:
        return _apply_to_vectors(self._matrix.transposed_dot, x, self.shape[0])

    def _matmat(self, X: Array) -> Array:
        return _apply_to_matrices(self._matrix.dot, X)

    def _rmatmat(self, X: Array) -> Array:
        return _apply_to_matrices(self._matrix.transposed_dot, X)

    def blocks(self) -> Iterator[tuple[slice, Array]]:
        """Iterate over the feature matrix in blocks of consecutive rows.

        Yields
        ------
        rows : slice
            The rows of the table that the block covers.
        block : ndarray of shape (n_rows, n_outputs)
            The features of those rows, in a new float64 array of a few megabytes.
        """
        return self._matrix.blocks()

    def gram(self, sample_weight: ArrayLike | None = None) -> Array:
        """Return the Gram matrix of the features, ``F.T @ diag(sample_weight) @ F``.

        Parameters
        ----------
        sample_weight : array_like of shape (n_samples,), default=None
            A finite, non-negative weight for each row. By default every weight is 1.

        Returns
        -------
        gram : ndarray of shape (n_outputs, n_outputs)
            The weighted inner product of each pair of features.
        """
        weights = as_vector(sample_weight, "sample_weight", self.shape[0])
        return self._matrix.gram(None if weights is None else checked_weights(weights))

    def row_gram(self) -> Array:
        """Return the Gram matrix of the rows, ``F @ F.T``.

        It is smaller than the result of `gram` if the features outnumber the rows.

        Returns
        -------
        gram : ndarray of shape (n_samples, n_samples)
            The inner product of the features of each pair of rows.
        """
        return self._matrix.row_gram()
