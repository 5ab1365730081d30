"""The data of a least-squares fit in one variable, and its result."""

from typing import NamedTuple

import numpy as np

from orthofeat._basis.vander import Basis, series_routine
from orthofeat._core.arrays import Array
from orthofeat._core.routine import Destination


class Samples(NamedTuple):
    """The points, targets and weights of a fit, as real arrays that the kernel can read."""

    x: Array
    y: Array  # the targets, with a column for each fit
    w: Array | None  # the rows' weights, which multiply the residuals before squaring

    @classmethod
    def of(cls, x: Array, y: Array, w: Array | None) -> "Samples":
        """Return the samples with `y` as a matrix, and all arrays in native byte order."""
        y = y[:, None] if y.ndim == 1 else y
        return cls(_native(x), _native(y), None if w is None else _native(w))

    def take(self, rows: slice) -> "Samples":
        return Samples(self.x[rows], self.y[rows], None if self.w is None else self.w[rows])

    def fill_matrix(self, basis: Basis, degrees: list[int], out: Array) -> None:
        """Write the columns `degrees` of the weighted Vandermonde matrix to `out`.

        If any point or polynomial is not finite, the first row is set to NaN.
        """
        has_all_degrees = degrees == list(range(len(degrees)))
        matrix = out if has_all_degrees else np.empty((len(out), degrees[-1] + 1), order="F")
        if series_routine(basis, degrees[-1]).store((self.x,), matrix, Destination.READ_SOON):
            matrix[0] = np.nan
        if not has_all_degrees:
            out[:] = matrix[:, degrees]
        if self.w is not None:
            out *= self.w[:, None]


def _native(array: Array) -> Array:
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


class LeastSquares(NamedTuple):
    """The result of a least-squares fit, with the same fields as that of ``np.linalg.lstsq``."""

    coef: Array  # the coefficients, with a row for each degree and a column for each fit
    residuals: Array  # the residual sum of squares of each fit; empty if it is not determined
    rank: int
    singular_values: Array
