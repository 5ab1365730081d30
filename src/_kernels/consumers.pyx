# What becomes of features while they are in cache: stored, or multiplied by a matrix.
#
# A consumer receives panels: up to PANEL consecutive features of one tile of rows.

from libc.string cimport memset


cdef enum:
    PANEL = 32
    AHEAD_BYTES = 256 << 10
    STAGED_BYTES = 160 << 10

cdef enum Purpose:
    STORE  # matrix = features
    DOT  # matrix = features @ weights.T
    PROJECT  # weights += matrix.T @ features


cdef struct Consumer:
    Purpose purpose
    Matrix matrix  # a row for each row of input
    bint streaming  # store past the cache
    bint resuming  # DOT: `matrix` holds the sums of earlier sections
    # STORE: if its data is not NULL, rows of the features from `staged_from` on are gathered
    # here, and streamed when they are complete. Only whole cache lines can be.
    Matrix stage
    Py_ssize_t staged_from
    double *weights  # (n_sums, n_outputs), C order
    Py_ssize_t n_sums, n_outputs, n_made
    # DOT: if not NULL, the group of each feature. Each sum then has a column for each group,
    # of which the present section adds to those from `low_group` to before `high_group`.
    const Py_ssize_t *groups
    Py_ssize_t n_groups, low_group, high_group
    double *tiles  # the tile's part of each column of `matrix`
    double *sums  # PROJECT: a vector of partial sums for each feature that is made


cdef struct Tile:
    const of_steps *steps
    Py_ssize_t first  # the first row
    Py_ssize_t rows  # how many are real
    Py_ssize_t padded  # rounded up to whole vectors
    Py_ssize_t pitch  # doubles from one scratch row to the next


cdef Py_ssize_t first_tile_rows(const Consumer *consumer, Py_ssize_t pitch) noexcept nogil:
    """Fewer than `pitch`, if the later tiles of a streamed column then start at cache lines."""
    cdef Matrix out = consumer.matrix
    cdef Py_ssize_t rows = <Py_ssize_t>(-<uintptr_t>out.data & 63) // out.itemsize
    if consumer.streaming and out.row_stride == out.itemsize and 0 < rows < pitch:
        return rows
    return pitch


cdef inline double *sum_for(
    const Consumer *consumer, const Tile *tile, Py_ssize_t k, Py_ssize_t output
) noexcept nogil:
    """The tile's part of the column that goes with sum `k` of a feature."""
    cdef Py_ssize_t group = 0 if consumer.groups == NULL else consumer.groups[output]
    return consumer.tiles + (k * consumer.n_groups + group) * tile.pitch


cdef void begin_tile(const Consumer *consumer, const Tile *tile) noexcept nogil:
    cdef Py_ssize_t k, j, first
    for k in range(consumer.n_sums):
        first = k * consumer.n_groups
        for j in range(first + consumer.low_group, first + consumer.high_group):
            memset(consumer.tiles + j * tile.pitch, 0, tile.pitch * sizeof(double))
            if consumer.purpose == PROJECT or consumer.resuming:
                read_column(
                    column_of(&consumer.matrix, j), tile.first, tile.rows,
                    consumer.tiles + j * tile.pitch,
                )


cdef void consume(
    const Consumer *consumer, const Tile *tile, double **rows, Py_ssize_t count,
    Py_ssize_t output,
) noexcept nogil:
    """Take the features from number `output` on."""
    cdef Py_ssize_t k, run
    if consumer.purpose == STORE:
        store_panel(consumer, tile, rows, count, output)
        return
    while count:
        run = count if consumer.groups == NULL else 1
        while run < count and consumer.groups[output + run] == consumer.groups[output]:
            run += 1
        for k in range(consumer.n_sums):
            if consumer.purpose == DOT:
                tile.steps.combine(
                    rows, run, consumer.weights + k * consumer.n_outputs + output,
                    sum_for(consumer, tile, k, output), tile.padded,
                )
            else:
                tile.steps.project(
                    rows, run, consumer.tiles + k * tile.pitch,
                    consumer.sums + (k * consumer.n_made + output) * tile.steps.lanes, tile.padded,
                )
        rows, count, output = rows + run, count - run, output + run


