# Picking order statistics from keys, by a radix sort that skips the buckets with no wanted value.
#
# A run is all the keys that are equal. Its mass is the sum of their weights, or their number if
# there are no weights. A position is a point on the cumulative mass of the sorted keys.

from libc.stdint cimport INT64_MAX, INT64_MIN, uint32_t, uint64_t


cdef enum:
    MOST_BITS = 12  # the most key bits that one split uses, so that its counts stay in cache
    FEWEST_BITS = 4  # the fewest key bits that one split uses, which bounds the recursion
    DEEPEST = 64 // FEWEST_BITS + 1  # the greatest depth of that recursion
    FEW_KEYS = 8  # the most keys that are sorted directly, and not split


# The runs that are wanted, and where they are written.
cdef struct Picker:
    # The increasing positions whose runs are wanted. If this is NULL, every run is wanted.
    const double *positions
    # `out` has `room` columns. Its first row receives each run's value. With `has_details`, three
    # more rows receive its number of keys, its mass, and the mass of all lower keys.
    double *out
    Py_ssize_t room
    bint has_details
    Py_ssize_t done  # the number of runs that have been found
    double below  # the mass of all keys below those that are being looked at


# Some keys and their weights, with scratch of the same length. `weights` is NULL if there are none.
cdef struct Keys:
    int64_t *keys
    int64_t *spare_keys
    double *weights
    double *spare_weights


cdef inline int bits_for(Py_ssize_t count) noexcept nogil:
    """Return how many key bits to split `count` keys by, for about one bucket per key."""
    return min(max(bit_length(count), <int>FEWEST_BITS), <int>MOST_BITS)


cdef inline double mass_of(const Keys *s, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t i
    cdef double mass = 0
    if s.weights == NULL:
        return stop - start
    for i in range(start, stop):
        mass += s.weights[i]
    return mass


cdef inline Py_ssize_t reached(
    const Picker *p, double mass, Py_ssize_t until, bint is_last
) noexcept nogil:
    """Return how many wanted runs have been passed after the next keys, which have this mass.

    The result is at most `until`. The last keys take all the positions up to `until`, so that
    rounding in sums of weights loses none. If every run is wanted, the result only says whether
    `out` still has room: it then exceeds `p.done`.
    """
    cdef Py_ssize_t k = p.done
    if p.positions == NULL:
        return min(k, p.room) + 1
    if is_last:
        return until
    while k < until and p.positions[k] < p.below + mass:
        k += 1
    return k


cdef inline void report(
    Picker *p, int64_t key, Py_ssize_t count, double mass, Py_ssize_t until
) noexcept nogil:
    """Write one run to the columns of `out` from `p.done` up to `until`."""
    cdef Py_ssize_t k
    for k in range(p.done, min(until, p.room)):
        p.out[k] = value_of(key)
        if p.has_details:
            p.out[p.room + k], p.out[2 * p.room + k], p.out[3 * p.room + k] = count, mass, p.below
    p.done = until


cdef inline void pick_by_sorting(
    Picker *p, const Keys *s, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t until
) noexcept nogil:
    """Do the work of `pick` for a few keys."""
    cdef int64_t *keys = s.keys
    cdef Py_ssize_t i, k
    cdef int64_t key
    cdef double mass
    for i in range(start + 1, stop):
        key, k = keys[i], i
        while k > start and keys[k - 1] > key:
            keys[k] = keys[k - 1]
            if s.weights != NULL:
                s.weights[k], s.weights[k - 1] = s.weights[k - 1], s.weights[k]
            k -= 1
        keys[k] = key
    for i in range(start + 1, stop + 1):
        if i == stop or keys[i] != keys[start]:
            mass = mass_of(s, start, i)
            report(p, keys[start], i - start, mass, reached(p, mass, until, i == stop))
            p.below += mass
            start = i


cdef Py_ssize_t split_keys(
    const Keys *s, Py_ssize_t start, Py_ssize_t stop, uint32_t *ends
) noexcept nogil:
    """Copy the keys in [start, stop) to the spare arrays, in buckets that divide their range.

    Equal keys keep their order. Write where each bucket ends to `ends`, and return the number of
    buckets; or copy nothing and return 0, if all keys are equal.
    """
    cdef const int64_t *keys = s.keys
    cdef int64_t low = INT64_MAX, high = INT64_MIN
    cdef Py_ssize_t i, k, at = start
    for i in range(start, stop):
        low, high = min(low, keys[i]), max(high, keys[i])
    if low == high:
        return 0
    cdef uint64_t base = <uint64_t>low, span = <uint64_t>high - base
    cdef int shift = max(bit_length(span) - bits_for(stop - start), 0)
    cdef Py_ssize_t count = <Py_ssize_t>(span >> shift) + 1
    memset(ends, 0, count * sizeof(uint32_t))
    for i in range(start, stop):
        ends[(<uint64_t>keys[i] - base) >> shift] += 1
    for k in range(count):
        ends[k], at = <uint32_t>at, at + ends[k]
    for i in range(start, stop):
        k = (<uint64_t>keys[i] - base) >> shift
        at = ends[k]
        ends[k] = <uint32_t>at + 1
        s.spare_keys[at] = keys[i]
        if s.weights != NULL:
            s.spare_weights[at] = s.weights[i]
    return count


cdef void pick(
    Picker *p, const Keys *s, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t until, uint32_t *ends
) noexcept nogil:
    """Report the wanted runs, from number `p.done` up to `until`, of the keys in [start, stop).

    `ends` is scratch for the buckets of this and all deeper levels.
    """
    if stop - start <= FEW_KEYS:
        pick_by_sorting(p, s, start, stop, until)
        return
    cdef Py_ssize_t k, inner, count = split_keys(s, start, stop, ends)
    cdef Keys split = Keys(s.spare_keys, s.keys, s.spare_weights, s.weights)
    cdef double mass, below
    if not count:
        mass = mass_of(s, start, stop)
        report(p, s.keys[start], stop - start, mass, reached(p, mass, until, True))
    for k in range(count):
        mass, below = mass_of(&split, start, ends[k]), p.below
        inner = reached(p, mass, until, ends[k] == stop)
        if inner > p.done and ends[k] > start:
            pick(p, &split, start, ends[k], inner, ends + count)
            if p.positions != NULL and p.done == until:
                return
        p.below, start = below + mass, ends[k]
