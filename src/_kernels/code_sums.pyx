# Sums over the rows that have the same codes. The automatic search uses them to screen candidates
# and to backfit lookups.
#
# Every row has four float32 values, a `Quad`, which are added as one short vector. A row whose code
# is out of range, as any negative code is, is left out of the sums. In this file a group is a set
# of rows with the same codes.

cimport cython
from libc.stdint cimport int32_t, uint32_t


cdef enum:
    QUAD = 4  # the values per row
    # Groups of rows are tallied in classes of curvature, half an octave each, from 2 ** -12 upward.
    CURVATURE_CLASSES = 64
    FIRST_CLASS = 2 * (127 - 12)  # the float32 bits of 2 ** -12, shifted right by 22

N_CURVATURE_CLASSES = CURVATURE_CLASSES


cdef struct Quad:
    float at[QUAD]


cdef inline void add_quad(Quad *to, const Quad *row) noexcept nogil:
    # Local copies cannot overlap, so the compiler turns the loop into one vector addition.
    cdef Quad total = to[0], added = row[0]
    cdef int k
    for k in range(QUAD):
        total.at[k] += added.at[k]
    to[0] = total


cdef Quad *quads_of(const float[:, ::1] values, Py_ssize_t n_rows) except NULL:
    """Return `values` as an array of `n_rows` Quads, after checking its shape and alignment."""
    if not 0 < n_rows == values.shape[0] or values.shape[1] != QUAD:
        raise ValueError("the values must have four columns, and a row for each code")
    if misaligned(&values[0, 0], 0, sizeof(float)):
        raise ValueError("the arrays must be aligned")
    return <Quad *>&values[0, 0]


cdef const int32_t *codes_of(const int32_t[::1] codes, Py_ssize_t n_rows) except NULL:
    """Return a pointer to `n_rows` codes, after checking their length and alignment."""
    if not 0 < n_rows == codes.shape[0] or misaligned(&codes[0], 0, sizeof(int32_t)):
        raise ValueError("the codes must be aligned, and one for each row")
    return &codes[0]


@cython.final
cdef class CodeColumns:
    """Pointers to vectors of codes for the same rows, which are valid while this object lives."""

    cdef list views
    cdef const int32_t **at

    def __cinit__(self, tuple codes not None, Py_ssize_t n_rows):
        self.views = [memoryview(each) for each in codes]
        self.at = <const int32_t **>allocate(len(codes), sizeof(int32_t *))
        for k, view in enumerate(self.views):
            self.at[k] = codes_of(view, n_rows)

    def __dealloc__(self):
        free(self.at)


cdef inline void add_to_grid(
    Quad *grid, const Quad *rows, Py_ssize_t n, const int32_t **axes, const size_t *lengths,
    int n_axes,
) noexcept nogil:
    """Add each of `n` rows to its bin of one grid. Row i has the code `axes[k][i]` on axis k."""
    cdef Py_ssize_t i
    cdef int k
    cdef size_t place, code
    cdef bint is_inside
    for i in range(n):
        place, is_inside = 0, True
        for k in range(n_axes):
            code = <size_t>axes[k][i]
            place = place * lengths[k] + code
            is_inside &= code < lengths[k]
        if is_inside:
            add_quad(grid + place, rows + i)