cdef inline void stream_bytes(
    const of_steps *steps, const char *source, char *to, Py_ssize_t size
) noexcept nogil:
    cdef Py_ssize_t start = min(<Py_ssize_t>(-<uintptr_t>to & 63), size)
    cdef Py_ssize_t stop = start + ((size - start) & -64)
    memcpy(to, source, start)
    steps.stream_lines(source + start, to + start, stop - start)
    memcpy(to + stop, source + stop, size - stop)


cdef void end_tile(const Consumer *consumer, const Tile *tile) noexcept nogil:
    cdef Py_ssize_t k, j, first
    cdef double *row
    cdef char *to
    cdef Matrix out = consumer.matrix, stage = consumer.stage
    if consumer.purpose == DOT:
        for k in range(consumer.n_sums):
            first = k * consumer.n_groups
            for j in range(first + consumer.low_group, first + consumer.high_group):
                row = consumer.tiles + j * tile.pitch
                store_panel(consumer, tile, &row, 1, j)
    elif stage.data != NULL:
        to = out.data + tile.first * out.row_stride + consumer.staged_from * out.itemsize
        if out.row_stride == stage.row_stride:
            stream_bytes(tile.steps, stage.data, to, tile.rows * stage.row_stride)
        else:
            for k in range(tile.rows):
                stream_bytes(
                    tile.steps, stage.data + k * stage.row_stride, to + k * out.row_stride,
                    stage.row_stride,
                )


cdef void end_rows(const Consumer *consumer, const of_steps *steps) noexcept nogil:
    cdef Py_ssize_t j, k, lane
    cdef const double *sums = consumer.sums
    if consumer.streaming:
        steps.fence()
    if consumer.purpose == PROJECT:
        for k in range(consumer.matrix.columns):
            for j in range(consumer.n_made):
                for lane in range(steps.lanes):
                    consumer.weights[k * consumer.n_outputs + j] += sums[lane]
                sums += steps.lanes


cdef const char *next_destination(const Consumer *consumer, const Tile *tile) noexcept nogil:
    """Where the next tile will be stored, if that is one block small enough to prefetch."""
    cdef Matrix out = consumer.matrix
    if (
        consumer.purpose == STORE
        and consumer.stage.data == NULL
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
    """Store n >= 16 contiguous values. Only whole cache lines may be streamed."""
    cdef Py_ssize_t i, start = 0, stop = n & -steps.lanes
    cdef Py_ssize_t per_line = 8 if itemsize == 8 else 16
    if streaming and <uintptr_t>to & (itemsize - 1) == 0:
        start = <Py_ssize_t>(-<uintptr_t>to & 63) >> (3 if itemsize == 8 else 2)
        stop = start + ((n - start) & -per_line)
        if itemsize == 8:
            steps.stream64(row + start, to + start * 8, stop - start)
        else:
            steps.stream32(row + start, to + start * 4, stop - start)
        if start:  # the line that the next tile will share with the one after
            of_prefetch_later(<const char *>(<uintptr_t>to + 2 * n * itemsize))
    else:
        # There are too many columns for the hardware to see each as a stream.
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


cdef void store_panel(
    const Consumer *consumer, const Tile *tile, double **rows, Py_ssize_t count,
    Py_ssize_t output,
) noexcept nogil:
    cdef Matrix out = consumer.matrix
    cdef char *corner = out.data + tile.first * out.row_stride + output * out.column_stride
    if consumer.stage.data != NULL:
        out = consumer.stage
        corner = out.data + (output - consumer.staged_from) * out.itemsize
    cdef char *to
    cdef Py_ssize_t i, k, n = tile.rows
    cdef Py_ssize_t done = n & -tile.steps.lanes  # rows that the vector steps store

    if out.column_stride == out.itemsize and count >= 4:
        if out.itemsize == 8:
            tile.steps.transpose64(rows, count, corner, out.row_stride, done)
        else:
            tile.steps.transpose32(rows, count, corner, out.row_stride, done)
    elif out.row_stride == out.itemsize and n >= 16:
        for k in range(count):
            store_column(tile.steps, rows[k], corner + k * out.column_stride, out.itemsize, n,
                         consumer.streaming)
        return
    else:
        done = 0
    for i in range(done, n):
        to = corner + i * out.row_stride
        for k in range(count):
            write_value(to + k * out.column_stride, out.itemsize, rows[k][i])
