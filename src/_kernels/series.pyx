# Evaluation of polynomial series in one to three variables, for calls that may last only a
# microsecond.
#
# A `Program` could evaluate them too, but building one for each shape of coefficients would cost
# more than NumPy's whole call.

from libc.math cimport NAN
from steps cimport of_term


cdef enum:
    MOST_VARIABLES = 3
    # With fewer points than this, vectors run across the series and not across the points.
    FEW_POINTS = 16
    # The number of products below which a call keeps the GIL, because it would finish before
    # another thread could take it.
    BRIEF_WORK = 20_000


# The arguments and the scratch memory of one call of `Recurrence.sum`.
cdef struct Sums:
    const of_steps *steps
    const double *abc  # the recurrence's coefficients, a row (a, b, c) for each degree
    const Column *points  # a column of coordinates for each variable
    Py_ssize_t n_variables
    Py_ssize_t sizes[MOST_VARIABLES]  # the number of degrees of each variable
    Matrix c  # coefficients: a row per term, last degree varying fastest; a column per series
    Matrix out  # results: a row for each point, and a column for each series
    Py_ssize_t pitch  # doubles from one scratch row to the next
    double *scratch
    double **rows  # a scratch row for each degree of each variable
    int status  # the OF_SAW_* bits of the values read so far


cdef inline Py_ssize_t whole_vectors(Py_ssize_t n) noexcept nogil:
    """Round `n` up to a multiple of the widest vector's lanes."""
    return (n + OF_MAX_LANES - 1) & -OF_MAX_LANES


cdef inline Py_ssize_t pitch_for(Py_ssize_t n_rows, Py_ssize_t length) noexcept nogil:
    """Return a length of scratch rows at which `n_rows` of them should fit the L1 cache.

    Lengths of 32 or less are held to a much larger budget. The result is never more than `length`
    rounded up to whole vectors.
    """
    cdef Py_ssize_t pitch = OF_MAX_TILE
    while pitch * n_rows > (HOT_VALUES if pitch > 32 else 16 * WARM_VALUES) and pitch > 8:
        pitch //= 2
    return min(pitch, whole_vectors(length))


cdef inline int read_padded(
    const of_steps *steps, Column column, Py_ssize_t first, Py_ssize_t n, double *to
) noexcept nogil:
    """Read `n` values, pad them to whole vectors with zeros, and return their OF_SAW_* bits."""
    cdef Py_ssize_t i
    read_column(column, first, n, to)
    for i in range(n, whole_vectors(n)):
        to[i] = 0
    return steps.survey(to, whole_vectors(n))


cdef void make_polynomials(
    const of_steps *steps, const double *abc, const double *x, double **rows, Py_ssize_t count,
    double *spare, Py_ssize_t n,
) noexcept nogil:
    """Fill `rows[1:count]` with the polynomials at `x`, given degree 0 in `rows[0]`.

    `spare` is scratch for `2 * n` values.
    """
    if count > 1:
        memset(spare, 0, n * sizeof(double))
        steps.recur(x, spare, rows[0], abc, rows + 1, count - 1, spare, <const char *>rows[1], n)


cdef inline void store_sums(
    const Sums *sums, double *row, Py_ssize_t first, Py_ssize_t n, Py_ssize_t series
) noexcept nogil:
    """Write `n` values of `row` to column `series` of the output, from row `first` on."""
    cdef Matrix out = sums.out
    cdef char *to = out.data + first * out.row_stride + series * out.column_stride
    cdef Py_ssize_t i, done = 0
    if out.row_stride == out.itemsize == 8:
        memcpy(to, row, n * 8)
        return
    if out.row_stride == out.itemsize:
        done = n & -OF_MAX_LANES
        sums.steps.narrow(row, to, done)
    for i in range(done, n):
        write_value(to + i * out.row_stride, out.itemsize, row[i])


