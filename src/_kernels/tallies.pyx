# Tallies: the statistics that a fit collects in one pass over its columns.
#
# A tally sees the values of one column that are not missing and have positive weight, in row order.
# `scan` feeds it, and may be called for any number of blocks.

from steps cimport of_prefetch


cdef enum:
    # The rows in a tile of `scan`. In a row-major table, this many stay in the L1 cache until all
    # their columns have been read.
    SCAN_ROWS = 128


cdef inline double clamped(double x, double high) noexcept nogil:
    """Return `x` limited to the range from 0 to `high`. A negative `high` gives 0."""
    x = x if x < high else high
    return x if x > 0 else 0


cdef class Tally:
    """The base class of statistics that `scan` accumulates over one column."""

    cdef readonly Py_ssize_t size  # the number of values seen
    cdef readonly bint has_gaps  # whether any row of positive weight had a missing value

    cdef void add(self, double *x, const double *weights, Py_ssize_t n) noexcept nogil:
        """Accumulate `n` values. `weights` is NULL if all weights are 1.

        An override may overwrite `x`, which has room for padding up to a whole tile.
        """


cdef class Extent(Tally):
    """A tally of the lowest value, the highest value and the sum of the weights."""

    cdef readonly double low, high, weight

    def __cinit__(self):
        self.low, self.high = INFINITY, -INFINITY

    cdef void add(self, double *x, const double *weights, Py_ssize_t n) noexcept nogil:
        cdef const of_steps *steps = active_steps
        cdef Py_ssize_t i, padded = (n + steps.lanes - 1) & -steps.lanes
        cdef double weight = n if weights == NULL else 0
        for i in range(n, padded):
            x[i] = x[0]
        steps.extend(x, padded, &self.low, &self.high)
        if weights != NULL:
            for i in range(n):
                weight += weights[i]
        self.weight += weight


cdef class CodeCounts(Tally):
    """A tally that adds the weight of each code k to `counts[k]`.

    The last entry of `counts` also receives all codes that are out of range, such as -1.
    """

    cdef double[::1] view
    cdef readonly object counts

    def __cinit__(self, counts not None):
        self.counts, self.view = counts, counts
        if not self.view.shape[0]:
            raise ValueError("there must be room for at least one count")
        aligned_start(&self.view[0])

    cdef void add(self, double *x, const double *weights, Py_ssize_t n) noexcept nogil:
        cdef Py_ssize_t i
        cdef double last = self.view.shape[0] - 1
        cdef double *counts = &self.view[0]
        for i in range(n):
            x[i] = min(x[i], last) if x[i] >= 0 else last
        for i in range(n):
            counts[<Py_ssize_t>x[i]] += 1 if weights == NULL else weights[i]


# One row of `Histogram.bins`.
cdef struct Bin:
    int64_t count, low, high
    double mass


cdef class Histogram(Tally):
    """A tally that keeps a row of `bins` for each bin of a sieve.

    The row holds the bin's count, its lowest key, its highest key, and the sum of its weights as
    the bits of a float64. That sum stays 0 if the rows have no weights.
    """

    cdef Sieve sieve
    cdef Bin *data
    cdef int64_t[:, ::1] view
    cdef readonly object bins

    def __cinit__(self, Sieve sieve not None, bins not None):
        cdef Py_ssize_t i
        self.sieve, self.bins, self.view = sieve, bins, bins
        if self.view.shape[0] != sieve.n_bins or self.view.shape[1] != 4:
            raise ValueError("a histogram needs a row of four numbers for each bin")
        self.data = <Bin *>aligned_start(&self.view[0, 0])
        for i in range(sieve.n_bins):
            self.data[i] = Bin(0, INT64_MAX, INT64_MIN, 0)

    cdef void add(self, double *x, const double *weights, Py_ssize_t n) noexcept nogil:
        cdef int64_t keys[SCAN_ROWS]
        cdef int64_t numbers[SCAN_ROWS]
        cdef Bin *data = self.data
        cdef Bin *bin
        cdef Py_ssize_t i
        self.sieve.locate(x, keys, numbers, n)
        for i in range(n):
            of_prefetch(data + numbers[i])
        for i in range(n):
            bin = data + numbers[i]
            bin.count += 1
            bin.low, bin.high = min(bin.low, keys[i]), max(bin.high, keys[i])
        if weights != NULL:
            for i in range(n):
                data[numbers[i]].mass += weights[i]


cdef class Gatherer(Tally):
    """A tally that copies the values in the `wanted` bins of a sieve to the first row of `found`.

    If `found` has a second row, that receives their weights. The last column of `found` is a spare,
    which takes the values that do not fit. `count` includes those values too.
    """

    cdef Sieve sieve
    cdef const uint8_t[::1] wanted
    cdef double[:, ::1] view
    cdef readonly object found
    cdef readonly Py_ssize_t count

    def __cinit__(self, Sieve sieve not None, const uint8_t[::1] wanted not None, found not None):
        self.sieve, self.wanted, self.found, self.view = sieve, wanted, found, found
        if wanted.shape[0] != sieve.n_bins:
            raise ValueError("there must be a flag for each bin")
        if not (1 <= self.view.shape[0] <= 2 and self.view.shape[1]):
            raise ValueError("a gatherer needs one or two rows, and a spare column")
        aligned_start(&self.view[0, 0])

    cdef void add(self, double *x, const double *weights, Py_ssize_t n) noexcept nogil:
        cdef int64_t keys[SCAN_ROWS]
        cdef int64_t numbers[SCAN_ROWS]
        cdef uint16_t picked[SCAN_ROWS]
        cdef const uint8_t *wanted = &self.wanted[0]
        cdef Py_ssize_t i, at, count = 0, spare = self.view.shape[1] - 1
        self.sieve.locate(x, keys, numbers, n)
        for i in range(n):  # This loop avoids a branch, which could not be predicted.
            picked[count] = <uint16_t>i
            count += 1 if wanted[numbers[i]] else 0
        for i in range(count):
            at = min(self.count + i, spare)
            self.view[0, at] = x[picked[i]]
            if self.view.shape[0] == 2:
                self.view[1, at] = 1 if weights == NULL else weights[picked[i]]
        self.count += count


