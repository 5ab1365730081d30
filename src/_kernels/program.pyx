# A program: the instructions that take a tile of rows from input columns to features.
#
# An instruction makes `count` scratch rows, each with one value per row of the tile. They are kept
# in the slots from `slot` on if later instructions read them, and go to the consumer as the
# features from `output` on if they are features. Either `slot` or `output` may be -1, for none.
# Slot 0 holds zeros and slot 1 ones.
#
# A section is a run of instructions that reads no slot filled before it. Each section goes over all
# the rows before the next begins, so that only its own tables need be in cache.
#
# A section loads and maps its columns for a batch of many tiles at once, one column after another.
# A column's knots then stay in the L1 cache for thousands of values, whereas working tile by tile
# would fetch them again for every few dozen. The instructions that run on a whole batch are called
# early instructions.

from cpython.pyport cimport PY_SSIZE_T_MAX
from steps cimport OF_MAX_LANES, OF_MAX_TILE, OF_SAW_INFINITY, OF_SAW_NAN, of_pieces


cdef extern from "<fenv.h>" nogil:
    int FE_OVERFLOW, FE_UNDERFLOW
    int feclearexcept(int)
    int fetestexcept(int)


# The opcodes, each with the scratch rows that it makes. `a`, `b`, `count` and `numbers` are fields
# of the `Instruction`.
cdef enum Code:
    OP_LOAD  # input column a
    OP_MAP  # a Piecewise function of slot a
    OP_CURVE  # a Curve function of slot a
    OP_WITHIN  # row k: numbers[2] if numbers[0] <= (slot a) - k <= numbers[1], else numbers[3]
    OP_MASK  # slot a, but 0 where slot b <= 0
    # The polynomials of a recurrence at slot a, starting from p[0] = slot b. If b is -1, the
    # previous recurrence continues.
    OP_RECUR
    # Row k: slot b times column k of a Constants table, interpolated linearly at the fractional row
    # number in slot a.
    OP_LOOKUP
    OP_MULTIPLY  # row k: slot (a + k) times slot b times numbers[0]
    OP_ADD  # (slot a - numbers[0]) times numbers[1], plus slot b
    OP_WRAP  # slot a modulo numbers[0]
    OP_MATCH  # the position, from 1, of the key in slot a in a KeyIndex; 0 if it is absent
    # A piecewise polynomial of slot a. Row k of a Constants table has the coefficients of piece k,
    # lowest power first, in the variable (slot a) - k. NaN counts as 0.
    OP_POLYNOMIAL
    OP_ANGLE  # the arccosine of slot a, times numbers[0]
    # Slot b times a piecewise polynomial of slot a, as `of_pieces` describes, with `count` pieces
    # of numbers[0] terms and `lead` = numbers[1]. This opcode makes no scratch row. The
    # polynomial's coefficients are the consumer's `weights` for the features from `output` on, so
    # those features exist only in `dot` and `project`, and cannot be stored.
    OP_PIECES
    # The rows that `evaluate_splines` makes for slot a, with degree count - 2 and `has_ends` =
    # numbers[0]. This opcode also prefetches the destination of the numbers[1] features that will
    # be made from those rows.
    OP_SPLINES
    # Row k: B-spline k, picked from the numbers[0] non-zero splines that OP_SPLINES left in the
    # slots from a on. The splines are numbered modulo numbers[1].
    OP_SCATTER

cdef enum:
    OVERFLOWED = 4  # status bit: the arithmetic overflowed
    OUTSIDE = 8  # status bit: a value was beyond the knots of splines that do not extrapolate
    SPARE_ROWS = PANEL + 3  # non-slot scratch rows: the panel, two of recurrence state, a discard
    # The budgets, in doubles, for scratch in the L1 cache (hot) and in the L2 cache (warm). Larger
    # budgets give longer tiles and batches, with less overhead per row but more cache misses.
    HOT_VALUES = 3 << 10
    WARM_VALUES = 32 << 10
    MOST_BATCH_ROWS = 2048  # the longest batch; longer ones reuse knots more but take more cache
    # The rows of a batch that are loaded at a time. In a row-major table, this many stay in cache
    # until all their columns have been read.
    READ_ROWS = 64
    SOURCE_REACH = 4  # how many instructions back `find_early` looks for a mapping's operand

