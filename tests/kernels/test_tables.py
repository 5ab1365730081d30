from bisect import bisect_left, bisect_right
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kernels.harness import apply, op, row_counts, run, seeds, unaligned
from numpy.testing import assert_allclose, assert_array_equal

from orthofeat._kernels import Constants, Curve, Piecewise

LARGEST = np.finfo(np.float64).max
finite = st.floats(allow_nan=False, allow_infinity=False)
KNOTS = {
    "even": lambda rng, m: rng.uniform(-3, 5, m),
    "skewed": lambda rng, m: rng.lognormal(0, 8, m),
    "both tails": lambda rng, m: rng.standard_cauchy(m) ** 3,
    "tied": lambda rng, m: rng.poisson(2, m) * 1.0,
    "mostly zero": lambda rng, m: rng.exponential(size=m) * (rng.random(m) < 0.1),
    "clusters": lambda rng, m: rng.integers(3, size=m) * 1e6 + rng.normal(0, 1e-6, m),
    "adjacent floats": lambda rng, m: 1 + rng.integers(m, size=m) * 2.0**-52,
    "subnormal": lambda rng, m: rng.integers(-m, m, size=m) * 5e-324,
}


def exactly(knots, levels, x):
    """What Piecewise documents, in rational arithmetic."""
    if x <= knots[0] or x >= knots[-1]:
        return levels[0 if x <= knots[0] else -1]
    left, right = bisect_left(knots, x), bisect_right(knots, x)
    if left < right:
        return (levels[left] + levels[right - 1]) / 2
    x0, x1, y0, y1 = map(Fraction, (*knots[left - 1 : left + 1], *levels[left - 1 : left + 1]))
    return float(y0 + (Fraction(x) - x0) / (x1 - x0) * (y1 - y0))


def around(knots):
    with np.errstate(over="ignore", under="ignore"):
        neighbours = np.nextafter(knots, -np.inf), np.nextafter(knots, np.inf)
        return np.concatenate([knots, *neighbours, knots[1:] / 2 + knots[:-1] / 2])


def check_piecewise(knots, x):
    levels = np.linspace(0, 1, len(knots))
    x = np.append(x, [-np.inf, np.inf, -LARGEST, LARGEST, 0.0, -0.0])
    result = apply("map", Piecewise(knots, levels), x)
    points = knots.tolist(), levels.tolist()
    assert_allclose(result, [exactly(*points, value) for value in x.tolist()], rtol=0, atol=1e-15)
    assert_array_equal(apply("map", Piecewise(knots, levels, False), x), result)


@given(st.lists(finite, min_size=1, max_size=12), st.lists(finite, max_size=20), seeds)
def test_piecewise_on_any_floats(isa, values, x, seed):
    knots = np.sort(np.repeat(values, np.random.default_rng(seed).integers(1, 4, len(values))))
    check_piecewise(knots, np.append(around(knots), x))


@pytest.mark.parametrize("kind", KNOTS)
@pytest.mark.parametrize("m", [1, 2, 5, 6, 10, 33, 500])
def test_piecewise_finds_every_segment(isa, kind, m):
    knots = np.sort(KNOTS[kind](np.random.default_rng(m), m))
    check_piecewise(knots, around(knots))


def test_piecewise_spans_the_whole_range_of_floats(isa):
    ends, unit = np.array([-LARGEST, LARGEST]), np.array([0.0, 1.0])
    assert_array_equal(apply("map", Piecewise(ends, unit), [-LARGEST, 0, LARGEST]), [0, 0.5, 1])
    assert_array_equal(apply("map", Piecewise(unit, ends), [0, 0.5, 1]), [-LARGEST, 0, LARGEST])


@pytest.mark.parametrize("m", [1, 3, 100])
def test_piecewise_passes_nan_through(isa, m):
    x = np.array([np.nan, -1, -np.nan] * 7)
    result = apply("map", Piecewise(np.arange(m) ** 3.0, np.arange(m) + 5.0), x)
    assert_array_equal(result, [np.nan, 5, np.nan] * 7)


