# Percentiles from order statistics, with NumPy's operations in NumPy's order.
#
# NumPy could do these few steps, but it hands the GIL to another thread in each of them.

from libc.float cimport FLT_MAX


cdef inline double rounded_to(double x, int itemsize) noexcept nogil:
    """Round a difference of two floats of `itemsize` bytes as their own subtraction would."""
    if itemsize == 8:
        return x
    cdef int dropped = 29 if itemsize == 4 else 42  # the bits of the mantissa that the dtype lacks
    cdef uint64_t bits = of_bits(x)
    bits = (bits + (1ULL << dropped - 1) - 1 + (bits >> dropped & 1)) >> dropped << dropped
    memcpy(&x, &bits, 8)
    return x if fabs(x) <= (FLT_MAX if itemsize == 4 else 65504) else INFINITY


def blend_pairs(
    const double[::1] values not None, const Py_ssize_t[:, ::1] pairs not None,
    const double[::1] fractions not None, int itemsize, double[::1] out not None,
):
    """Write the point at each fraction of the way between two of the `values` to `out`.

    Each column of `pairs` has the indices of the two values, which were floats of `itemsize` bytes.
    The results never decrease, and none is a negative zero.
    """
    cdef Py_ssize_t i, n = out.shape[0]
    cdef size_t top = values.shape[0] - 1
    cdef double low, high, difference, value, part, last = -INFINITY
    if pairs.shape[0] != 2 or not (values.shape[0] and n == pairs.shape[1] == fractions.shape[0]):
        raise ValueError("there must be a pair of values and a fraction for each result")
    aligned_start(<void *>(
        <uintptr_t>&values[0] | <uintptr_t>&pairs[0, 0] | <uintptr_t>&fractions[0]
        | <uintptr_t>&out[0]
    ))
    for i in range(n):
        low, high = values[min(<size_t>pairs[0, i], top)], values[min(<size_t>pairs[1, i], top)]
        difference, part = rounded_to(high - low, itemsize), fractions[i]
        value = low + difference * part if part < 0.5 else high + difference * (part - 1)
        if isinf(difference):  # This is an overflow from opposite signs, where NumPy gives NaN.
            value = low * (1 - part) + high * part
        last = max(last, value)
        out[i] = last + 0.0