cdef void sum_one_series(Sums *sums, const of_term *terms, double stretch) noexcept nogil:
    """Evaluate a single series in one variable at all points, by Clenshaw's sum."""
    cdef double x[OF_MAX_TILE]
    cdef Py_ssize_t n, first = 0
    while first < sums.out.rows:
        n = min(sums.out.rows - first, <Py_ssize_t>OF_MAX_TILE)
        sums.status |= read_padded(sums.steps, sums.points[0], first, n, x)
        sums.steps.series(terms, sums.sizes[0], stretch, x, whole_vectors(n))
        store_sums(sums, x, first, n, 0)
        first += n


cdef void contract(
    const Sums *sums, Py_ssize_t variable, double **rows, const double *weights, Py_ssize_t count,
    double *total, Py_ssize_t n,
) noexcept nogil:
    """Set `total` to the sum of `count` terms in the variables from number `variable` on.

    `rows` holds the polynomials of those variables, and `weights` the terms' coefficients. The
    scratch rows after `total` are overwritten with the inner sums over the later variables.
    """
    cdef Py_ssize_t k, size = sums.sizes[variable]
    cdef double *inner = total + sums.pitch
    memset(total, 0, n * sizeof(double))
    if variable + 1 >= min(sums.n_variables, <Py_ssize_t>MOST_VARIABLES):
        sums.steps.combine(rows, size, weights, total, n)
        return
    count //= size
    for k in range(size):
        contract(sums, variable + 1, rows + size, weights + k * count, count, inner, n)
        sums.steps.add_product(rows[k], inner, total, n)


cdef void sum_across_points(Sums *sums, const double *weights) noexcept nogil:
    """Evaluate all series with vectors that run across the points.

    Each variable's polynomials are made once per tile of points, and combined for each series.
    """
    cdef Py_ssize_t i, k, n, padded, first = 0, count = sums.c.rows
    cdef double *x = sums.scratch  # This row and the next two are later reused for the sums.
    cdef double **rows
    while first < sums.out.rows:
        n = min(sums.out.rows - first, sums.pitch)
        rows, padded = sums.rows, whole_vectors(n)
        for k in range(sums.n_variables):
            sums.status |= read_padded(sums.steps, sums.points[k], first, n, x)
            for i in range(padded):
                rows[0][i] = x[i] * 0 + 1  # 1, or NaN where x is not finite
            make_polynomials(sums.steps, sums.abc, x, rows, sums.sizes[k], x + sums.pitch, padded)
            rows += sums.sizes[k]
        for k in range(sums.c.columns):
            contract(sums, 0, sums.rows, weights + k * count, count, x, padded)
            store_sums(sums, x, first, n, k)
        first += n


cdef inline Matrix transposed(Matrix m) noexcept nogil:
    return Matrix(m.data, m.columns, m.rows, m.column_stride, m.row_stride, m.itemsize, m.kind)


cdef void sum_across_series(Sums *sums, double *values) noexcept nogil:
    """Evaluate many series in one variable at few points, with vectors across the series.

    `values` is scratch for the polynomials at each point. Each tile of coefficients is combined
    with them for one point after another.
    """
    cdef double x[FEW_POINTS]
    cdef Py_ssize_t i, k, n, first = 0, size = sums.c.rows, n_points = sums.out.rows
    cdef const double *abc
    cdef double *p
    cdef Matrix terms = transposed(sums.c)
    sums.status |= read_padded(sums.steps, sums.points[0], 0, n_points, x)
    for i in range(n_points):
        p = values + i * size
        p[0] = x[i] * 0 + 1
        for k in range(size - 1):
            abc = sums.abc + 3 * k
            p[k + 1] = (abc[0] * x[i] + abc[1]) * p[k] - (abc[2] * p[k - 1] if k else 0)
    sums.out = transposed(sums.out)
    while first < terms.rows:
        n = min(terms.rows - first, sums.pitch)
        for k in range(size):
            sums.status |= read_padded(sums.steps, column_of(&terms, k), first, n, sums.rows[k])
        for i in range(n_points):
            contract(sums, 0, sums.rows, values + i * size, size, sums.scratch, whole_vectors(n))
            store_sums(sums, sums.scratch, first, n, i)
        first += n


