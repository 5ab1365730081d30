# Immutable tables that instructions refer to. Each owns a checked copy of its numbers.

from libc.float cimport DBL_MAX, DBL_MIN
from libc.math cimport INFINITY, fabs, isfinite, isinf, nextafter
from libc.stdint cimport int64_t, uint16_t
from libc.stdlib cimport realloc
from libc.string cimport memmove
from steps cimport (
    OF_CURVE_SHIFT,
    OF_CURVE_TERMS,
    of_bits,
    of_bucket,
    of_buckets,
    of_curve,
    of_piecewise,
)


cdef class Constants:
    """An immutable float64 matrix.

    It is followed by a row and three more values, all zeros, for the steps that read past its end.
    """

    cdef void *memory
    cdef double *data  # the values in C order, aligned to a cache line
    cdef readonly Py_ssize_t rows, columns

    def __cinit__(self, const double[:, ::1] values not None):
        self.rows, self.columns = values.shape[0], values.shape[1]
        self.memory = allocate((self.rows + 1) * self.columns + 3 + 8, sizeof(double))
        self.data = cache_aligned(self.memory)
        if self.rows and self.columns:
            memcpy(self.data, &values[0, 0], self.rows * self.columns * sizeof(double))

    def __dealloc__(self):
        free(self.memory)

    def to_bytes(self):
        """Return the values as float64 bytes in C order, without the padding."""
        return (<char *>self.data)[:self.rows * self.columns * sizeof(double)]


cdef class Curve:
    """A smooth function on [0, 1], stored as the polynomial pieces that `of_curve` describes."""

    cdef readonly Constants pieces
    cdef readonly double floor
    cdef of_curve curve

    def __cinit__(self, Constants pieces not None, double floor):
        # A subnormal floor would read as 0 if another library turned subnormals off.
        if not DBL_MIN <= floor < 0.5:
            raise ValueError("a curve's floor must be a normal number between 0 and 0.5")
        cdef Py_ssize_t per_side = (
            (of_bits(0.5) >> OF_CURVE_SHIFT) - (of_bits(floor) >> OF_CURVE_SHIFT) + 1
        )
        if pieces.rows != 2 * per_side or pieces.columns != OF_CURVE_TERMS:
            raise ValueError("a curve's pieces do not match its floor")
        self.pieces, self.floor = pieces, floor
        self.curve = of_curve(pieces.data + per_side * OF_CURVE_TERMS, floor)


# The line segment from (x0, y0) to (x1, y1).
cdef struct Line:
    double x0, y0, x1, y1