def grid_sums(
    tuple codes not None, tuple sizes not None, const float[:, ::1] values not None,
    float[:, ::1] sums not None,
):
    """Add each row of `values` to the row of `sums` that its codes index in a C-ordered grid.

    `sizes` is the grid's shape, and `codes` has a vector for each axis. `codes` may also list the
    axes of several grids of that shape, one grid after another. The grids then follow each other in
    `sums`.
    """
    cdef Py_ssize_t k, n = values.shape[0], n_axes = len(sizes)
    cdef size_t lengths[4]
    if not 1 <= n_axes <= 4 or len(codes) % n_axes:
        raise ValueError("a grid has one to four axes")
    cdef Py_ssize_t n_grids = len(codes) // n_axes
    size = 1
    for k in range(n_axes):
        lengths[k] = <uint32_t>sizes[k]
        size *= <object>lengths[k]
    cdef CodeColumns columns = CodeColumns(codes, n)
    cdef const Quad *rows = quads_of(values, n)
    cdef Quad *grids = quads_of(sums, size * n_grids)
    cdef Py_ssize_t step = size
    with nogil:
        for k in range(n_grids):
            if n_axes == 2:  # A constant lets the compiler specialise the commonest case.
                add_to_grid(grids + k * step, rows, n, columns.at + 2 * k, lengths, 2)
            else:
                add_to_grid(grids + k * step, rows, n, columns.at + n_axes * k, lengths, n_axes)


cdef inline bint tally_group(Quad *sums, double *tally) noexcept nogil:
    """Add one group to the tally of its curvature class, as `tally_groups` describes.

    Reset the group's `sums` to zeros, and return whether it had any rows.
    """
    cdef float residual = sums.at[0], curvature = sums.at[1], squares = sums.at[2]
    cdef float count = sums.at[3], each, others
    cdef uint32_t bits = 0
    memset(sums, 0, sizeof(Quad))
    if count > 1:
        each = curvature / count
        others = curvature - each
        memcpy(&bits, &others, 4)
        tally += QUAD * min(max(<int>(bits >> 22) - FIRST_CLASS, 0), CURVATURE_CLASSES - 1)
        tally[0] += 1
        tally[1] += others
        tally[2] += <double>residual * residual - squares
        tally[3] += each * ((count - 2) * <double>residual * residual + squares)
    return count > 0


# Rows that are partitioned into runs, as the arguments of `tally_groups` describe.
cdef struct Runs:
    const int32_t *order
    const int32_t *stops
    const Quad *values
    Py_ssize_t n_runs, length  # the lengths of `stops` and of `order`
    size_t n_rows  # the length of each vector of codes


cdef inline size_t code_at(
    const Runs *runs, const int32_t *codes, Py_ssize_t i, size_t size
) noexcept nogil:
    """Return the code of row `order[i]`, or `size` if the row or its code is out of range."""
    cdef size_t row = <size_t>runs.order[i]
    return min(<size_t>codes[row], size) if row < runs.n_rows else size


cdef Py_ssize_t tally_runs(
    const Runs *runs, const int32_t *codes, size_t size, Quad *groups, double *tally
) noexcept nogil:
    """Split every run by one vector of codes, tally the groups, and return their number.

    `groups` is scratch that holds zeros before and after the call. Its entry number `size` collects
    the rows without a valid code.
    """
    cdef Py_ssize_t i, k, start = 0, stop, count = 0
    cdef size_t code
    for k in range(runs.n_runs):
        stop = min(max(<Py_ssize_t>runs.stops[k], start), runs.length)
        count += stop - start == 1
        if stop - start > 1:
            for i in range(start, stop):
                add_quad(groups + code_at(runs, codes, i, size), runs.values + i)
            if <Py_ssize_t>size <= stop - start:
                for code in range(size):
                    count += tally_group(groups + code, tally)
            else:
                for i in range(start, stop):
                    code = code_at(runs, codes, i, size)
                    if code < size:
                        count += tally_group(groups + code, tally)
        start = stop
    memset(groups + size, 0, sizeof(Quad))
    return count


