import inspect
import pickle
from fractions import Fraction
from functools import partial

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from parity import assert_same, assert_same_error, generators, layouts, recorded, sizes
from swap_upstream import FUNCTIONS

import orthofeat
from orthofeat import legvander, legvander2d

VANDERS = {name: module for name, module in FUNCTIONS.items() if "vander" in name}
ONE_D = [name for name in VANDERS if name.endswith("vander")]


def both(name, *points, deg):
    """Calls of ours and NumPy's. One set of points, or one degree, serves every variable."""
    if name not in ONE_D:
        n = int(name[-2])
        points = points * n if len(points) == 1 else points
        deg = deg if isinstance(deg, tuple) else (deg,) * n
    original = getattr(getattr(np.polynomial, VANDERS[name]), name)
    return partial(getattr(orthofeat, name), *points, deg), partial(original, *points, deg)


def assert_close(ours, theirs):
    """Within the documented tolerance, which is relative to the largest entry of a row."""
    scale = np.abs(theirs).max(axis=-1, keepdims=True)
    tolerance = 1e-5 if theirs.dtype == np.float32 else 1e-12
    assert_same(ours, theirs, atol=tolerance * scale.max())
    assert_allclose(ours / scale, theirs / scale, rtol=0, atol=tolerance)


@given(
    name=st.sampled_from(sorted(VANDERS)),
    rng=generators,
    n=sizes,
    trailing=st.sampled_from([(), (1,), (3,), (2, 5)]),
    dtype=st.sampled_from("dfibB?"),
    layout=layouts,
)
def test_matches_numpy(isa, name, rng, n, trailing, dtype, layout):
    count = 1 if name in ONE_D else int(name[-2])
    values = rng.uniform(0 if dtype == "B" else -2, 2, (count, n, *trailing)).astype(dtype)
    deg = rng.integers(20) if count == 1 else tuple(rng.integers(5, size=count))
    ours, theirs = both(name, *map(layout, values), deg=deg)
    assert_close(ours(), theirs())


@pytest.mark.parametrize("name", VANDERS)
@pytest.mark.parametrize("x", [0.5, 2, True, np.float32(0.5), [0.5], [[1, 2], [0, -1]], range(3)])
def test_scalars_and_lists(name, x):
    ours, theirs = both(name, x, deg=3)
    assert_close(ours(), theirs())


@pytest.mark.parametrize("name", ONE_D)
def test_degree_100(isa, name):
    ours, theirs = both(name, np.linspace(-1, 1, 2001), deg=100)
    assert_close(ours(), theirs())


def test_legendre_at_degree_10_000(isa):
    x = np.append(np.linspace(-1, 1, 21), [1 - 1e-9, 1e-5 - 1])
    result = legvander(x, 10_000)
    assert_allclose(result, np.polynomial.legendre.legvander(x, 10_000), rtol=0, atol=1e-8)
    assert (result[20] == 1).all()


@pytest.mark.parametrize(("degree", "atol"), [(7, 1e-15), (100, 1e-13), (1000, 1e-12)])
def test_legendre_against_mpmath(isa, degree, atol):
    x = [-0.999, -0.3, 0.1, 0.7, 0.9999]
    with mpmath.workdps(40):
        exact = [float(mpmath.legendre(degree, point)) for point in x]
    assert_allclose(legvander(x, degree)[:, -1], exact, rtol=0, atol=atol)


@pytest.mark.parametrize("name", VANDERS)
def test_rows_do_not_depend_on_their_batch(name):
    x = np.random.default_rng(0).uniform(-1, 1, 30_001)
    whole, part = (both(name, points, deg=3)[0]() for points in (x, x[14_999:15_010]))
    assert_array_equal(whole[14_999:15_010], part)


@pytest.mark.parametrize("name", VANDERS)
@pytest.mark.parametrize("dtype", [complex, np.complex64, np.float16, np.longdouble, object])
def test_other_dtypes_go_to_numpy(name, dtype):
    x = np.array([Fraction(1, 3), 0.5] if dtype is object else [0.3, 0.5], dtype)
    ours, theirs = both(name, x, deg=2)
    assert_same(ours(), theirs())


def test_variables_of_different_dtypes_are_promoted():
    for y in np.array([1, 2]), np.array([1, 2], np.int8), [0.1, 0.2]:
        ours, theirs = both("legvander2d", np.float32([0.1, 0.2]), y, deg=(2, 3))
        assert_close(ours(), theirs())


@pytest.mark.parametrize("name", VANDERS)
@pytest.mark.parametrize("shape", [(0,), (0, 3), (2, 0)])
def test_empty_input(name, shape):
    width = 3 if name in ONE_D else 3 ** int(name[-2])
    assert both(name, np.empty(shape), deg=2)[0]().shape == (*shape, width)


