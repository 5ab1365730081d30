# Sorting and binning of floats by their keys, which are integers in the same order as the floats.
#
# No floats are compared or added, so subnormals are as exact and as quick as any other value. Both
# zeros have the key 0.

from libc.stdint cimport INT64_MAX, INT64_MIN, uint64_t
from libc.string cimport memmove
from steps cimport of_key, of_split, of_split_layout


cdef enum:
    MOST_BITS = 13  # the most key bits that one split uses, so that its counts stay in cache
    FEWEST_BITS = 4  # the fewest key bits that one split uses, which bounds the recursion
    DEEPEST = 64 // FEWEST_BITS + 1  # the greatest depth of that recursion
    SHORT_RUN = 16  # the longest run that is sorted by insertion, which is quadratic, and not split


cdef inline double value_of(int64_t key) noexcept nogil:
    """Return the float that has this key: the inverse of `of_key`."""
    cdef uint64_t sign = -(<uint64_t>key >> 63)
    cdef uint64_t bits = ((<uint64_t>key ^ sign) - sign) | sign << 63
    cdef double x = 0
    memcpy(&x, &bits, 8)
    return x


cdef inline int bit_length(uint64_t x) noexcept nogil:
    cdef int length = 0, step = 32
    while step:
        if x >> step:
            x >>= step
            length += step
        step >>= 1
    return length + <int>x


cdef inline int bits_for(Py_ssize_t count) noexcept nogil:
    """Return how many key bits to split `count` values by, for about one bucket per value."""
    return min(max(bit_length(count), <int>FEWEST_BITS), <int>MOST_BITS)


# The keys and weights that are being sorted, and scratch arrays of the same length.
cdef struct Sorter:
    int64_t *keys
    int64_t *spare_keys
    double *weights
    double *spare_weights


