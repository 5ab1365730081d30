"""The fitted B-splines of `SplineTransformer` as kernel programs, for dense and sparse output."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.interpolate import BSpline

from orthofeat._core.arrays import Array, allocate
from orthofeat._core.program import ProgramBuilder
from orthofeat._core.routine import Destination, Routine, merge_status
from orthofeat._core.threads import map_rows
from orthofeat._kernels import MAX_SPLINE_DEGREE, Constants

# A sparse result is assembled from this many values at a time, so that they stay in cache.
_BLOCK_VALUES = 1 << 16


def between_ties(spline: Any) -> tuple[int, Any]:
    """Return the number of empty intervals at the low end, and the spline with none at its ends.

    Quantile knots are tied at an end if many values are. SciPy evaluates an end, and all beyond it,
    on the outermost interval, which gives zeros if that is empty. The result has the same values
    between the ends, and always extrapolates.
    """
    knots, degree = spline.t, spline.k
    is_open = np.diff(knots[degree : len(knots) - degree]) > 0
    first, last = np.flatnonzero(is_open)[[0, -1]] if is_open.any() else (0, len(is_open) - 1)
    kept = knots[first : last + 2 * degree + 2], spline.c[first : last + degree + 1]
    return int(first), BSpline.construct_fast(*kept, degree)


def evaluate_by_scipy(spline: Any, extrapolation: str, x: Array) -> Array:
    """Return the values of a column's splines as the kernel computes them, for any degree."""
    _, spline = between_ties(spline)
    low, high = spline.t[spline.k], spline.t[-spline.k - 1]
    if extrapolation == "periodic":
        x = low + (x - low) % (high - low)
    held = x if extrapolation == "continue" else x.clip(low, high)
    values: Array = spline(held)
    if extrapolation == "linear" and spline.k:
        values += (x - held)[:, None] * spline(held, nu=1)
    values[np.isnan(x)] = 0
    return values


def _ends(knots: Array, degree: int, extrapolation: str) -> Array:
    """Return the values and slopes with which the outermost splines are extrapolated.

    The axes are the end (lower or upper), the derivative (value or slope), and the spline: the
    first degree + 1 at the lower end, and the last degree + 1 at the upper.
    """
    ends = np.zeros((2, 2, degree + 1))
    if extrapolation == "error":
        ends[:, 0] = np.nan
    elif extrapolation in ("constant", "linear"):
        spline = BSpline.construct_fast(knots, np.eye(len(knots) - degree - 1), degree)
        low, high = knots[degree], knots[-degree - 1]
        for nu in range(2 if extrapolation == "linear" and degree else 1):
            ends[0, nu] = spline(low, nu=nu)[: degree + 1]
            ends[1, nu] = spline(high, nu=nu)[-degree - 1 :]
    return ends


