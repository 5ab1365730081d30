# Joint moments of pairs of columns, found by spreading each row over a few nodes of a 2-D grid.
#
# A column is given as a vector of fractional positions among its nodes, with NaN for a row that
# does not count. A position is spread either by hat functions, over the two nodes around it, or by
# a window, over OF_TAPS nodes from the one below it. The values at those nodes are its taps.
#
# One first column is paired with several partner columns, and each pair has its own grid. The first
# column is the grids' slow axis, and the partners are their fast axes.

from steps cimport OF_TAPS, OF_WINDOW, OF_WINDOW_PIECES, OF_WINDOW_TERMS


cdef enum:
    SORTED_ROWS = 1 << 15  # the rows sorted at a time; their positions must fit the L2 cache
    RUN = 256  # the rows whose taps in the first column are made at a time, for all partners
    BATCH = 8  # the rows whose taps in a partner are made at a time; few, to leave L1 to the grid
    MOST_PARTNERS = 8  # the most partners in one call of `spread`

WINDOW_TAPS, WINDOW_WIDTH = OF_TAPS, OF_WINDOW
WINDOW_TERMS, WINDOW_PIECES = OF_WINDOW_TERMS, OF_WINDOW_PIECES


# One column, as an axis of a grid.
cdef struct Axis:
    const double *positions
    const double *window  # the table of the window's polynomials, or NULL for hats
    double limit  # the highest position whose taps are all on the grid


cdef struct Partner:
    Axis axis
    double *grid
    Py_ssize_t pitch  # doubles from one row of the grid to the next


# The scratch memory of one call of `spread`.
cdef struct Spreader:
    double slow[(RUN + 1) * OF_WINDOW]  # the first column's weighted taps for a run of rows
    double fast[BATCH * OF_WINDOW]  # a partner's taps for a batch of rows
    double positions[RUN + 1]  # the run's clamped positions, in the first column or a partner
    Py_ssize_t nodes[RUN]  # each row's first node in the first column
    const double *taps[RUN]  # where each row's taps begin in `slow`
    double *corners[RUN]  # the first grid entry that each row adds to
    uint16_t order[SORTED_ROWS]  # the rows, sorted by their node in the first column
    uint32_t numbers[SORTED_ROWS]  # each row's node, as the key of that sort
    Py_ssize_t *ends  # the counting sort's offset for each node of the first column
    double *dump  # a dummy corner for the rows whose position in a partner is NaN


cdef inline double held(double position, double limit) noexcept nogil:
    """Return `position` clamped to [0, limit], or 0 if it is NaN."""
    cdef double low = position if position > 0 else 0
    return low if low < limit else limit


cdef Py_ssize_t order_rows(
    Spreader *s, Axis axis, const double *weights, Py_ssize_t n
) noexcept nogil:
    """Sort the rows by their node into `s.order`, and return how many of them count.

    Rows with a NaN position or zero weight do not count, and come last. In this order, only a strip
    of each grid need be in cache at a time.
    """
    cdef Py_ssize_t i, k, at = 0
    cdef Py_ssize_t *ends = s.ends
    cdef uint32_t number, skipped = <uint32_t>axis.limit + 1
    cdef double position
    memset(ends, 0, (skipped + 1) * sizeof(Py_ssize_t))
    for i in range(n):
        position = axis.positions[i]
        number = <uint32_t><int32_t>held(position, axis.limit)
        if position != position or (weights != NULL and weights[i] == 0):
            number = skipped
        s.numbers[i] = number
        ends[number] += 1
    for k in range(skipped + 1):
        ends[k], at = at, at + ends[k]
    at = ends[skipped]
    for i in range(n):
        s.order[ends[s.numbers[i]]] = <uint16_t>i
        ends[s.numbers[i]] += 1
    return at


cdef void make_slow_taps(
    Spreader *s, const of_steps *steps, Axis axis, const double *weights, const uint16_t *rows,
    Py_ssize_t n,
) noexcept nogil:
    """Fill `s.nodes`, `s.slow` and `s.taps` with the first column's weighted taps for a run."""
    cdef Py_ssize_t i, k
    cdef double weight
    for i in range(n):
        s.positions[i] = held(axis.positions[rows[i]], axis.limit)
        s.nodes[i] = <Py_ssize_t>s.positions[i]
        s.taps[i] = s.slow + (2 * i if axis.window == NULL else i * OF_WINDOW + (s.nodes[i] & 3))
    if axis.window == NULL:
        for i in range(n):
            weight = 1 if weights == NULL else weights[rows[i]]
            s.slow[2 * i + 1] = weight * (s.positions[i] - s.nodes[i])
            s.slow[2 * i] = weight - s.slow[2 * i + 1]
        return
    steps.windows(axis.window, s.positions, s.slow, n)
    if weights != NULL:
        for i in range(n):
            weight = weights[rows[i]]
            for k in range(OF_WINDOW):
                s.slow[i * OF_WINDOW + k] *= weight


