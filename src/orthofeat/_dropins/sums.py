"""Evaluating series in one to three variables, on arrays of any memory layout.

The ``*val`` drop-ins call this module. Results have the dtype and layout that NumPy's would.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from orthofeat._basis.vander import Basis, kernel_recurrence
from orthofeat._core.arrays import KERNEL_DTYPES, Array, DType, allocate, result_dtype
from orthofeat._core.limits import MAX_DEGREE
from orthofeat._core.threads import PARALLEL_WORK, map_rows

_DTYPES = [np.dtype(char) for char in KERNEL_DTYPES]
# The result's dtype for each dtype of x and of the coefficients that the kernel takes. Boolean x
# is left to NumPy, where its arithmetic differs from family to family.
RESULT_DTYPES: dict[tuple[DType, DType], DType] = {
    (x, c): np.result_type(x, result_dtype(c)) for x in _DTYPES for c in _DTYPES if x.kind != "b"
}

# Work for threads is measured in features computed. This many terms of a series take as long as one
# feature.
_TERMS_PER_FEATURE = 4
# An evaluation of this many terms or more, over all points, is divided among threads.
SHARED_WORK = PARALLEL_WORK * _TERMS_PER_FEATURE
# NumPy makes a few passes over the points for each degree. Starting them costs as much as computing
# this many values.
_PASS_VALUES = 2000
# With an unusual layout, NumPy is called if its cost is below this many values, because working out
# the layout of its result would take longer.
_FEWEST_VALUES = 80_000
# A power below this, the smallest normal float64, has underflowed.
_SMALLEST_POWER = float(np.finfo(np.float64).tiny)
# The number of points that are copied at a time if their strides allow no flat view. It bounds the
# temporary memory.
_COPIED_POINTS = 1 << 16


def evaluate(
    basis: Basis, original: Callable[..., Any], points: Sequence[Array], c: Array, dtype: DType
) -> Any:
    """Return ``original(*points, c)``, computed in the kernel unless NumPy is quicker or needed.

    The arrays in `points` must have one shape, and dtypes that the kernel takes.
    """
    n_variables, first = len(points), points[0]
    sizes, series_shape = c.shape[:n_variables], c.shape[n_variables:]
    if c.ndim < n_variables or not (first.ndim and first.size and c.size):
        return original(*points, c)
    if max(sizes) > MAX_DEGREE:
        return original(*points, c)

    if (len(series_shape) < 2 or c.flags.c_contiguous) and _are_flat(points):
        out = result = allocate(series_shape + first.shape, dtype)
    elif c.size * first.size + sum(sizes) * _PASS_VALUES < _FEWEST_VALUES or sum(sizes) < 3:
        return original(*points, c)
    else:
        series_axes, point_axes = _axes_in_memory(original, points, c)
        c = c.transpose(*range(n_variables), *(n_variables + axis for axis in series_axes))
        points = [x.transpose(point_axes) for x in points]
        out = allocate(c.shape[n_variables:] + points[0].shape, dtype)
        axes = series_axes + [len(series_axes) + axis for axis in point_axes]
        result = out.transpose(np.argsort(axes))

    series = c.reshape(math.prod(sizes), -1)
    sums = out.reshape(series.shape[1], *points[0].shape)
    if _fill(basis, sizes, points, series, sums):
        # Points with results that are not finite are recomputed by NumPy, so that they get NumPy's
        # values and warnings.
        needs_numpy = ~np.isfinite(sums).all(axis=0)
        if basis == "monomial":  # A power may underflow although its term would not.
            for x, size in zip(points, sizes, strict=True):
                bound = _SMALLEST_POWER ** (1 / max(size - 1, 1))
                needs_numpy |= (np.abs(x, dtype=np.float64) < bound) & (x != 0)
        if needs_numpy.any():
            sums[:, needs_numpy] = original(
                *(x[needs_numpy] for x in points), series.reshape(*sizes, -1)
            )
    return result


def _are_flat(points: Sequence[Array]) -> bool:
    """Return whether these arrays of one shape can all be viewed as vectors, in C order."""
    return points[0].ndim == 1 or all(x.flags.c_contiguous for x in points)


def _axes_in_memory(
    original: Callable[..., Any], points: Sequence[Array], c: Array
) -> tuple[list[int], list[int]]:
    """Return the series' axes and the points' axes, from slowest to fastest in NumPy's result.

    The layout is found by calling NumPy on a small corner of the arrays.
    """
    with np.errstate(all="ignore"):
        corner = original(*(array[(slice(2),) * array.ndim] for array in (*points, c)))
    axes = sorted(range(corner.ndim), key=lambda axis: -corner.strides[axis])
    count = c.ndim - len(points)
    return [a for a in axes if a < count], [a - count for a in axes if a >= count]


def _fill(
    basis: Basis, sizes: tuple[int, ...], points: Sequence[Array], series: Array, sums: Array
) -> bool:
    """Write the values of each series along the first axis of `sums`.

    Return whether any value may be wrong because of infinity, overflow or underflow.
    """
    recurrence, (n_terms, n_series) = kernel_recurrence(basis, max(sizes)), series.shape
    matrix = sums.reshape(n_series, -1).T
    work = n_terms // _TERMS_PER_FEATURE + 2  # the work for one series at one point

    if n_series > len(matrix):
        flat = tuple(x.reshape(-1) for x in points)

        def of_series(subset: slice) -> bool:
            return recurrence.sum(flat, series[:, subset], matrix[:, subset], sizes)

        return any(map_rows(of_series, n_series, work * len(matrix)))

    is_flat = _are_flat(points)
    vectors: list[Any] = [x.reshape(-1) if is_flat else _Flattened(x) for x in points]

    def of_points(rows: slice) -> bool:
        return recurrence.sum(tuple(x[rows] for x in vectors), series, matrix[rows], sizes)

    max_rows = 1 << 30 if is_flat else _COPIED_POINTS
    return any(map_rows(of_points, len(matrix), work * n_series, max_rows))


class _Flattened:
    """A lazy ``array.reshape(-1)`` that copies only the slices that are asked for."""

    def __init__(self, array: Array) -> None:
        self._array = array

    def __getitem__(self, span: slice) -> Array:
        array, start, stop = self._array, span.start, span.stop
        if array.ndim == 1:
            return array[span]
        inner = array[0].size
        low, high = start // inner, -(-stop // inner)
        if inner <= stop - start:
            return array[low:high].reshape(-1)[start - low * inner : stop - low * inner]
        pieces = [
            _Flattened(array[i])[max(start - i * inner, 0) : min(stop - i * inner, inner)]
            for i in range(low, high)
        ]
        return np.concatenate(pieces)
