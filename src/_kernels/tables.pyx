# Immutable tables that instructions refer to. Each owns a checked copy of its numbers.

from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, isfinite, isinf, nextafter
from libc.stdint cimport int64_t, uint32_t
from libc.stdlib cimport malloc
from steps cimport (
    OF_CURVE_SHIFT,
    OF_CURVE_TERMS,
    of_bits,
    of_bucket,
    of_curve,
    of_piecewise,
    of_segment,
)


cdef class Constants:
    """A matrix, padded with a row and three columns of zeros for steps that overshoot."""

    cdef double *data
    cdef readonly Py_ssize_t rows, columns

    def __cinit__(self, const double[:, ::1] values not None):
        self.rows, self.columns = values.shape[0], values.shape[1]
        self.data = <double *>allocate((self.rows + 1) * self.columns + 3, sizeof(double))
        if self.rows and self.columns:
            memcpy(self.data, &values[0, 0], self.rows * self.columns * sizeof(double))

    def __dealloc__(self):
        free(self.data)


cdef class Curve:
    """A smooth function on [0, 1], laid out as `of_curve` describes."""

    cdef Constants pieces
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
        self.pieces = pieces
        self.curve = of_curve(pieces.data + per_side * OF_CURVE_TERMS, floor)


cdef class Piecewise:
    """The function through the points (x, y), linear between them and flat outside.

    At a run of equal x it takes the mean of the run's first and last y. The first and
    last x take the first and last y, and the first wins. `indexed` spends a few
    microseconds on a bucket table that shortens each search, and changes no result.
    """

    cdef of_piecewise map
    cdef void *memory
    cdef of_segment *segments
    cdef double *starts
    cdef uint32_t *buckets
    cdef Py_ssize_t count

    def __cinit__(
        self, const double[:] x not None, const double[:] y not None, bint indexed=True
    ):
        cdef Py_ssize_t i, m = x.shape[0], room = 2 * m + 2
        if not 0 < m < 2**28 or y.shape[0] != m:
            raise ValueError("knots and their values must have the same, positive length")
        if misaligned(&x[0], x.strides[0], 8):
            x = x.copy()
        if misaligned(&y[0], y.strides[0], 8):
            y = y.copy()
        for i in range(m):
            if not isfinite(x[i]) or (i and x[i] < x[i - 1]):
                raise ValueError("knots must be finite and sorted in increasing order")
            if i and (isinf(x[i] - x[i - 1]) or isinf(y[i] - y[i - 1])):
                room += 1
        self.memory = malloc((room + 2) * sizeof(of_segment))
        if self.memory == NULL:
            raise MemoryError(f"cannot allocate a table of {m} knots")
        self.segments = <of_segment *>cache_aligned(self.memory)
        self.add_segments(x, y)
        self.map.segments = self.segments
        self.map.low = x[0]
        self.map.high = self.segments[self.count - 1].x0
        self.choose_buckets(indexed)
        self.fill_buckets()

    def __dealloc__(self):
        free(self.memory)
        free(self.starts)
        free(self.buckets)

    cdef void add(self, double x0, double width, double y0, double rise) noexcept:
        self.segments[self.count] = of_segment(x0, width, y0, rise)
        self.count += 1

    cdef void add_segments(self, const double[:] x, const double[:] y) noexcept:
        cdef Py_ssize_t m = x.shape[0], first = 0, last
        cdef double at, x0, y0, x1, y1, after, middle_x, middle_y
        while first < m:
            last = first
            while last + 1 < m and x[last + 1] == x[first]:
                last += 1
            x0, y0 = x[last], y[last]
            at = y[0] if first == 0 else y0 if last == m - 1 else y[first] / 2 + y0 / 2
            # A jump is a segment one float wide.
            after = x0
            if first != last and at != y0:
                self.add(x0, 1, at, 0)
                after = nextafter(x0, INFINITY)
            first = last + 1
            if first == m:
                if isfinite(after):
                    self.add(after, 1, y0, 0)
                return
            x1, y1 = x[first], y[first]
            middle_x, middle_y = x0 / 2 + x1 / 2, y0 / 2 + y1 / 2
            if (isinf(x1 - x0) or isinf(y1 - y0)) and after < middle_x < x1:
                self.add_line(after, x0, y0, middle_x, middle_y)
                self.add_line(middle_x, middle_x, middle_y, x1, y1)
            elif after < x1:
                self.add_line(after, x0, y0, x1, y1)

    cdef void add_line(
        self, double start, double x0, double y0, double x1, double y1
    ) noexcept:
        """Add the line from (x0, y0) to (x1, y1), from `start` on."""
        if start != x0:
            y0 += (start - x0) / (x1 - x0) * (y1 - y0)
        self.add(start, x1 - start, y0, y1 - y0)

    cdef Py_ssize_t crowding(self, const of_piecewise *map) noexcept:
        """The most segments that start in one bucket, the very first aside."""
        cdef Py_ssize_t i, run = 0, longest = 0
        cdef int64_t bucket, previous = 0
        for i in range(1, self.count):
            bucket = of_bucket(map, self.segments[i].x0)
            run = run * (bucket == previous) + 1
            longest = max(longest, run)
            previous = bucket
        return longest

    cdef void choose_buckets(self, bint indexed) noexcept:
        """Keep the least crowded of a few centres and spreads."""
        cdef Py_ssize_t n = self.count, least = n - 1, crowding, k, centre
        cdef of_piecewise trial
        self.map.centre, self.map.spread, self.map.shift = self.map.low / 4, 1, 63
        trial = self.map
        for k in range(6 if indexed and n > 4 else 0):
            centre = n // 2 if k < 3 else 0
            trial.centre = self.segments[centre].x0 / 4
            trial.spread = (
                self.segments[centre + 1 + (n // 2 - 2 >> 3 * (k % 3))].x0 / 4 - trial.centre
            )
            # Well clear of subnormals, which another library may have turned off.
            if not 1e-280 < trial.spread < 1e300:
                continue
            trial.shift = 32
            while of_bucket(&trial, trial.high) - of_bucket(&trial, trial.low) > 3 * n:
                trial.shift += 1
            crowding = self.crowding(&trial)
            if crowding < least:
                least, self.map = crowding, trial
        self.map.reach = 4 if least > 4 else 0
        while 0 < 2 * self.map.reach < least:
            self.map.reach *= 2

    cdef int fill_buckets(self) except -1:
        # One spare bucket at each end absorbs a change of rounding mode.
        cdef int64_t lowest = of_bucket(&self.map, self.map.low) - 1
        cdef Py_ssize_t size = of_bucket(&self.map, self.map.high) - lowest + 2
        cdef Py_ssize_t i
        self.buckets = <uint32_t *>allocate(size, sizeof(uint32_t))
        for i in range(1, self.count):
            self.buckets[of_bucket(&self.map, self.segments[i].x0) - lowest + 1] = <uint32_t>i
        for i in range(1, size):
            self.buckets[i] = max(self.buckets[i], self.buckets[i - 1])
        self.map.first = self.buckets - lowest

        size = self.count + max(4, 2 * self.map.reach)
        self.starts = <double *>allocate(size, sizeof(double))
        for i in range(size):
            self.starts[i] = self.segments[i].x0 if i < self.count else INFINITY
        self.map.starts = self.starts
        return 0