def tally_groups(
    const int32_t[::1] order not None, const int32_t[::1] stops not None,
    const float[:, ::1] values not None, tuple codes not None, tuple sizes not None,
    double[:, :, ::1] tallies not None,
):
    """Split runs of rows by each vector of codes, and tally leave-one-out sums of the groups.

    Run k is `order[stops[k - 1]:stops[k]]`. `values` is sorted as `order` is, and each of its rows
    holds a residual r, a curvature h, r ** 2 and 1. `sizes` has the number of codes of each vector.

    Take a group of c > 1 rows in which r, h and r ** 2 sum to R, H and Q. Its curvature without one
    row is H - H / c. The class of that curvature selects a row of the split's tally, and the group
    adds four numbers to that row:

      1,  H - H / c,  R ** 2 - Q,  (H / c) * sum((R - r) ** 2 over the group's rows)

    Return the number of groups in each split.
    """
    cdef Py_ssize_t k, n_splits = len(codes)
    if (
        not 0 < n_splits == len(sizes) == tallies.shape[0]
        or tallies.shape[1] != CURVATURE_CLASSES or tallies.shape[2] != QUAD
    ):
        raise ValueError("there must be a size and a tally for each vector of codes")
    cdef Runs runs
    runs.n_runs, runs.length, runs.n_rows = stops.shape[0], order.shape[0], len(codes[0])
    runs.order, runs.stops = codes_of(order, runs.length), codes_of(stops, runs.n_runs)
    runs.values = quads_of(values, runs.length)
    cdef CodeColumns columns = CodeColumns(codes, runs.n_rows)
    cdef double *totals = <double *>aligned_start(&tallies[0, 0, 0])
    cdef Py_ssize_t *counts = <Py_ssize_t *>allocate(n_splits, sizeof(Py_ssize_t))
    cdef Quad *groups = NULL
    cdef Py_ssize_t largest = 0
    try:
        for k in range(n_splits):  # `counts` holds the sizes first, and later the results.
            counts[k] = sizes[k]
            if not 0 < counts[k] < 2**31:
                raise ValueError("a number of codes is out of range")
            largest = max(largest, counts[k])
        groups = <Quad *>allocate(largest + 1, sizeof(Quad))
        with nogil:
            for k in range(n_splits):
                counts[k] = tally_runs(
                    &runs, columns.at[k], counts[k], groups, totals + k * CURVATURE_CLASSES * QUAD
                )
        return [counts[k] for k in range(n_splits)]
    finally:
        free(counts)
        free(groups)


def backfit(
    const int32_t[::1] codes not None, const float[:, ::1] curvatures not None,
    float[:, ::1] residuals not None, float[:, ::1] effects not None,
    float[:, ::1] precisions not None, float penalty, float longest,
):
    """Refit the effect of each code in four ridge regressions at once, and update the residuals.

    Each regression has one column of every matrix. It minimises
    `sum(curvatures * residuals ** 2) + penalty * sum(effects ** 2)`, but no effect moves by more
    than `longest`. `precisions` receives the sum of each code's curvatures.
    """
    cdef Py_ssize_t i, n = codes.shape[0]
    cdef size_t code, size = effects.shape[0]
    cdef int k
    cdef Quad row, weights
    cdef const int32_t *code_of = codes_of(codes, n)
    cdef const Quad *h = quads_of(curvatures, n)
    cdef Quad *r = quads_of(residuals, n)
    cdef Quad *u = quads_of(effects, size)
    cdef Quad *totals = quads_of(precisions, size)
    cdef Quad *steps = <Quad *>allocate(size, sizeof(Quad))
    with nogil:
        memset(totals, 0, size * sizeof(Quad))
        for i in range(n):
            code = <size_t>code_of[i]
            if code < size:
                row, weights = r[i], h[i]
                for k in range(QUAD):
                    row.at[k] *= weights.at[k]
                add_quad(steps + code, &row)
                add_quad(totals + code, &weights)
        for code in range(size):
            row = steps[code]
            for k in range(QUAD):
                row.at[k] = (penalty * u[code].at[k] - row.at[k]) / (totals[code].at[k] + penalty)
                row.at[k] = min(max(row.at[k], -longest), longest)
                u[code].at[k] -= row.at[k]
            steps[code] = row
        for i in range(n):
            code = <size_t>code_of[i]
            if code < size:
                add_quad(r + i, steps + code)
    free(steps)