cdef class Piecewise:
    """The function through the points (x, y), linear between them and constant outside.

    At a run of equal x, the function is the mean of the run's first and last y. At the lowest x it
    is the first y, and at the highest x the last y. If all x are equal, the first y applies there.

    `indexed` spends a few microseconds on a bucket table that shortens each search. It changes no
    result.
    """

    cdef of_piecewise map
    cdef double *ys  # the start of the memory, which also holds `xs`
    cdef double *xs
    cdef uint16_t *buckets
    cdef Py_ssize_t count

    def __cinit__(
        self, const double[:] x not None, const double[:] y not None, bint indexed=True
    ):
        cdef Py_ssize_t i, m = x.shape[0]
        if not 0 < m < 2**28 or y.shape[0] != m:
            raise ValueError("knots and their values must have the same, positive length")
        if misaligned(&x[0], x.strides[0], 8):
            x = x.copy()
        if misaligned(&y[0], y.strides[0], 8):
            y = y.copy()
        cdef bint is_sorted = isfinite(x[0]) and isfinite(x[m - 1])
        for i in range(1, m):
            is_sorted &= x[i - 1] <= x[i]
        if not is_sorted:
            raise ValueError("knots must be finite and sorted in increasing order")
        # A knot becomes at most four points.
        self.resize(8 * m + 1)
        self.xs = self.ys + 4 * m + 1
        self.add_points(x, y)
        memmove(self.ys + self.count + 1, self.xs, self.count * sizeof(double))
        # `xs` needs room for padding, since a search may probe past the last point by up to twice
        # the number of points.
        self.resize(4 * self.count + 9)
        self.xs = self.ys + self.count + 1
        self.map.xs, self.map.ys = self.xs, self.ys
        self.map.buckets = of_buckets(x[0], self.xs[self.count - 1], 0, 0, 63)
        while self.count >> self.map.first_shift > 0xFFFF:
            self.map.first_shift += 1
        self.index_points(indexed)

    def __dealloc__(self):
        free(self.ys)
        free(self.buckets)

    def to_bytes(self):
        """Return the x of the stored points, and then their y, as float64.

        Their x are distinct, and the function is the continuous interpolant through them.
        """
        cdef Py_ssize_t size = self.count * sizeof(double)
        return (<char *>self.xs)[:size] + (<char *>self.ys)[:size]

    cdef int resize(self, Py_ssize_t size) except -1:
        cdef double *memory = <double *>realloc(self.ys, size * sizeof(double))
        if memory == NULL:
            raise MemoryError(f"cannot allocate a table of {size} numbers")
        self.ys = memory
        return 0

    cdef inline void add(self, double x, double y) noexcept:
        self.xs[self.count], self.ys[self.count] = x, y
        self.count += 1

    cdef inline double last_y(self) noexcept:
        return self.ys[self.count - 1]

    cdef void add_points(self, const double[:] x, const double[:] y) noexcept:
        """Store the points, changed so that x increases strictly and no difference overflows.

        A jump becomes a segment that is one float wide. A segment whose width or height would
        overflow is split in two.
        """
        cdef Py_ssize_t m = x.shape[0], first = 0, last
        cdef double at
        cdef Line line
        while first < m:
            first = self.add_plain_points(x, y, first)
            last = first
            while last + 1 < m and x[last + 1] == x[first]:
                last += 1
            at = y[0] if first == 0 else y[last]
            if 0 < first < last < m - 1:
                at = y[first] / 2 + y[last] / 2
            if first:
                line = Line(x[first - 1], y[first - 1], x[first], y[first])
                if self.last_y() != line.y0:
                    self.add_on(line, nextafter(line.x0, INFINITY))
                if isinf(line.x1 - line.x0) or isinf(line.y1 - line.y0):
                    self.add_on(line, line.x0 / 2 + line.x1 / 2)
                if at != line.y1:
                    self.add_on(line, nextafter(line.x1, -INFINITY))
            self.add(x[first], at)
            first = last + 1
        if m > 1 and self.last_y() != y[m - 1] and x[m - 1] < DBL_MAX:
            self.add(nextafter(x[m - 1], INFINITY), y[m - 1])
        self.ys[self.count] = self.last_y()

    cdef Py_ssize_t add_plain_points(
        self, const double[:] x, const double[:] y, Py_ssize_t i
    ) noexcept:
        """Copy the points from number `i` on, until one may involve a jump or an overflow.

        Return the number of the first point that was not copied.
        """
        cdef Py_ssize_t count = self.count
        cdef double *xs = self.xs
        cdef double *ys = self.ys
        if i and self.last_y() == y[i - 1]:
            while (
                i + 1 < x.shape[0] and x[i] < x[i + 1]
                and x[i] - x[i - 1] <= DBL_MAX and fabs(y[i] - y[i - 1]) <= DBL_MAX
            ):
                xs[count], ys[count] = x[i], y[i]
                count, i = count + 1, i + 1
        self.count = count
        return i

    cdef void add_on(self, Line line, double x) noexcept:
        """Add the point of `line` at `x`, if `x` is strictly between the last point and `x1`."""
        cdef double part = (x - line.x0) / (line.x1 - line.x0)
        if isinf(line.x1 - line.x0):
            part = (x / 2 - line.x0 / 2) / (line.x1 / 2 - line.x0 / 2)
        if not self.xs[self.count - 1] < x < line.x1:
            return
        if isinf(line.y1 - line.y0):
            self.add(x, (1 - part) * line.y0 + part * line.y1)
        else:
            self.add(x, line.y0 + part * (line.y1 - line.y0))

    cdef int index_points(self, bint indexed) except -1:
        """Build the buckets and `map.first`, where each one's search starts, and pad `xs`.

        Up to four points in a bucket cost one vector comparison, so the buckets are as wide as that
        allows, within limits. `map.reach` is the first step of the binary search among more points.
        """
        cdef Py_ssize_t i, n = self.count
        cdef of_buckets layout = self.map.buckets
        # An overflow in a bucket's number would be reported as one in the features.
        if indexed and n > 4 and max(-layout.low, layout.high) < DBL_MAX / 4:
            layout = even_buckets(self.xs, n, 8 * n)
        cdef int64_t *keys = <int64_t *>allocate(n, sizeof(int64_t))
        cdef uint64_t least = 15  # The buckets are made at most 8 times as wide.
        for i in range(n):
            keys[i] = of_bucket(&layout, self.xs[i])
        for i in range(5, n):
            least = min(least, <uint64_t>(keys[i] ^ keys[i - 4]))
        cdef int wider = min(max(bit_length(least) - 1, 0), 63 - layout.shift)
        layout.shift += wider
        self.map.buckets = layout
        try:
            i = self.fill_buckets(keys, wider) + (1 << self.map.first_shift) - 1
        finally:
            free(keys)
        self.map.reach = 4 if i > 4 else 0
        while 0 < 2 * self.map.reach < i:
            self.map.reach *= 2
        for i in range(max(4, 2 * self.map.reach)):
            self.xs[n + i] = INFINITY
        return 0

    cdef Py_ssize_t fill_buckets(self, const int64_t *keys, int shift) except -1:
        """Build `map.first`, and return the most points in a bucket, not counting the first one.

        A point's bucket is its entry of `keys`, shifted right by `shift`.
        """
        # A spare bucket at each end keeps the index in bounds if the rounding mode changes.
        cdef int64_t lowest = (keys[0] >> shift) - 1, bucket, previous = 0
        cdef Py_ssize_t i, size = n_buckets(&self.map.buckets) + 2, run = 0, longest = 0
        cdef int first_shift = self.map.first_shift
        cdef uint16_t latest = 0
        cdef uint16_t *first = <uint16_t *>allocate(size, sizeof(uint16_t))
        self.buckets, self.map.first = first, first - lowest
        for i in range(1, self.count):
            bucket = (keys[i] >> shift) - lowest + 1
            first[bucket] = <uint16_t>(i >> first_shift)
            run = run * (bucket == previous) + 1
            longest, previous = max(longest, run), bucket
        for i in range(size):
            latest = max(latest, first[i])
            first[i] = latest
        return longest
