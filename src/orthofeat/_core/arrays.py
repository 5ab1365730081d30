"""Arrays on their way into and out of the kernels."""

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
_ALIGN_FROM_SIZE = 1 << 17
# The characters of the dtypes that the kernels read, in native byte order.
KERNEL_DTYPES = "df?bBhHiIlLqQ"


def result_dtype(dtype: DType) -> DType:
    """float32 stays float32; all other numbers become float64."""
    return FLOAT32 if dtype.char == "f" else FLOAT64


class Coded:
    """The vector ``values[codes]``, which the kernels read without spelling it out.

    The codes are signed integers, and the values float64. The code -1 stands for the last value.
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
    """The float64 vector ``function(source)``, of which only a block at a time is computed.

    The function acts on each value alone.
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
    """Whether the kernels can read `array` without a converted copy."""
    if not isinstance(array, np.ndarray):
        return isinstance(array, Coded)
    dtype = array.dtype
    return dtype is FLOAT64 or (dtype.char in KERNEL_DTYPES and dtype.isnative)


def kernel_ready(array: Vector) -> Array | tuple[Array, Array]:
    """`array` as the kernels take it, which is a converted copy only if it must be."""
    if isinstance(array, Coded):
        return array.codes, array.values
    if not isinstance(array, np.ndarray):
        return np.asarray(array)
    return array if is_kernel_ready(array) else array.astype(result_dtype(array.dtype))


def aligned(shape: tuple[int, ...], dtype: DType, order: Order = "C") -> Array:
    """``np.empty``, starting at a cache line."""
    size = math.prod(shape)
    memory = np.empty(size + 64 // dtype.itemsize, dtype)
    start = -memory.__array_interface__["data"][0] % 64 // dtype.itemsize
    return memory[start : start + size].reshape(shape, order=order)


def allocate(shape: tuple[int, ...], dtype: DType, order: Order = "C", why: str = "") -> Array:
    """``np.empty``, aligned to cache lines if large, with an error that names the size."""
    size = math.prod(shape)
    if size < _ALIGN_FROM_SIZE:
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
    """Refuse an `out` that cannot take a result of this shape, in one of these dtypes."""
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
    span = array.itemsize
    for stride, length in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if length > 1 and stride < span:
            return array.size > 0
        span += stride * (length - 1)
    return False


def _overlap(a: Array, b: Array) -> bool:
    try:
        return bool(np.shares_memory(a, b, max_work=100_000))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def report_overflow() -> None:
    """Overflow in NumPy, so that the caller's ``np.errstate`` decides what happens."""
    np.multiply(np.finfo(np.float64).max, 2.0)


def is_numeric_matrix(X: Any) -> bool:
    """Whether `X` is a non-empty 2-D array or memmap of real numbers."""
    return type(X) in (np.ndarray, np.memmap) and X.ndim == 2 and X.dtype.kind in "fiub" and X.size


def allocate_like(X: Array, dtype: DType) -> Array:
    """An array of the shape of `X`, in the memory order that a copy of it would have."""
    return allocate(X.shape, dtype, "F" if abs(X.strides[0]) < abs(X.strides[1]) else "C")


def even_grid(low: float, high: float, count: int) -> Array:
    """``np.linspace``, for ends whose difference may overflow."""
    part = np.linspace(0, 1, count)
    return np.clip(low * (1 - part) + high * part, low, high)


def serial_product(matrix: Array, few_columns: Array) -> Array:
    """``matrix @ few_columns`` without BLAS, whose threads would spin and could reorder sums."""
    product: Array = np.einsum("ij,kj->ik", matrix, np.ascontiguousarray(few_columns.T))
    return product