cdef class HatProducts(Tally):
    """A tally of the weighted products of neighbouring hat functions.

    `positions` maps a value to k + t, meaning the fraction t of the way from knot k to the next.
    The value adds its weight times (1 - t)^2, t (1 - t) and t^2 to row k of `sums`.
    """

    cdef Piecewise positions
    cdef double[:, ::1] view
    cdef readonly object sums

    def __cinit__(self, Piecewise positions not None, sums not None):
        self.positions, self.sums, self.view = positions, sums, sums
        if not 0 < self.view.shape[0] < 1 << 30 or self.view.shape[1] != 3:
            raise ValueError("hat products need a row of three sums for each knot")
        aligned_start(&self.view[0, 0])

    cdef void add(self, double *x, const double *weights, Py_ssize_t n) noexcept nogil:
        cdef const of_steps *steps = active_steps
        cdef int knots[SCAN_ROWS]
        cdef double *row
        cdef Py_ssize_t i, padded = (n + steps.lanes - 1) & -steps.lanes
        cdef double last = self.view.shape[0] - 1, t, weight, right
        cdef double *sums = &self.view[0, 0]
        for i in range(n, padded):
            x[i] = x[0]
        steps.interpolate(&self.positions.map, x, x, padded)
        for i in range(n):
            t = clamped(x[i], last)
            knots[i] = <int>t
            x[i] = t - knots[i]
        for i in range(n):
            row, t = sums + 3 * <Py_ssize_t>knots[i], x[i]
            weight = 1 if weights == NULL else weights[i]
            right = weight * t
            row[0] += (weight - right) * (1 - t)
            row[1] += (weight - right) * t
            row[2] += right * t


cdef void feed(
    Tally tally, Column column, Column weighing, Py_ssize_t first, Py_ssize_t n
) noexcept nogil:
    """Pass one tile of a column to a tally, without its gaps and its rows of no positive weight.

    `weighing` is the column of weights. Its `data` is NULL if there are no weights.
    """
    cdef double x[SCAN_ROWS]
    cdef double weights[SCAN_ROWS]
    cdef const of_steps *steps = active_steps
    cdef Py_ssize_t i, kept = 0, padded = (n + steps.lanes - 1) & -steps.lanes
    cdef bint has_gaps = False
    cdef double value, weight
    read_column(column, first, n, x)
    for i in range(n, padded):
        x[i] = 0
    if weighing.data != NULL:
        read_column(weighing, first, n, weights)
        for i in range(n):
            value, weight = x[i], weights[i]
            x[kept], weights[kept] = value, weight
            has_gaps |= (weight > 0) & (value != value)
            kept += (weight > 0) & (value == value)
    elif steps.survey(x, padded):
        for i in range(n):
            value = x[i]
            x[kept] = value
            kept += value == value
        has_gaps = kept < n
    else:
        kept = n
    tally.has_gaps |= has_gaps
    tally.size += kept
    if kept:
        tally.add(x, NULL if weighing.data == NULL else weights, kept)


# A tally and its column of weights, in a form that can be used without the GIL.
cdef struct Feeding:
    void *tally
    Column weighing


def scan(tuple tallies not None, tuple columns not None, tuple weights not None):
    """Feed each tally its vector of `columns`, with its vector of `weights` or None.

    No other thread may use the tallies meanwhile. They all take one tile of rows before any takes
    the next, so that neighbouring columns of a row-major table are read from memory only once.
    """
    cdef Py_ssize_t k, first = 0, count = len(tallies)
    if not count or len(columns) != count or len(weights) != count:
        raise ValueError("there must be a column and weights for each of one or more tallies")
    cdef Py_ssize_t n = len(columns[0][0] if type(columns[0]) is tuple else columns[0])
    cdef Inputs values = Inputs(columns, n, count)
    cdef list weighings = [None if w is None else Inputs((w,), n, 1) for w in weights]
    cdef Feeding *feedings = <Feeding *>allocate(count, sizeof(Feeding))
    try:
        for k in range(count):
            if not isinstance(tallies[k], Tally):
                raise TypeError("scan takes tallies")
            feedings[k].tally = <void *>tallies[k]
            if weighings[k] is not None:
                feedings[k].weighing = (<Inputs>weighings[k]).columns[0]
        with nogil:
            while first < n:
                for k in range(count):
                    if first + 3 * SCAN_ROWS <= n:
                        fetch_column(
                            values.columns[k], k & 7, min(count, 8), first + 2 * SCAN_ROWS,
                            SCAN_ROWS,
                        )
                    feed(
                        <Tally>feedings[k].tally, values.columns[k], feedings[k].weighing, first,
                        min(n - first, <Py_ssize_t>SCAN_ROWS),
                    )
                first += SCAN_ROWS
    finally:
        free(feedings)
