# Immutable tables that instructions refer to. Each owns a checked copy of its numbers.

from libc.float cimport DBL_MAX, DBL_MIN
from libc.math cimport INFINITY, fabs, isfinite, isinf, nextafter
from libc.stdint cimport int64_t, uint16_t
from libc.stdlib cimport malloc
from steps cimport (
    OF_CURVE_SHIFT,
    OF_CURVE_TERMS,
    of_bits,
    of_bucket,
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
    cdef double *points
    cdef double *xs
    cdef uint16_t *buckets
    cdef Py_ssize_t count

    def __cinit__(
        self, const double[:] x not None, const double[:] y not None, bint indexed=True
    ):
        cdef Py_ssize_t i, m = x.shape[0], room = 4 * m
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
        # `xs` needs room for padding, since a search may probe past the last point by up to twice
        # the number of points.
        self.points = <double *>malloc((5 * room + 10) * sizeof(double))
        if self.points == NULL:
            raise MemoryError(f"cannot allocate a table of {m} knots")
        self.xs = self.points + 2 * room + 2
        self.add_points(x, y)
        self.map.xs, self.map.points = self.xs, self.points
        self.map.low, self.map.high = x[0], self.xs[self.count - 1]
        while self.count >> self.map.first_shift > 0xFFFF:
            self.map.first_shift += 1
        self.choose_buckets(indexed)
        self.fill_buckets()

    def __dealloc__(self):
        free(self.points)
        free(self.buckets)

    def to_bytes(self):
        """Return the stored points as float64 pairs (x, y).

        Their x are distinct, and the function is the continuous interpolant through them.
        """
        return (<char *>self.points)[:2 * self.count * sizeof(double)]

    cdef inline void add(self, double x, double y) noexcept:
        self.xs[self.count] = self.points[2 * self.count] = x
        self.points[2 * self.count + 1] = y
        self.count += 1

    cdef inline double last_y(self) noexcept:
        return self.points[2 * self.count - 1]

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
        self.points[2 * self.count], self.points[2 * self.count + 1] = INFINITY, self.last_y()

    cdef Py_ssize_t add_plain_points(
        self, const double[:] x, const double[:] y, Py_ssize_t i
    ) noexcept:
        """Copy the points from number `i` on, until one may involve a jump or an overflow.

        Return the number of the first point that was not copied.
        """
        cdef Py_ssize_t count = self.count
        cdef double *xs = self.xs
        cdef double *points = self.points
        if i and self.last_y() == y[i - 1]:
            while (
                i + 1 < x.shape[0] and x[i] < x[i + 1]
                and x[i] - x[i - 1] <= DBL_MAX and fabs(y[i] - y[i - 1]) <= DBL_MAX
            ):
                xs[count] = points[2 * count] = x[i]
                points[2 * count + 1] = y[i]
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

    cdef Py_ssize_t crowding(self, const of_piecewise *map, Py_ssize_t enough) noexcept:
        """Return the most points in any one bucket, not counting the table's first point.

        Counting stops once it reaches `enough`.
        """
        cdef Py_ssize_t i, run = 0, longest = 0
        cdef int64_t bucket, previous = 0
        for i in range(1, self.count):
            bucket = of_bucket(map, self.xs[i])
            run = run * (bucket == previous) + 1
            longest = max(longest, run)
            previous = bucket
            if longest >= enough:
                break
        return longest

    cdef void choose_buckets(self, bint indexed) noexcept:
        """Try a few centres and spreads for the buckets, and keep the least crowded layout.

        Also set `reach`, the first step of the binary search within a bucket.
        """
        cdef Py_ssize_t n = self.count, least = n - 1, crowding, k, centre
        cdef of_piecewise trial
        self.map.centre, self.map.spread, self.map.shift = self.map.low / 4, 1, 63
        trial = self.map
        for k in range(18 if indexed and n > 4 else 0):
            # Up to four points in a bucket cost one vector comparison. To get there, the number of
            # buckets doubles after every six trials.
            if least <= 4:
                break
            centre = n // 2 if k % 6 < 3 else 0
            trial.centre = self.xs[centre] / 4
            trial.spread = (
                self.xs[centre + 1 + (n // 2 - 2 >> 3 * (k % 3))] / 4 - trial.centre
            )
            # The spread must be far from subnormals, which another library may have turned off.
            if not 1e-280 < trial.spread < 1e300:
                continue
            trial.shift = 32
            while of_bucket(&trial, trial.high) - of_bucket(&trial, trial.low) > 4 * n << k // 6:
                trial.shift += 1
            crowding = self.crowding(&trial, least)
            if crowding < least:
                least, self.map = crowding, trial
        least += (1 << self.map.first_shift) - 1
        self.map.reach = 4 if least > 4 else 0
        while 0 < 2 * self.map.reach < least:
            self.map.reach *= 2

    cdef int fill_buckets(self) except -1:
        """Build `map.first`, where each bucket's search starts, and pad `xs` with infinities."""
        # A spare bucket at each end keeps the index in bounds if the rounding mode changes.
        cdef int64_t lowest = of_bucket(&self.map, self.map.low) - 1
        cdef Py_ssize_t size = of_bucket(&self.map, self.map.high) - lowest + 2
        cdef Py_ssize_t i
        cdef uint16_t latest = 0
        cdef uint16_t *buckets = <uint16_t *>allocate(size, sizeof(uint16_t))
        cdef of_piecewise map = self.map
        self.buckets = buckets
        for i in range(1, self.count):
            buckets[of_bucket(&map, map.xs[i]) - lowest + 1] = <uint16_t>(i >> map.first_shift)
        for i in range(size):
            latest = max(latest, buckets[i])
            buckets[i] = latest
        self.map.first = self.buckets - lowest
        for i in range(max(4, 2 * self.map.reach)):
            self.xs[self.count + i] = INFINITY
        return 0
