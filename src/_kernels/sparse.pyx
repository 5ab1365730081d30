# Polynomial features of a CSR matrix: the products of the non-zeros in each row.

from libc.stdint cimport UINT64_MAX, int32_t, uint64_t

ctypedef fused real_t:
    float
    double

ctypedef fused index_t:
    int32_t
    int64_t


cdef uint64_t binomial(uint64_t n, uint64_t k) noexcept nogil:
    """Return n choose k, or 0 if that overflows, since no product's column then depends on it."""
    cdef uint64_t i, a, b, factor, result = 1
    if k > n:
        return 0
    if k <= 2 and n >> 32 == 0:
        return 1 if k == 0 else n if k == 1 else n * (n - 1) // 2
    k = min(k, n - k)
    for i in range(1, k + 1):
        factor = n - k + i
        if (result | factor) >> 32 == 0:
            result = result * factor // i
            continue
        a, b = result, i  # To avoid overflow, divide by the greatest common divisor first.
        while b:
            a, b = b, a % b
        result, factor = result // a, factor // (i // a)
        if result > UINT64_MAX // factor:
            return 0
        result *= factor
    return result


# The first factors of a product.
cdef struct Prefix:
    double value  # the product of these factors
    uint64_t column  # the last output column of any product that begins with them
    Py_ssize_t next  # the non-zero to try as the next factor


cdef Py_ssize_t expand_row(
    const real_t *values, Py_ssize_t size, const uint64_t *later, Py_ssize_t degree,
    bint distinct, uint64_t last_column, Prefix *stack, real_t *data, index_t *indices,
    Py_ssize_t room,
) noexcept nogil:
    """Write one row's products of one degree, and return their number, or -1 if over `room`.

    A product's column is `last_column` minus the number of products that sort after it.
    `later[r * size + i]` counts the products of r + 1 factors that all lie right of non-zero i.
    """
    cdef Py_ssize_t i, left, depth = 0, written = 0
    cdef Prefix top
    stack[0] = Prefix(1, last_column, 0)
    while depth >= 0:
        top = stack[depth]
        left = degree - 1 - depth
        if left == 0:
            if size - top.next > room - written:
                return -1
            for i in range(top.next, size):
                data[written] = <real_t>(top.value * values[i])
                indices[written] = <index_t>(top.column - later[i])
                written += 1
            depth -= 1
        elif top.next + distinct * left >= size:
            depth -= 1
        else:
            i = top.next
            stack[depth].next += 1
            depth += 1
            stack[depth] = Prefix(
                top.value * values[i], top.column - later[left * size + i], i + distinct
            )
    return written


def sparse_products(
    const real_t[::1] values not None,
    const int64_t[::1] columns not None,
    const int64_t[::1] row_starts not None,
    int64_t n_columns,
    Py_ssize_t min_degree,
    const int64_t[::1] last_columns not None,
    bint distinct,
    bint bias,
    real_t[::1] data not None,
    index_t[::1] indices not None,
):
    """Write the products of each row of a canonical CSR matrix to `data` and `indices`.

    Both arrays must fit the products exactly. `last_columns` holds the last output column of each
    degree from `min_degree` on. With `distinct`, no factor is repeated within a product. With
    `bias`, each row begins with a 1 in column 0.
    """
    cdef Py_ssize_t row, start, size, r, i, degree, top, count = 0, written = 0, longest = 0
    cdef Py_ssize_t room = data.shape[0], max_degree = min_degree + last_columns.shape[0] - 1
    cdef uint64_t right
    if not 0 < min_degree < 2**31 or indices.shape[0] != room:
        raise ValueError("the degrees or the output buffers are invalid")
    if room and (
        misaligned(&data[0], 0, sizeof(real_t)) or misaligned(&indices[0], 0, sizeof(index_t))
    ):
        raise ValueError("the output buffers must be aligned")
    if values.shape[0] and misaligned(&values[0], 0, sizeof(real_t)):
        values = values.copy()
    if columns.shape[0] and misaligned(&columns[0], 0, 8):
        columns = columns.copy()
    if row_starts.shape[0] and misaligned(&row_starts[0], 0, 8):
        row_starts = row_starts.copy()
    if last_columns.shape[0] and misaligned(&last_columns[0], 0, 8):
        last_columns = last_columns.copy()
    for row in range(row_starts.shape[0] - 1):
        if not 0 <= row_starts[row] <= row_starts[row + 1] <= min(len(values), len(columns)):
            raise ValueError("the sparse matrix has an invalid index pointer")
        longest = max(longest, row_starts[row + 1] - row_starts[row])

    cdef Prefix *stack = <Prefix *>allocate(max_degree, sizeof(Prefix))
    cdef uint64_t *later = <uint64_t *>calloc(longest + 1, (max_degree + 1) * sizeof(uint64_t))
    if later == NULL:
        free(stack)
        raise MemoryError(f"cannot allocate scratch for degree {max_degree}")
    with nogil:
        for row in range(row_starts.shape[0] - 1):
            start = row_starts[row]
            size = row_starts[row + 1] - start
            if bias:
                if written == room:
                    count = -1
                    break
                data[written], indices[written] = 1, 0
                written += 1
            top = min(max_degree, size) if distinct or size == 0 else max_degree
            if top < min_degree:
                continue
            for r in range(top):
                for i in range(size):
                    right = <uint64_t>n_columns - 1 - <uint64_t>columns[start + i]
                    later[r * size + i] = binomial(right if distinct else right + r, r + 1)
            for degree in range(min_degree, top + 1):
                count = expand_row(
                    &values[start], size, later, degree, distinct,
                    last_columns[degree - min_degree], stack, &data[written],
                    &indices[written], room - written,
                )
                if count < 0:
                    break
                written += count
            if count < 0:
                break
    free(stack)
    free(later)
    if count < 0 or written != room:
        raise ValueError("the output buffers do not match the number of products")
