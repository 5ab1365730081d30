# Strided float32 and float64 arrays, of any alignment, as plain structs.

from cpython.buffer cimport (
    PyBUF_RECORDS,
    PyBUF_RECORDS_RO,
    PyBuffer_Release,
    PyObject_GetBuffer,
)
from libc.stdint cimport uintptr_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, strcmp
from steps cimport of_prefetch_later


cdef struct Matrix:
    char *data
    Py_ssize_t rows, columns, row_stride, column_stride, itemsize


cdef struct Column:
    const char *data
    Py_ssize_t stride, itemsize


cdef void *allocate(Py_ssize_t count, size_t size) except NULL:
    """Zeroed memory; calloc checks count * size for overflow."""
    cdef void *memory = calloc(max(count, 1), size)
    if memory == NULL:
        raise MemoryError(f"cannot allocate {count} kernel items of {size} bytes")
    return memory


cdef inline double *cache_aligned(void *memory) noexcept nogil:
    return <double *>(<char *>memory + (-<uintptr_t>memory & 63))


cdef inline bint misaligned(const void *data, Py_ssize_t stride, size_t size) noexcept nogil:
    """Typed memoryviews accept unaligned arrays, but C may not read them as their type."""
    return (<uintptr_t>data | <uintptr_t>stride) & (size - 1) != 0


cdef void *aligned_start(void *data) except NULL:
    if data == NULL or misaligned(data, 0, 8):
        raise ValueError("the arrays must be aligned")
    return data


cdef bint holds_native_floats(const Py_buffer *view) noexcept:
    """The format may spell out this machine's byte order, as those of ctypes do."""
    cdef const char *code = view.format
    cdef size_t one = 1
    cdef bint little_endian = (<const char *>&one)[0]
    if code[0] in b"@=" or (code[0] == b"<" if little_endian else code[0] in b">!"):
        code += 1
    return strcmp(code, "d") == 0 or strcmp(code, "f") == 0


cdef int open_matrix(object array, bint writable, Py_buffer *view, Matrix *matrix) except -1:
    """Describe a 1-D (one column) or 2-D array. The caller releases `view`."""
    PyObject_GetBuffer(array, view, PyBUF_RECORDS if writable else PyBUF_RECORDS_RO)
    if not 1 <= view.ndim <= 2 or not holds_native_floats(view):
        PyBuffer_Release(view)
        raise TypeError("kernels take 1-D and 2-D arrays of native float32 or float64")
    matrix.data = <char *>view.buf
    matrix.itemsize = view.itemsize
    matrix.rows = view.shape[0]
    matrix.columns = view.shape[1] if view.ndim == 2 else 1
    if view.strides == NULL:  # ctypes leaves them out, which means C order
        matrix.row_stride, matrix.column_stride = matrix.columns * view.itemsize, view.itemsize
    else:
        matrix.row_stride = view.strides[0]
        matrix.column_stride = view.strides[1] if view.ndim == 2 else view.itemsize
    return 0


cdef inline Column column_of(const Matrix *matrix, Py_ssize_t j) noexcept nogil:
    return Column(matrix.data + j * matrix.column_stride, matrix.row_stride, matrix.itemsize)


cdef void read_column(
    Column column, Py_ssize_t first, Py_ssize_t n, double *to
) noexcept nogil:
    cdef const char *start = column.data + first * column.stride
    cdef Py_ssize_t i, k
    cdef float single = 0
    if column.itemsize == 4:
        for i in range(n):
            memcpy(&single, start + i * column.stride, 4)
            to[i] = single
    elif column.stride == 8:
        memcpy(to, start, n * 8)
    else:
        for i in range(n >> 2):
            for k in range(4):  # unrolled
                memcpy(&to[4 * i + k], start + (4 * i + k) * column.stride, 8)
        for i in range(n & -4, n):
            memcpy(&to[i], start + i * column.stride, 8)


cdef inline void fetch_column(
    Column column, Py_ssize_t turn, Py_ssize_t count, Py_ssize_t first, Py_ssize_t n
) noexcept nogil:
    """Prefetch some rows. In a row-major table `count` neighbours, up to 8, take turns at them."""
    cdef Py_ssize_t i = first + turn
    if -16 < column.stride < 16:
        count = 8
    while i < first + n:
        of_prefetch_later(column.data + i * column.stride)
        i += count


cdef inline void write_value(char *to, Py_ssize_t itemsize, double value) noexcept nogil:
    cdef float single
    if itemsize == 4:
        single = <float>value
        memcpy(to, &single, 4)
    else:
        memcpy(to, &value, 8)


cdef class Inputs:
    """The columns of several arrays of equal length, numbered from left to right."""

    cdef Py_buffer *views
    cdef Column *columns
    cdef Py_ssize_t n_views, n_columns

    def __cinit__(self, tuple arrays, Py_ssize_t rows, Py_ssize_t n_columns):
        cdef Matrix matrix
        cdef Py_ssize_t j
        self.views = <Py_buffer *>allocate(len(arrays), sizeof(Py_buffer))
        self.columns = <Column *>allocate(n_columns, sizeof(Column))
        for array in arrays:
            open_matrix(array, False, &self.views[self.n_views], &matrix)
            self.n_views += 1
            if matrix.rows != rows:
                raise ValueError(f"an input has {matrix.rows} rows, not {rows}")
            for j in range(min(matrix.columns, n_columns - self.n_columns)):
                self.columns[self.n_columns] = column_of(&matrix, j)
                self.n_columns += 1
        if self.n_columns < n_columns:
            raise ValueError(f"the inputs have {self.n_columns} columns, not {n_columns}")

    def __dealloc__(self):
        cdef Py_ssize_t i
        for i in range(self.n_views):
            PyBuffer_Release(&self.views[i])
        free(self.views)
        free(self.columns)
