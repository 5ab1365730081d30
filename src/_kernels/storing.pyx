# Storing panels of features in a matrix of any layout, either through the cache or with streaming
# (non-temporal) stores that bypass it.
#
# Only whole cache lines can be streamed. A column-major matrix has whole lines in every column. For
# a row-major matrix, each section of a program takes one of the routes in `Route`.

from steps cimport OF_MAX_LANES, OF_MAX_PANEL


cdef enum:
    PANEL = OF_MAX_PANEL  # the most features that a consumer receives at once
    LINE = 64  # bytes in a cache line
    AHEAD_BYTES = 384 << 10  # the most output of one tile to prefetch; more would crowd the cache
    STAGED_BYTES = 160 << 10  # the staging buffer's size; more fits wider rows but takes cache

cdef enum Route:
    # Panels are stored straight into the matrix, with no buffer.
    PLAIN
    # Cache lines begin at the same features in every row. Panels are cut at those features, and are
    # streamed from the registers that transpose them.
    DIRECT
    # The rows of a tile are completed in a staging buffer, and streamed from there.
    STAGED


# The table rows that are being processed, and the layout of their scratch rows.
cdef struct Tile:
    const of_steps *steps
    Py_ssize_t first  # the number of the first table row
    Py_ssize_t rows  # the number of table rows, without padding
    Py_ssize_t padded  # `rows` rounded up to whole vectors
    Py_ssize_t pitch  # doubles from one scratch row to the next


# An output matrix, and how features are written to it.
cdef struct Destination:
    Matrix matrix
    bint streaming
    char *buffer  # STAGED_BYTES, aligned to a cache line; NULL if only the PLAIN route is allowed
    # The remaining fields describe the current section, whose features are in [start, stop).
    Route route
    Py_ssize_t start, stop
    # DIRECT: the range of features that fill whole cache lines of a row.
    Py_ssize_t lines_start, lines_stop
    # DIRECT: whether the end of each row shares a cache line (a seam) with the beginning of the
    # next. Seams are completed in `buffer`, where line i + 1 begins with the end of row i.
    bint has_seams


cdef inline bint may_stream_rows(const Destination *to) noexcept nogil:
    """Return whether streaming was requested and the matrix has contiguous rows to stream."""
    return to.streaming and to.matrix.rows > 0 and to.matrix.column_stride == to.matrix.itemsize


cdef void choose_route(
    Destination *to, Py_ssize_t start, Py_ssize_t width, bint in_order, Py_ssize_t tile_rows
) noexcept nogil:
    """Set the route for a section that makes `width` features from number `start` on.

    `width` is 0 if the section's features are not consecutive.
    """
    cdef Matrix out = to.matrix
    cdef Py_ssize_t size = out.itemsize, per_line = LINE // size
    to.route, to.start, to.stop, to.has_seams = PLAIN, start, start + width, False
    if to.buffer == NULL or width < 8:
        return
    if in_order and width >= per_line and out.row_stride % LINE == 0 and not misaligned(
        out.data, 0, size
    ):
        to.route = DIRECT
        to.lines_start = start + bytes_to_line(out.data + start * size) // size
        to.lines_stop = to.lines_start + ((to.stop - to.lines_start) & -per_line)
        to.has_seams = to.lines_start > start and out.row_stride == width * size
    elif width <= STAGED_BYTES // (tile_rows * size):
        to.route = STAGED


cdef inline Py_ssize_t bytes_to_line(const char *address) noexcept nogil:
    """Return the bytes from an address to the next start of a cache line; 0 if it is at one."""
    return <Py_ssize_t>(-<uintptr_t>address & (LINE - 1))


cdef inline Py_ssize_t panel_room(const Destination *to, Py_ssize_t output) noexcept nogil:
    """Return how many features a panel may hold if it begins with feature `output`."""
    if to.route != DIRECT:
        return PANEL
    return PANEL - ((output - to.lines_start) & (7 if to.matrix.itemsize == 8 else 15))


cdef Py_ssize_t first_tile_rows(const Destination *to, Py_ssize_t pitch) noexcept nogil:
    """Return the number of rows in the first tile.

    That is `pitch`, or fewer if the later tiles of a streamed column then start at cache lines.
    """
    cdef Matrix out = to.matrix
    cdef Py_ssize_t rows = bytes_to_line(out.data) // out.itemsize
    if to.streaming and out.row_stride == out.itemsize and 0 < rows < pitch:
        return rows
    return pitch


cdef const char *next_rows(const Destination *to, const Tile *tile) noexcept nogil:
    """Return the address of the next tile's output, for prefetching, or NULL.

    The output is prefetched only on the PLAIN route, and only if it is contiguous and small.
    """
    cdef Matrix out = to.matrix
    if (
        to.route == PLAIN
        and out.row_stride == out.columns * out.itemsize
        and out.row_stride * tile.pitch <= AHEAD_BYTES
        and tile.first + 3 * tile.pitch <= out.rows
    ):
        return out.data + (tile.first + tile.pitch) * out.row_stride
    return NULL