cdef class Recurrence:
    """The polynomials p[k + 1] = (a[k] x + b[k]) p[k] - c[k] p[k - 1].

    `abc` has a row (a, b, c) for each k. If every b is 0 and every a is positive, Clenshaw's sum is
    rescaled so that it needs two operations per term instead of three. With t = stretch * x, the
    polynomials q[k] = p[k] / scales[k] then obey q[k + 1] = t q[k] - c' q[k - 1].

    The stretch is the last a, rounded to 1 or 2, so that the scales neither overflow nor vanish.
    """

    cdef Constants table
    cdef of_term *terms  # the terms of Clenshaw's sum, with scales[k] in the field `weight`
    cdef double stretch  # the factor from x to t, or 0 if the recurrence is not rescaled

    def __cinit__(self, const double[:, ::1] abc not None):
        cdef Py_ssize_t k, count = abc.shape[0]
        cdef bint is_symmetric = True
        if not count or abc.shape[1] != 3:
            raise ValueError("a recurrence needs rows of three numbers")
        self.table = Constants(abc)
        self.terms = <of_term *>allocate(count + 1, sizeof(of_term))
        cdef const double *row = self.table.data
        cdef double scale = 1
        for k in range(count):
            is_symmetric &= row[3 * k + 1] == 0 and row[3 * k] > 0
        if is_symmetric:
            self.stretch = 2 if row[3 * count - 3] > 1.25 else 1
        for k in range(count + 1):  # The table is padded with a row of zeros.
            self.terms[k].weight = scale
            if k < count:
                self.terms[k].a, self.terms[k].b = row[3 * k], row[3 * k + 1]
                scale *= row[3 * k] / self.stretch if is_symmetric else 1
            if k + 1 < count:
                self.terms[k].c = -row[3 * k + 5]
                if is_symmetric:
                    self.terms[k].c *= self.stretch * self.stretch / (row[3 * k] * row[3 * k + 3])

    def __dealloc__(self):
        free(self.terms)

    cdef of_term *weighted_terms(self, const Matrix *c, int *status) except NULL:
        """Return the Clenshaw terms of the single series in `c`. The caller frees them."""
        cdef double weights[OF_MAX_TILE]
        cdef Py_ssize_t k, n, first = 0
        cdef of_term *terms = <of_term *>malloc(c.rows * sizeof(of_term))
        if terms == NULL:
            raise MemoryError(f"cannot allocate {c.rows} terms")
        while first < c.rows:
            n = min(c.rows - first, <Py_ssize_t>OF_MAX_TILE)
            status[0] |= read_padded(active_steps, column_of(c, 0), first, n, weights)
            for k in range(n):
                terms[first + k] = self.terms[first + k]
                terms[first + k].weight *= weights[k]
            first += n
        return terms

    cdef int check_size(self, Py_ssize_t size) except -1:
        if not 0 < size <= self.table.rows + 1:
            raise ValueError(f"this recurrence cannot make {size} polynomials")
        return 0

    def sum_at(self, double x, c):
        """Return the series with coefficients `c` at `x`, or NaN if anything is not finite."""
        cdef double lanes[OF_MAX_LANES]
        cdef Py_buffer view
        cdef Matrix matrix
        cdef of_term *terms
        cdef int status = 0
        open_matrix(c, False, &view, &matrix)
        try:
            self.check_size(matrix.rows if matrix.columns == 1 else 0)
            terms = self.weighted_terms(&matrix, &status)
        finally:
            PyBuffer_Release(&view)
        memset(lanes, 0, sizeof(lanes))
        lanes[0] = x
        active_steps.series(terms, matrix.rows, self.stretch, lanes, active_steps.lanes)
        free(terms)
        return lanes[0] if isfinite(lanes[0]) else NAN

    def sum(self, tuple points not None, c, out, tuple sizes=None):
        """Evaluate each series of `c` at each point, and write the values to `out`.

        `points` has a vector for each variable. With several variables, `sizes` has the number of
        degrees of each. `c` has a row for each term, and `out` a row for each point. Both have a
        column for each series.

        Return whether any result may have left the range of floats. That is so after an infinite
        input or an overflow, and after an underflow in `sum_by_tables`.
        """
        cdef Sums sums
        cdef Py_buffer views[2]
        cdef Py_ssize_t k, n_terms = 1
        cdef bint is_single
        cdef int watched
        memset(&sums, 0, sizeof(Sums))
        sums.n_variables = len(points)
        if not 0 < sums.n_variables <= MOST_VARIABLES:
            raise ValueError(f"a series has from 1 to {MOST_VARIABLES} variables")
        if sizes is not None and len(sizes) != sums.n_variables:
            raise ValueError("there must be a size for each variable")
        open_matrix(c, False, &views[0], &sums.c)
        try:
            open_matrix(out, True, &views[1], &sums.out)
            try:
                for k in range(sums.n_variables):
                    sums.sizes[k] = sums.c.rows if sizes is None else sizes[k]
                    self.check_size(sums.sizes[k])
                    n_terms = min(n_terms, sums.c.rows + 1) * sums.sizes[k]
                if n_terms != sums.c.rows or sums.c.columns != sums.out.columns:
                    raise ValueError("the coefficients do not match the degrees and the output")
                inputs = Inputs(points, sums.out.rows, sums.n_variables)
                sums.steps, sums.abc, sums.points = active_steps, self.table.data, inputs.columns
                is_single = sums.c.columns == 1 == sums.n_variables
                watched = FE_OVERFLOW if is_single else FE_OVERFLOW | FE_UNDERFLOW
                if fetestexcept(watched):
                    feclearexcept(watched)
                if is_single:
                    self.sum_by_clenshaw(&sums)
                elif sums.c.columns and sums.out.rows:
                    sum_by_tables(&sums)
                return sums.status & OF_SAW_INFINITY != 0 or fetestexcept(watched) != 0
            finally:
                PyBuffer_Release(&views[1])
        finally:
            PyBuffer_Release(&views[0])

    cdef int sum_by_clenshaw(self, Sums *sums) except -1:
        cdef of_term *terms = self.weighted_terms(&sums.c, &sums.status)
        if sums.out.rows < BRIEF_WORK // sums.c.rows:
            sum_one_series(sums, terms, self.stretch)
        else:
            with nogil:
                sum_one_series(sums, terms, self.stretch)
        free(terms)
        return 0


