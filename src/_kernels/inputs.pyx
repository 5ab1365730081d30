# Reading input columns of floats, integers, booleans or codes as float64.

from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport free
from steps cimport of_prefetch_later


# A view of one input column. The stride is in bytes.
cdef struct Column:
    const char *data
    Py_ssize_t stride, itemsize
    Kind kind
    # If `values` is not NULL, the column holds codes, and code k stands for values[k]. A code that
    # is negative or greater than `last_code` stands for values[last_code].
    const double *values
    size_t last_code


ctypedef fused Integer:
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t

cdef double[2] FALSE_AND_TRUE = [0, 1]


cdef inline Column column_of(const Matrix *matrix, Py_ssize_t j) noexcept nogil:
    cdef Column column = Column(
        matrix.data + j * matrix.column_stride, matrix.row_stride, matrix.itemsize, matrix.kind,
        NULL, 0,
    )
    if matrix.kind == BOOLEANS:  # Any byte other than 0 is true.
        column.values, column.last_code = &FALSE_AND_TRUE[0], 1
    return column


cdef inline void read_integers(
    Column column, const char *start, Py_ssize_t n, double *to, Integer number
) noexcept nogil:
    """Read `n` integers or codes as float64. The argument `number` only selects their type."""
    cdef Py_ssize_t i
    if column.values == NULL:
        for i in range(n):
            memcpy(&number, start + i * column.stride, sizeof(Integer))
            to[i] = <double>number
    else:
        for i in range(n):
            memcpy(&number, start + i * column.stride, sizeof(Integer))
            to[i] = column.values[min(<size_t>number, column.last_code)]


cdef void read_column(Column column, Py_ssize_t first, Py_ssize_t n, double *to) noexcept nogil:
    """Read `n` values of a column, from row `first` on, into `to` as float64."""
    cdef const char *start = column.data + first * column.stride
    cdef Py_ssize_t i, k
    cdef float single = 0
    if column.kind == SIGNED:
        if column.itemsize == 1:
            read_integers[int8_t](column, start, n, to, 0)
        elif column.itemsize == 2:
            read_integers[int16_t](column, start, n, to, 0)
        elif column.itemsize == 4:
            read_integers[int32_t](column, start, n, to, 0)
        else:
            read_integers[int64_t](column, start, n, to, 0)
    elif column.kind != FLOATS:
        if column.itemsize == 1:
            read_integers[uint8_t](column, start, n, to, 0)
        elif column.itemsize == 2:
            read_integers[uint16_t](column, start, n, to, 0)
        elif column.itemsize == 4:
            read_integers[uint32_t](column, start, n, to, 0)
        else:
            read_integers[uint64_t](column, start, n, to, 0)
    elif column.itemsize == 4 == column.stride:  # A constant stride lets the compiler vectorise.
        for i in range(n):
            memcpy(&single, start + 4 * i, 4)
            to[i] = single
    elif column.itemsize == 4:
        for i in range(n):
            memcpy(&single, start + i * column.stride, 4)
            to[i] = single
    elif column.stride == 8:
        memcpy(to, start, n * 8)
    else:
        for i in range(n >> 2):
            for k in range(4):  # The compiler unrolls this loop.
                memcpy(&to[4 * i + k], start + (4 * i + k) * column.stride, 8)
        for i in range(n & -4, n):
            memcpy(&to[i], start + i * column.stride, 8)


cdef inline void read_rows(
    Column column, Py_ssize_t first, const uint16_t *rows, Py_ssize_t n, double *to
) noexcept nogil:
    """Read the values of a column in `n` `rows`, which count from `first`, into `to` as float64."""
    cdef Py_ssize_t i
    if column.kind == FLOATS and column.itemsize == 8:
        for i in range(n):
            memcpy(&to[i], column.data + (first + rows[i]) * column.stride, 8)
        return
    for i in range(n):  # The calls below are too long for the CPU to overlap their cache misses.
        of_prefetch_later(column.data + (first + rows[i]) * column.stride)
    for i in range(n):
        read_column(column, first + rows[i], 1, to + i)


cdef inline void fetch_column(
    Column column, Py_ssize_t turn, Py_ssize_t count, Py_ssize_t first, Py_ssize_t n
) noexcept nogil:
    """Prefetch a column's values in the `n` rows from `first` on.

    In a row-major table neighbouring columns share cache lines, so `count` of them, at most 8,
    divide the work. This column fetches every `count`-th row, starting at row `first + turn`.
    """
    cdef Py_ssize_t i = first + turn
    if -16 < column.stride < 16:
        count = 8 if column.itemsize >= 4 else 32
    while i < first + n:
        of_prefetch_later(column.data + i * column.stride)
        i += count


cdef class Inputs:
    """The columns of several arrays of equal length, numbered from left to right.

    Only the first `n_columns` columns are kept. The buffers stay open while this object lives.
    A pair `(codes, values)` in place of an array stands for ``values[codes]``.
    """

    cdef Py_buffer *views
    cdef Column *columns
    cdef Py_ssize_t n_views, n_columns

    def __cinit__(self, tuple arrays, Py_ssize_t rows, Py_ssize_t n_columns):
        cdef Matrix matrix
        cdef Py_ssize_t j, first
        self.views = <Py_buffer *>allocate(2 * len(arrays), sizeof(Py_buffer))
        self.columns = <Column *>allocate(n_columns, sizeof(Column))
        for array in arrays:
            array, values = array if type(array) is tuple else (array, None)
            self.open(array, &matrix)
            if matrix.rows != rows:
                raise ValueError(f"an input has {matrix.rows} rows, not {rows}")
            first = self.n_columns
            for j in range(min(matrix.columns, n_columns - first)):
                self.columns[first + j] = column_of(&matrix, j)
                self.n_columns += 1
            if values is not None:
                self.read_as_codes(first, values)
        if self.n_columns < n_columns:
            raise ValueError(f"the inputs have {self.n_columns} columns, not {n_columns}")

    def __dealloc__(self):
        cdef Py_ssize_t i
        for i in range(self.n_views):
            PyBuffer_Release(&self.views[i])
        free(self.views)
        free(self.columns)

    cdef int open(self, array, Matrix *matrix) except -1:
        open_matrix(array, False, &self.views[self.n_views], matrix)
        self.n_views += 1
        return 0

    cdef int read_as_codes(self, Py_ssize_t first, values) except -1:
        """Treat the columns from number `first` on as codes that index `values`."""
        cdef Matrix table
        cdef Py_ssize_t j
        self.open(values, &table)
        for j in range(first, self.n_columns):
            if self.columns[j].kind != SIGNED or not is_float64_vector(&table):
                raise TypeError("codes must be signed integers, and their values packed float64")
            self.columns[j].values = <const double *>table.data
            self.columns[j].last_code = table.rows - 1
        return 0


cdef inline bint is_float64_vector(const Matrix *matrix) noexcept:
    """Return whether the matrix is one contiguous, aligned, non-empty column of float64."""
    return (
        matrix.kind == FLOATS and matrix.itemsize == 8 and matrix.columns == 1
        and (matrix.rows == 1 or (matrix.rows > 1 and matrix.row_stride == 8))
        and not misaligned(matrix.data, 0, 8)
    )
