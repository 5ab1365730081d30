# The inner loop of fitting polynomials that are orthonormal on a column's own distribution.

from libc.math cimport sqrt


cdef enum:
    # The number of accumulators in an inner product. Several let the compiler vectorise the loop,
    # and a fixed number keeps the order of the additions the same on every machine.
    PARTIAL_SUMS = 8


cdef double inner_product(const double *a, const double *b, Py_ssize_t n) noexcept nogil:
    cdef double sums[PARTIAL_SUMS]
    cdef double total = 0
    cdef Py_ssize_t i, k
    memset(sums, 0, sizeof(sums))
    for i in range(n // PARTIAL_SUMS):
        for k in range(PARTIAL_SUMS):
            sums[k] += a[PARTIAL_SUMS * i + k] * b[PARTIAL_SUMS * i + k]
    for i in range(n - n % PARTIAL_SUMS, n):
        total += a[i] * b[i]
    for k in range(PARTIAL_SUMS):
        total += sums[k]
    return total


cdef void multiply_tridiagonal(
    const double *diagonal, const double *beside, const double *v, double *product, Py_ssize_t n
) noexcept nogil:
    """Set `product` to `v` times a symmetric tridiagonal matrix with off-diagonal `beside`."""
    cdef Py_ssize_t i
    for i in range(n):
        product[i] = diagonal[i] * v[i]
    for i in range(n - 1):
        product[i] += beside[i] * v[i + 1]
    for i in range(n - 1):
        product[i + 1] += beside[i] * v[i]


def orthogonalise(double[:, ::1] basis not None, Py_ssize_t k, const double[:, ::1] gram not None):
    """Make row `k` of `basis` orthogonal to the orthonormal rows before it, and return its norm.

    The inner product's matrix is symmetric and tridiagonal. The first row of `gram` is its
    diagonal, and the second row begins with its off-diagonal. The projection is made twice, because
    a single pass leaves the rounding error of whatever cancelled.
    """
    cdef Py_ssize_t _, i, j, n = basis.shape[1]
    if not (0 <= k < basis.shape[0] and gram.shape[0] == 2 and 0 < n == gram.shape[1]):
        raise ValueError("the row, the basis and the Gram matrix do not match")
    cdef double *rows = <double *>aligned_start(&basis[0, 0])
    cdef const double *diagonal = <const double *>aligned_start(<void *>&gram[0, 0])
    cdef double *product = <double *>allocate(n, sizeof(double))
    cdef double *v = rows + k * n
    cdef double overlap, square
    with nogil:
        for _ in range(2):
            multiply_tridiagonal(diagonal, diagonal + n, v, product, n)
            for j in range(k):
                overlap = inner_product(rows + j * n, product, n)
                for i in range(n):
                    v[i] -= overlap * rows[j * n + i]
        multiply_tridiagonal(diagonal, diagonal + n, v, product, n)
        square = inner_product(v, product, n)
    free(product)
    return sqrt(square) if square > 0 else 0.0
