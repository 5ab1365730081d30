# Memory helpers, and the `Matrix` struct that describes a Python buffer of numbers with any strides
# and any alignment.

from cpython.buffer cimport (
    PyBUF_RECORDS,
    PyBUF_RECORDS_RO,
    PyBuffer_Release,
    PyObject_GetBuffer,
)
from libc.stdint cimport uintptr_t
from libc.stdlib cimport calloc
from libc.string cimport memcpy


# The type of the numbers in a buffer.
cdef enum Kind:
    FLOATS  # float32 or float64
    SIGNED
    UNSIGNED
    BOOLEANS
    UNREADABLE


# A view of a 2-D array. The strides are in bytes.
cdef struct Matrix:
    char *data
    Py_ssize_t rows, columns, row_stride, column_stride, itemsize
    Kind kind


cdef void *allocate(Py_ssize_t count, size_t size) except NULL:
    """Return zeroed memory for `count` items. calloc checks `count * size` for overflow."""
    cdef void *memory = calloc(max(count, 1), size)
    if memory == NULL:
        raise MemoryError(f"cannot allocate {count} kernel items of {size} bytes")
    return memory


cdef inline double *cache_aligned(void *memory) noexcept nogil:
    """Round an address up to the next 64-byte cache line."""
    return <double *>(<char *>memory + (-<uintptr_t>memory & 63))


cdef inline bint misaligned(const void *data, Py_ssize_t stride, size_t size) noexcept nogil:
    """Return whether the address or the stride is not a multiple of `size`, a power of two.

    Typed memoryviews accept unaligned arrays, but C may not read them as their type.
    """
    return (<uintptr_t>data | <uintptr_t>stride) & (size - 1) != 0


cdef void *aligned_start(void *data) except NULL:
    """Return `data`, or raise ValueError if it is NULL or not aligned to 8 bytes."""
    if data == NULL or misaligned(data, 0, 8):
        raise ValueError("the arrays must be aligned")
    return data


cdef Kind kind_of(const Py_buffer *view) noexcept:
    """Return the kind of number that a buffer holds, or UNREADABLE.

    The buffer's format may spell out this machine's byte order, as the formats of ctypes do.
    """
    cdef const char *code = view.format
    cdef size_t one = 1
    cdef bint little_endian = (<const char *>&one)[0]
    if code[0] in b"@=" or (code[0] == b"<" if little_endian else code[0] in b">!"):
        code += 1
    if not code[0] or code[1] or view.itemsize not in (1, 2, 4, 8):
        return UNREADABLE
    if code[0] in b"df":
        return FLOATS if view.itemsize >= 4 else UNREADABLE
    if code[0] in b"bhilq":
        return SIGNED
    if code[0] in b"BHILQ":
        return UNSIGNED
    return BOOLEANS if code[0] == b"?" else UNREADABLE


cdef int open_matrix(object array, bint writable, Py_buffer *view, Matrix *matrix) except -1:
    """Fill `matrix` with the layout of a 2-D array, or of a 1-D array as one column.

    The caller releases `view`. Only arrays of floats can be opened as writable.
    """
    PyObject_GetBuffer(array, view, PyBUF_RECORDS if writable else PyBUF_RECORDS_RO)
    matrix.kind = kind_of(view)
    if not 1 <= view.ndim <= 2 or matrix.kind == UNREADABLE or (writable and matrix.kind != FLOATS):
        PyBuffer_Release(view)
        raise TypeError(
            "kernels take 1-D and 2-D arrays of native float32 or float64, and also read native "
            "integers and booleans"
        )
    matrix.data = <char *>view.buf
    matrix.itemsize = view.itemsize
    matrix.rows = view.shape[0]
    matrix.columns = view.shape[1] if view.ndim == 2 else 1
    if view.strides == NULL:  # ctypes omits the strides, which means C order.
        matrix.row_stride, matrix.column_stride = matrix.columns * view.itemsize, view.itemsize
    else:
        matrix.row_stride = view.strides[0]
        matrix.column_stride = view.strides[1] if view.ndim == 2 else view.itemsize
    return 0


cdef inline void write_value(char *to, Py_ssize_t itemsize, double value) noexcept nogil:
    """Write `value` as a float32 or a float64 to an address of any alignment."""
    cdef float single
    if itemsize == 4:
        single = <float>value
        memcpy(to, &single, 4)
    else:
        memcpy(to, &value, 8)