OPCODES = {
    "load": OP_LOAD, "map": OP_MAP, "curve": OP_CURVE, "within": OP_WITHIN, "mask": OP_MASK,
    "recur": OP_RECUR, "lookup": OP_LOOKUP, "multiply": OP_MULTIPLY, "angle": OP_ANGLE,
    "add": OP_ADD, "wrap": OP_WRAP, "pieces": OP_PIECES, "splines": OP_SPLINES,
    "scatter": OP_SCATTER, "match": OP_MATCH, "polynomial": OP_POLYNOMIAL,
}
# Bits of the status that a run returns. A tile with both infinity and NaN sets only SAW_INFINITY.
SAW_NAN, SAW_INFINITY, SAW_OVERFLOW = OF_SAW_NAN, OF_SAW_INFINITY, OVERFLOWED
SAW_OUTSIDE = OUTSIDE


# One checked instruction. The comments on `Code` say what its fields mean for each opcode.
cdef struct Instruction:
    Code code
    Py_ssize_t a, b, count, slot, output
    const void *table
    Py_ssize_t table_rows, table_columns
    double numbers[4]
    Py_ssize_t turn, turns  # a load's `turn` and `count` for `fetch_column`
    # `early` is the instruction's number among the early instructions of its section, or -1 if it
    # is not early. For an early mapping, `source` is the `early` number of its operand.
    Py_ssize_t early, source
    bint is_series  # whether it is a recurrence whose features Clenshaw's sum can replace in `dot`


cdef struct Section:
    Py_ssize_t start, stop  # the range of the section's instructions
    Py_ssize_t output, width  # the first feature and the count; width is 0 if not consecutive
    bint in_order  # whether the section makes its features from left to right
    Py_ssize_t n_early  # the number of early instructions, or 0 if batches would gain nothing


# The state of one run of a program.
cdef struct Machine:
    Tile tile
    const Consumer *consumer
    const Column *columns
    double *slots
    double *panel  # PANEL scratch rows for features that are not kept in slots
    double *state  # the last two polynomials of the latest recurrence
    double *discard  # a scratch row for results that nothing reads
    # `queue` points to the `waiting` features, from number `output` on, that the consumer has not
    # yet received. The queued features that are kept in slots lie in [low_slot, high_slot).
    double *queue[PANEL]
    Py_ssize_t waiting, output, low_slot, high_slot
    const char *ahead  # the next address of the output to prefetch while computing, or NULL
    # `batch` has a scratch row for each early instruction, with its values for the table rows in
    # [batch_first, batch_stop). The scratch rows are `batch_pitch` doubles apart, and that pitch is
    # 0 if the section runs without batches.
    double *batch
    Py_ssize_t batch_pitch, batch_first, batch_stop
    int status  # the status bits so far


cdef inline bint is_mapping(Code code) noexcept nogil:
    """Return whether an opcode applies a tabulated function to one slot."""
    return code == OP_MAP or code == OP_CURVE or code == OP_POLYNOMIAL


cdef inline void map_values(
    const of_steps *steps, const Instruction *op, const double *x, double *y, Py_ssize_t n
) noexcept nogil:
    """Apply the function of an instruction that `is_mapping` to `x`, and write it to `y`."""
    cdef of_pieces pieces
    if op.code == OP_POLYNOMIAL:
        pieces = of_pieces(<double *>op.table, op.table_rows - 1, op.table_columns, 0)
        steps.polynomial(&pieces, x, y, n)
    elif op.code == OP_MAP and op.table_rows == 2:
        steps.ramp(<const of_piecewise *>op.table, x, y, n)
    elif op.code == OP_MAP:
        steps.interpolate(<const of_piecewise *>op.table, x, y, n)
    else:
        steps.curve(<const of_curve *>op.table, x, y, n)


cdef void fill_batch(Machine *m, const Instruction *code, Py_ssize_t length) noexcept nogil:
    """Run the early instructions of a section on the rows of the batch."""
    cdef Py_ssize_t i, k, start = 0, n = m.batch_stop - m.batch_first
    # The last tile may begin at any row, and reads whole vectors from there.
    cdef Py_ssize_t padded = (n + 2 * OF_MAX_LANES - 1) & -OF_MAX_LANES
    cdef double *row
    while start < n:
        for i in range(length):
            if code[i].code == OP_LOAD:
                read_column(
                    m.columns[code[i].a], m.batch_first + start,
                    min(n - start, <Py_ssize_t>READ_ROWS),
                    m.batch + code[i].early * m.batch_pitch + start,
                )
        start += READ_ROWS
    for i in range(length):
        row = m.batch + max(code[i].early, 0) * m.batch_pitch
        if code[i].code == OP_LOAD:
            for k in range(n, padded):  # Padding repeats a real value, so it sets no status bit.
                row[k] = row[0]
            m.status |= m.tile.steps.survey(row, padded)
        elif code[i].early >= 0:
            start = 0
            while start < padded:
                map_values(
                    m.tile.steps, &code[i], m.batch + code[i].source * m.batch_pitch + start,
                    row + start, min(padded - start, <Py_ssize_t>OF_MAX_TILE),
                )
                start += OF_MAX_TILE


