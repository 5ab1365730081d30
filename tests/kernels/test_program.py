import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kernels.harness import op, row_counts, run, seeds
from numpy.polynomial.legendre import legvander
from numpy.testing import assert_allclose, assert_array_equal

from orthofeat import _kernels
from orthofeat._kernels import (
    OPCODES,
    SAW_INFINITY,
    SAW_NAN,
    SAW_OVERFLOW,
    Constants,
    Curve,
    Piecewise,
    Program,
)

# Around a group of four, and one and two panels.
counts = st.sampled_from([1, 2, 3, 4, 5, 7, 31, 32, 33, 64, 67])
LOAD_TWO = [op("load", 0, slot=2), op("load", 1, slot=3)]
LINE = Piecewise(np.linspace(-1, 1, 50) ** 3, np.linspace(0, 1, 50))
CURVE = Curve(Constants(np.random.default_rng(0).uniform(-0.5, 0.5, (34, 8))), 0.25)
TABLE = Constants(np.random.default_rng(0).uniform(-1, 1, (5, 3)))


def legendre(degree):
    k = np.arange(degree)
    return Constants(np.column_stack([(2 * k + 1) / (k + 1), 0 * k, k / (k + 1)]))


@given(row_counts, counts, seeds)
def test_recur_gives_legendre_polynomials(isa, n, degree, seed):
    X = np.random.default_rng(seed).uniform(-1, 1, (n, 2))
    result = run(
        [*LOAD_TWO, op("recur", 2, b=3, count=degree, output=0, table=legendre(degree))], X
    )
    assert_allclose(result, legvander(X[:, 0], degree)[:, 1:] * X[:, 1:], rtol=0, atol=1e-13)


@given(row_counts, counts, seeds)
def test_recur_uses_all_three_coefficients(isa, n, degree, seed):
    rng = np.random.default_rng(seed)
    abc, x = rng.integers(-1, 2, (degree, 3)) * 1.0, rng.integers(-1, 2, n) * 1.0
    p = [0 * x, 0 * x + 1]
    for a, b, c in abc:  # whole numbers, so exact
        p.append((a * x + b) * p[-1] - c * p[-2])
    recur = op("recur", 2, b=1, count=degree, output=0, table=Constants(abc))
    assert_array_equal(run([op("load", 0, slot=2), recur], x), np.transpose(p[2:]))


@given(row_counts, counts, counts, seeds)
def test_recur_resumes_after_degrees_that_are_not_stored(isa, n, skipped, count, seed):
    X, table = np.random.default_rng(seed).uniform(-1, 1, (n, 2)), legendre(skipped + count)
    whole = run([*LOAD_TWO, op("recur", 2, b=3, count=skipped + count, output=0, table=table)], X)
    parts = [
        op("recur", 2, b=3, count=skipped, table=table),
        op("recur", 2, count=count, output=0, table=table, offset=skipped),
    ]
    assert_array_equal(run(LOAD_TWO + parts, X), whole[:, skipped:])


@given(row_counts, counts, st.integers(0, 3), st.integers(1, 9), seeds)
def test_lookup_blends_rows_and_clamps_the_position(isa, n, count, offset, rows, seed):
    rng = np.random.default_rng(seed)
    values = rng.uniform(-1, 1, (rows, offset + count))
    position = np.append(rng.uniform(-1, rows, n), [0, rows - 1, -np.inf, np.inf, 1e300, np.nan])
    scale = rng.uniform(-1, 1, len(position))
    lookup = op("lookup", 2, b=3, count=count, output=0, table=Constants(values), offset=offset)
    at = np.nan_to_num(position)
    expected = [scale * np.interp(at, np.arange(rows), column) for column in values.T[offset:]]
    result = run([*LOAD_TWO, lookup], position, scale)
    assert_allclose(result, np.transpose(expected), rtol=0, atol=1e-15)


@given(row_counts, counts, seeds)
def test_multiply(isa, n, count, seed):
    X = np.random.default_rng(seed).normal(size=(n, count + 1))
    loads = [op("load", j, slot=2 + j) for j in range(count + 1)]
    result = run([*loads, op("multiply", 3, b=2, count=count, output=0, numbers=(0.3,))], X)
    assert_array_equal(result, X[:, 1:] * (X[:, :1] * 0.3))


@given(row_counts, seeds)
def test_add(isa, n, seed):
    X = np.random.default_rng(seed).integers(-99, 99, (n, 2)) * 1.0
    result = run([*LOAD_TWO, op("add", 2, b=3, output=0, numbers=(7, 0.25))], X)
    assert_array_equal(result[:, 0], (X[:, 0] - 7) / 4 + X[:, 1])