cdef inline void insertion_sort(Sorter *s, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef int64_t *keys = s.keys
    cdef Py_ssize_t i, k
    cdef int64_t key
    cdef double weight
    for i in range(start + 1, stop):
        key, k = keys[i], i
        while k > start and keys[k - 1] > key:
            keys[k] = keys[k - 1]
            k -= 1
        keys[k] = key
        if k < i:
            weight = s.weights[i]
            memmove(s.weights + k + 1, s.weights + k, (i - k) * 8)
            s.weights[k] = weight


cdef void split_run(Sorter *s, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t *ends) noexcept nogil:
    """Sort the keys in [start, stop), with their weights, by a stable radix sort.

    The keys are distributed into buckets of equal width over their own range, and long buckets are
    split recursively. `ends` is scratch for the bucket counts of this and all deeper levels.
    """
    cdef int64_t *keys = s.keys
    cdef int64_t low = INT64_MAX, high = INT64_MIN
    cdef Py_ssize_t i, k, at
    for i in range(start, stop):
        low, high = min(low, keys[i]), max(high, keys[i])
    if low == high:
        return
    cdef uint64_t base = <uint64_t>low, span = <uint64_t>high - base
    cdef int shift = max(bit_length(span) - bits_for(stop - start), 0)
    cdef Py_ssize_t n_buckets = <Py_ssize_t>(span >> shift) + 1

    memset(ends, 0, n_buckets * sizeof(Py_ssize_t))
    for i in range(start, stop):
        ends[(<uint64_t>keys[i] - base) >> shift] += 1
    at = start
    for k in range(n_buckets):
        ends[k], at = at, at + ends[k]
    for i in range(start, stop):
        k = (<uint64_t>keys[i] - base) >> shift
        at = ends[k]
        ends[k] = at + 1
        s.spare_keys[at] = keys[i]
        s.spare_weights[at] = s.weights[i]
    memcpy(keys + start, s.spare_keys + start, (stop - start) * 8)
    memcpy(s.weights + start, s.spare_weights + start, (stop - start) * 8)

    at = start
    for k in range(n_buckets if shift else 0):
        if ends[k] - at > SHORT_RUN:
            split_run(s, at, ends[k], ends + n_buckets)
        at = ends[k]
    # One pass sorts all the short runs, which saves a mispredicted branch at the end of each.
    insertion_sort(s, start, stop)


def sort_weighted(double[::1] values not None, double[::1] weights not None):
    """Sort `values` in place, with their `weights`. Equal values keep their order."""
    cdef Py_ssize_t i, n = values.shape[0]
    if weights.shape[0] != n:
        raise ValueError("there must be a weight for each value")
    if n < 1:
        return
    if misaligned(&values[0], 0, 8) or misaligned(&weights[0], 0, 8):
        raise ValueError("the arrays must be aligned")
    # The keys are a copy, so that no other thread can change them between the pass that counts them
    # and the pass that distributes them.
    cdef Py_ssize_t size = 3 * n + (DEEPEST << bits_for(n))
    cdef int64_t *memory = <int64_t *>malloc(size * 8)
    if memory == NULL:
        raise MemoryError(f"cannot allocate scratch to sort {n} values")
    cdef Sorter s = Sorter(memory, memory + n, &weights[0], <double *>(memory + 2 * n))
    with nogil:
        for i in range(n):
            s.keys[i] = of_key(values[i])
        split_run(&s, 0, n, <Py_ssize_t *>(memory + size - (DEEPEST << bits_for(n))))
        for i in range(n):
            values[i] = value_of(s.keys[i])
    free(memory)


cdef class Sieve:
    """A partition of the keys into bins, which are numbered in increasing order.

    Each of the `levels` splits every bin of the level before it into pieces. A level is a matrix
    with a row `(low, shift, pieces)` for each bin that it splits, so the first level has one row. A
    key falls in piece `(key - low) >> shift`, or in the nearest piece that exists.
    """

    cdef of_split *splits
    cdef const of_split **levels
    cdef Py_ssize_t depth
    cdef readonly Py_ssize_t n_bins

    def __cinit__(self, tuple levels not None):
        cdef const int64_t[:, ::1] level
        cdef Py_ssize_t i, first, at = 0
        cdef int64_t row[3]
        cdef Py_ssize_t room = sum([len(rows) for rows in levels])
        self.splits = <of_split *>allocate(room, sizeof(of_split))
        self.levels = <const of_split **>allocate(len(levels), sizeof(void *))
        self.levels[0] = self.splits  # With no levels, these zeros put all keys in one bin.
        self.n_bins = 1
        for level in levels:
            if level is None or level.shape[1] != 3 or level.shape[0] != self.n_bins:
                raise ValueError("a level must have a row of three numbers for each bin")
            if at + self.n_bins > room:
                raise ValueError("a level is longer than it claims")
            self.levels[self.depth], first = self.splits + at, 0
            for i in range(self.n_bins):
                memcpy(row, &level[i, 0], sizeof(row))
                if not (0 <= row[1] < 64 and 0 < row[2] <= 1 << 16 and first < 1 << 30):
                    raise ValueError("a level's shifts or pieces are out of range")
                self.splits[at + i] = of_split(row[0], of_split_layout(first, row[2] - 1, row[1]))
                first += row[2]
            at += self.n_bins
            self.n_bins = first
            self.depth += 1

    def __dealloc__(self):
        free(self.splits)
        free(self.levels)

    cdef inline void locate(
        self, const double *x, int64_t *keys, int64_t *bins, Py_ssize_t n
    ) noexcept nogil:
        """Write the key and the bin of each of `n` values, where `n` is at most OF_MAX_TILE."""
        active_steps.sieve(self.levels, self.depth, x, keys, bins, n)

    def bins_of(self, const double[::1] values not None, int64_t[::1] bins not None):
        """Write the bin of each value to `bins`."""
        cdef Py_ssize_t i
        cdef double x = 0
        cdef int64_t key = 0, bin = 0
        if bins.shape[0] != values.shape[0]:
            raise ValueError("there must be a bin for each value")
        for i in range(values.shape[0]):
            memcpy(&x, &values[i], 8)
            self.locate(&x, &key, &bin, 1)
            memcpy(&bins[i], &bin, 8)
