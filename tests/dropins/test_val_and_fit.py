import inspect
from decimal import Decimal
from functools import cache

import mpmath
import numpy as np
import pandas as pd
import pytest
from allocations import peak_memory
from hypothesis import given
from hypothesis import strategies as st
from numpy import polynomial
from numpy.testing import assert_allclose, assert_array_equal
from parity_of_series import assert_same, outcome
from swap_upstream import MODULES

import orthofeat as of
from orthofeat._basis import least_squares

prefixes = pytest.mark.parametrize("prefix", MODULES)


def pair(prefix, suffix):
    home = of.polynomial.polynomial if prefix == "poly" else of
    return getattr(home, prefix + suffix), getattr(
        getattr(polynomial, MODULES[prefix]), prefix + suffix
    )


@prefixes
@pytest.mark.parametrize("suffix", ["val", "fit"])
def test_signatures(prefix, suffix):
    ours, theirs = (
        [(p.name, p.default) for p in inspect.signature(f).parameters.values()]
        for f in pair(prefix, suffix)
    )
    assert ours == theirs


LAYOUTS = [
    lambda x: x,
    lambda x: x[::-2],
    lambda x: x.reshape(6, 10),
    lambda x: x.reshape(6, 10).T,
    lambda x: x.reshape(3, 4, 5).transpose(1, 2, 0)[:, ::2],
    lambda x: x.astype(x.dtype.newbyteorder()),
    lambda x: x.tolist(),
    lambda x: x[:0],
]


@prefixes
@given(
    seed=st.integers(0, 999),
    layout=st.sampled_from(LAYOUTS),
    dtypes=st.tuples(st.sampled_from("dfi"), st.sampled_from("dfi")),
    shape=st.sampled_from([(), (1,), (2,), (3,), (9,), (6, 1), (5, 2, 3)]),
)
def test_val_keeps_values_dtype_and_layout(prefix, seed, layout, dtypes, shape):
    rng = np.random.default_rng(seed)
    x, c = (
        layout(rng.uniform(-2, 2, 60).astype(dtypes[0])),
        (3 * rng.normal(size=shape)).astype(dtypes[1]),
    )
    for tensor in (True, False) if len(shape) < 2 else (True,):
        ours, theirs = (function(x, c, tensor) for function in pair(prefix, "val"))
        assert_same(ours, theirs, 1e-5 if "f" in dtypes else 1e-13)
        assert (ours.flags.c_contiguous, ours.flags.f_contiguous) == (
            theirs.flags.c_contiguous,
            theirs.flags.f_contiguous,
        )


@prefixes
def test_val_at_high_degree(prefix, rng):
    x, c = rng.uniform(-1, 1, 200_000), rng.normal(size=101)
    assert_same(*(function(x, c) for function in pair(prefix, "val")), 1e-12)


@prefixes
@pytest.mark.parametrize(
    ("x", "c", "tensor"),
    [
        (0.5, [1, 2, 3], True),
        (np.array(0.5), [[1, 2], [3, 4]], True),
        (np.array([0.5, 2]), [[1, 2], [3, 4]], False),
        (np.array([1j, 2]), [1, 2, 3], True),
        (np.array([0.5, 2]), [1j, 2], True),
        (np.array([Decimal(2)]), np.array([1, 2], object), True),
        (np.ma.masked_equal([1.0, 2.0], 2), [1, 2, 3], True),
        (polynomial.Polynomial([0, 2]), [1, 2, 3], True),
        (np.array([np.nan, np.inf, 0.5]), [4.0], True),
        (np.array([np.nan, -np.inf, 1e200, 0.5]), [1, 2, 3, 4], True),
        (np.array([1e30, 0.5], "f"), np.ones(4, "f"), True),
        (np.array([0.5]), [1, np.inf, np.nan], True),
        (np.array([0.5]), [], True),
        (np.array([True]), np.ones(1, "f"), True),
    ],
)
def test_val_of_unusual_input_is_numpys(prefix, x, c, tensor):
    (ours, our_warnings), (theirs, their_warnings) = (
        outcome(f, x, c, tensor) for f in pair(prefix, "val")
    )
    assert (type(ours), our_warnings) == (type(theirs), their_warnings)
    if isinstance(theirs, np.ndarray) and theirs.dtype.kind == "f":
        assert_same(ours, theirs, 1e-6)
    else:
        assert_array_equal(ours, theirs)


@prefixes
@pytest.mark.parametrize("n_points", [1, 15, 16, 5000])
@pytest.mark.parametrize(
    "arrange",
    [
        lambda c: c.reshape(6, -1),
        lambda c: c.reshape(-1, 6).T,
        lambda c: c.reshape(6, 20, -1),
        lambda c: c.reshape(-1, 20, 6).T,
        lambda c: c.reshape(20, 6, -1).swapaxes(0, 1),
    ],
)
def test_val_of_many_series(prefix, n_points, arrange, rng):
    x, c = rng.uniform(-1, 1, n_points), arrange(rng.normal(size=600 if n_points > 99 else 120_000))
    x[1::7] = c[2, 3] = np.nan
    ours, theirs = (function(x, c) for function in pair(prefix, "val"))
    assert_same(ours, theirs, 1e-13)
    assert n_points == 1 or ours.strides == theirs.strides