cdef inline void flush(Machine *m) noexcept nogil:
    """Hand the queued features to the consumer, and empty the queue."""
    if m.waiting:
        consume(m.consumer, &m.tile, m.queue, m.waiting, m.output)
    m.waiting = m.low_slot = m.high_slot = 0


cdef inline void compute(
    Machine *m, const Instruction *op, Py_ssize_t done, double **rows, Py_ssize_t count
) noexcept nogil:
    """Compute `count` scratch rows of an instruction into `rows`, from its row `done` on."""
    cdef const of_steps *steps = m.tile.steps
    cdef Py_ssize_t k, n = m.tile.padded, pitch = m.tile.pitch
    cdef const double *table = <const double *>op.table
    if op.early >= 0 and m.batch_pitch:
        memcpy(
            rows[0], m.batch + op.early * m.batch_pitch + (m.tile.first - m.batch_first),
            n * sizeof(double),
        )
        return
    if op.code == OP_LOAD:
        read_column(m.columns[op.a], m.tile.first, m.tile.rows, rows[0])
        if m.tile.first + 2 * pitch <= m.consumer.to.matrix.rows:
            fetch_column(m.columns[op.a], op.turn, op.turns, m.tile.first + pitch, pitch)
        for k in range(m.tile.rows, n):  # Padding repeats a real value, so it sets no status bit.
            rows[0][k] = rows[0][0]
        m.status |= steps.survey(rows[0], n)
        return

    cdef const double *a = m.slots + op.a * pitch
    cdef const double *b = m.slots + max(op.b, 0) * pitch
    cdef const char *ahead = <const char *>m.panel
    if m.ahead != NULL and op.output >= 0:
        ahead = m.ahead
        m.ahead += count * n * m.consumer.to.matrix.itemsize
    if op.code == OP_RECUR:
        if done or op.b < 0:
            steps.recur(a, m.state, m.state + n, table + 3 * done, rows, count, m.state, ahead, n)
        else:
            steps.recur(a, m.slots, b, table, rows, count, m.state, ahead, n)
    elif op.code == OP_MULTIPLY:
        steps.multiply(a + done * pitch, pitch, b, op.numbers[0], rows, count, ahead, n)
    elif is_mapping(op.code):
        map_values(steps, op, a, rows[0], n)
    elif op.code == OP_ANGLE:
        steps.angle(a, op.numbers[0], rows[0], n)
    elif op.code == OP_ADD:
        steps.add(a, op.numbers[0], op.numbers[1], b, rows[0], n)
    elif op.code == OP_WRAP:
        steps.wrap(a, op.numbers[0], rows[0], n)
    elif op.code == OP_MATCH:
        match_keys(<const HashTable *>op.table, a, rows[0], n)
    elif op.code == OP_MASK:
        steps.mask(a, b, rows[0], n)
    elif op.code == OP_SPLINES:
        if evaluate_splines(
            &m.tile, table, op.table_rows, op.count - 2, op.numbers[0] != 0, a, rows[0], m.ahead,
            0 if m.ahead == NULL else op.table_columns * m.consumer.to.matrix.itemsize,
        ):
            m.status |= OUTSIDE
    elif op.code == OP_SCATTER:
        steps.scatter(a, pitch, op.table_columns, op.table_rows, done, rows, count, n)
    elif op.code == OP_LOOKUP:
        rows[count] = rows[count + 1] = rows[count + 2] = m.discard
        steps.lookup(a, b, table + done, op.table_rows - 1, op.table_columns, rows, count, n)
    else:
        for k in range(count):
            steps.within(
                a, op.numbers[0] + (done + k), op.numbers[1] + (done + k), op.numbers[2],
                op.numbers[3], rows[k], n,
            )


