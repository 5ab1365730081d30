import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from parity import assert_same, generators, layouts, sizes

import orthofeat
from orthofeat import Gegenbauer, GeneralizedLaguerre, Jacobi, orthovander

SAME_AS = {
    "legendre": orthofeat.legvander,
    "chebyshev": orthofeat.chebvander,
    "hermite": orthofeat.hermvander,
    "hermite_e": orthofeat.hermevander,
    "laguerre": orthofeat.lagvander,
}


@given(
    family=st.sampled_from(sorted(SAME_AS)),
    rng=generators,
    n=sizes,
    deg=st.integers(0, 20),
    dtype=st.sampled_from("dfi"),
    layout=layouts,
)
def test_named_families_equal_their_drop_ins(isa, family, rng, n, deg, dtype, layout):
    x = rng.uniform(-3, 3, (n, 2)).astype(dtype)
    x = layout(x)
    assert_same(orthovander(x, deg, family), SAME_AS[family](x.copy(), deg))


@pytest.mark.parametrize(
    ("family", "exact"),
    [
        ("chebyshev", mpmath.chebyt),
        ("chebyshev_u", mpmath.chebyu),
        ("hermite", mpmath.hermite),
        ("hermite_e", lambda n, x: mpmath.hermite(n, x / mpmath.sqrt(2)) / mpmath.sqrt(2) ** n),
        ("laguerre", lambda n, x: mpmath.laguerre(n, 0, x)),
        (Jacobi(0.25, -0.25), lambda n, x: mpmath.jacobi(n, 0.25, -0.25, x)),
        (Jacobi(-0.25, -0.75), lambda n, x: mpmath.jacobi(n, -0.25, -0.75, x)),
        (Jacobi(3, 1.5), lambda n, x: mpmath.jacobi(n, 3, 1.5, x)),
        (Gegenbauer(1e-9), lambda n, x: mpmath.gegenbauer(n, 1e-9, x)),
        (Gegenbauer(2.5), lambda n, x: mpmath.gegenbauer(n, 2.5, x)),
        (GeneralizedLaguerre(1.5), lambda n, x: mpmath.laguerre(n, 1.5, x)),
    ],
)
def test_against_mpmath(family, exact):
    x, degrees = [-0.93, -0.2, 0.41, 0.87], [1, 2, 3, 20, 100]
    with mpmath.workdps(50):
        expected = np.array([[exact(n, mpmath.mpf(point)) for n in degrees] for point in x], float)
    scale = np.abs(expected).max(axis=0)
    result = orthovander(x, 100, family)[:, degrees]
    assert_allclose(result / scale, expected / scale, rtol=0, atol=1e-12)


def test_normalized_hermite_stays_finite_at_degree_1000(isa):
    x = np.linspace(-5, 5, 11)
    result = orthovander(x, 1000, "hermite", normalize=True)
    with mpmath.workdps(40):
        norm = mpmath.sqrt(2**1000 * mpmath.factorial(1000))
        exact = [float(mpmath.hermite(1000, point) / norm) for point in x]
    assert np.isfinite(result).all()
    assert_allclose(result[:, -1], exact, rtol=1e-10)
    assert np.isfinite(orthovander(x.astype("f"), 1000, "hermite_e", normalize=True)).all()


@pytest.mark.parametrize("dtype", [complex, np.longdouble, np.float16, object])
def test_dtypes_without_a_kernel(dtype):
    x = np.array([[-0.5, 0.25]])
    result = orthovander(x.astype(dtype), 4, Jacobi(1, 2), normalize=True)
    assert result.dtype == dtype
    expected = orthovander(x, 4, Jacobi(1, 2), normalize=True)
    atol = 5e-3 if dtype is np.float16 else 1e-14
    assert_allclose(result.astype(complex), expected, rtol=0, atol=atol)


def test_overflow_gives_infinity_then_nan_and_warns(isa):
    with pytest.warns(RuntimeWarning):
        result = orthovander([1e200, 0.5, np.nan], 4, "chebyshev_u")
    assert_array_equal(result[0], [1, 2e200, np.inf, np.inf, np.nan])
    assert_array_equal(result[1:], [[1, 1, 0, -1, -1], [np.nan] * 5])


def test_out():
    out = np.empty((2, 4))
    assert orthovander([0, 1], 3, "chebyshev_u", out=out) is out
    assert_array_equal(out, [[1, 0, -1, 0], [1, 2, 3, 4]])
    with pytest.raises(ValueError, match="shape"):
        orthovander([0, 1], 2, out=out)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (([0], 2, "jacobi"), ValueError, "Unknown family 'jacobi'"),
        (([0], 2, Jacobi), ValueError, "Unknown family"),
        (([0], 2, ["legendre"]), ValueError, "Unknown family"),
        (([0], -1), ValueError, "non-negative"),
        (([0], 2.0), TypeError, "integer"),
        ((["a"], 2), TypeError, "numbers"),
    ],
)
def test_bad_input(arguments, error, message):
    with pytest.raises(error, match=message):
        orthovander(*arguments)