@prefixes
@pytest.mark.parametrize("x", [0.3, -2, np.float64(1), 10**400, 1e200, np.nan, np.float32(1), True])
@pytest.mark.parametrize("c", [[2], [1, 2, 3], np.ones(3, "f"), [1, np.inf], np.ones(200) / 1e99])
def test_val_of_a_scalar(prefix, x, c):
    (ours, our_warnings), (theirs, their_warnings) = (outcome(f, x, c) for f in pair(prefix, "val"))
    assert (type(ours), our_warnings) == (type(theirs), their_warnings)
    assert ours == theirs or np.isclose(ours, theirs, rtol=1e-13, atol=0, equal_nan=True)


@prefixes
@pytest.mark.parametrize("dtype", ["float64", "float32", "int64", "Float64", "bool"])
@pytest.mark.parametrize("degree", [0, 2, 12])
def test_val_of_a_pandas_series(prefix, dtype, degree, rng):
    x = pd.Series(rng.uniform(-1.2, 1.2, 50), list(range(99, 49, -1)), name="x").astype(dtype)
    x.attrs["unit"] = "m"
    ours, theirs = (f(x, np.linspace(1, 2, degree + 1)) for f in pair(prefix, "val"))
    tolerance = 1e-5 if dtype == "float32" else 1e-13
    pd.testing.assert_series_equal(ours, theirs, atol=tolerance * abs(theirs).max())
    assert ours.attrs == theirs.attrs


@pytest.mark.parametrize("prefix", ["leg", "cheb"])
def test_val_is_accurate_at_a_very_high_degree(isa, prefix, rng):
    x, c = np.array([-1, -0.99999, -0.3, 0.7, 0.9999999, 1]), rng.normal(size=3001)
    with mpmath.workdps(40):
        exact = []
        for point in map(mpmath.mpf, x):
            before, value, total = 1, point, c[0] + c[1] * point
            for k in range(1, 3000):
                a = mpmath.mpf(2 * k + 1) / (k + 1) if prefix == "leg" else 2
                before, value = value, a * point * value - (a - 1) * before
                total += c[k + 1] * value
            exact.append(float(total))
    ours, theirs = (abs(function(x, c) - exact).max() for function in pair(prefix, "val"))
    assert ours < 10 * theirs


@pytest.fixture(params=["kernel", "kernel in blocks", "moments", "LAPACK", "LAPACK in blocks", "Q"])
def blocks(request, monkeypatch):
    """Send small problems along each of the routes of larger ones."""
    settings = {"_BLOCK_VALUES": 1 << 17 if request.param in ("kernel", "LAPACK") else 64}
    if "LAPACK" in request.param:
        settings["_WIDEST_IN_KERNEL"] = 0
    settings["_LEAST_MOMENT_DEGREE"] = 4 if request.param == "moments" else 999
    settings["_MANY_FITS"] = 1 if request.param == "Q" else 999
    for name, value in settings.items():
        monkeypatch.setattr(least_squares, name, value)
    monkeypatch.setattr("orthofeat._dropins.fit.FEWEST_ENTRIES_IF_FULL", 0)


@prefixes
@given(
    seed=st.integers(0, 999),
    deg=st.sampled_from([0, 1, 5, [4, 0, 2], [5], np.uint8(3)]),
    tail=st.sampled_from([(), (1,), (3,), (12,)]),
    weighted=st.booleans(),
    dtype=st.sampled_from("df"),
)
def test_fit_and_its_diagnostics(blocks, prefix, seed, deg, tail, weighted, dtype):
    rng = np.random.default_rng(seed)
    x = rng.uniform(*{"lag": (0, 12), "herm": (-2, 2), "herme": (-3, 3)}.get(prefix, (-1, 1)), 700)
    y, w = (
        rng.normal(size=(700, *tail)) + 1,
        rng.integers(-2, 3, 700).astype(dtype) if weighted else None,
    )
    (ours, our_notes), (theirs, their_notes) = (
        function(x.astype(dtype), y.astype(dtype), deg, full=True, w=w)
        for function in pair(prefix, "fit")
    )
    tolerance = 1e-11 if dtype == "d" else 1e-3
    assert_same(ours, theirs, tolerance)
    alone = pair(prefix, "fit")[0](x.astype(dtype), y.astype(dtype), deg, w=w)
    assert_same(alone, theirs, tolerance)
    for mine, other in zip(our_notes, their_notes, strict=True):
        assert_same(np.asarray(mine), np.asarray(other), tolerance)


