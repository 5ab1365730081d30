# Consumers use a program's features while they are in cache: they store them, or multiply them by a
# matrix.
#
# A consumer receives panels. A panel is up to PANEL consecutive features of one tile of rows. In
# this file `matrix` is `Consumer.to.matrix`, and `weights` are a model's coefficients (DOT) or the
# accumulated result (PROJECT), never the weights of rows.

from libc.string cimport memset


# The operation that a consumer performs.
cdef enum Purpose:
    STORE  # matrix = features
    DOT  # matrix = features @ weights.T
    PROJECT  # weights += matrix.T @ features


cdef struct Consumer:
    Purpose purpose
    Destination to  # holds `matrix`, with a row for each input row; PROJECT only reads it
    bint resuming  # DOT: whether `matrix` already holds the sums of earlier sections
    double *weights  # (n_sums, n_outputs), C order
    Py_ssize_t n_sums, n_outputs, n_made  # the rows of `weights`; the program's counts of features
    # DOT: the group of each feature, or NULL. With groups, each sum has a column of `matrix` for
    # each group. The current section adds only to the groups in [low_group, high_group).
    const Py_ssize_t *groups
    Py_ssize_t n_groups, low_group, high_group
    double *tiles  # a scratch row for each column of `matrix`, with the current tile's values
    double *sums  # PROJECT: a vector of partial sums for each sum and each computed feature


cdef inline double *sum_for(
    const Consumer *consumer, const Tile *tile, Py_ssize_t k, Py_ssize_t output
) noexcept nogil:
    """Return the scratch row that belongs to sum `k` and to the group of feature `output`."""
    cdef Py_ssize_t group = 0 if consumer.groups == NULL else consumer.groups[output]
    return consumer.tiles + (k * consumer.n_groups + group) * tile.pitch


cdef void begin_tile(const Consumer *consumer, const Tile *tile) noexcept nogil:
    """Prepare the scratch rows of `matrix` for a tile: load its values, or start from zeros."""
    cdef Py_ssize_t k, j, first
    for k in range(consumer.n_sums):
        first = k * consumer.n_groups
        for j in range(first + consumer.low_group, first + consumer.high_group):
            memset(consumer.tiles + j * tile.pitch, 0, tile.pitch * sizeof(double))
            if consumer.purpose == PROJECT or consumer.resuming:
                read_column(
                    column_of(&consumer.to.matrix, j), tile.first, tile.rows,
                    consumer.tiles + j * tile.pitch,
                )


cdef void consume(
    const Consumer *consumer, const Tile *tile, double **rows, Py_ssize_t count,
    Py_ssize_t output,
) noexcept nogil:
    """Store or multiply a panel: `count` scratch rows, the features from number `output` on."""
    cdef Py_ssize_t k, run
    if consumer.purpose == STORE:
        store_panel(&consumer.to, tile, rows, count, output)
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


cdef void end_tile(const Consumer *consumer, const Tile *tile) noexcept nogil:
    """Write a tile's sums (DOT), or its buffered features (STORE), to `matrix`."""
    cdef Py_ssize_t k, j, first
    cdef double *row
    if consumer.purpose == DOT:
        for k in range(consumer.n_sums):
            first = k * consumer.n_groups
            for j in range(first + consumer.low_group, first + consumer.high_group):
                row = consumer.tiles + j * tile.pitch
                store_panel(&consumer.to, tile, &row, 1, j)
    elif consumer.to.route != PLAIN:
        empty_buffer(&consumer.to, tile)


cdef void end_rows(const Consumer *consumer, const of_steps *steps) noexcept nogil:
    """Finish a run: fence any streamed stores, and add PROJECT's partial sums to `weights`."""
    cdef Py_ssize_t j, k, lane
    cdef const double *sums = consumer.sums
    if consumer.to.streaming:
        steps.fence()
    if consumer.purpose == PROJECT:
        for k in range(consumer.to.matrix.columns):
            for j in range(consumer.n_made):
                for lane in range(steps.lanes):
                    consumer.weights[k * consumer.n_outputs + j] += sums[lane]
                sums += steps.lanes
