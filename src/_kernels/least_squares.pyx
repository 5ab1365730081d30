# Polynomial least squares in one variable, by a QR decomposition that is updated one tile of rows
# at a time. The triangle is the decomposition's R factor.

from libc.math cimport copysign

# A tile's column is skipped if its sum of squares is below SMALLEST_SQUARE, since the sum may have
# lost digits to underflow. That is harmless only if the whole column's norm is at least
# SHORTEST_COLUMN, which `back_substitute` checks.
cdef double SMALLEST_SQUARE = 1e-280
cdef double SHORTEST_COLUMN = 1e-120


cdef void absorb_tile(
    const of_steps *steps, double **columns, Py_ssize_t width, double *triangle,
    const double *zeros, Py_ssize_t n,
) noexcept nogil:
    """Update the triangle with a tile of rows, by one Householder reflection for each column.

    The tile's `columns` are overwritten.
    """
    cdef Py_ssize_t j, k
    cdef double square, length, tau, shift
    cdef double *row
    cdef double *v
    for j in range(width):
        v, row = columns[j], triangle + j * width
        square = steps.inner(v, v, n)
        if square < SMALLEST_SQUARE:
            continue
        length = -copysign(sqrt(row[j] * row[j] + square), row[j])
        steps.add(v, 0, 1 / (row[j] - length), zeros, v, n)
        tau = (length - row[j]) / length
        row[j] = length
        for k in range(j + 1, width):
            shift = tau * (row[k] + steps.inner(v, columns[k], n))
            row[k] -= shift
            steps.add(v, 0, -shift, columns[k], columns[k], n)


cdef void absorb_rows(
    const double *abc, Inputs inputs, bint is_weighted, Py_ssize_t n_rows, double **polynomials,
    Py_ssize_t n_polynomials, double **columns, Py_ssize_t size, Py_ssize_t width,
    double *triangle, double *scratch, Py_ssize_t pitch,
) noexcept nogil:
    """Update the triangle with all rows of `inputs`, one tile at a time.

    `inputs` holds x, the columns of y, and the weights if `is_weighted`. `polynomials` has a
    scratch row for every degree. `columns` has the rows of the `size` fitted degrees, and then rows
    for y, `width` in all. `scratch` has four rows, of which the first is zeros.
    """
    cdef const of_steps *steps = active_steps
    cdef double *x = scratch + pitch
    cdef double *start = polynomials[0]
    cdef Py_ssize_t i, k, n, padded, first = 0
    while first < n_rows:
        n = min(n_rows - first, pitch)
        padded = whole_vectors(n)
        if is_weighted:
            read_padded(steps, inputs.columns[width - size + 1], first, n, start)
        else:
            for i in range(padded):
                start[i] = 1 if i < n else 0
        for k in range(size, width):
            read_padded(steps, inputs.columns[k - size + 1], first, n, columns[k])
            for i in range(padded if is_weighted else 0):
                columns[k][i] *= start[i]
        if read_padded(steps, inputs.columns[0], first, n, x):
            start[0] = NAN
        # The recurrence is linear, so starting it from the weights scales every degree by them.
        make_polynomials(steps, abc, x, polynomials, n_polynomials, x + pitch, padded)
        absorb_tile(steps, columns, width, triangle, scratch, padded)
        first += n


def triangulate(
    Recurrence recurrence not None, list degrees not None, x, y, w, double[:, ::1] triangle not None
):
    """Add rows to `triangle`, the R factor of the QR decomposition of `w * [V, y]`.

    `triangle` must be zeros before the first call. V is the Vandermonde matrix of x for the
    increasing `degrees`. `w` may be None. Any value that is not finite leaves NaN or infinity in
    the triangle.
    """
    cdef Py_ssize_t k, degree, size = len(degrees), width = triangle.shape[0], previous = -1
    if not 0 < size <= width == triangle.shape[1]:
        raise ValueError("the triangle must be square, with a column for each degree and each y")
    cdef Py_ssize_t n_rows = len(x), n_polynomials = degrees[size - 1] + 1
    recurrence.check_size(n_polynomials)
    cdef bint is_weighted = w is not None
    cdef Inputs inputs = Inputs(
        (x, y, w) if is_weighted else (x, y), n_rows, 1 + width - size + is_weighted
    )
    cdef double *data = <double *>aligned_start(&triangle[0, 0])
    cdef Py_ssize_t pitch = max(pitch_for(width, n_rows), min(whole_vectors(n_rows), 128), 8)
    cdef void *memory = NULL
    cdef double **columns = NULL
    cdef double *scratch
    try:
        memory = allocate(width + 7, pitch * sizeof(double))
        columns = <double **>allocate(width + n_polynomials, sizeof(double *))
        scratch = cache_aligned(memory)
        for k in range(width):
            columns[k] = scratch + (k + 6) * pitch
        # The degrees that are not fitted share one scratch row. Degree 0 has its own, because it is
        # read again.
        for k in range(n_polynomials):
            columns[width + k] = scratch + (5 if k else 4) * pitch
        for k, degree in enumerate(tuple(degrees)[:size]):
            if not previous < degree < n_polynomials:
                raise ValueError("the degrees must increase")
            columns[width + degree], previous = columns[k], degree
        with nogil:
            absorb_rows(
                recurrence.table.data, inputs, is_weighted, n_rows, columns + width, n_polynomials,
                columns, size, width, data, scratch, pitch,
            )
    finally:
        free(memory)
        free(columns)


def back_substitute(const double[:, ::1] triangle not None, double[:, ::1] coef not None):
    """Solve the triangle from `triangulate` for `coef`, which has a row for each degree.

    Return an upper bound on the condition number of V with its columns scaled to unit norm. The
    bound is the product of the Frobenius norms of the scaled R factor and of its inverse. It is NaN
    if the triangle is not finite, or has a column whose norm is below SHORTEST_COLUMN.
    """
    cdef Py_ssize_t i, j, k, size = coef.shape[0], width = triangle.shape[0]
    cdef double total, squares = 0, probe = 0
    if not (size and size + coef.shape[1] == width == triangle.shape[1] and coef.shape[1]):
        raise ValueError("the coefficients do not match the triangle")
    aligned_start(&coef[0, 0])
    aligned_start(<void *>&triangle[0, 0])
    cdef double *lengths = <double *>allocate(2 * size, sizeof(double))
    cdef double *column = lengths + size
    for j in range(width):
        for i in range(j + 1):
            probe += 0 * triangle[i, j]
            if j < size:
                lengths[j] += triangle[i, j] * triangle[i, j]
    for j in range(size):
        lengths[j] = sqrt(lengths[j])
        probe += 0 if SHORTEST_COLUMN <= lengths[j] < INFINITY else NAN
    # One back substitution serves twice: for j < size it gives column j of the inverse, and for the
    # later j it gives a column of the solution.
    for j in range(width):
        for i in reversed(range(min(j + 1, size))):
            total = triangle[i, j] if j >= size else 1 if i == j else 0
            for k in range(i + 1, min(j + 1, size)):
                total -= triangle[i, k] * column[k]
            column[i] = total / triangle[i, i]
            if j < size:
                squares += (column[i] * lengths[i]) * (column[i] * lengths[i])
            else:
                coef[i, j - size] = column[i]
    free(lengths)
    return (sqrt(size * squares) if squares < INFINITY else INFINITY) + probe
