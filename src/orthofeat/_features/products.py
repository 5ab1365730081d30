"""Products of the feature matrix with vectors, at a cost that need not grow with the degree.

A weighted sum of a column's own terms is one function of that column. Where it is quicker, the
kernel evaluates that function as a piecewise polynomial ("pieces") and does not compute each term.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from orthofeat._columns.local import LocalForm
from orthofeat._core.arrays import Array
from orthofeat._core.routine import Routine
from orthofeat._features.compiler import LocalTerms

# The cost per row, in nanoseconds, of multiplying a term by one more coefficient, and of one term
# of Clenshaw's sum. They decide between pieces and computing the terms.
_PRODUCT_COST = 0.15
_SERIES_COST = 0.14


def is_quicker(form: LocalForm, n_sums: int, transposed: bool) -> bool:
    """Return whether pieces are quicker than computing the terms, for `n_sums` products.

    The number of rows is not considered, because a row's result must not depend on its batch.
    """
    plain = form.plain_cost + _PRODUCT_COST * len(form.degrees) * n_sums
    if form.window is not None and n_sums == 1 and not transposed:
        plain = _SERIES_COST * int(form.degrees.max())
    return form.pieces_cost * n_sums < plain


class Products:
    """A routine for products with the features, and the conversion of coefficients for it.

    `routine` computes the `plain` outputs one by one, and evaluates the others as the pieces of the
    forms `in_pieces`. Its weights are the plain outputs' coefficients followed by those of the
    pieces.
    """

    def __init__(self, routine: Routine, plain: Array, in_pieces: Sequence[LocalTerms]) -> None:
        self.routine, self._plain, self._in_pieces = routine, plain, in_pieces
        sizes = [len(plain)] + [math.prod(local.form.pieces) for local in in_pieces]
        self._ends = np.cumsum(sizes).tolist()
        self.width: int = self._ends[-1]  # the number of the routine's weights
        self.has_pieces = bool(in_pieces)
        self._last: tuple[bytes, Array] | None = None

    def work(self, n_sums: int) -> int:
        """Return the cost per row of `n_sums` products, in the unit of `PARALLEL_WORK`."""
        return self.routine.work + (len(self._plain) + 16 * len(self._in_pieces)) * n_sums // 2

    def weights(self, coef: Array) -> Array:
        """Convert the outputs' coefficients to the routine's weights.

        The result has a row for each column of `coef`. The last conversion to pieces is cached.
        """
        if not self._in_pieces:
            return np.ascontiguousarray(coef.T, dtype=np.float64)
        coef = coef.astype(np.float64, copy=False)
        key, last = coef.tobytes("F"), self._last
        if last is None or last[0] != key:
            parts = [local.form.to_pieces(coef[local.outputs]) for local in self._in_pieces]
            flat = [part.reshape(len(part), math.prod(part.shape[1:])) for part in parts]
            last = self._last = key, np.ascontiguousarray(np.hstack([coef[self._plain].T, *flat]))
        return last[1]

    def spread(self, by_output: Array) -> Array:
        """Expand a value for each output to a value for each of the routine's weights.

        All pieces of a column take the value of that column's first output.
        """
        firsts = by_output[[local.outputs[0] for local in self._in_pieces]]
        return np.append(by_output[self._plain], np.repeat(firsts, np.diff(self._ends)))

    def per_output(self, sums: Array) -> Array:
        """Convert sums for the routine's weights to sums for the outputs.

        This linear map is the transpose of `weights`. The result has a column for each row of
        `sums`.
        """
        if not self._in_pieces:
            return sums.T
        size = len(self._plain) + sum(len(local.outputs) for local in self._in_pieces)
        result = np.empty((size, len(sums)))
        result[self._plain] = sums[:, : len(self._plain)].T
        for local, (start, stop) in zip(self._in_pieces, pairwise(self._ends), strict=True):
            pieces = sums[:, start:stop].reshape(-1, *local.form.pieces)
            result[local.outputs] = local.form.from_pieces(pieces)
        return result
