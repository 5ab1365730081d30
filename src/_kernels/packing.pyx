# Packing the rows of a dense block into CSR format. One column of codes in the block stands for a
# whole group of one-hot features.

from libc.stdint cimport INT32_MAX, INT64_MAX


# One stored element of a CSR row: its value and its column index.
cdef struct Entry:
    double value
    int32_t index


# A group of one-hot features.
cdef struct OneHot:
    Py_ssize_t position  # the column of the block that holds the group's codes
    Py_ssize_t n_codes
    Entry *entries  # the CSR entry for each code


cdef inline Entry entry_of(const OneHot *group, double code) noexcept nogil:
    """Return the CSR entry for a code. Its value is 0 if the code is NaN or out of range."""
    if 0 <= code < group.n_codes:
        return group.entries[<Py_ssize_t>code]
    return Entry(0, 0)


cdef inline Py_ssize_t count_nonzeros(const real_t *values, Py_ssize_t size) noexcept nogil:
    """Return the number of values that are not zero.

    The eight running counts are float64, which is exact and lets the compiler keep them in vectors.
    """
    cdef double[8] counts = [0, 0, 0, 0, 0, 0, 0, 0]
    cdef Py_ssize_t i, k, total = 0
    for i in range(size >> 3):
        for k in range(8):
            counts[k] += 1.0 if values[8 * i + k] != 0 else 0.0
    for k in range(8):
        total += <Py_ssize_t>counts[k]
    for i in range(size & -8, size):
        total += values[i] != 0
    return total


cdef int require_aligned(const void *data, Py_ssize_t count, size_t size) except -1:
    if count and misaligned(data, 0, size):
        raise ValueError("the arrays must be aligned")
    return 0


cdef class Packer:
    """A converter from dense blocks to CSR rows, with at most one entry per column of a block.

    Zeros are left out. A value in column k gets the CSR index `indices[k]`, unless `groups` has a
    triple `(k, indices, values)`. Column k then holds codes, and each code selects its entry's
    index and value from those two arrays. The groups must be in the order of their columns, and the
    entries of a row are written in that order too.
    """

    cdef int32_t *indices
    cdef OneHot *groups  # the groups, followed by a sentinel whose position is `width`
    cdef Py_ssize_t width, n_groups

    def __cinit__(self, const int32_t[::1] indices not None, tuple groups not None):
        self.width = indices.shape[0]
        self.indices = <int32_t *>allocate(self.width, sizeof(int32_t))
        if self.width:
            memcpy(self.indices, &indices[0], self.width * sizeof(int32_t))
        self.groups = <OneHot *>allocate(len(groups) + 1, sizeof(OneHot))
        for position, own_indices, values in groups:
            self.add_group(position, own_indices, values)
        self.groups[self.n_groups].position = self.width

    def __dealloc__(self):
        cdef Py_ssize_t g
        for g in range(self.n_groups):
            free(self.groups[g].entries)
        free(self.groups)
        free(self.indices)

    cdef int add_group(
        self, Py_ssize_t position, const int32_t[::1] indices, const double[::1] values
    ) except -1:
        cdef Py_ssize_t code
        cdef Py_ssize_t last = self.groups[self.n_groups - 1].position if self.n_groups else -1
        if not last < position < self.width:
            raise ValueError("the groups must be at increasing columns of the block")
        if indices is None or values is None or indices.shape[0] != values.shape[0]:
            raise ValueError("a group needs an index and a value for each code")
        cdef Entry *entries = <Entry *>allocate(values.shape[0], sizeof(Entry))
        for code in range(values.shape[0]):
            memcpy(&entries[code].value, &values[code], sizeof(double))
            memcpy(&entries[code].index, &indices[code], sizeof(int32_t))
        self.groups[self.n_groups] = OneHot(position, values.shape[0], entries)
        self.n_groups += 1
        return 0

    cdef int check_block(
        self, const void *data, Py_ssize_t rows, Py_ssize_t width, size_t size
    ) except -1:
        if width != self.width:
            raise ValueError(f"the block must have {self.width} columns")
        return require_aligned(data, rows * width, size)

    def count(self, const real_t[:, ::1] block not None):
        """Return the number of entries that `pack` makes of `block`."""
        cdef Py_ssize_t i, g, size = block.shape[0] * block.shape[1], total
        cdef const real_t *values = &block[0, 0]
        cdef real_t code
        self.check_block(values, block.shape[0], block.shape[1], sizeof(real_t))
        with nogil:
            total = count_nonzeros(values, size)  # The loop below corrects the count for codes.
            for g in range(self.n_groups):
                for i in range(block.shape[0]):
                    code = values[i * self.width + self.groups[g].position]
                    total += <real_t>entry_of(&self.groups[g], code).value != 0
                    total -= code != 0
        return total

    def pack(
        self,
        const real_t[:, ::1] block not None,
        int64_t start,
        real_t[::1] data not None,
        index_t[::1] indices not None,
        index_t[::1] row_ends not None,
    ):
        """Write the entries of `block` to `data` and `indices`, which must fit them exactly.

        `row_ends[i]` receives `start` plus the number of entries up to the end of row i.
        """
        cdef Py_ssize_t i, written = 0, n_rows = block.shape[0], room = data.shape[0]
        cdef int64_t largest = INT32_MAX if sizeof(index_t) == 4 else INT64_MAX
        cdef const real_t *values = &block[0, 0]
        self.check_block(values, n_rows, block.shape[1], sizeof(real_t))
        if indices.shape[0] != room or row_ends.shape[0] != n_rows:
            raise ValueError("the output buffers have the wrong lengths")
        if not 0 <= start <= largest - room:
            raise ValueError("the ends of the rows do not fit their type")
        require_aligned(&data[0], room, sizeof(real_t))
        require_aligned(&indices[0], room, sizeof(index_t))
        require_aligned(&row_ends[0], n_rows, sizeof(index_t))
        with nogil:
            for i in range(n_rows):
                written = pack_row(
                    values + i * self.width, self.indices, self.groups, self.n_groups,
                    &data[0], &indices[0], written, room,
                )
                if written < 0:
                    break
                row_ends[i] = <index_t>(start + written)
        if written != room:
            raise ValueError("the output buffers do not match the number of non-zeros")


cdef inline Py_ssize_t pack_row(
    const real_t *row, const int32_t *plain, const OneHot *groups, Py_ssize_t n_groups,
    real_t *data, index_t *indices, Py_ssize_t written, Py_ssize_t room,
) noexcept nogil:
    """Append one row's entries after the `written` earlier ones, and return the new total.

    Return -1 if the total would exceed `room`.
    """
    cdef Py_ssize_t g, k, first = 0
    cdef Entry entry
    for g in range(n_groups + 1):
        for k in range(first, groups[g].position):
            if row[k] != 0:
                if written == room:
                    return -1
                data[written], indices[written] = row[k], plain[k]
                written += 1
        if g == n_groups:
            break
        entry = entry_of(&groups[g], row[groups[g].position])
        if <real_t>entry.value != 0:
            if written == room:
                return -1
            data[written], indices[written] = <real_t>entry.value, entry.index
            written += 1
        first = groups[g].position + 1
    return written