cdef void consume_pieces(Machine *m, const Instruction *op) noexcept nogil:
    """Run an OP_PIECES instruction, which works directly on the consumer's sums and `weights`."""
    cdef const Consumer *consumer = m.consumer
    cdef Py_ssize_t k, pitch = m.tile.pitch
    cdef const double *a = m.slots + op.a * pitch
    cdef const double *b = m.slots + op.b * pitch
    cdef of_pieces pieces = of_pieces(NULL, op.count - 1, op.table_columns, op.numbers[1])
    cdef double *column
    for k in range(consumer.n_sums):
        pieces.table = consumer.weights + k * consumer.n_outputs + op.output
        column = sum_for(consumer, &m.tile, k, op.output)
        if consumer.purpose == DOT:
            m.tile.steps.sum_pieces(&pieces, a, b, column, m.tile.padded)
        else:
            m.tile.steps.project_pieces(&pieces, a, b, column, m.tile.padded)


cdef inline bint sums_series(const Consumer *consumer) noexcept nogil:
    """Return whether the consumer takes recurrences by Clenshaw's sum, without their features.

    That pays only for a single sum. For several, it is quicker to make the features once.
    """
    return consumer.purpose == DOT and consumer.n_sums == 1


cdef inline void execute(Machine *m, const Instruction *op) noexcept nogil:
    """Run one instruction on the current tile, and queue its features for the consumer.

    The queue is flushed when it is full, when the new features do not follow the queued ones, and
    before a slot that it points to is overwritten.
    """
    cdef double *rows[PANEL + 3]
    cdef double *row
    cdef Py_ssize_t k, count, room, step, done = 0, pitch = m.tile.pitch
    cdef bint emits = op.output >= 0, kept = op.slot >= 0

    if op.code == OP_PIECES:
        consume_pieces(m, op)
        return
    if op.is_series and sums_series(m.consumer):
        m.tile.steps.clenshaw(
            m.slots + op.a * pitch, m.slots + op.b * pitch, <const double *>op.table,
            m.consumer.weights + op.output, op.count,
            sum_for(m.consumer, &m.tile, 0, op.output), m.tile.padded,
        )
        return
    if (emits and op.output != m.output + m.waiting) or (
        kept and op.slot < m.high_slot and op.slot + op.count > m.low_slot
    ):
        flush(m)
    while done < op.count:
        room = panel_room(&m.consumer.to, op.output + done - m.waiting) if emits else PANEL
        count = min(op.count - done, room - m.waiting if emits else room)
        if kept:
            row, step = m.slots + (op.slot + done) * pitch, pitch
        elif emits:
            row, step = m.panel + m.waiting * pitch, pitch
        else:
            row, step = m.discard, 0
        for k in range(count):
            rows[k] = row + k * step
        compute(m, op, done, rows, count)
        if emits:
            m.output = op.output + done - m.waiting
            memcpy(m.queue + m.waiting, rows, count * sizeof(double *))
            m.waiting += count
            if kept:
                m.low_slot = min(m.low_slot, op.slot) if m.high_slot else op.slot
                m.high_slot = max(m.high_slot, op.slot + op.count)
            if m.waiting == room:
                flush(m)
        done += count


cdef inline Py_ssize_t batch_rows(
    const Section *section, Py_ssize_t n_rows, Py_ssize_t pitch
) noexcept nogil:
    """Return the rows per batch that fit the L2 cache, or 0 to run without batches.

    A batch needs early instructions, and must be at least two tiles long.
    """
    cdef Py_ssize_t rows = MOST_BATCH_ROWS
    while rows and (rows * section.n_early > WARM_VALUES or rows >= 2 * n_rows):
        rows //= 2
    return rows if section.n_early and rows >= 2 * pitch else 0


cdef inline Py_ssize_t batch_pitch(Py_ssize_t rows) noexcept nogil:
    """Return the distance in doubles between the scratch rows of a batch of this length.

    The distance leaves room for padding, which also keeps those rows in different cache sets.
    """
    return rows + OF_MAX_LANES if rows else 0


