# A hash table, with linear probing, from whole-number keys to their positions in a list.

from libc.stdint cimport int64_t, uint64_t


cdef struct Bucket:
    double key  # negative if the bucket is empty
    double place  # the key's position, counted from 1; 0 if the bucket is empty


# The search for a key starts at bucket `(key * multiplier) >> shift & mask`.
cdef struct HashTable:
    const Bucket *buckets
    uint64_t multiplier, mask
    int shift


cdef double KEY_LIMIT = 2.0**53  # the bound on keys; float64 holds every whole number below it


cdef inline size_t find_bucket(const HashTable *table, double key) noexcept nogil:
    """Return the index of the bucket that holds `key`, or of the empty one where it would go.

    The key must be in [0, KEY_LIMIT).
    """
    cdef size_t k = (<uint64_t><int64_t>key * table.multiplier) >> table.shift & table.mask
    while table.buckets[k].key != key and table.buckets[k].key >= 0:
        k = (k + 1) & table.mask
    return k


cdef void match_keys(
    const HashTable *table, const double *keys, double *places, Py_ssize_t n
) noexcept nogil:
    """Write the position of each key to `places`, or 0 for a key that is not in the table."""
    cdef Py_ssize_t i
    for i in range(n):
        if 0 <= keys[i] < KEY_LIMIT:
            places[i] = table.buckets[find_bucket(table, keys[i])].place
        else:
            places[i] = 0


cdef class KeyIndex:
    """A table that maps `keys[i]` to i + 1, and every other number to 0."""

    cdef HashTable table
    cdef Bucket *buckets
    cdef Py_ssize_t count

    def __cinit__(self, const double[::1] keys not None):
        cdef Py_ssize_t i, k
        cdef double largest = 0
        self.count = keys.shape[0]
        keys = keys.copy() if self.count else keys  # No other thread can change the copy.
        for i in range(self.count):
            if not 0 <= keys[i] < KEY_LIMIT or keys[i] != <int64_t>keys[i]:
                raise ValueError("keys must be whole numbers from 0 to 2**53")
            largest = max(largest, keys[i])
        # At most half of the buckets are full. If the keys are dense enough, each is its own hash.
        cdef int bits = 1
        while (<Py_ssize_t>1 << bits) < 2 * self.count:
            bits += 1
        self.table.multiplier, self.table.shift = 0x9E3779B97F4A7C15ULL, 64 - bits
        if largest < 2 * (<Py_ssize_t>1 << bits):
            self.table.multiplier, self.table.shift = 1, 0
            bits += 1
        self.table.mask = (<uint64_t>1 << bits) - 1
        self.buckets = <Bucket *>allocate(<Py_ssize_t>1 << bits, sizeof(Bucket))
        self.table.buckets = self.buckets
        for k in range(<Py_ssize_t>1 << bits):
            self.buckets[k].key = -1
        for i in range(self.count):
            k = find_bucket(&self.table, keys[i])
            if self.buckets[k].key >= 0:
                raise ValueError("keys must be distinct")
            self.buckets[k] = Bucket(keys[i], i + 1)

    def __dealloc__(self):
        free(self.buckets)

    def to_bytes(self):
        """Return the buckets as float64 pairs (key, position). Empty ones have a negative key."""
        return (<char *>self.buckets)[:(self.table.mask + 1) * sizeof(Bucket)]
