# The loops by which `_columns/ties.py` judges a column's ties. They run for every column, and in
# NumPy they would take longer than the rest of a short column's fit.

from libc.float cimport FLT_EPSILON
from libc.math cimport floor


def has_repeats(const double[::1] values not None):
    """Return whether any two neighbouring values are equal."""
    cdef Py_ssize_t i, count = 0
    cdef const double *x = <const double *>aligned_start(<void *>&values[0])
    for i in range(1, values.shape[0]):
        count += x[i] == x[i - 1]
    return count > 0


cdef inline bint rounds_to(double x, double single) noexcept:
    return fabs(x) <= FLT_MAX and <float>x == single


def rejoin_ties(
    double[::1] values not None, double error, double widest, Py_ssize_t most_variants
):
    """Give each split tie among the sorted `values` its first value, or at the top its last.

    A group is a run of values that are each within float32's spacing of the next. It is a split tie
    if all of these hold:

    - Its range is at most `error` times its size, or it is two values of which float32 rounds one
      to the other.
    - Its range is at most `widest` times the distance to the nearest other value.
    - It has at most `most_variants` distinct values, which are not all whole numbers.
    """
    cdef Py_ssize_t i, variants, first, last = -1, end = values.shape[0] - 1
    cdef double *x = <double *>aligned_start(&values[0])
    cdef double low, high, below, above = INFINITY
    cdef bint are_whole, is_narrow
    while last < end:
        first = last = last + 1
        variants = 1
        while last < end and x[last + 1] - x[last] <= FLT_EPSILON * fabs(x[last + 1]):
            variants, last = variants + (x[last + 1] > x[last]), last + 1
        low, high = x[first], x[last]
        below, above = above, x[last + 1] - high if last < end else INFINITY
        if not 1 < variants <= most_variants:
            continue
        are_whole = True
        for i in range(first, last + 1):
            are_whole &= x[i] == floor(x[i])
        is_narrow = high - low <= error * fabs(low) or (
            variants == 2 and (rounds_to(low, high) or rounds_to(high, low))
        )
        if is_narrow and not are_whole and high - low <= widest * min(below, above):
            for i in range(first, last + 1):
                x[i] = low if last < end else high


def add_squared_jumps(const double[::1] knots not None, double[::1] sums not None):
    """Add to ``sums[k]`` the mean square by which ties make Legendre's polynomial k + 1 jump.

    `knots` are quantiles at evenly spaced levels, in which a tie is a run of equal values. A tie's
    jump is the larger change of the polynomial from the level that the tie maps to, as `Piecewise`
    describes it, to either end of the run. The tie is given the most rows that it can have, which
    reach to the knots on either side.
    """
    cdef Py_ssize_t i, k, first, last = -1, end = knots.shape[0] - 1
    cdef const double *x = <const double *>aligned_start(<void *>&knots[0])
    cdef double *out = <double *>aligned_start(&sums[0])
    cdef double[3] t, older, newer
    cdef double mass, at, step
    while last < end:
        first = last = last + 1
        while last < end and x[last + 1] == x[first]:
            last += 1
        if last == first:
            continue
        at = 0 if first == 0 else end if last == end else (first + last) / 2.0
        mass = (min(last + 1, end) - max(first - 1, 0)) / <double>end
        t[0], t[1], t[2] = 2 * at / end - 1, 2.0 * first / end - 1, 2.0 * last / end - 1
        for i in range(3):
            older[i], newer[i] = 0, 1
        for k in range(sums.shape[0]):
            step = k / (k + 1.0)
            for i in range(3):
                older[i], newer[i] = newer[i], (1 + step) * t[i] * newer[i] - step * older[i]
            step = max(fabs(newer[1] - newer[0]), fabs(newer[2] - newer[0]))
            out[k] += mass * step * step
