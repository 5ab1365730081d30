# Least squares in one variable, by a QR decomposition that takes in one tile of rows at a time.

from libc.math cimport copysign

# A column of a tile whose squares add up to less than this is dropped, since the sum may have lost
# digits to underflow. That is harmless only beside columns that are at least SHORTEST_COLUMN long.
cdef double SMALLEST_SQUARE = 1e-280
cdef double SHORTEST_COLUMN = 1e-120


cdef void absorb_tile(
    const of_steps *steps, double **columns, Py_ssize_t width, double *triangle,
    const double *zeros, Py_ssize_t n,
) noexcept nogil:
    """Reflect each column of the tile in turn onto its entry of the triangle's diagonal."""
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
    """`inputs` are x, the columns of y, and any weights. `scratch` has four rows, zeros first."""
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
        # The recurrence is linear, so starting it from the weights multiplies it all by them.
        make_polynomials(steps, abc, x, polynomials, n_polynomials, x + pitch, padded)
        absorb_tile(steps, columns, width, triangle, scratch, padded)
        first += n


def triangulate(
    Recurrence recurrence not None, list degrees not None, x, y, w, double[:, ::1] triangle not None
):
    """Add rows to the `triangle` of the QR decomposition of w [V, y], which starts as zeros.

    V has the polynomials of these increasing `degrees` in x. `w` may be None. Whatever is not
    finite leaves NaN or infinity in the triangle.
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
        for k in range(n_polynomials):  # those that are not wanted; degree 0 is read again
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
    """Solve the triangle of `triangulate` for `coef`, which has a row for each degree.

    Return a bound on the condition number of V once its columns have unit length: the product of
    the Frobenius norms of its triangle and of that one's inverse. It is NaN if the triangle is not
    finite, or has a column that is too short to trust.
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
    # A column of the inverse, and then a column of the solution, by the same substitution.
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