class SplineProgram:
    """The kernel programs for a list of fitted splines, one spline basis for each column.

    It copies the splines' numbers, because a user may change the splines later. The constant
    columns numbered `zeroed` give zeros, as they do anyway from degree 1 on.
    """

    def __init__(
        self, splines: Sequence[Any], extrapolation: str, include_bias: bool, zeroed: Sequence[int]
    ) -> None:
        self._zeroed = set(zeroed)
        self._skipped, trimmed = zip(*map(between_ties, splines), strict=True)
        self._knots = [np.array(spline.t, np.float64) for spline in trimmed]
        self._degree, self._extrapolation = int(splines[0].k), extrapolation
        self._n_splines = int(splines[0].c.shape[1])
        self._width = self._n_splines - (0 if include_bias else 1)  # outputs per column
        self._tables = [
            Constants(np.append(knots, _ends(knots, self._degree, extrapolation))[:, None])
            for knots in self._knots
        ]

    @staticmethod
    def suits(splines: Sequence[Any], extrapolation: str) -> bool:
        """Return whether the splines are as `fit` makes them, of a degree that the kernel takes."""
        degree, (n_rows, n_splines) = splines[0].k, splines[0].c.shape
        if degree > MAX_SPLINE_DEGREE:
            return False
        expected = np.eye(n_splines)[np.arange(n_rows) % n_splines]
        return n_rows - n_splines == (degree if extrapolation == "periodic" else 0) and all(
            spline.k == degree
            and bool(spline.extrapolate) == (extrapolation in ("periodic", "continue"))
            and len(spline.t) == n_rows + degree + 1
            and np.isfinite(spline.t).all()
            and np.array_equal(spline.c, expected)
            for spline in splines
        )

    def _compile(self, is_dense: bool) -> Routine:
        """Return the program for dense or for sparse output.

        The sparse program outputs the degree + 1 values that may be non-zero for every column, and
        then, for every column, the number of the first of those splines.
        """
        builder, degree = ProgramBuilder(), self._degree
        x, found, size = builder.slots(), builder.slots(degree + 2), degree + 1
        has_ends = self._extrapolation not in ("periodic", "continue")
        for j, (knots, table) in enumerate(zip(self._knots, self._tables, strict=True)):
            builder.load(j, to=x)
            if self._extrapolation == "periodic":
                low, period = knots[degree], knots[-size] - knots[degree]
                builder.add(x, 1.0 if period > 0 else 0.0, origin=low, to=x)
                if period > 0:
                    builder.add(builder.wrap(x, period, to=x), 1.0, origin=-low, to=x)
            builder.splines(
                table, degree, has_ends, x, found, self._width if is_dense else size + 1
            )
            if j in self._zeroed and not degree:
                builder.add(found + 1, 0.0, to=found + 1)
            if self._skipped[j]:
                builder.add(found, 1.0, origin=-self._skipped[j], to=found)
            if is_dense:
                builder.scatter(found, degree, self._n_splines, self._width, j * self._width)
            else:
                builder.multiply(found + 1, count=size, output=j * size)
                builder.multiply(found, output=len(self._knots) * size + j)
        return builder.build()

    @cached_property
    def dense(self) -> Routine:
        return self._compile(is_dense=True)

    @cached_property
    def _sparse(self) -> Routine:
        return self._compile(is_dense=False)

    def sparse_features(self, X: Array) -> tuple[Any, int]:
        """Return the features of `X` as a CSR array, and the kernel's status."""
        (n_rows, n_columns), size, routine = X.shape, self._degree + 1, self._sparse
        shape, row_size = (n_rows, n_columns * self._width), n_columns * size
        if not self._width:
            return sparse.csr_array(shape), self.dense.store((X,), np.empty(shape))
        is_long = max(n_rows * row_size, shape[1]) > np.iinfo(np.int32).max
        index_dtype = np.dtype(np.int64 if is_long else np.int32)
        data = allocate((n_rows, row_size), np.dtype(np.float64), why=" of non-zeros")
        indices = allocate((n_rows, row_size), index_dtype, why=" of non-zeros")
        within = np.tile(np.arange(size, dtype=index_dtype), n_columns)
        offsets = np.repeat(np.arange(n_columns, dtype=index_dtype) * self._width, size)

        def fill(rows: slice) -> int:
            found = np.empty((rows.stop - rows.start, routine.n_outputs))
            status = routine.store((X[rows],), found, Destination.READ_SOON)
            numbers = found[:, row_size:].astype(index_dtype).repeat(size, axis=1) + within
            if self._extrapolation == "periodic":
                numbers %= self._n_splines
            data[rows] = found[:, :row_size]
            if self._width < self._n_splines:
                # The dropped last spline is stored as a zero in the column before it.
                np.putmask(data[rows], numbers == self._width, 0)
                np.minimum(numbers, self._width - 1, out=numbers)
            np.add(numbers, offsets, out=indices[rows])
            return status

        status = merge_status(map_rows(fill, n_rows, routine.work, _BLOCK_VALUES // row_size + 16))
        starts = np.arange(n_rows + 1, dtype=index_dtype) * row_size
        result = sparse.csr_array((data.reshape(-1), indices.reshape(-1), starts), shape=shape)
        result.eliminate_zeros()
        if self._extrapolation == "periodic":
            result.sum_duplicates()
        return result, status
