# Sums over the rows that share some codes: what the automatic search screens and backfits with.
#
# Every row brings four float32 values, which are added as one short vector. A row whose code is out
# of range, as a negative one is, takes no part.

from libc.stdint cimport int32_t, uint32_t


cdef enum:
    QUAD = 4
    # Groups of rows are tallied by their curvature, in half octaves from 2 ** -12 upward.
    CURVATURE_CLASSES = 64
    FIRST_CLASS = 2 * (127 - 12)

N_CURVATURE_CLASSES = CURVATURE_CLASSES


cdef struct Quad:
    float at[QUAD]


cdef inline void add_quad(Quad *to, const Quad *row) noexcept nogil:
    cdef Quad total = to[0], added = row[0]  # copies cannot overlap, so the loop becomes one step
    cdef int k
    for k in range(QUAD):
        total.at[k] += added.at[k]
    to[0] = total


cdef Quad *quads_of(const float[:, ::1] values, Py_ssize_t n_rows) except NULL:
    if not 0 < n_rows == values.shape[0] or values.shape[1] != QUAD:
        raise ValueError("the values must have four columns, and a row for each code")
    if misaligned(&values[0, 0], 0, sizeof(float)):
        raise ValueError("the arrays must be aligned")
    return <Quad *>&values[0, 0]


cdef const int32_t *codes_of(const int32_t[::1] codes, Py_ssize_t n_rows) except NULL:
    if not 0 < n_rows == codes.shape[0] or misaligned(&codes[0], 0, sizeof(int32_t)):
        raise ValueError("the codes must be aligned, and one for each row")
    return &codes[0]


def grid_sums(
    tuple codes not None, tuple sizes not None, const float[:, ::1] values not None,
    float[:, ::1] sums not None,
):
    """Add each row of `values` to the row of `sums` that its codes name, in a C-ordered grid."""
    cdef Py_ssize_t i, k, n = values.shape[0], n_axes = len(codes)
    cdef const int32_t *axes[4]
    cdef size_t lengths[4]
    cdef size_t place, code
    cdef bint is_inside
    if not 1 <= n_axes == len(sizes) <= 4:
        raise ValueError("a grid has one to four axes")
    views, size = [], 1
    for k in range(n_axes):
        views.append(memoryview(codes[k]))  # which keeps the codes from being resized
        axes[k], lengths[k] = codes_of(views[k], n), <uint32_t>sizes[k]
        size *= <object>lengths[k]
    cdef const Quad *rows = quads_of(values, n)
    cdef Quad *grid = quads_of(sums, size)
    with nogil:
        for i in range(n):
            place, is_inside = 0, True
            for k in range(n_axes):
                code = <size_t>axes[k][i]
                place = place * lengths[k] + code
                is_inside &= code < lengths[k]
            if is_inside:
                add_quad(grid + place, rows + i)


cdef inline bint tally_group(Quad *sums, double *tally) noexcept nogil:
    """Move one group's sums into the tally of its class, and return whether it had any rows."""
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


def tally_groups(
    const int32_t[::1] order not None, const int32_t[::1] stops not None,
    const float[:, ::1] values not None, const int32_t[::1] codes not None, Py_ssize_t size,
    double[:, ::1] tally not None,
):
    """Split runs of rows by their codes, and tally what the groups say about their own rows.

    Run k is `order[stops[k - 1]:stops[k]]`. `values` is in that order too, and holds a residual r,
    a curvature h, r ** 2 and 1. A group of c > 1 rows with the sums R, H and Q adds to the row of
    `tally` for its curvature without one row, H - H / c. It adds 1, that curvature, R ** 2 - Q,
    and H / c times the sum over its rows of (R - r) ** 2. Returns the number of groups.
    """
    cdef Py_ssize_t i, k, start = 0, stop, count = 0, n = order.shape[0]
    cdef size_t row, code, n_codes = codes.shape[0]
    cdef const int32_t *rows = codes_of(order, n)
    cdef const int32_t *ends = codes_of(stops, stops.shape[0])
    cdef const int32_t *code_of = codes_of(codes, n_codes)
    cdef const Quad *quads = quads_of(values, n)
    if tally.shape[0] != CURVATURE_CLASSES or tally.shape[1] != QUAD or not 0 < size < 2**31:
        raise ValueError("the tally or the number of codes is out of range")
    cdef double *totals = <double *>aligned_start(&tally[0, 0])
    # A last group takes the rows that have no code, and is never tallied.
    cdef Quad *groups = <Quad *>allocate(size + 1, sizeof(Quad))
    with nogil:
        for k in range(stops.shape[0]):
            stop = min(max(<Py_ssize_t>ends[k], start), n)
            count += stop - start == 1
            if stop - start > 1:
                for i in range(start, stop):
                    row = <size_t>rows[i]
                    code = <size_t>code_of[row] if row < n_codes else <size_t>size
                    add_quad(groups + min(code, <size_t>size), quads + i)
                if size <= stop - start:
                    for i in range(size):
                        count += tally_group(groups + i, totals)
                else:
                    for i in range(start, stop):
                        row = <size_t>rows[i]
                        code = <size_t>code_of[row] if row < n_codes else <size_t>size
                        if code < <size_t>size:
                            count += tally_group(groups + code, totals)
            start = stop
    free(groups)
    return count


def backfit(
    const int32_t[::1] codes not None, const float[:, ::1] curvatures not None,
    float[:, ::1] residuals not None, float[:, ::1] effects not None,
    float[:, ::1] precisions not None, float penalty, float longest,
):
    """Refit the effect of each code in four ridge regressions at once, and update the residuals.

    Each minimises sum(curvatures * residuals ** 2) + penalty * sum(effects ** 2), by a step of at
    most `longest`. `precisions` receives the sum of each code's curvatures.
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
