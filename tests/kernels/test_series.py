"""The steps that treat many terms as one function, and the spreading of pairs."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kernels.harness import Guarded, op, row_counts, run, seeds, unaligned
from numpy.polynomial import polynomial
from numpy.testing import assert_allclose

from orthofeat import Jacobi
from orthofeat._basis.families import recurrence
from orthofeat._basis.series import _kaiser_bessel, window_table
from orthofeat._kernels import WINDOW_TAPS, WINDOW_WIDTH, Constants, Program, spread


@given(seeds, row_counts)
def test_angle_is_the_arccosine(isa, seed, n):
    rng = np.random.default_rng(seed)
    near_ends = rng.choice([-1, 1], n) * (1 - 10 ** rng.uniform(-17, 0, n))
    x = np.concatenate([rng.uniform(-1, 1, n), near_ends, [-7, -1, -0.5, -0.0, 0.5, 1, np.inf]])
    ours = run([op("load", 0, slot=2), op("angle", 2, output=0, numbers=(3.0,))], x)
    assert_allclose(ours[:, 0], 3 * np.arccos(x.clip(-1, 1)), rtol=7e-16)


@given(seeds, row_counts, st.sampled_from([1, 2, 3, 4, 33, 70]))
def test_a_series_is_summed_like_its_features(isa, seed, n, degree):
    rng = np.random.default_rng(seed)
    table = Constants(recurrence(Jacobi(0.5, -0.3), degree + 5))
    series = [
        op("load", 0, slot=2),
        op("load", 1, slot=3),
        op("recur", 2, b=3, count=degree, output=0, table=table),
    ]
    continued = [*series, op("recur", 2, count=5, output=degree, table=table, offset=degree)]
    X = rng.uniform(-1, 1, (n, 2))
    for instructions in (series, continued):
        F = run(instructions, X)
        weights, out = rng.normal(size=(1, F.shape[1])), np.empty((n, 1))
        Program(instructions).dot((X,), weights, out)
        assert_allclose(out, F @ weights.T, atol=1e-12)


@given(seeds, row_counts, st.sampled_from([2, 6, 12]), st.sampled_from([0, 0.5]))
def test_pieces_and_their_transpose(isa, seed, n, terms, lead):
    rng = np.random.default_rng(seed)
    program = Program(
        [
            op("load", 0, slot=2),
            op("load", 1, slot=3, output=0),
            op("pieces", 2, b=3, count=7, output=1, numbers=(terms, lead)),
        ]
    )
    X = np.column_stack([rng.uniform(-2, 9, n), rng.normal(size=n)])
    X[:3, 0] = [np.nan, -np.inf, np.inf][: min(n, 3)]
    position = np.nan_to_num(X[:, 0]).clip(0, 6)
    piece = (position + lead).astype(int)
    F = np.zeros((n, 7, terms))
    F[np.arange(n), piece] = polynomial.polyvander(position - piece, terms - 1) * X[:, 1:]
    F = np.column_stack([X[:, 1], F.reshape(n, 7 * terms)])

    weights, values = rng.normal(size=(2, F.shape[1])), rng.normal(size=(n, 2))
    out, sums = np.empty((n, 2)), Guarded(weights.shape)
    sums.array[:] = 0
    program.dot((X,), weights, out)
    program.project((X,), values, sums.array)
    assert_allclose(out, F @ weights.T, atol=1e-12)
    assert_allclose(sums.result(), values.T @ F, atol=1e-11)
    with pytest.raises(ValueError, match="cannot be stored"):
        program.store((X,), np.empty_like(F))


@pytest.mark.parametrize(
    "change",
    [
        {"numbers": (3, 0)},
        {"numbers": (2, 1)},
        {"numbers": ()},
        {"b": -1},
        {"output": -1},
        {"slot": 3},
    ],
)
def test_pieces_that_could_leave_their_table_are_refused(change):
    with pytest.raises(ValueError, match="out of range"):
        Program([op("pieces", 1, **{"b": 1, "count": 4, "output": 0, "numbers": (2, 0), **change})])


def taps(positions, n_nodes, has_window):
    """A row of each position's taps on all nodes, from the definitions."""
    limit = n_nodes - (WINDOW_WIDTH if has_window else 2)
    distance = positions.clip(0, limit)[:, None] - np.arange(n_nodes)
    if not has_window:
        return np.nan_to_num(np.maximum(1 - abs(distance), 0))
    inside = (distance >= 1 - WINDOW_TAPS) & (distance < 1)
    return np.where(inside, _kaiser_bessel(np.where(inside, distance + WINDOW_TAPS / 2 - 1, 0)), 0)


@given(
    seeds,
    st.sampled_from([0, 1, 2, 127, 129, 1000, 33_000]),
    st.sampled_from([(False, False), (False, True), (True, True)]),
    st.booleans(),
)
def test_spreading_sums_the_products_of_taps(isa, seed, n, windows, weighted):
    rng = np.random.default_rng(seed)
    lengths, windows = [21, 37, 16], [*windows, True]
    positions = np.where(rng.random((3, n)) < 0.1, np.nan, rng.uniform(-2, 40, (3, n)))
    positions[:, ::5] = positions[:, ::5].round()
    weights = rng.integers(0, 3, n) / 2 if weighted else None
    first, *others = [
        (p, window_table() if w else None) for p, w in zip(positions, windows, strict=True)
    ]
    grids = [Guarded((lengths[0], length)) for length in lengths[1:]]
    for grid in grids:
        grid.array[:] = 0
    spread(
        first,
        weights,
        tuple((*other, grid.array) for other, grid in zip(others, grids, strict=True)),
    )
    left, *rights = map(taps, positions, lengths, windows)
    for grid, right in zip(grids, rights, strict=True):
        expected = (left.T * (1 if weights is None else weights)) @ right
        assert_allclose(grid.result(), expected, rtol=1e-12, atol=3e-14 * n)


X, GRID = np.zeros(3), np.zeros((16, 16))


@pytest.mark.parametrize(
    "arguments",
    [
        ((X, None), None, ()),
        ((X, None), X[:2], ((X, None, GRID),)),
        ((X, None), None, ((X[:2], None, GRID),)),
        ((X, None), None, ((X, None, GRID[:1]),)),
        ((X, None), None, ((X, None, None),)),
        ((X, None), None, ((X, window_table(), np.zeros((16, 15))),)),
        ((X, None), None, ((X, Constants(GRID), GRID),)),
        ((X, None), None, ((X, None, GRID), (X, None, GRID[:8]))),
        ((X, window_table()), None, ((X, None, GRID),)),
        ((unaligned(X), None), None, ((X, None, GRID),)),
        ((X, None), None, ((X, None, GRID),) * 9),
    ],
)
def test_spreading_refuses_what_would_go_out_of_bounds(arguments):
    with pytest.raises((ValueError, TypeError)):
        spread(*arguments)