cdef inline void store_column(
    const of_steps *steps, const double *row, char *to, Py_ssize_t itemsize, Py_ssize_t n,
    bint streaming,
) noexcept nogil:
    """Store `n` >= 16 values contiguously. With `streaming`, whole cache lines are streamed."""
    cdef Py_ssize_t i, start = 0, stop = n & -steps.lanes
    cdef Py_ssize_t per_line = 8 if itemsize == 8 else 16
    if streaming and <uintptr_t>to & (itemsize - 1) == 0:
        start = <Py_ssize_t>(-<uintptr_t>to & 63) >> (3 if itemsize == 8 else 2)
        stop = start + ((n - start) & -per_line)
        if itemsize == 8:
            steps.stream64(row + start, to + start * 8, stop - start)
        else:
            steps.stream32(row + start, to + start * 4, stop - start)
        if start:  # Prefetch the cache line that the next tile will share with the one after it.
            of_prefetch_later(<const char *>(<uintptr_t>to + 2 * n * itemsize))
    else:
        # Prefetch the next tile's output: there are too many columns for the hardware prefetcher to
        # follow each one.
        for i in range(n * itemsize, 2 * n * itemsize, 64):
            of_prefetch_later(<const char *>(<uintptr_t>to + i))
        if itemsize == 8:
            memcpy(to, row, stop * 8)
        else:
            steps.narrow(row, to, stop)
    for i in range(start):
        write_value(to + i * itemsize, itemsize, row[i])
    for i in range(stop, n):
        write_value(to + i * itemsize, itemsize, row[i])


cdef void store_block(
    Matrix out, double **rows, Py_ssize_t count, const of_steps *steps, bint streaming
) noexcept nogil:
    """Store `count` scratch rows as the first columns of `out`."""
    cdef Py_ssize_t i, k, done = 0  # `done` counts the rows that the vector steps store.
    if out.column_stride == out.itemsize and count >= 4:
        done = out.rows & -OF_MAX_LANES
        if out.itemsize == 8:
            steps.transpose64(rows, count, out.data, out.row_stride, done)
        else:
            steps.transpose32(rows, count, out.data, out.row_stride, done)
    elif out.row_stride == out.itemsize and out.rows >= 16:
        for k in range(count):
            store_column(
                steps, rows[k], out.data + k * out.column_stride, out.itemsize, out.rows, streaming
            )
        return
    for k in range(count):
        for i in range(done, out.rows):
            write_value(
                out.data + i * out.row_stride + k * out.column_stride, out.itemsize, rows[k][i]
            )


cdef inline Matrix place_of(
    const Destination *to, const Tile *tile, Py_ssize_t output
) noexcept nogil:
    """Return a view of where the tile's features from number `output` on are first written.

    The view is of the buffer for staged rows and for seams, and otherwise of the matrix itself.
    """
    cdef Matrix out = to.matrix
    out.rows = tile.rows
    if to.route == STAGED:
        out.data = to.buffer + (output - to.start) * out.itemsize
        out.row_stride = (to.stop - to.start) * out.itemsize
    elif to.has_seams and output < to.lines_start:
        out.data = to.buffer + LINE + (output - to.lines_start) * out.itemsize
        out.row_stride = LINE
    elif to.has_seams and output >= to.lines_stop:
        out.data = to.buffer + LINE + (output - to.lines_stop) * out.itemsize
        out.row_stride = LINE
    else:
        out.data += tile.first * out.row_stride + output * out.column_stride
    return out


cdef void store_panel(
    const Destination *to, const Tile *tile, double **rows, Py_ssize_t count, Py_ssize_t output
) noexcept nogil:
    """Store `count` scratch rows as the tile's features from number `output` on."""
    cdef Py_ssize_t part, per_line = 8 if to.matrix.itemsize == 8 else 16
    cdef Matrix out
    if to.route != DIRECT:
        store_block(place_of(to, tile, output), rows, count, tile.steps, to.streaming)
        return
    while count:
        out = place_of(to, tile, output)
        part = (to.lines_start - output) & (per_line - 1)  # features before the next cache line
        if part or count < per_line or tile.rows & (OF_MAX_LANES - 1):
            part = min(part if part else per_line, count)
            store_block(out, rows, part, tile.steps, False)
        else:
            part = count & -per_line
            if out.itemsize == 8:
                tile.steps.stream_transposed64(rows, part, out.data, out.row_stride, out.rows)
            else:
                tile.steps.stream_transposed32(rows, part, out.data, out.row_stride, out.rows)
        rows, count, output = rows + part, count - part, output + part


cdef inline void stream_bytes(
    const of_steps *steps, const char *source, char *to, Py_ssize_t size
) noexcept nogil:
    """Copy `size` bytes, streaming the whole cache lines and copying both ends normally."""
    cdef Py_ssize_t start = min(bytes_to_line(to), size)
    cdef Py_ssize_t stop = start + ((size - start) & -LINE)
    memcpy(to, source, start)
    steps.stream_lines(source + start, to + start, LINE, (stop - start) // LINE)
    memcpy(to + stop, source + stop, size - stop)


cdef void empty_buffer(const Destination *to, const Tile *tile) noexcept nogil:
    """Write the staged rows or the seams of a finished tile from the buffer to the matrix."""
    cdef Matrix out = to.matrix
    cdef Py_ssize_t i, head, size = (to.stop - to.start) * out.itemsize
    cdef char *corner = out.data + tile.first * out.row_stride + to.start * out.itemsize
    if to.has_seams:
        head = bytes_to_line(corner)
        memcpy(corner, to.buffer + LINE - head, head)
        tile.steps.stream_lines(to.buffer + LINE, corner + size + head - LINE, size, tile.rows - 1)
        memcpy(corner + tile.rows * size + head - LINE, to.buffer + tile.rows * LINE, LINE - head)
    elif to.route == STAGED and out.row_stride == size:
        stream_bytes(tile.steps, to.buffer, corner, tile.rows * size)
    elif to.route == STAGED:
        for i in range(tile.rows):
            stream_bytes(tile.steps, to.buffer + i * size, corner + i * out.row_stride, size)