@given(row_counts, st.sampled_from([1.0, 24.0, 0.1, 2 * np.pi, 86_400.0]), seeds)
def test_wrap(isa, n, period, seed):
    x = np.random.default_rng(seed).normal(size=n) * 1e4 * period
    x = np.append(x, [0, period, -period, -1e-300, np.nan])
    result = run([op("load", 0, slot=2), op("wrap", 2, output=0, numbers=(period,))], x)[:, 0]
    assert np.isnan(result[-1])
    assert ((result[:-1] >= 0) & (result[:-1] <= period)).all()
    turns = (result - np.mod(x, period))[:-1] / period
    # Without a fused multiply-add, the whole turns are rounded like x itself.
    assert (abs(turns - np.round(turns)) * period <= np.spacing(abs(x[:-1]) + period)).all()


@given(row_counts, counts, seeds)
def test_within_and_mask(isa, n, count, seed):
    values = [*np.arange(-2, 70, 0.5), *[np.nan, np.inf, -np.inf, 0.0, -0.0] * 8]
    X = np.random.default_rng(seed).choice(values, (n, 2))
    within = op("within", 2, count=count, output=1, numbers=(0, 1, 5, -7))
    result = run([*LOAD_TWO, op("mask", 2, b=3, output=0), within], X)
    assert_array_equal(result[:, 0], np.where(X[:, 1] <= 0, 0, X[:, 0]))
    shifted = X[:, :1] - np.arange(count)
    assert_array_equal(result[:, 1:], np.where((shifted >= 0) & (shifted <= 1), 5, -7))


@given(row_counts, st.lists(counts, min_size=1, max_size=8), seeds)
def test_features_survive_the_reuse_of_their_slots(isa, n, sizes, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    source = [op("load", 0, slot=2), op("within", 1, count=67, slot=3, numbers=(-99, 99, 1, 0))]
    starts, blocks = np.cumsum([0, *sizes]), []
    for i, size in enumerate(sizes):
        slot = rng.choice([-1, 70, 71, 100])
        blocks.append(op("multiply", 3, b=2, count=size, slot=slot, output=starts[i], numbers=(i,)))
    if seed % 2:
        blocks.reverse()
    assert_array_equal(run(source + blocks, x), np.outer(x, np.repeat(range(len(sizes)), sizes)))


def every_instruction():
    return [
        *LOAD_TWO,
        op("map", 2, slot=4, output=0, table=LINE),
        op("curve", 4, slot=5, output=1, table=CURVE),
        op("mask", 5, b=3, slot=6, output=2),
        op("within", 2, count=2, output=3, numbers=(-0.5, 0.5, 1, 0)),
        op("lookup", 4, b=3, count=3, output=5, table=TABLE),
        op("recur", 6, b=1, count=40, slot=7, output=8, table=legendre(40)),
        op("multiply", 7, b=2, count=9, output=48, numbers=(0.7,)),
        op("add", 2, b=3, output=57, numbers=(0.1, 0.7)),
        op("wrap", 2, output=58, numbers=(0.3,)),
    ]


@given(st.integers(0, 1199), row_counts, seeds)
def test_a_row_does_not_depend_on_its_neighbours(isa, start, n, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (1200, 2))
    X[rng.random(X.shape) < 0.02] = np.nan
    rows = np.roll(np.arange(1200), -start)[:n]
    instructions = every_instruction()
    assert_array_equal(run(instructions, X[rows]), run(instructions, X)[rows])


def test_threads_share_a_program(isa):
    program, X = Program(every_instruction()), np.random.default_rng(0).uniform(-1, 1, (9000, 2))
    out = np.empty((len(X), program.n_outputs))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda i: program.store((X[i::16],), out[i::16]), range(16)))
    assert_array_equal(out, run(every_instruction(), X))


def test_a_program_keeps_its_tables_alive(isa):
    line = Piecewise(np.array([0.0, 4]), np.array([0.0, 1]))
    curve = Curve(Constants(np.eye(1, 8).repeat(34, axis=0) / 2), 0.25)
    program = Program(
        [
            op("load", 0, slot=2),
            op("map", 2, output=0, table=line),
            op("curve", 2, output=1, table=curve),
            op("recur", 2, b=1, output=2, table=legendre(1)),
        ]
    )
    del line, curve
    gc.collect()
    out = np.empty((1, 3))
    program.store((np.array([3.0]),), out)
    assert_array_equal(out, [[0.75, 0.5, 3]])