cdef void spread_run(
    Spreader *s, const of_steps *steps, Py_ssize_t n_taps, Partner partner, const uint16_t *rows,
    Py_ssize_t n, Py_ssize_t n_later,
) noexcept nogil:
    """Add a run of `n` rows to the grid of a partner that has a window.

    `n_later` more rows follow the run in `rows`, and the next run's positions are prefetched.
    """
    cdef Py_ssize_t i, k, count
    cdef double position
    cdef double *corner
    for i in range(n):
        position = partner.axis.positions[rows[i]]
        s.positions[i] = held(position, partner.axis.limit)
        corner = partner.grid + s.nodes[i] * partner.pitch + (<Py_ssize_t>s.positions[i] & -4)
        s.corners[i] = corner if position == position else s.dump
    i = 0
    while i < n:
        count = min(n - i, <Py_ssize_t>BATCH)
        for k in range(i, min(i + count, n_later)):
            of_prefetch_later(partner.axis.positions + rows[RUN + k])
        steps.windows(partner.axis.window, s.positions + i, s.fast, count)
        steps.outer(s.corners + i, partner.pitch, s.taps + i, n_taps, s.fast, count)
        i += count


cdef void spread_rows(
    Spreader *s, Axis axis, const double *weights, Partner *partners, Py_ssize_t count,
    Py_ssize_t n,
) noexcept nogil:
    """Add `n` rows, at most SORTED_ROWS, to the grids of all `count` partners."""
    cdef const of_steps *steps = active_steps
    cdef Py_ssize_t k, run, at = 0, listed = -1
    cdef Py_ssize_t n_taps = 2 if axis.window == NULL else <Py_ssize_t>OF_TAPS
    for k in range(count):
        if partners[k].axis.window == NULL:
            steps.spread_hats(
                axis.positions, axis.limit, partners[k].axis.positions, partners[k].axis.limit,
                weights, partners[k].grid, partners[k].pitch, n,
            )
        elif listed < 0:
            listed = order_rows(s, axis, weights, n)
    while at < listed:
        run = min(listed - at, <Py_ssize_t>RUN)
        make_slow_taps(s, steps, axis, weights, s.order + at, run)
        for k in range(count):
            if partners[k].axis.window != NULL:
                spread_run(s, steps, n_taps, partners[k], s.order + at, run, listed - at - run)
        at += run


cdef Axis axis_of(
    const double[::1] positions, Constants window, Py_ssize_t n_rows, Py_ssize_t n_nodes
) except *:
    """Return the Axis of a column with `n_nodes` nodes, after checking all shapes."""
    cdef Py_ssize_t reach = 2 if window is None else OF_WINDOW
    if positions is None or positions.shape[0] != n_rows or not reach <= n_nodes < 2**20:
        raise ValueError("a column needs a position for each row, and room on the grid")
    if window is not None and (
        window.rows != 4 * OF_WINDOW_PIECES * OF_WINDOW_TERMS or window.columns != OF_WINDOW
    ):
        raise ValueError("a window's table has the wrong shape")
    cdef Axis axis = Axis(NULL, NULL, n_nodes - reach)
    axis.positions = <const double *>aligned_start(<void *>&positions[0])
    if window is not None:
        axis.window = window.data
    return axis


def spread(tuple first not None, const double[::1] weights, tuple partners not None):
    """Add each row's weight, times the outer product of its taps in two columns, to their grid.

    `first` is `(positions, window)`, where `window` is the window's table, or None for hats. Each
    partner is `(positions, window, grid)`. A grid has a row for each node of the first column. The
    first column may have a window only if all partners do. The order in which rows are added
    depends only on the rows themselves.
    """
    cdef const double[::1] positions = first[0]
    cdef double[:, ::1] grid
    cdef Partner others[MOST_PARTNERS]
    cdef Axis axis = Axis(NULL, NULL, 0)
    cdef Py_ssize_t k, n = len(first[0]), count = len(partners), start = 0, length = 0, widest = 0
    if not 0 < count <= MOST_PARTNERS or (weights is not None and weights.shape[0] != n):
        raise ValueError("there must be a few partners, and a weight for each row")
    if not n:
        return
    held_views = []  # The arrays cannot be resized while these views are alive.
    for k in range(count):
        partner_positions, window, array = partners[k]
        grid = array
        if grid is None:
            raise TypeError("a grid must be an array")
        held_views += [memoryview(partner_positions), memoryview(array), window]
        if k and grid.shape[0] != length:
            raise ValueError("the grids must have the same number of rows")
        if first[1] is not None and window is None:
            raise ValueError("a column with a window cannot have a partner with hats")
        length = grid.shape[0]
        axis = axis_of(positions, first[1], n, length)
        others[k].axis = axis_of(partner_positions, window, n, grid.shape[1])
        others[k].grid, others[k].pitch = <double *>aligned_start(&grid[0, 0]), grid.shape[1]
        widest = max(widest, grid.shape[1])
    cdef const double *w = NULL
    if weights is not None:
        w = <const double *>aligned_start(<void *>&weights[0])

    cdef void *memory = allocate(sizeof(Spreader) // 8 + OF_TAPS * widest + length + 16, 8)
    cdef Spreader *s = <Spreader *>cache_aligned(memory)
    s.dump = <double *>(s + 1)
    s.ends = <Py_ssize_t *>(s.dump + OF_TAPS * widest)
    with nogil:
        while start < n:
            length = min(n - start, <Py_ssize_t>SORTED_ROWS)
            spread_rows(s, axis, w, others, count, length)
            start += length
            axis.positions += length
            for k in range(count):
                others[k].axis.positions += length
            if w != NULL:
                w += length
    free(memory)