@pytest.mark.parametrize("name", VANDERS)
@pytest.mark.parametrize("deg", [0, 1, 4])
@pytest.mark.parametrize(
    "odd", [np.nan, np.inf, -np.inf, 1e200, -1e200, np.float32(1e20), np.float32("inf")]
)
def test_nan_infinity_and_overflow(name, deg, odd):
    x = np.array([0.5, odd, -0.25], np.asarray(odd).dtype)
    (ours, our_warnings), (theirs, their_warnings) = map(recorded, both(name, x, deg=deg))
    assert_same(ours, theirs, rtol=1e-5 if x.dtype == np.float32 else 1e-12)
    assert our_warnings == their_warnings


@pytest.mark.parametrize("n", [1, 100_000])
def test_overflow_obeys_errstate(isa, n):
    x = np.append(np.zeros(n - 1), 1e200)
    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        legvander(x, 8)
    with np.errstate(all="ignore"):
        assert recorded(lambda: legvander(x, 8))[1] == set()


@pytest.mark.parametrize("name", ["legvander", "polyvander", "chebvander2d", "lagvander3d"])
@pytest.mark.parametrize(
    ("x", "deg"),
    [([1], 2.5), ([1], -1), ([1], "2"), ([1], None), ([None], 2), ([[1], [1, 2]], 2)],
)
def test_bad_input_fails_as_in_numpy(name, x, deg):
    assert_same_error(*both(name, x, deg=deg))


def test_whole_floats_and_text_are_type_errors():
    with pytest.raises(TypeError, match="integer"):
        legvander([1], 2.0)
    with pytest.raises(TypeError, match="text"):
        legvander(["a"], 2)


def test_several_variables_neither_broadcast_nor_guess_degrees():
    assert_same_error(*both("legvander2d", [1, 2], [1], deg=(1, 1)))
    assert_same_error(*both("legvander2d", [1, 2], 1, deg=(1, 1)))
    assert_same_error(*both("legvander2d", [1], [1], deg=(1, 1, 1)))
    assert_same_error(*both("legvander3d", [1], [1], [1], deg=(1, 1)))


def test_numpy_integer_degrees_do_not_wrap():
    assert legvander([0.5], np.uint8(255)).shape == (1, 256)
    assert legvander2d([0.5], [0.5], np.int8([127, 127])).shape == (1, 128**2)


def test_impossible_sizes_are_refused():
    with pytest.raises(ValueError, match="above the limit"):
        legvander([0.5], 2**63)
    with pytest.raises(MemoryError, match="Lower the degree"):
        orthofeat.legvander3d([0.5], [0.5], [0.5], [10**6] * 3)


@pytest.mark.parametrize("name", ["legvander", "hermvander2d", "polyvander3d"])
@pytest.mark.parametrize("dtype", "dfD")
@pytest.mark.parametrize(
    "make",
    [np.empty_like, partial(np.copy, order="C"), partial(np.copy, order="F"), np.flip],
    ids=["same", "C", "F", "flipped"],
)
def test_out(name, dtype, make):
    call = both(name, np.linspace(-1, 1, 57).astype(dtype).reshape(19, 3), deg=2)[0]
    expected = call()
    out = make(expected.copy("K"))
    out[...] = 7
    assert call(out=out) is out
    assert_array_equal(out, expected)


@pytest.mark.parametrize("name", ["legvander", "legvander2d"])
def test_bad_out_is_refused_and_left_alone(name):
    width = 2 if name in ONE_D else 4
    memory = np.full((5, width), 0.5)
    repeating = np.lib.stride_tricks.as_strided(np.full(width, 0.5), (5, width), (0, 8))
    for out, error, message in [
        (memory.tolist(), TypeError, "NumPy array"),
        (memory[1:].copy(), ValueError, "shape"),
        (memory.astype("f"), ValueError, "dtype"),
        (np.broadcast_to(memory.copy(), memory.shape), ValueError, "read-only"),
        (repeating, ValueError, "overlap each other"),
        (memory, ValueError, "overlaps the input"),
    ]:
        with pytest.raises(error, match=message):
            both(name, memory[:, 0], deg=1)[0](out=out)
        assert_array_equal(out, 0.5)


@pytest.mark.parametrize("name", VANDERS)
def test_signature_and_pickle(name):
    ours, theirs = (call.func for call in both(name, 0, deg=0))
    assert [*inspect.signature(ours).parameters] == [*inspect.signature(theirs).parameters, "out"]
    assert pickle.loads(pickle.dumps(ours)) is ours
