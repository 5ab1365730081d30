# Evaluation of B-splines, of which at most degree + 1 are non-zero at any value.
#
# The table of a spline basis is one vector: the knots, and then four rows of degree + 1 numbers.
# Those rows are the values and the slopes of the first splines at the lower end, and the values and
# the slopes of the last splines at the upper end. They extrapolate the splines linearly when
# `has_ends` is set.

from steps cimport OF_MAX_SPLINE_DEGREE

MAX_SPLINE_DEGREE = OF_MAX_SPLINE_DEGREE


cdef inline Py_ssize_t count_knots(Py_ssize_t table_size, Py_ssize_t degree) noexcept nogil:
    return table_size - 4 * (degree + 1)


cdef bint evaluate_splines(
    const Tile *tile, const double *table, Py_ssize_t table_size, Py_ssize_t degree,
    bint has_ends, const double *x, double *out, const char *ahead, Py_ssize_t fetched,
) noexcept nogil:
    """Write the number of the first non-zero spline at each x, and then degree + 1 values.

    The scratch rows of `out` are those of the step `splines` in simd/splines.h, but the values are
    zeros where x is NaN. With `has_ends`, values beyond an end come from the table's rows for that
    end. Return whether any x was beyond an end whose values are NaN, which forbids extrapolation.
    """
    cdef Py_ssize_t i, r, n_knots = count_knots(table_size, degree), size = degree + 1
    cdef double low = table[degree] if has_ends else -INFINITY
    cdef double high = table[n_knots - size] if has_ends else INFINITY
    cdef double past
    cdef const double *end
    cdef bint is_refused = False
    if not tile.steps.splines(
        table, n_knots, degree, low, high, x, out, tile.pitch, ahead, fetched, tile.padded
    ):
        return False
    for i in range(tile.padded):
        if low <= x[i] <= high:
            continue
        if x[i] != x[i]:
            for r in range(size):
                out[(r + 1) * tile.pitch + i] = 0
            continue
        end, past = table + n_knots, x[i] - (low if x[i] < low else high)
        out[i] = 0
        if past > 0:
            end, out[i] = end + 2 * size, n_knots - 2 * size
        is_refused |= end[0] != end[0]
        for r in range(size):
            out[(r + 1) * tile.pitch + i] = end[r] + past * end[size + r]
    return is_refused