@prefixes
@pytest.mark.parametrize(
    "change",
    [
        {"deg": -1},
        {"deg": 2.0},
        {"deg": []},
        {"deg": [[1]]},
        {"deg": [1, 1, 2]},
        {"deg": 9, "x": np.arange(400) % 3 / 3},
        {"x": np.zeros(400)},
        {"x": [0.1, 0.2], "y": [1, 2], "deg": 4},
        {"rcond": 0.9},
        {"rcond": -1},
        {"x": [], "y": []},
        {"x": np.ones((400, 1))},
        {"y": np.ones(3)},
        {"y": np.ones(400) * 1j},
        {"y": np.r_[np.nan, np.ones(399)]},
        {"x": np.arange(400) > 99, "y": np.arange(400), "deg": 1},
        {"w": np.ones(3)},
        {"w": np.zeros(400)},
    ],
    ids=lambda change: " ".join(change),
)
def test_fit_of_unusual_input_is_numpys(blocks, prefix, change):
    x = np.linspace(-1, 1, 400)
    arguments = {"x": x, "y": np.exp(x), "deg": 4, **change}
    (ours, our_warnings), (theirs, their_warnings) = (
        outcome(f, **arguments) for f in pair(prefix, "fit")
    )
    assert our_warnings == their_warnings
    if isinstance(theirs, tuple):
        assert ours == theirs
    else:
        assert_same(ours, theirs, 1e-9)


@cache
def solved_exactly(prefix, low, degree, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(low, 1, 300)
    y = np.sin(5 * x) + 1e-6 * rng.normal(size=300)
    term = mpmath.legendre if prefix == "leg" else lambda k, v: mpmath.mpf(v) ** k
    with mpmath.workdps(60):
        V = mpmath.matrix([[term(k, v) for k in range(degree + 1)] for v in x])
        exact = mpmath.lu_solve(V.T * V, V.T * mpmath.matrix(y))
    return x, y, np.array(exact.tolist(), float)[:, 0]


@pytest.mark.parametrize(
    ("prefix", "low", "degree"), [("leg", -1, 12), ("leg", 0, 11), ("poly", 0, 12)]
)
def test_fit_is_as_accurate_as_numpys(blocks, prefix, low, degree):
    """Over several samples, since NumPy's own error varies twentyfold from one to the next."""
    problems = [solved_exactly(prefix, low, degree, seed) for seed in range(5)]
    ours, theirs = (
        max(np.abs(function(x, y, degree) - exact).max() for x, y, exact in problems)
        for function in pair(prefix, "fit")
    )
    assert ours < 5 * theirs


@pytest.mark.parametrize("high", [1, 0.9], ids=["by moments", "by QR"])
def test_fit_never_stores_the_matrix(monkeypatch, rng, high):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")  # each thread holds a block
    x = rng.uniform(-1, high, 300_000)
    y = np.sin(30 * x)
    assert peak_memory(of.legfit, x, y, 60, rcond=1e-16, full=True) < 61 * x.nbytes / 4
    coef = of.legfit(x, y, 60, rcond=1e-16, full=True)[0]
    assert_allclose(of.legval(x, coef), y, atol=1e-9)


@prefixes
def test_a_tiny_fit(prefix):
    assert_same(*(fit([0, 1, 3], [2, 1, 5], 1) for fit in pair(prefix, "fit")), 1e-14)


def test_fit_with_weights_that_fade_to_nothing(blocks):
    x = np.linspace(-1, 1, 3000)
    options = {"x": x, "y": np.exp(x), "deg": 3, "w": np.exp(-700 * x**2)}
    assert_same(*(fit(**options) for fit in pair("poly", "fit")), 1e-10)


@pytest.mark.parametrize(
    ("size", "weight"), [(1e-300, 1e-7), (1e-160, 1e-90), (1e-150, 1e-85), (1e150, 1e100)]
)
def test_fit_in_extreme_units(blocks, rng, size, weight):
    x = rng.uniform(-1, 1, 2000)
    scaled = of.legfit(x, size * np.sin(3 * x), 6, w=np.full(2000, weight))
    assert_allclose(scaled / size, polynomial.legendre.legfit(x, np.sin(3 * x), 6), atol=1e-12)


def test_residuals_in_tiny_units(blocks):
    x = np.linspace(-1, 1, 3000)
    ours, theirs = (fit(x, 1e-150 * np.exp(x), 2, full=True)[1][0] for fit in pair("poly", "fit"))
    assert_allclose(ours, theirs, rtol=1e-9)


def test_a_term_survives_the_underflow_of_its_power():
    x, c = np.array([1e-200, 0, 1e-140]), np.diag([0, 0, 1e300])
    assert_allclose(of.polynomial.polynomial.polyval(x, c)[2], [1e-100, 0, 1e20])
    assert_allclose(of.polynomial.polynomial.polyval2d(x, np.ones(3), c), [1e-100, 0, 1e20])
