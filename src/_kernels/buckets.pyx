# Laying out an `of_buckets`, so that given values spread evenly over its buckets.

from libc.float cimport DBL_MAX, DBL_MIN
from libc.math cimport INFINITY, fabs
from steps cimport of_bucket, of_buckets


cdef enum:
    LAYOUT_POINTS = 16  # the intervals between the values on which a layout is judged


cdef inline int bit_length(uint64_t x) noexcept nogil:
    cdef int length = 0, step = 32
    while step:
        if x >> step:
            x >>= step
            length += step
        step >>= 1
    return length + <int>x


cdef inline uint64_t n_buckets(const of_buckets *buckets) noexcept nogil:
    return <uint64_t>of_bucket(buckets, buckets.high) - of_bucket(buckets, buckets.low) + 1


cdef double unevenness(const of_buckets *buckets, const double *points, Py_ssize_t n) noexcept:
    """Return a number proportional to the rows that share a row's bucket, on average.

    Equally many rows lie between each two of the `n` + 1 increasing `points`.
    """
    cdef Py_ssize_t i
    cdef double total = 0, first = of_bucket(buckets, points[0]), last = first, key
    for i in range(1, n + 1):
        key = of_bucket(buckets, points[i])
        total += 1 / max(key - last, 1e-9)
        last = key
    return total * max(last - first, 1)


cdef of_buckets even_buckets(const double *values, Py_ssize_t n, size_t most) noexcept:
    """Return at most `most` buckets, with about equally many of the `n` sorted, distinct values.

    The centres that are tried are the median, both ends and zero, each with three spreads.
    """
    cdef double points[LAYOUT_POINTS + 1]
    cdef Py_ssize_t i, k, at, reach, n_points = min(n - 1, <Py_ssize_t>LAYOUT_POINTS)
    cdef of_buckets trial = of_buckets(values[0], values[n - 1], values[0], 0, 1), best = trial
    cdef bint is_usable
    cdef double cost, least = INFINITY
    cdef Py_ssize_t[4] centres = [n // 2, 0, n - 1, 0]
    while centres[3] < n - 1 and values[centres[3]] < 0:
        centres[3] += 1
    for i in range(n_points + 1 if n_points else 0):
        points[i] = values[i * (n - 1) // n_points]
    for k in range(12 if n_points else 0):
        at, reach = centres[k // 3], (n >> 1 + 2 * (k % 3)) + 1
        trial.centre = values[at] if k < 9 else 0
        trial.spread = max(
            values[min(at + reach, n - 1)] - trial.centre, trial.centre - values[max(at - reach, 0)]
        )
        if k >= 9:  # Around zero, values of both signs may have any magnitude.
            trial.spread = min(trial.spread, fabs(values[min(at + reach - 1, n - 1)]))
        # A subnormal spread would read as 0 if another library turned subnormals off.
        trial.spread = trial.spread if trial.spread >= DBL_MIN else 0
        is_usable = trial.spread <= DBL_MAX
        cost = unevenness(&trial, points, n_points) if is_usable else INFINITY
        if cost < least:
            least, best = cost, trial
    best.shift = max(bit_length(n_buckets(&best) // most), 1)
    while n_buckets(&best) > most and best.shift < 63:
        best.shift += 1
    return best
