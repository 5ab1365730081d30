# Binning of floats by their keys, which are integers in the same order as the floats.
#
# No floats are compared or added, so subnormals are as exact and as quick as any other value. Both
# zeros have the key 0.

from libc.stdint cimport uint64_t
from steps cimport of_split, of_split_layout


cdef inline double value_of(int64_t key) noexcept nogil:
    """Return the float that has this key: the inverse of `of_key`."""
    cdef uint64_t sign = -(<uint64_t>key >> 63)
    cdef uint64_t bits = ((<uint64_t>key ^ sign) - sign) | sign << 63
    cdef double x = 0
    memcpy(&x, &bits, 8)
    return x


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
