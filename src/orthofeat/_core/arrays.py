"""Helpers that convert, allocate and check the arrays that the kernels read and write."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from orthofeat._core.limits import describe_count

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]
Order: TypeAlias = Literal["C", "F"]

FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
# Adding this keeps a divisor or a weight above 0, and is too small to show in any unit.
TINY = 1e-305
EPSILON = float(np.finfo(np.float64).eps)
# Arrays with at least this many elements are aligned to a cache line. Smaller ones skip the cost of
# aligning.
_MIN_ALIGNED_SIZE = 1 << 17
# The ``dtype.char`` of each dtype that the kernels can read, provided its byte order is native.
KERNEL_DTYPES = "df?bBhHiIlLqQ"


def result_dtype(dtype: DType) -> DType:
    """Return the dtype of results for input of `dtype`: float32 for float32, otherwise float64."""
    return FLOAT32 if dtype.char == "f" else FLOAT64


class Coded:
    """The vector ``values[codes]``, which the kernels read without materialising it.

    The codes are signed integers, and the values are float64. The code -1 stands for the last
    value.
    """

    __slots__ = ("codes", "values")
    ndim = 1

    def __init__(self, codes: Array, values: Array) -> None:
        self.codes, self.values = codes, values

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | Array) -> "Coded":
        return Coded(self.codes[rows], self.values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.values.take(self.codes), dtype)


class Mapped:
    """The float64 vector ``function(source)``, which is computed lazily, one block at a time.

    The function must be elementwise.
    """

    __slots__ = ("function", "source")
    ndim = 1

    def __init__(self, source: "Vector", function: Callable[[Array], Array]) -> None:
        self.source, self.function = source, function

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, rows: slice | Array) -> "Mapped":
        return Mapped(self.source[rows], self.function)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.function(np.asarray(self.source)), dtype)


Vector: TypeAlias = Array | Coded | Mapped


def is_kernel_ready(array: Vector) -> bool:
    """Return whether the kernels can read `array` without a converted copy."""
    if not isinstance(array, np.ndarray):
        return isinstance(array, Coded)
    dtype = array.dtype
    return dtype is FLOAT64 or (dtype.char in KERNEL_DTYPES and dtype.isnative)


def kernel_ready(array: Vector) -> Array | tuple[Array, Array]:
    """Return `array` in a form that the kernels can read, copying it only if necessary."""
    if isinstance(array, Coded):
        return array.codes, array.values
    if not isinstance(array, np.ndarray):
        return np.asarray(array)
    return array if is_kernel_ready(array) else array.astype(result_dtype(array.dtype))


def aligned(shape: tuple[int, ...], dtype: DType, order: Order = "C") -> Array:
    """Return an uninitialised array whose data starts at a cache line (64 bytes)."""
    size = math.prod(shape)
    memory = np.empty(size + 64 // dtype.itemsize, dtype)
    start = -memory.__array_interface__["data"][0] % 64 // dtype.itemsize
    return memory[start : start + size].reshape(shape, order=order)


def allocate(shape: tuple[int, ...], dtype: DType, order: Order = "C", why: str = "") -> Array:
    """Return an uninitialised array, which is aligned to a cache line if it is large.

    If a large array cannot be allocated, the MemoryError gives its size and shape, followed by
    `why`.
    """
    size = math.prod(shape)
    if size < _MIN_ALIGNED_SIZE:
        return np.empty(shape, dtype, order)
    try:
        return aligned(shape, dtype, order)
    except (MemoryError, ValueError):
        sizes = " x ".join(map(describe_count, shape))
        raise MemoryError(
            f"Cannot allocate {describe_count(size * dtype.itemsize // 10**6)} MB for a {dtype} "
            f"array of {sizes}{why}. Lower the degree, or work on fewer rows at a time."
        ) from None


def check_out(out: Any, shape: tuple[int, ...], dtypes: Sequence[DType], *inputs: Array) -> None:
    """Raise unless `out` is a writeable array of this shape and one of these dtypes.

    `out` must also not overlap itself or any of `inputs` in memory.
    """
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}.")
    if out.shape != shape:
        raise ValueError(f"out has shape {out.shape}, but the result has shape {shape}.")
    if out.dtype not in dtypes:
        wanted = " or ".join(map(str, dtypes))
        raise ValueError(f"out has dtype {out.dtype}, but the result has dtype {wanted}.")
    if not out.flags.writeable:
        raise ValueError("out is read-only; pass a writeable array.")
    if _overlaps_itself(out):
        raise ValueError(f"out has strides {out.strides}, so its elements overlap each other.")
    if any(_overlap(out, array) for array in inputs):
        raise ValueError("out overlaps the input in memory; pass a separate array.")


def _overlaps_itself(array: Array) -> bool:
    """Return whether the strides of `array` may put two of its elements in the same memory."""
    span = array.itemsize
    for stride, length in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if length > 1 and stride < span:
            return array.size > 0
        span += stride * (length - 1)
    return False


def _overlap(a: Array, b: Array) -> bool:
    """Return whether two arrays share memory, or True if that is too costly to decide."""
    try:
        return bool(np.shares_memory(a, b, max_work=100_000))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def report_overflow() -> None:
    """Trigger an overflow in NumPy, so that the caller's ``np.errstate`` decides what happens."""
    np.multiply(np.finfo(np.float64).max, 2.0)


def is_numeric_matrix(X: Any) -> bool:
    """Return whether `X` is a non-empty 2-D array or memmap of real numbers."""
    return type(X) in (np.ndarray, np.memmap) and X.ndim == 2 and X.dtype.kind in "fiub" and X.size


def allocate_like(X: Array, dtype: DType) -> Array:
    """Return an uninitialised array with the shape of `X` and the memory order of a copy of `X`."""
    return allocate(X.shape, dtype, "F" if abs(X.strides[0]) < abs(X.strides[1]) else "C")


def even_grid(low: float, high: float, count: int) -> Array:
    """Return ``np.linspace(low, high, count)``, even if ``high - low`` would overflow."""
    fraction = np.linspace(0, 1, count)
    return np.clip(low * (1 - fraction) + high * fraction, low, high)


def serial_product(matrix: Array, few_columns: Array) -> Array:
    """Return ``matrix @ few_columns`` without BLAS, whose threads spin and may reorder sums."""
    product: Array = np.einsum("ij,kj->ik", matrix, np.ascontiguousarray(few_columns.T))
    return product