@pytest.mark.parametrize("view", [unaligned, lambda a: a[::-1].copy()[::-1], np.copy])
def test_piecewise_keeps_its_own_copy_of_any_array(isa, view):
    knots, levels = view(np.array([0.0, 1, 5])), view(np.array([0.0, 2, 4]))
    line = Piecewise(knots, levels)
    knots[:] = levels[:] = np.nan
    assert_array_equal(apply("map", line, [0.5, 3]), [1, 3])


@pytest.mark.parametrize(
    ("knots", "m", "message"),
    [
        ([], 0, "positive length"),
        ([0, 1], 3, "same"),
        ([0, 1, 2], 2, "same"),
        ([0, 2, 1], 3, "sorted"),
        ([0, np.nan, 1], 3, "finite"),
        ([np.nan], 1, "finite"),
        ([-np.inf, 0], 2, "finite"),
        ([0, np.inf], 2, "finite"),
        ([[0, 1]], 1, "dimensions"),
    ],
)
def test_piecewise_refuses_bad_knots(knots, m, message):
    with pytest.raises(ValueError, match=message):
        Piecewise(np.array(knots, float), np.zeros(m))


@pytest.mark.parametrize("dtype", ["f4", "i8", ">f8", "c16", "O"])
def test_tables_refuse_other_dtypes(dtype):
    with pytest.raises(ValueError, match=r"dtype|endian"):
        Piecewise(np.zeros(2, dtype), np.zeros(2))
    with pytest.raises(ValueError, match=r"dtype|endian"):
        Constants(np.zeros((2, 3), dtype))


def piece_starts(floor):
    first, last = np.array([floor, 0.5]).view(np.int64) >> 48
    return (np.arange(first, last + 1) << 48).view(np.float64)


@given(row_counts, st.sampled_from([0.4, 0.25, 1e-7, 2.0**-54]), seeds)
def test_curve_evaluates_the_right_piece(isa, n, floor, seed):
    rng = np.random.default_rng(seed)
    starts = piece_starts(floor)
    pieces = rng.normal(size=(2 * len(starts), 8))
    near = 2 ** -rng.uniform(1, 60, n)
    special = [0, 0.5, np.nextafter(0.5, 1), 1, floor, -3, 7, np.inf, -np.inf, np.nan]
    u = np.concatenate([np.where(rng.random(n) < 0.5, near, 1 - near), starts[:40], special])

    distance = np.maximum(np.minimum(u, 1 - u), floor)
    piece = np.searchsorted(starts, distance, "right") - 1
    coefficients = pieces[len(starts) + np.where(u > 0.5, ~piece, piece)]
    expected = np.polynomial.polynomial.polyval(distance - starts[piece], coefficients.T, False)
    result = apply("curve", Curve(Constants(pieces), floor), u)
    assert_allclose(result, expected, rtol=0, atol=2e-15)


@pytest.mark.parametrize("floor", [0, -1, 0.5, 1e-310, np.nan, np.inf])
def test_curve_refuses_a_bad_floor(floor):
    with pytest.raises(ValueError, match="floor must"):
        Curve(Constants(np.zeros((34, 8))), floor)


@pytest.mark.parametrize("shape", [(33, 8), (36, 8), (34, 7), (0, 8)])
def test_curve_refuses_pieces_of_the_wrong_shape(shape):
    Curve(Constants(np.zeros((34, 8))), 0.25)
    with pytest.raises(ValueError, match="do not match"):
        Curve(Constants(np.zeros(shape)), 0.25)


@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (3, 0), (2, 5)])
def test_constants_report_their_shape(shape):
    table = Constants(np.zeros(shape))
    assert (table.rows, table.columns) == shape


@pytest.mark.parametrize("view", [np.copy, unaligned])
def test_constants_are_copied(isa, view):
    values = view(np.array([[2.0, 1, 0]]))
    table = Constants(values)
    values[:] = 0
    instructions = [op("load", 0, slot=2), op("recur", 2, b=1, output=0, table=table)]
    assert_array_equal(run(instructions, np.array([3.0])), [[7]])


@pytest.mark.parametrize("values", [np.zeros(3), np.zeros((3, 3)).T, np.zeros((3, 6))[:, ::2]])
def test_constants_refuse_other_layouts(values):
    with pytest.raises(ValueError, match=r"dimensions|contiguous"):
        Constants(values)