cdef void run_section(
    Machine *m, const Instruction *code, Py_ssize_t length, Py_ssize_t batch
) noexcept nogil:
    """Run a section's instructions on all rows, tile by tile, with `batch` from `batch_rows`."""
    cdef Py_ssize_t i, n = m.consumer.to.matrix.rows, lanes = m.tile.steps.lanes
    cdef Py_ssize_t lead = first_tile_rows(&m.consumer.to, m.tile.pitch)
    m.tile.first, m.batch_stop, m.batch_pitch = 0, 0, batch_pitch(batch)
    while m.tile.first < n:
        m.tile.rows = min(m.tile.pitch if m.tile.first else lead, n - m.tile.first)
        m.tile.padded = (m.tile.rows + lanes - 1) & -lanes
        if batch and m.tile.first == m.batch_stop:
            m.batch_first = m.tile.first
            m.batch_stop = min(m.tile.first + m.tile.rows + batch - m.tile.pitch, n)
            fill_batch(m, code, length)
        m.ahead = next_rows(&m.consumer.to, &m.tile) if m.consumer.purpose == STORE else NULL
        begin_tile(m.consumer, &m.tile)
        for i in range(length):
            execute(m, &code[i])
        flush(m)
        end_tile(m.consumer, &m.tile)
        m.tile.first += m.tile.rows


cdef void find_groups(
    Consumer *consumer, const Instruction *code, Py_ssize_t length
) noexcept nogil:
    """Set the consumer's range of groups to those that a section adds to.

    The first section gets all groups, so that every column of the result is initialised.
    """
    cdef Py_ssize_t i, j, low = consumer.n_groups, high = 0
    if consumer.groups == NULL or not consumer.resuming:
        consumer.low_group, consumer.high_group = 0, consumer.n_groups
        return
    for i in range(length):
        if code[i].output >= 0:
            for j in range(code[i].output, code[i].output + code[i].count):
                low, high = min(low, consumer.groups[j]), max(high, consumer.groups[j] + 1)
    consumer.low_group, consumer.high_group = low, high


