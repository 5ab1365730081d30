# Exact order statistics of a column in memory, from one pass over its values.
#
# The pass gives each row a 16-bit bin, such that a lower bin holds lower values, and keeps them. An
# order statistic then needs only the count of each bin, and the values of the few rows in its own
# bin. A sample of the column lays out the bins, which affects the work but not the results.
#
# Bin 0 is for gaps and rows of no weight. The other bins are the buckets of an `of_buckets`. If the
# sample has ties, each bucket is three bins: below, at and above its pivot, a value that the sample
# had in it. A tie then has a bin to itself, whose values need never be read again. Tight clusters
# would crowd the buckets, so the caller may give a `Sieve` in their place.

from libc.math cimport NAN
from libc.stdlib cimport malloc
from libc.stdint cimport int32_t, uint8_t
from steps cimport OF_NEARLY_SORTED, of_key, of_lowest_bit


cdef enum:
    MOST_BINS = 1 << 16
    MOST_SAMPLED = 512  # the largest sample that lays out the buckets
    MOST_PIVOTS = 1 << 14  # the largest sample that supplies the buckets' tied values
    GATHER_ROWS = 1024  # the rows whose bins are looked through before their values are read
    # The most values that are gathered in one sweep over the bins, unless a single bin has more;
    # and the most that a single bin may have. A value takes 16 bytes, or 32 with a weight.
    MOST_GATHERED = 1 << 19
    MOST_IN_BIN = 1 << 20
    SEARCHED_BINS = 16  # the bins that are compared with a rank at once
    # All rows are sorted if there are at most this many for each wanted position. The limit is
    # lower with ties, which a selection need not read.
    ROWS_PER_POSITION = 7
    TIED_ROWS_PER_POSITION = 2


cdef inline Py_ssize_t count_at_most(const int32_t *numbers, int32_t limit) noexcept nogil:
    """Return how many of some increasing numbers are at most `limit`.

    At least SEARCHED_BINS numbers must exceed it.
    """
    cdef int32_t passed = SEARCHED_BINS
    cdef Py_ssize_t k, count = 0
    while passed == SEARCHED_BINS:
        passed = 0
        for k in range(SEARCHED_BINS):  # The compiler vectorises this loop.
            passed += numbers[count + k] <= limit
        count += passed
    return count


cdef inline Py_ssize_t wanted_rows(
    const uint16_t *bins, Py_ssize_t n, const uint8_t *is_wanted, uint16_t *rows
) noexcept nogil:
    """List the rows, of `n`, whose bins have the lowest bit of `is_wanted` set; return how many."""
    cdef Py_ssize_t i, k, start = 0, count = 0
    cdef uint64_t mask, flags
    while start + 64 <= n:
        mask = 0
        for i in range(8):
            flags = 0
            for k in range(8):
                flags |= <uint64_t>is_wanted[bins[start + 8 * i + k]] << 8 * k
            # The product collects the lowest bit of each byte in the highest byte.
            mask |= (flags & 0x0101010101010101ULL) * 0x0102040810204080ULL >> 56 << 8 * i
        while mask:
            rows[count] = <uint16_t>(start + of_lowest_bit(mask))
            count, mask = count + 1, mask & mask - 1
        start += 64
    for i in range(start, n):
        rows[count] = <uint16_t>i
        count += is_wanted[bins[i]] & 1
    return count


# A bin that holds wanted values.
cdef struct WantedBin:
    Py_ssize_t number
    Py_ssize_t until  # the number of positions in this bin and in all lower ones
    double below  # the mass of all lower bins
    Py_ssize_t size  # the number of values that must be read to know the bin: none for a pivot's
    Py_ssize_t start  # where those values are gathered


