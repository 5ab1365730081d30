"""Products of the features with weights, in which a column's own terms act as one function."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from orthofeat._columns.local import LocalForm
from orthofeat._core.arrays import Array
from orthofeat._core.routine import Routine
from orthofeat._features.compiler import Local

# For a row, in nanoseconds: a term times one more weight, and a term in Clenshaw's sum.
_PRODUCT_COST = 0.15
_SERIES_COST = 0.14


def is_quicker(form: LocalForm, n_sums: int, transposed: bool) -> bool:
    """Whether pieces beat making the terms. Rows are not counted: no result may depend on them."""
    plain = form.plain_cost + _PRODUCT_COST * len(form.degrees) * n_sums
    if form.window is not None and n_sums == 1 and not transposed:
        plain = _SERIES_COST * int(form.degrees.max())
    return form.pieces_cost * n_sums < plain


class Products:
    """`routine` makes the `plain` outputs, and takes the others as the pieces of `in_pieces`."""

    def __init__(self, routine: Routine, plain: Array, in_pieces: Sequence[Local]) -> None:
        self.routine, self._plain, self._in_pieces = routine, plain, in_pieces
        sizes = [len(plain)] + [math.prod(local.form.pieces) for local in in_pieces]
        self._ends = np.cumsum(sizes).tolist()
        self.width: int = self._ends[-1]  # of the routine's weights
        self.has_pieces = bool(in_pieces)
        self._last: tuple[bytes, Array] | None = None

    def work(self, n_sums: int) -> int:
        """For a row, in the unit of `PARALLEL_WORK`."""
        return self.routine.work + (len(self._plain) + 16 * len(self._in_pieces)) * n_sums // 2

    def weights(self, coef: Array) -> Array:
        """The routine's, with a row for each column of `coef`. The last are remembered."""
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
        """For each of the routine's weights, the entry of an output that it stands for."""
        firsts = by_output[[local.outputs[0] for local in self._in_pieces]]
        return np.append(by_output[self._plain], np.repeat(firsts, np.diff(self._ends)))

    def per_output(self, sums: Array) -> Array:
        """The transpose of `weights`."""
        if not self._in_pieces:
            return sums.T
        size = len(self._plain) + sum(len(local.outputs) for local in self._in_pieces)
        result = np.empty((size, len(sums)))
        result[self._plain] = sums[:, : len(self._plain)].T
        for local, (start, stop) in zip(self._in_pieces, pairwise(self._ends), strict=True):
            pieces = sums[:, start:stop].reshape(-1, *local.form.pieces)
            result[local.outputs] = local.form.from_pieces(pieces)
        return result
