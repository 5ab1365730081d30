"""The kernel's own sums of series, least squares and splines."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kernels.harness import Guarded, dtypes, laid_out, layouts, op, row_counts, run, seeds
from numpy.polynomial import laguerre, legendre
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline

from orthofeat._kernels import Constants, Program, Recurrence, back_substitute, triangulate

K = np.arange(40.0)
LEGENDRE = Recurrence(np.column_stack([(2 * K + 1) / (K + 1), 0 * K, K / (K + 1)]))
LAGUERRE = Recurrence(np.column_stack([-1 / (K + 1), (2 * K + 1) / (K + 1), K / (K + 1)]))
families = st.sampled_from([(LEGENDRE, legendre.legval), (LAGUERRE, laguerre.lagval)])
X, C = np.ones(5), np.ones((4, 2))


@given(
    families,
    seeds,
    row_counts,
    st.sampled_from([1, 2, 3, 4, 41]),
    st.sampled_from([1, 1, 2, 30, 600]),
    dtypes,
    layouts,
)
def test_sums_of_one_variable(isa, family, seed, n, n_terms, n_series, dtype, layout):
    (recurrence, reference), rng = family, np.random.default_rng(seed)
    x, c = rng.uniform(0, 1, (n, 1)), rng.normal(size=(n_terms, n_series))
    x[::5] = np.nan
    out = Guarded((n, n_series), dtype, layout)
    assert not recurrence.sum((laid_out(x, layout),), laid_out(c, layout), out.array)
    expected = reference(x[:, 0], c).T
    assert_allclose(out.result(), expected, rtol=0, atol=1e-12 if dtype == np.float64 else 1e-5)
    assert_allclose(recurrence.sum_at(0.3, c[:, 0]), reference(0.3, c[:, 0]), rtol=0, atol=1e-12)


@given(seeds, row_counts, st.lists(st.integers(1, 5), min_size=3, max_size=3))
def test_sums_of_three_variables(isa, seed, n, sizes):
    rng = np.random.default_rng(seed)
    points, c, out = rng.uniform(-1, 1, (3, n)), rng.normal(size=(*sizes, 2)), Guarded((n, 2))
    LEGENDRE.sum(tuple(points), c.reshape(-1, 2), out.array, tuple(sizes))
    assert_allclose(out.result(), legendre.legval3d(*points, c).T, rtol=0, atol=1e-12)


@pytest.mark.parametrize("n_series", [1, 3, 30])
@pytest.mark.parametrize(("x", "c"), [(np.inf, 1), (1, np.inf), (1e200, 1), (1, 1e38)])
def test_infinity_and_overflow_are_reported(isa, n_series, x, c):
    out = np.empty((5, n_series), np.float32)
    assert LEGENDRE.sum((np.full(5, float(x)),), np.full((9, n_series), float(c)), out)


@given(
    seeds,
    st.sampled_from([60, 127, 513, 1100]),
    st.sampled_from([[0], [0, 1, 2], [1, 4, 6], [3]]),
    st.integers(1, 3),
    st.booleans(),
    layouts,
)
def test_triangle_and_solution(isa, seed, n, degrees, n_fits, weighted, layout):
    rng = np.random.default_rng(seed)
    x, y = rng.uniform(-1, 1, n), rng.normal(size=(n, n_fits))
    w = rng.integers(-2, 3, n) if weighted else None
    rows = np.hstack([legendre.legvander(x, 6)[:, degrees], y]) * (1 if w is None else w[:, None])
    triangle, coef = Guarded((rows.shape[1],) * 2), Guarded((len(degrees), n_fits))
    triangle.array[:] = 0
    triangulate(LEGENDRE, degrees, x, laid_out(y, layout), w, triangle.array)
    bound = back_substitute(triangle.array, coef.array)
    assert_allclose(abs(triangle.result()), abs(np.linalg.qr(rows, mode="r")), atol=1e-11)
    V, right = np.hsplit(rows, [len(degrees)])
    assert_allclose(coef.result(), np.linalg.lstsq(V, right, rcond=None)[0], atol=1e-12)
    assert_allclose(bound, np.linalg.cond(np.linalg.qr(V / np.linalg.norm(V, axis=0))[1], "fro"))


@pytest.mark.parametrize(
    "call",
    [
        lambda: Recurrence(np.ones((0, 3))),
        lambda: Recurrence(np.ones((3, 2))),
        lambda: LEGENDRE.sum_at(0, np.ones(42)),
        lambda: LEGENDRE.sum_at(0, np.ones(0)),
        lambda: LEGENDRE.sum_at(0, C),
        lambda: LEGENDRE.sum((), C, np.empty((5, 2))),
        lambda: LEGENDRE.sum((X,) * 4, C, np.empty((5, 2))),
        lambda: LEGENDRE.sum((X,), C, np.empty((4, 2))),
        lambda: LEGENDRE.sum((X,), C, np.empty((5, 3))),
        lambda: LEGENDRE.sum((X, X), C, np.empty((5, 2))),
        lambda: LEGENDRE.sum((X, X), C, np.empty((5, 2)), (4,)),
        lambda: LEGENDRE.sum((X, X), C, np.empty((5, 2)), (-2, -2)),
        lambda: triangulate(LEGENDRE, [], X, X, None, np.zeros((1, 1))),
        lambda: triangulate(LEGENDRE, [1, 1], X, X, None, np.zeros((3, 3))),
        lambda: triangulate(LEGENDRE, [-1, 1], X, X, None, np.zeros((3, 3))),
        lambda: triangulate(LEGENDRE, [41], X, X, None, np.zeros((2, 2))),
        lambda: triangulate(LEGENDRE, [1], X, X, None, np.zeros((3, 3))),
        lambda: triangulate(LEGENDRE, [1], X, X, X[:4], np.zeros((2, 2))),
        lambda: back_substitute(np.ones((3, 3)), np.ones((2, 2))),
    ],
)
def test_arguments_that_do_not_match_are_refused(call):
    with pytest.raises(ValueError):  # noqa: PT011
        call()


def spline_table(knots, degree):
    return Constants(np.append(knots, np.zeros(4 * (degree + 1)))[:, None])


@given(seeds, row_counts, st.sampled_from([0, 1, 3, 15]), st.sampled_from([1, 2, 5, 70]))
def test_splines(isa, seed, n, degree, n_intervals):
    rng = np.random.default_rng(seed)
    knots, n_splines = np.sort(rng.normal(size=n_intervals + 2 * degree + 1)), n_intervals + degree
    x = rng.uniform(knots[degree], knots[-degree - 1], n)
    x[::3] = rng.choice(knots[degree : len(knots) - degree], len(x[::3]))
    instructions = [
        op("load", 0, slot=2),
        op("splines", 2, count=degree + 2, slot=3, table=spline_table(knots, degree)),
        op("scatter", 3, count=n_splines, output=0, numbers=(degree + 1, n_splines)),
    ]
    expected = BSpline(knots, np.eye(n_splines), degree)(x)
    assert_allclose(run(instructions, x), expected, rtol=1e-12)


def test_scatter_gives_zeros_for_a_number_out_of_range(isa):
    x = np.array([np.nan, -np.inf, -5, 1e300, 1])
    loads = [op("load", 0, slot=2), op("load", 1, slot=3)]
    result = run([*loads, op("scatter", 2, count=3, output=0, numbers=(1, 3))], x, np.ones(5))
    assert result.tolist() == [[0, 0, 0]] * 4 + [[0, 1, 0]]


@pytest.mark.parametrize(
    "instruction",
    [
        op("splines", 2, count=5, slot=3),
        op("splines", 2, count=5, slot=3, table=spline_table(np.arange(7.0), 3)),
        op("splines", 2, count=18, slot=3, table=spline_table(np.arange(99.0), 16)),
        op("splines", 2, count=5, output=0, table=spline_table(np.arange(9.0), 3)),
        op("scatter", 2, output=0, numbers=(1, 3)),
        op("scatter", 1, output=0, numbers=(1, 0)),
    ],
)
def test_spline_instructions_out_of_range_are_refused(instruction):
    with pytest.raises(ValueError, match="instruction 1 is out of range"):
        Program([op("load", 0, slot=2), instruction])