cdef void index_small_bins(
    const Picker *p, const Keys *s, Py_ssize_t stop, const WantedBin *wanted, Py_ssize_t n
) noexcept nogil:
    """Write the values at the positions that lie in the small ones of `n` unweighted bins.

    The keys of those bins lie in order from entry OF_NEARLY_SORTED of `s` up to `stop`, and as many
    entries on either side are free. The positions in other bins get arbitrary values.
    """
    cdef Py_ssize_t i, k = 0, rank
    if stop == OF_NEARLY_SORTED:
        return
    for i in range(OF_NEARLY_SORTED):
        s.keys[i], s.keys[stop + i] = INT64_MIN, INT64_MAX
    active_steps.finish_sort(
        s.keys + OF_NEARLY_SORTED, s.spare_keys + OF_NEARLY_SORTED, stop - OF_NEARLY_SORTED
    )
    for i in range(p.done, wanted[n - 1].until):
        k += i >= wanted[k].until
        rank = <Py_ssize_t>clamped(p.positions[i] - wanted[k].below, wanted[k].size - 1)
        p.out[i] = value_of(s.spare_keys[min(wanted[k].start + rank, stop - 1)])


cdef class Ranking:
    """The bins of a column's rows, from which any of its order statistics can be selected.

    `column` is one input, as `Inputs` describes them, and `weights` is a vector or None. `bins` has
    room for a uint16 for each row. If `copy` is given, it receives the values as float64, which are
    quicker to read again than those of a strided column.

    Call `fill_bins` on all rows before the first selection. Threads may fill different rows at
    once, but only one at a time may select.
    """

    cdef Inputs values, weighing
    cdef uint16_t[::1] bins
    cdef double[::1] copy
    cdef Column selected  # where selections read the values: in `copy`, or else in the column
    cdef of_buckets buckets
    cdef Py_ssize_t n_bins
    cdef double *pivots  # each bucket's tied value, or NULL if the sample had no ties
    # The values in each bin and in all lower ones, and with weights the mass of each bin alone. The
    # first selection counts them.
    cdef int32_t *ends
    cdef double *masses
    cdef Sieve sieve  # the bins in place of the buckets, or None
    cdef readonly double crowding  # the fraction of the sample that shares its bucket
    cdef readonly bytes sample  # sorted, distinct float64 values of evenly spaced rows

    def __cinit__(self, column, weights, uint16_t[::1] bins not None, double[::1] copy=None):
        cdef Py_ssize_t n = bins.shape[0]
        if not 0 < n < 1 << 31 or misaligned(&bins[0], 0, 2):
            raise ValueError("the bins must be aligned, and for at least one and under 2^31 rows")
        self.bins, self.values = bins, Inputs((column,), n, 1)
        self.weighing = None if weights is None else Inputs((weights,), n, 1)
        self.copy, self.selected = copy, self.values.columns[0]
        if copy is not None:
            if copy.shape[0] != n:
                raise ValueError("the copy must have room for each row")
            self.selected = Column(<const char *>&copy[0], 8, 8, FLOATS, NULL, 0)
        self.lay_out()

    def __dealloc__(self):
        free(self.pivots)
        free(self.ends)
        free(self.masses)

    cdef void read_sample(self, Py_ssize_t step, Py_ssize_t count, double *x) noexcept nogil:
        """Read every `step`-th row. Among MOST_SAMPLED or fewer, a row of no weight is NaN."""
        cdef double weights[MOST_SAMPLED]
        cdef Column column = self.values.columns[0]
        cdef Py_ssize_t i
        column.stride *= step
        read_column(column, 0, count, x)
        if self.weighing is not None and count <= MOST_SAMPLED:
            column = self.weighing.columns[0]
            column.stride *= step
            read_column(column, 0, count, weights)
            for i in range(count):
                x[i] = x[i] if weights[i] > 0 else NAN

    cdef int lay_out(self) except -1:
        """Set the buckets, and any pivots, from samples of the column."""
        cdef double x[MOST_SAMPLED]
        cdef int64_t keys[2 * MOST_SAMPLED]
        cdef Py_ssize_t i, n = self.bins.shape[0], size = 0
        cdef Py_ssize_t count = min(n, n // 256 + 32, <Py_ssize_t>MOST_SAMPLED)
        # The step is odd, since a table's rows often repeat with an even period.
        self.read_sample((n // count - 1) | 1, count, x)
        for i in range(count):
            keys[size] = of_key(x[i])
            size += isfinite(x[i]) != 0
        cdef Keys unsorted = Keys(&keys[0], &keys[MOST_SAMPLED], NULL, NULL)
        cdef Picker picker = Picker(NULL, &x[0], MOST_SAMPLED, False, 0, 0)
        x[0] = 0
        cdef uint32_t *ends = <uint32_t *>allocate(DEEPEST << bits_for(size), sizeof(uint32_t))
        pick(&picker, &unsorted, 0, size, 0, ends)
        free(ends)
        self.sample = (<char *>x)[:picker.done * sizeof(double)]
        cdef Py_ssize_t per_bucket = 3 if picker.done < size else 1
        self.buckets = even_buckets(
            x, max(picker.done, 1), min(n + 8, <Py_ssize_t>MOST_BINS - 1) // per_bucket
        )
        self.n_bins = min(1 + per_bucket * n_buckets(&self.buckets), <size_t>MOST_BINS)
        for i in range(1, picker.done):
            self.crowding += of_bucket(&self.buckets, x[i]) == of_bucket(&self.buckets, x[i - 1])
        self.crowding /= max(size, 1)
        if per_bucket > 1:
            self.choose_pivots()
        return 0

    def use_sieve(self, Sieve sieve not None):
        """Use the bins of `sieve`, unless they are too many. No row may have been filled yet."""
        if self.ends != NULL or self.masses != NULL:
            raise ValueError("the bins have already been counted")
        if sieve.n_bins < MOST_BINS:
            free(self.pivots)
            self.sieve, self.n_bins, self.pivots = sieve, sieve.n_bins + 1, NULL

    cdef int choose_pivots(self) except -1:
        """Give each bucket the last value that a larger sample has in it, most likely a tie."""
        cdef Py_ssize_t i, n = self.bins.shape[0], n_pivots = self.n_bins // 3
        cdef Py_ssize_t count = min(n // 32 + 1, <Py_ssize_t>MOST_PIVOTS)
        cdef size_t bucket, lowest = of_bucket(&self.buckets, self.buckets.low)
        self.pivots = <double *>allocate(n_pivots + count, sizeof(double))
        cdef double *x = self.pivots + n_pivots
        with nogil:
            self.read_sample((n // count - 1) | 1, count, x)
            for i in range(count):
                if self.buckets.low <= x[i] <= self.buckets.high:
                    bucket = of_bucket(&self.buckets, x[i]) - lowest
                    self.pivots[min(bucket, <size_t>n_pivots - 1)] = x[i]
        return 0

    cdef void fill_tile(self, Py_ssize_t first, Py_ssize_t n, double *totals) noexcept nogil:
        """Write the bins of `n` rows, and add to the `totals` of `fill_bins`, counting the gaps."""
        cdef double x[SCAN_ROWS]
        cdef double weights[SCAN_ROWS]
        cdef uint16_t bins[SCAN_ROWS]
        cdef Py_ssize_t i, size, weighed = n
        cdef Py_ssize_t padded = (n + active_steps.lanes - 1) & -active_steps.lanes
        cdef int64_t keys[SCAN_ROWS]
        cdef int64_t numbers[SCAN_ROWS]
        cdef double weight = 0
        read_column(self.values.columns[0], first, n, x)
        if self.copy is not None:
            memcpy(&self.copy[first], x, n * sizeof(double))
        for i in range(n, padded):
            x[i] = NAN
        if self.weighing is not None:
            read_column(self.weighing.columns[0], first, n, weights)
            for i in range(n):
                weighed -= not weights[i] > 0
                x[i] = x[i] if weights[i] > 0 else NAN
                weight += weights[i] if x[i] == x[i] else 0
        size = active_steps.bucket(
            &self.buckets, (self.n_bins - 1) // (1 if self.pivots == NULL else 3), x, bins, totals,
            padded,
        )
        if self.sieve is not None:
            self.sieve.locate(x, keys, numbers, n)
            for i in range(n):
                bins[i] = <uint16_t>(numbers[i] + 1) if bins[i] else 0
        elif self.pivots != NULL:
            active_steps.split_at_pivots(self.pivots, x, bins, n)
        memcpy(&self.bins[first], bins, n * sizeof(uint16_t))
        totals[2] += size
        totals[3] += size if self.weighing is None else weight
        totals[4] += weighed - size

    cdef bint count_bins(self) noexcept nogil:
        """Set `ends` and `masses`, unless that has been done. Return False if memory is lacking."""
        cdef Py_ssize_t i, k, first = 0, n = self.bins.shape[0]
        cdef size_t last = self.n_bins - 1
        cdef const uint16_t *bins = &self.bins[0]
        cdef double weights[SCAN_ROWS]
        cdef size_t numbers[8]
        if self.ends != NULL:
            return True
        if self.weighing is not None and self.masses == NULL:
            self.masses = <double *>calloc(self.n_bins, sizeof(double))
            if self.masses == NULL:
                return False
        cdef int32_t *counts = <int32_t *>calloc(self.n_bins + SEARCHED_BINS + 4, sizeof(int32_t))
        cdef int32_t total = 0
        if counts == NULL:
            return False
        # Some CPUs let no load pass a store whose address is unknown, so the loads come in groups.
        for i in range(n >> 3):
            for k in range(8):
                numbers[k] = min(<size_t>bins[8 * i + k], last)
            for k in range(8):
                counts[numbers[k]] += 1
        for i in range(n & -8, n):
            counts[min(<size_t>bins[i], last)] += 1
        self.ends, counts[0] = counts, 0
        for i in range((self.n_bins + SEARCHED_BINS + 3) >> 2):
            for k in range(4):  # The compiler unrolls this loop.
                total += counts[4 * i + k]
                counts[4 * i + k] = total
        while self.masses != NULL and first < n:
            k = min(n - first, <Py_ssize_t>SCAN_ROWS)
            read_column(self.weighing.columns[0], first, k, weights)
            for i in range(k):
                self.masses[min(<size_t>bins[first + i], last)] += weights[i]
            first += k
        return True

    cdef inline Py_ssize_t count_in(self, Py_ssize_t number) noexcept nogil:
        return self.ends[number] - self.ends[number - 1]

    cdef inline double mass_in(self, Py_ssize_t number) noexcept nogil:
        return self.count_in(number) if self.masses == NULL else self.masses[number]

    cdef Py_ssize_t find_wanted(self, const Picker *p, WantedBin *wanted) noexcept nogil:
        """List the bins that hold the runs that `p` wants, and return their number.

        `wanted` has one more entry than `p.room`, which is used only if there are too many runs.
        """
        cdef int32_t rank, size = self.ends[self.n_bins - 1]
        cdef Py_ssize_t i, previous = 0, number = 1, found = 0
        cdef double position, below = 0
        if p.positions == NULL:
            for number in range(1, self.n_bins):
                if self.count_in(number) and found <= p.room:
                    wanted[found], found = WantedBin(number, 0, below, 0, 0), found + 1
                    below += self.mass_in(number)
        for i in range(p.room if p.positions != NULL and size else 0):
            position = p.positions[i]
            if self.masses == NULL:
                rank = <int32_t>clamped(position, size - 1)
                number += count_at_most(self.ends + number, rank)
                below = self.ends[number - 1]
            else:
                while self.ends[number] < size and (
                    below + self.masses[number] <= position or not self.count_in(number)
                ):
                    below, number = below + self.masses[number], number + 1
            found, previous = found + (number != previous), number
            wanted[found - 1] = WantedBin(number, i + 1, below, 0, 0)
        for i in range(found):
            if self.pivots == NULL or wanted[i].number % 3 != 2:
                wanted[i].size = self.count_in(wanted[i].number)
        return found

    cdef void gather(
        self, const uint8_t *is_wanted, uint32_t *places, const Keys *to, Py_ssize_t spare
    ) noexcept nogil:
        """Copy the keys and weights of the wanted bins, each from its entry of `places` on.

        Entry number `spare` of `to` takes whatever does not fit.
        """
        cdef uint16_t picked[GATHER_ROWS]
        cdef double x[GATHER_ROWS]
        cdef double weights[GATHER_ROWS]
        cdef uint32_t at[GATHER_ROWS]
        cdef Py_ssize_t i, count, first = 0, n = self.bins.shape[0]
        cdef size_t last = self.n_bins - 1
        cdef const uint16_t *bins
        while first < n:
            bins = &self.bins[first]
            count = wanted_rows(bins, min(n - first, <Py_ssize_t>GATHER_ROWS), is_wanted, picked)
            read_rows(self.selected, first, picked, count, x)
            if to.weights != NULL:
                read_rows(self.weighing.columns[0], first, picked, count, weights)
            for i in range(count):
                picked[i] = <uint16_t>min(<size_t>bins[picked[i]], last)
            for i in range(count):
                at[i] = places[picked[i]]
                places[picked[i]] = at[i] + 1
            for i in range(count):
                to.keys[min(<Py_ssize_t>at[i], spare)] = of_key(x[i])
            for i in range(0 if to.weights == NULL else count):
                to.weights[min(<Py_ssize_t>at[i], spare)] = weights[i]
            first += GATHER_ROWS

    cdef bint pick_from(self, Picker *p, WantedBin *wanted, Py_ssize_t n) noexcept nogil:
        """Report the wanted runs of `n` bins, in one sweep. Return False if memory is lacking.

        If only the values of an unweighted column are wanted, the small bins are gathered next to
        each other, and are sorted together without a branch.
        """
        cdef bint is_plain = self.masses == NULL and p.positions != NULL and not p.has_details
        cdef Py_ssize_t small = OF_NEARLY_SORTED if is_plain else 0, first = p.done
        cdef Py_ssize_t k, size = OF_NEARLY_SORTED, most = 0
        for k in range(n):
            wanted[k].start = size
            size += wanted[k].size if wanted[k].size <= small else 0
            most = max(most, wanted[k].size)
        cdef Py_ssize_t small_stop = size
        size += OF_NEARLY_SORTED
        for k in range(n):
            if wanted[k].size > small:
                wanted[k].start, size = size, size + wanted[k].size
        size += 1

        cdef Py_ssize_t n_words = size * (2 if self.masses == NULL else 4)
        cdef Py_ssize_t n_ends = DEEPEST << bits_for(most)
        cdef int64_t *memory = <int64_t *>malloc(
            8 * n_words + 4 * (n_ends + self.n_bins) + MOST_BINS
        )
        if memory == NULL:
            return False
        cdef Keys gathered = Keys(memory, memory + size, NULL, NULL)
        if self.masses != NULL:
            gathered.weights = <double *>(memory + 2 * size)
            gathered.spare_weights = gathered.weights + size
        cdef uint32_t *ends = <uint32_t *>(memory + n_words)
        cdef uint32_t *places = ends + n_ends
        cdef uint8_t *is_wanted = <uint8_t *>(places + self.n_bins)
        if most:
            memset(is_wanted, 0, self.n_bins)
            for k in range(n):
                is_wanted[wanted[k].number] = wanted[k].size > 0
                places[wanted[k].number] = <uint32_t>wanted[k].start
            self.gather(is_wanted, places, &gathered, size - 1)

        if is_plain:
            index_small_bins(p, &gathered, small_stop, wanted, n)
        for k in range(n):
            if is_plain:
                p.done = wanted[k - 1].until if k else first
            p.below, size = wanted[k].below, wanted[k].size
            if size > small:
                pick(p, &gathered, wanted[k].start, wanted[k].start + size, wanted[k].until, ends)
            elif not size:
                self.report_pivot(p, wanted[k])
        if is_plain:
            p.done = wanted[n - 1].until
        free(memory)
        return True

    cdef inline void report_pivot(self, Picker *p, WantedBin bin) noexcept nogil:
        report(
            p, of_key(self.pivots[bin.number // 3]), self.count_in(bin.number),
            self.mass_in(bin.number), reached(p, 0, bin.until, True),
        )

    cdef bint pick_from_all(self, Picker *p) noexcept nogil:
        """Report the wanted values by sorting all rows. Return False if memory is lacking.

        The column must have a copy and no weights. This saves finding the bin of each position.
        """
        cdef Py_ssize_t i, k, n = self.bins.shape[0], size = self.ends[self.n_bins - 1]
        cdef Py_ssize_t length = n + 2 * OF_NEARLY_SORTED, n_ends = DEEPEST << bits_for(size)
        cdef int64_t *memory = <int64_t *>malloc(16 * length + 4 * (n_ends + self.n_bins))
        if memory == NULL:
            return False
        cdef Keys s = Keys(memory + OF_NEARLY_SORTED, memory + length, NULL, NULL)
        cdef uint32_t *ends = <uint32_t *>(memory + 2 * length)
        cdef uint32_t *places = ends + n_ends
        places[0] = <uint32_t>size  # the gaps go after all values
        memcpy(places + 1, self.ends, (self.n_bins - 1) * sizeof(uint32_t))
        for i in range(n):
            k = min(<Py_ssize_t>self.bins[i], self.n_bins - 1)
            s.keys[min(<Py_ssize_t>places[k], n)] = of_key(self.copy[i])
            places[k] += 1
        for i in range(OF_NEARLY_SORTED):
            memory[i], s.keys[size + i] = INT64_MIN, INT64_MAX
        active_steps.finish_sort(s.keys, s.spare_keys, size)
        for i in range(p.room):
            p.out[i] = value_of(s.spare_keys[<Py_ssize_t>clamped(p.positions[i], size - 1)])
        i = 0
        for k in range(1, self.n_bins):  # `finish_sort` has left the large bins out of order
            if self.count_in(k) > OF_NEARLY_SORTED and (self.pivots == NULL or k % 3 != 2):
                p.below = self.ends[k - 1]
                while i < p.room and clamped(p.positions[i], size - 1) < p.below:
                    i += 1
                p.done = i
                while i < p.room and clamped(p.positions[i], size - 1) < self.ends[k]:
                    i += 1
                if i > p.done:
                    pick(p, &s, self.ends[k - 1], self.ends[k], i, ends)
        p.done = p.room
        free(memory)
        return True

    cdef bint pick_wanted(self, Picker *p) noexcept nogil:
        """Report the runs that `p` wants, in as many sweeps as the limit on scratch requires.

        Set `p.done` to -1 if a bin is too large to gather. Return False if memory is lacking.
        """
        cdef int most = ROWS_PER_POSITION if self.pivots == NULL else TIED_ROWS_PER_POSITION
        if (
            self.masses == NULL and p.positions != NULL and not p.has_details
            and self.copy is not None and self.ends[self.n_bins - 1]
            and self.bins.shape[0] <= most * p.room
        ):
            return self.pick_from_all(p)
        cdef WantedBin *wanted = <WantedBin *>malloc((p.room + 1) * sizeof(WantedBin))
        if wanted == NULL:
            return False
        cdef Py_ssize_t size, first, stop = 0, n_wanted = self.find_wanted(p, wanted)
        cdef bint has_memory = True
        if n_wanted > p.room:
            p.done = n_wanted
        while stop < n_wanted and p.done <= p.room and has_memory:
            first, stop, size = stop, stop + 1, wanted[stop].size
            if size > MOST_IN_BIN:
                p.done = -1
                break
            while stop < n_wanted and size + wanted[stop].size <= MOST_GATHERED:
                size, stop = size + wanted[stop].size, stop + 1
            has_memory = self.pick_from(p, wanted + first, stop - first)
        free(wanted)
        return has_memory

    def select(self, const double[::1] positions, double[:, ::1] out not None):
        """Find the runs of equal values at increasing `positions` of the cumulative mass.

        Each column of `out` receives a run: its value, and if `out` has four rows, its number of
        rows, its mass and the mass of all lower values. If `positions` is None, all runs are found,
        as far as they fit. Return the number of runs, which exceeds the columns of `out` if they
        did not fit; or -1 if a bin holds too many values to gather.
        """
        cdef Py_ssize_t room = out.shape[1]
        if out.shape[0] not in (1, 4) or not room:
            raise ValueError("the output must have one or four rows, and a column")
        cdef Picker p = Picker(
            NULL, <double *>aligned_start(&out[0, 0]), room, out.shape[0] > 1, 0, 0
        )
        if positions is not None:
            if positions.shape[0] != room:
                raise ValueError("the output must have a column for each position")
            p.positions = <const double *>aligned_start(<void *>&positions[0])
        cdef bint has_memory
        with nogil:
            has_memory = self.count_bins() and self.pick_wanted(&p)
        if not has_memory:
            raise MemoryError("cannot allocate scratch to select from a column")
        return p.done


cdef inline void fetch_ahead(
    void **rankings, Py_ssize_t count, Py_ssize_t k, Py_ssize_t first
) noexcept nogil:
    """Prefetch the share of ranking `k`, of up to eight, in the second tile after row `first`.

    Eight neighbours in a row-major table may span two cache lines: those of the first and the last.
    """
    cdef Column own = (<Ranking>rankings[k]).values.columns[0]
    first += 2 * SCAN_ROWS
    if -16 < own.stride < 16:
        fetch_column(own, k, count, first, SCAN_ROWS)
        return
    fetch_column((<Ranking>rankings[0]).values.columns[0], k, count, first, SCAN_ROWS)
    fetch_column((<Ranking>rankings[count - 1]).values.columns[0], k, count, first, SCAN_ROWS)


def fill_bins(tuple rankings not None, Py_ssize_t start, Py_ssize_t stop):
    """Write the bins of the rows in [start, stop) for each ranking, and return a list of totals.

    A ranking's totals are the lowest value, the highest value, the number of values, the sum of
    their weights and whether there are gaps, all among the rows of positive weight. The rankings
    take a tile of rows in turn, so that neighbours in a row-major table are fetched only once.
    """
    cdef Py_ssize_t k, count = len(rankings)
    cdef Ranking ranking
    for ranking in rankings:
        if ranking is None or not 0 <= start <= stop <= ranking.bins.shape[0]:
            raise ValueError("the rows must lie within each ranking")
    cdef double *totals = <double *>allocate(6 * count, sizeof(double))
    cdef void **each = <void **>(totals + 5 * count)
    try:
        for k in range(count):
            each[k], totals[5 * k], totals[5 * k + 1] = <void *>rankings[k], INFINITY, -INFINITY
        with nogil:
            while start < stop:
                for k in range(count):
                    if start + 3 * SCAN_ROWS <= stop:
                        fetch_ahead(each + (k & -8), min(count - (k & -8), 8), k & 7, start)
                    (<Ranking>each[k]).fill_tile(
                        start, min(stop - start, <Py_ssize_t>SCAN_ROWS), totals + 5 * k
                    )
                start += SCAN_ROWS
        return [
            (totals[k], totals[k + 1], int(totals[k + 2]), totals[k + 3], totals[k + 4] > 0)
            for k in range(0, 5 * count, 5)
        ]
    finally:
        free(totals)
