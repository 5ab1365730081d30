# Joint moments of pairs of columns: each row is spread over a few nodes of a grid.
#
# A column is a vector of positions among its nodes, with NaN where a row does not count. It is
# spread either by hats, over the two nodes around it, or by a window, over OF_TAPS nodes from
# the one below it.

from steps cimport OF_TAPS, OF_WINDOW, OF_WINDOW_PIECES, OF_WINDOW_TERMS


cdef enum:
    SORTED_ROWS = 1 << 15  # sorted at a time; their positions stay in the second cache
    RUN = 256  # rows whose taps are made at a time
    MOST_PARTNERS = 8

WINDOW_TAPS, WINDOW_WIDTH = OF_TAPS, OF_WINDOW
WINDOW_TERMS, WINDOW_PIECES = OF_WINDOW_TERMS, OF_WINDOW_PIECES


cdef struct Axis:
    const double *positions
    const double *window  # its table, or NULL for hats
    double limit  # the highest position whose taps are all on the grid


cdef struct Partner:
    Axis axis
    double *grid
    Py_ssize_t pitch


cdef struct Spreader:
    # For a run of rows: the first column's nodes and taps, then a partner's.
    double slow[(RUN + 1) * OF_WINDOW]
    double fast[(RUN + 1) * OF_WINDOW]
    double positions[RUN + 1]
    Py_ssize_t nodes[RUN]
    const double *taps[RUN]
    double *corners[RUN]
    uint16_t order[SORTED_ROWS]
    uint32_t numbers[SORTED_ROWS]


cdef inline double held(double position, double limit) noexcept nogil:
    """0 for NaN."""
    cdef double low = position if position > 0 else 0
    return low if low < limit else limit


cdef Py_ssize_t order_rows(
    Spreader *s, Axis axis, const double *weights, Py_ssize_t n, Py_ssize_t *ends
) noexcept nogil:
    """List the rows that count. Given `ends` to count in, by node: then a strip of each grid
    stays in the first cache.
    """
    cdef Py_ssize_t i, k, at = 0
    cdef uint32_t number, skipped = <uint32_t>axis.limit + 1
    cdef double position
    cdef bint skips = False, is_skipped
    for i in range(n):
        position = axis.positions[i]
        is_skipped = (position != position) | (weights != NULL and weights[i] == 0)
        number = <uint32_t><int32_t>held(position, axis.limit)
        s.numbers[i], s.order[i] = skipped if is_skipped else number, <uint16_t>i
        skips |= is_skipped
    if ends == NULL:
        if not skips:
            return n
        for i in range(n):
            s.order[at] = <uint16_t>i
            at += s.numbers[i] != skipped
        return at
    memset(ends, 0, (skipped + 1) * sizeof(Py_ssize_t))
    for i in range(n):
        ends[s.numbers[i]] += 1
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
    cdef Py_ssize_t i, k
    cdef double weight
    for i in range(n):
        s.positions[i] = held(axis.positions[rows[i]], axis.limit)
        s.nodes[i] = <Py_ssize_t>s.positions[i]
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
    Spreader *s, const of_steps *steps, bint is_window, Partner partner, const uint16_t *rows,
    Py_ssize_t n,
) noexcept nogil:
    cdef Py_ssize_t i, node, kept = 0, pitch = partner.pitch
    cdef Py_ssize_t alignment = -1 if partner.axis.window == NULL else -4
    cdef double position, left, right, upper, lower
    cdef double *corner
    # Where a store goes must not depend on a load that may miss: some CPUs then stall all loads.
    for i in range(n):
        position = partner.axis.positions[rows[i]]
        kept += position == position
        position = held(position, partner.axis.limit)
        node = <Py_ssize_t>position
        corner = partner.grid + s.nodes[i] * pitch + (node & alignment)
        if alignment == -1:
            of_prefetch(corner)
            of_prefetch(corner + pitch)
        s.positions[i], s.corners[i] = position, corner
        s.taps[i] = s.slow + (i * OF_WINDOW + (s.nodes[i] & 3) if is_window else 2 * i)
    if kept < n:
        kept = 0
        for i in range(n):
            s.positions[kept], s.corners[kept] = s.positions[i], s.corners[i]
            s.taps[kept], position = s.taps[i], partner.axis.positions[rows[i]]
            kept += position == position
    if partner.axis.window != NULL:
        steps.windows(partner.axis.window, s.positions, s.fast, kept)
        steps.outer(s.corners, pitch, s.taps, OF_TAPS if is_window else 2, s.fast, kept)
        return
    for i in range(kept):
        corner, upper, lower = s.corners[i], s.taps[i][0], s.taps[i][1]
        right = s.positions[i] - <Py_ssize_t>s.positions[i]
        left = 1 - right
        corner[0], corner[1] = corner[0] + upper * left, corner[1] + upper * right
        corner += pitch
        corner[0], corner[1] = corner[0] + lower * left, corner[1] + lower * right


cdef Axis axis_of(
    const double[::1] positions, Constants window, Py_ssize_t n_rows, Py_ssize_t n_nodes
) except *:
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
    """Add each row's weight, times the products of its taps in two columns, to their grid.

    `first` is `(positions, window)`, where the window's table is None for hats, and each partner
    is `(positions, window, grid)`. A grid has a row for each node of the first column, which
    may have a window only if all partners do. Rows are added in an order that only they decide.
    """
    cdef const double[::1] positions = first[0]
    cdef double[:, ::1] grid
    cdef Partner others[MOST_PARTNERS]
    cdef Axis axis = Axis(NULL, NULL, 0)
    cdef Py_ssize_t k, n = len(first[0]), count = len(partners), start = 0, at, listed
    cdef Py_ssize_t length = 0, run
    cdef bint has_windows = False
    cdef const of_steps *steps = active_steps
    if not 0 < count <= MOST_PARTNERS or (weights is not None and weights.shape[0] != n):
        raise ValueError("there must be a few partners, and a weight for each row")
    if not n:
        return
    held_views = []  # their buffers cannot be resized while these live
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
        has_windows |= window is not None
    cdef const double *w = NULL
    if weights is not None:
        w = <const double *>aligned_start(<void *>&weights[0])

    cdef void *memory = allocate(sizeof(Spreader) + 64 + (length + 1) * sizeof(Py_ssize_t), 1)
    cdef Spreader *s = <Spreader *>cache_aligned(memory)
    with nogil:
        while start < n:
            length = min(n - start, <Py_ssize_t>SORTED_ROWS)
            listed = order_rows(s, axis, w, length, <Py_ssize_t *>(s + 1) if has_windows else NULL)
            at = 0
            while at < listed:
                run = min(listed - at, <Py_ssize_t>RUN)
                make_slow_taps(s, steps, axis, w, s.order + at, run)
                for k in range(count):
                    spread_run(s, steps, axis.window != NULL, others[k], s.order + at, run)
                at += run
            start += length
            axis.positions += length
            for k in range(count):
                others[k].axis.positions += length
            if w != NULL:
                w += length
    free(memory)