@pytest.mark.parametrize(
    ("value", "status"),
    [(1, 0), (1e-320, 0), (np.nan, SAW_NAN), (-np.inf, SAW_INFINITY), (1e200, SAW_OVERFLOW)],
)
@pytest.mark.parametrize("n", [1, 7, 37, 600])
def test_status_reports_one_value_anywhere(isa, value, status, n):
    program = Program([op("load", 0, slot=2), op("multiply", 2, b=2, output=0, numbers=(1,))])
    for row in {*range(min(n, 37)), n - 1}:
        x = np.zeros(n)
        x[row] = value
        assert program.store((x,), np.empty(n)) == status
        assert program.store((np.zeros(n),), np.empty(n)) == 0


@pytest.mark.parametrize("order", ["C", "F"])
def test_status_reports_overflow_of_float32(isa, order):
    program = Program([op("load", 0, output=j) for j in range(4)])
    assert program.store((np.full(32, 1e39),), np.empty((32, 4), "f4", order)) == SAW_OVERFLOW


@pytest.mark.parametrize(
    "instruction",
    [
        (-1, *op("load", 0)[1:]),
        (len(OPCODES), *op("load", 0)[1:]),
        op("load", -1),
        op("load", 2**40),
        op("load", 0, count=2),
        op("load", 0, slot=0),
        op("load", 0, slot=1),
        op("load", 0, slot=-2),
        op("load", 0, slot=2**63 - 1),
        op("load", 0, output=-2),
        op("load", 0, output=2**63 - 1),
        op("mask", 4),
        op("mask", 2, b=4),
        op("mask", 2, b=-2),
        op("mask", 2, b=2**63 - 1),
        op("mask", 2, count=2),
        op("within", 2, count=0),
        op("within", 2, count=-(2**63)),
        op("multiply", 2, count=3),
        op("map", 2),
        op("map", 2, table=CURVE),
        op("curve", 2, table=LINE),
        op("recur", 2),
        op("recur", 2, table=TABLE, count=6),
        op("recur", 2, table=TABLE, count=2, offset=4),
        op("recur", 2, table=TABLE, offset=-1),
        op("recur", 2, table=Constants(np.zeros((5, 2)))),
        op("lookup", 2, table=TABLE, count=2, offset=2),
        op("lookup", 2, table=Constants(np.zeros((0, 3)))),
    ],
)
def test_instructions_out_of_range_are_refused(instruction):
    with pytest.raises(ValueError, match="instruction 2 is out of range"):
        Program([*LOAD_TWO, instruction])


@pytest.mark.parametrize(
    "instruction",
    [None, "load", (), op("load", 2**64), op("load", None), op("recur", 0, table=LINE)],
)
def test_malformed_instructions_are_refused(instruction):
    with pytest.raises((TypeError, ValueError, OverflowError)):
        Program([instruction])


def random_instruction(rng):
    code = rng.choice(list(OPCODES))
    a, b, slot, output, offset = rng.integers([0, -1, -1, -1, 0], [6, 6, 40, 40, 3])
    count = rng.choice([1, 1, 2, 3, 5, 33])
    table = {"map": LINE, "curve": CURVE}.get(code, TABLE)
    numbers = tuple(rng.normal(size=rng.integers(7)))
    return (OPCODES[code], a, b, count, slot, output, table, offset, numbers)


@given(row_counts, seeds)
def test_any_accepted_program_stays_in_bounds(isa, n, seed):
    """Such programs overwrite what they read. The sanitizers see what the assertion cannot."""
    rng, instructions = np.random.default_rng(seed), []
    for _ in range(40):
        instructions.append(random_instruction(rng))
        try:
            program = Program(instructions)
        except ValueError:
            instructions.pop()
    program = Program(instructions)
    X = rng.integers(-(2**63), 2**63, (n, 6)).view(np.float64)
    out = np.zeros((n + 2, program.n_outputs + 2))
    program.store((X,), out[1:-1, 1:-1])
    out[1:-1, 1:-1] = 0
    assert not out.any()


def test_choosing_an_instruction_set(isa):
    assert _kernels.get_isa() == isa
    assert not (_kernels.supports_isa("neon") and _kernels.supports_isa("avx2"))
    with pytest.raises(ValueError, match="'sse'"):
        _kernels.set_isa("sse")
    assert _kernels.get_isa() == isa