cdef int sum_by_tables(Sums *sums) except -1:
    """Evaluate several series, or a series in several variables, from tabulated polynomials."""
    cdef Py_ssize_t k, count = sums.c.rows, n_series = sums.c.columns
    cdef Py_ssize_t n_rows = sums.sizes[0] + sums.sizes[1] + sums.sizes[2]
    cdef bint has_few_points = (
        sums.n_variables == 1 and sums.out.rows < FEW_POINTS and sums.out.rows < n_series
    )
    cdef double *weights = NULL
    cdef void *memory = NULL
    sums.pitch = pitch_for(n_rows + 3, n_series if has_few_points else sums.out.rows)
    try:
        weights = <double *>allocate(
            (sums.out.rows if has_few_points else n_series) + OF_MAX_LANES, count * sizeof(double)
        )
        memory = allocate(n_rows + 4, sums.pitch * sizeof(double))
        sums.rows = <double **>allocate(n_rows, sizeof(double *))
        sums.scratch = cache_aligned(memory)
        with nogil:
            for k in range(n_rows):
                sums.rows[k] = sums.scratch + (k + 3) * sums.pitch
            if has_few_points:
                sum_across_series(sums, weights)
            else:
                for k in range(n_series):
                    read_column(column_of(&sums.c, k), 0, count, weights + k * count)
                sums.status |= sums.steps.survey(weights, whole_vectors(n_series * count))
                sum_across_points(sums, weights)
    finally:
        free(weights)
        free(memory)
        free(sums.rows)
    return 0