cdef class Program:
    """A checked list of instructions, which any number of threads may run at once.

    Each instruction is a tuple `(code, a, b, count, slot, output, table, offset, numbers)`.
    `offset` is the first row to use of a recurrence's Constants, or the first column of a lookup's.
    `breaks` holds the numbers of the instructions that begin new sections.

    `store`, `dot` and `project` run the program on `inputs`, as `Inputs` describes them, and return
    a status made of the SAW_* bits.
    """

    cdef Instruction *code
    cdef Section *sections
    cdef Py_ssize_t length, n_slots
    cdef readonly Py_ssize_t n_sections
    cdef list tables  # references that keep the instructions' tables alive
    cdef bint has_pieces
    cdef readonly Py_ssize_t n_made  # one past the last feature that is made as a scratch row
    cdef Py_ssize_t n_unsummed  # the number of features made as scratch rows and in no series
    cdef readonly Py_ssize_t n_inputs, n_outputs
    cdef readonly Py_ssize_t cost  # the work per table row, roughly in scratch rows made

    def __cinit__(self, list instructions not None, tuple breaks not None=()):
        self.code = <Instruction *>allocate(len(instructions), sizeof(Instruction))
        self.tables = []
        self.n_slots = 2
        for instruction in tuple(instructions):
            self.append(&self.code[self.length], instruction)
            self.length += 1
        self.find_series()
        self.sections = <Section *>allocate(len(breaks) + 1, sizeof(Section))
        for start, stop in zip((0, *breaks), (*breaks, self.length)):
            self.add_section(start, stop)

    def __dealloc__(self):
        free(self.code)
        free(self.sections)

    cdef void find_series(self) noexcept:
        """Set `is_series` on the recurrences, and count the other features in `n_unsummed`.

        A series is a recurrence that starts from p[0], emits features, keeps no slots and is not
        continued by a later instruction.
        """
        cdef Py_ssize_t i
        cdef Instruction *op
        cdef bint is_continued = False
        for i in reversed(range(self.length)):
            op = self.code + i
            if op.code == OP_RECUR:
                op.is_series = min(op.b, op.output) >= 0 and op.slot < 0 and not is_continued
                is_continued = op.b < 0
            if op.output >= 0 and op.code != OP_PIECES and not op.is_series:
                self.n_unsummed += op.count

    cdef int add_section(self, Py_ssize_t start, Py_ssize_t stop) except -1:
        """Record the instructions in [start, stop) as a section, and plan their prefetching."""
        cdef Py_ssize_t i, low = self.n_outputs, high = 0, emitted = 0, loads = 0
        cdef bint in_order = True
        if not 0 <= start <= stop <= self.length:
            raise ValueError("the breaks must be increasing numbers of instructions")
        for i in range(start, stop):
            self.code[i].turn = loads & 7
            if self.code[i].code == OP_LOAD:
                loads += 1
        for i in range(start, stop):
            self.code[i].turns = min(max(loads, 1), 8)
            if self.code[i].output >= 0:
                in_order &= not emitted or self.code[i].output == high
                low = min(low, self.code[i].output)
                high = max(high, self.code[i].output + self.code[i].count)
                emitted += self.code[i].count
        self.sections[self.n_sections] = Section(
            start, stop, low, emitted if emitted == high - low else 0, in_order,
            self.find_early(start, stop),
        )
        self.n_sections += 1
        return 0

    cdef Py_ssize_t find_early(self, Py_ssize_t start, Py_ssize_t stop) noexcept:
        """Number a section's early instructions: its loads, and the mappings of early values.

        Return how many there are, or 0 if all are loads, which alone gain nothing from a batch.
        """
        cdef Py_ssize_t i, k, count = 0, loads = 0
        cdef Instruction *op
        for i in range(start, stop):
            op = self.code + i
            op.early = op.source = -1
            if is_mapping(op.code):
                for k in reversed(range(max(i - SOURCE_REACH, start), i)):
                    if 0 <= self.code[k].slot <= op.a < self.code[k].slot + self.code[k].count:
                        op.source = self.code[k].early
                        break
            if op.code == OP_LOAD or op.source >= 0:
                op.early, count = count, count + 1
                loads += op.code == OP_LOAD
        return count if count > loads else 0

    cdef int append(self, Instruction *op, tuple instruction) except -1:
        """Check an instruction's bounds, copy it to `op`, and update the program's sizes."""
        cdef Py_ssize_t offset, k
        cdef int code
        cdef Constants constants
        code, op.a, op.b, op.count, op.slot, op.output, table, offset, numbers = instruction
        for k, number in enumerate(numbers[:4]):
            op.numbers[k] = number
        cdef bint valid = (
            0 <= code <= <int>OP_SCATTER
            and op.count >= 1 and min(op.a, offset) >= 0 and min(op.b, op.slot, op.output) >= -1
            and max(op.a, op.b, offset, op.count, op.slot, op.output) < 2**40
            and op.slot != 0 and op.slot != 1
            and (
                op.count == 1 or code >= <int>OP_PIECES
                or code in (OP_WITHIN, OP_RECUR, OP_LOOKUP, OP_MULTIPLY)
            )
            and op.b < self.n_slots
            and (code == OP_LOAD or op.a + (op.count if code == OP_MULTIPLY else 1) <= self.n_slots)
        )
        if valid and code == OP_MAP:
            valid = isinstance(table, Piecewise)
            if valid:
                op.table, op.table_rows = &(<Piecewise>table).map, (<Piecewise>table).count
        elif valid and code == OP_CURVE:
            valid = isinstance(table, Curve)
            op.table = &(<Curve>table).curve if valid else NULL
        elif valid and code == OP_POLYNOMIAL:
            constants = table
            valid = (
                constants is not None and 0 < constants.rows < 2**20
                and constants.columns == OF_CURVE_TERMS
            )
            if valid:
                op.table = constants.data
                op.table_rows, op.table_columns = constants.rows, constants.columns
        elif valid and code == OP_MATCH:
            valid = isinstance(table, KeyIndex)
            op.table = &(<KeyIndex>table).table if valid else NULL
        elif valid and (code == OP_RECUR or code == OP_LOOKUP):
            constants = table
            if constants is None:
                valid = False
            elif code == OP_RECUR:
                valid = constants.columns == 3 and offset + op.count <= constants.rows
                offset *= 3
            else:
                valid = constants.rows > 0 and offset + op.count <= constants.columns
            if valid:
                op.table = constants.data + offset
                op.table_rows, op.table_columns = constants.rows, constants.columns
        elif valid and code == OP_PIECES:
            valid = (
                min(op.b, op.output) >= 0 and op.slot < 0 and op.count < 2**30
                and 2 <= op.numbers[0] <= 64 and op.numbers[0] % 2 == 0
                and 0 <= op.numbers[1] <= 0.5
            )
            op.table_columns = <Py_ssize_t>op.numbers[0] if valid else 0
        elif valid and code == OP_SPLINES:
            constants = table
            valid = (
                constants is not None and constants.columns == 1 and constants.rows < 2**30
                and 2 <= op.count <= OF_MAX_SPLINE_DEGREE + 2 and op.slot > op.a and op.output < 0
                and count_knots(constants.rows, op.count - 2) >= 2 * op.count - 2
                and 0 <= op.numbers[1] < 2**30
            )
            if valid:
                op.table, op.table_rows = constants.data, constants.rows
                op.table_columns = min(<Py_ssize_t>op.numbers[1], <Py_ssize_t>PANEL)
        elif valid and code == OP_SCATTER:
            valid = (
                1 <= op.numbers[0] <= OF_MAX_SPLINE_DEGREE + 1
                and op.numbers[0] < self.n_slots - op.a and 1 <= op.numbers[1] < 2**30
            )
            if valid:
                op.table_columns = <Py_ssize_t>op.numbers[0]
                op.table_rows = <Py_ssize_t>op.numbers[1]
        if not valid:
            raise ValueError(f"kernel instruction {self.length} is out of range")

        op.code = <Code>code
        if op.table != NULL:
            self.tables.append(table)
        if code == OP_LOAD:
            self.n_inputs = max(self.n_inputs, op.a + 1)
        if op.slot >= 0:
            self.n_slots = max(self.n_slots, op.slot + op.count)
        if code == OP_PIECES:
            self.n_outputs = max(self.n_outputs, op.output + op.count * op.table_columns)
            self.has_pieces = True
        elif op.output >= 0:
            self.n_outputs = max(self.n_outputs, op.output + op.count)
            self.n_made = max(self.n_made, op.output + op.count)
        cdef bint is_slow = is_mapping(op.code) or code in (OP_MATCH, OP_ANGLE, OP_PIECES)
        self.cost += 8 if is_slow else op.count
        self.cost += op.count * op.count if code == OP_SPLINES else 0
        return 0

    def store(self, tuple inputs not None, out, bint streaming=False):
        """Write the features to `out`, and return the status.

        `streaming` writes past the cache, which suits features that will not be read soon.
        """
        return self.run(STORE, inputs, out, None, streaming)

    def dot(
        self, tuple inputs not None, const double[:, ::1] weights not None, out,
        const Py_ssize_t[::1] groups=None,
    ):
        """Compute `out = features @ weights.T` in float64, and return the status.

        If `groups` gives a group for each feature, each group is summed separately, and column
        `k * n_groups + g` of `out` is for row k of `weights` and group g. A whole series, or a
        whole piecewise polynomial, goes to the group of its first feature.
        """
        cdef const Py_ssize_t *own = NULL
        if weights.shape[0] and weights.shape[1] and misaligned(&weights[0, 0], 0, 8):
            weights = weights.copy()
        if groups is not None:
            if not 0 < groups.shape[0] == self.n_outputs:
                raise ValueError("the groups do not match the features")
            groups = groups.copy()  # No other thread can change the copy once it is checked.
            own = &groups[0]
        return self.run(DOT, inputs, out, weights, False, own)

    def project(self, tuple inputs not None, values, double[:, ::1] sums not None):
        """Compute `sums += values.T @ features` in float64, and return the status."""
        if sums.shape[0] and sums.shape[1] and misaligned(&sums[0, 0], 0, 8):
            raise ValueError("the sums must be aligned")
        return self.run(PROJECT, inputs, values, sums, False)

    cdef int run(
        self, Purpose purpose, tuple arrays, matrix, const double[:, ::1] weights, bint streaming,
        const Py_ssize_t *groups=NULL,
    ) except -1:
        """Check the shapes, set up a consumer for `purpose`, run it, and return the status."""
        cdef Py_ssize_t j
        cdef Consumer consumer
        cdef Py_buffer view
        memset(&consumer, 0, sizeof(Consumer))
        consumer.purpose, consumer.to.streaming = purpose, streaming
        consumer.n_outputs, consumer.n_made = self.n_outputs, self.n_made
        open_matrix(matrix, purpose != PROJECT, &view, &consumer.to.matrix)
        try:
            consumer.groups, consumer.n_groups = groups, 1
            consumer.n_sums = 0 if purpose == STORE else weights.shape[0]
            if groups != NULL:
                consumer.n_groups = consumer.to.matrix.columns // max(consumer.n_sums, 1)
                for j in range(self.n_outputs):
                    if not 0 <= groups[j] < consumer.n_groups:
                        raise ValueError("the output has no column for a group")
            if purpose == STORE:
                if self.has_pieces:
                    raise ValueError("features in pieces cannot be stored")
                if consumer.to.matrix.columns != self.n_outputs:
                    raise ValueError(f"the output must have {self.n_outputs} columns")
            elif (
                consumer.n_sums * consumer.n_groups != consumer.to.matrix.columns
                or weights.shape[1] != self.n_outputs
            ):
                raise ValueError("the weights do not match the features")
            elif purpose == DOT and self.n_sections > 1 and consumer.to.matrix.itemsize != 8:
                raise ValueError("sums that pass from section to section need float64")
            else:
                consumer.weights = <double *>&weights[0, 0]
            return self.run_rows(&consumer, Inputs(arrays, consumer.to.matrix.rows, self.n_inputs))
        finally:
            PyBuffer_Release(&view)

    cdef Py_ssize_t tile_rows(self, const Consumer *consumer) noexcept:
        """Return the rows per tile that keep the panel in the L1 cache and the slots in L2."""
        cdef Py_ssize_t rows = OF_MAX_TILE
        cdef Py_ssize_t made = self.n_unsummed if sums_series(consumer) else self.n_made
        cdef Py_ssize_t hot = min(made, PANEL) + 4
        if consumer.purpose != STORE:  # The input rows need room in the cache too.
            hot = max(hot, 12)
        cdef Py_ssize_t warm = self.n_slots + (consumer.n_groups - 1) * consumer.n_sums // 2
        while rows > 16 and (rows * hot > HOT_VALUES or warm > WARM_VALUES // rows):
            rows //= 2
        return min(rows, (consumer.to.matrix.rows + active_steps.lanes - 1) & -active_steps.lanes)

    cdef int run_rows(self, Consumer *consumer, Inputs inputs) except -1:
        """Allocate scratch memory, run every section without the GIL, and return the status."""
        cdef Machine m
        cdef Py_ssize_t i, n = consumer.to.matrix.rows, pitch = self.tile_rows(consumer)
        cdef Py_ssize_t columns = 0 if consumer.purpose == STORE else consumer.to.matrix.columns
        # Empty and broadcast arrays can claim any width, so the sizes below could overflow.
        if max(self.n_slots, columns) > PY_SSIZE_T_MAX // (32 * OF_MAX_TILE):
            raise MemoryError(f"cannot allocate {self.n_slots} slots and {columns} columns")
        cdef Py_ssize_t tiles = (self.n_slots + SPARE_ROWS + columns) * pitch
        cdef Py_ssize_t sums = 0
        if consumer.purpose == PROJECT:
            sums = columns * self.n_made * OF_MAX_LANES
        cdef Py_ssize_t staged = STAGED_BYTES // 8 if may_stream_rows(&consumer.to) else 0
        cdef Py_ssize_t batched = 0
        cdef Section section
        for i in range(self.n_sections):
            section = self.sections[i]
            batched = max(batched, section.n_early * batch_pitch(batch_rows(&section, n, pitch)))
        # Staged rows and batches are written before they are read, so they need no zeros.
        cdef void *unzeroed = malloc((staged + batched + 8) * sizeof(double))
        cdef void *memory = calloc(tiles + sums + 8, sizeof(double))
        if unzeroed == NULL or memory == NULL:
            free(unzeroed)
            free(memory)
            raise MemoryError(f"cannot allocate {tiles + sums} values of kernel scratch")

        memset(&m, 0, sizeof(Machine))
        m.tile.steps, m.tile.pitch = active_steps, pitch
        m.consumer, m.columns = consumer, inputs.columns
        m.batch = cache_aligned(unzeroed) + staged
        m.slots = cache_aligned(memory)
        m.panel = m.slots + self.n_slots * pitch
        m.state = m.panel + PANEL * pitch
        m.discard = m.state + 2 * pitch
        consumer.to.buffer = <char *>cache_aligned(unzeroed) if staged else NULL
        consumer.tiles = m.discard + pitch
        consumer.sums = m.slots + tiles
        with nogil:
            for i in range(pitch):
                m.slots[pitch + i] = 1
            if fetestexcept(FE_OVERFLOW):
                feclearexcept(FE_OVERFLOW)
            for i in range(self.n_sections):
                section = self.sections[i]
                consumer.resuming = i > 0
                choose_route(&consumer.to, section.output, section.width, section.in_order, pitch)
                find_groups(consumer, self.code + section.start, section.stop - section.start)
                run_section(
                    &m, self.code + section.start, section.stop - section.start,
                    batch_rows(&section, n, pitch),
                )
            end_rows(consumer, m.tile.steps)
            if fetestexcept(FE_OVERFLOW):
                m.status |= OVERFLOWED
        free(unzeroed)
        free(memory)
        return m.status
