import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from orthofeat import Gegenbauer, GeneralizedLaguerre, Jacobi, orthovander
from orthofeat._basis.curves import TAIL_PROBABILITY
from orthofeat._basis.families import inverse_cdf, recurrence, resolve_family
from orthofeat._core.program import ProgramBuilder


def beta(alpha, beta):
    return stats.beta(beta + 1, alpha + 1, loc=-1, scale=2)


# A family, its name and parameters in scipy.special, and its weight as a distribution.
FAMILIES = [
    ("legendre", "legendre", (), beta(0, 0)),
    ("chebyshev", "chebyt", (), beta(-0.5, -0.5)),
    ("chebyshev_u", "chebyu", (), beta(0.5, 0.5)),
    ("hermite", "hermite", (), stats.norm(scale=0.5**0.5)),
    ("hermite_e", "hermitenorm", (), stats.norm()),
    ("laguerre", "laguerre", (), stats.expon()),
    *[
        (Jacobi(a, b), "jacobi", (a, b), beta(a, b))
        for a, b in [(0, 0), (0.5, -0.5), (-0.5, -0.5), (-0.25, -0.75), (2, 3.5), (-0.9, 7)]
    ],
    *[(Gegenbauer(a), "gegenbauer", (a,), beta(a - 0.5, a - 0.5)) for a in (-0.3, 0.5, 4.0)],
    *[(GeneralizedLaguerre(a), "genlaguerre", (a,), stats.gamma(a + 1)) for a in (-0.7, 2.5)],
]
each_family = pytest.mark.parametrize(
    ("family", "name", "parameters", "weight"), FAMILIES, ids=[str(row[0]) for row in FAMILIES]
)


def inverse_cdf_at(family, u):
    builder = ProgramBuilder()
    x = builder.load(0, to=builder.slots())
    builder.apply(inverse_cdf(resolve_family(family)), x, output=0)
    out = np.empty(len(u))
    builder.build().store((np.asarray(u, dtype=float),), out)
    return out


@each_family
def test_values_match_scipy(isa, family, name, parameters, weight):
    x = weight.ppf(np.linspace(0.001, 0.999, 67))
    expected = getattr(special, f"eval_{name}")(np.arange(31), *parameters, x[:, None])
    scale = np.abs(expected).max(axis=0)
    assert_allclose(orthovander(x, 30, family) / scale, expected / scale, rtol=0, atol=1e-12)


@each_family
def test_normalized_is_orthonormal(isa, family, name, parameters, weight):
    with np.errstate(all="ignore"):  # SciPy divides by zero where alpha + beta is -1
        nodes, weights = getattr(special, f"roots_{name}")(41, *parameters)
    V = orthovander(nodes, 40, family, normalize=True)
    assert_allclose(V.T * (weights / weights.sum()) @ V, np.eye(41), rtol=0, atol=1e-10)


@each_family
def test_normalizing_keeps_signs(family, name, parameters, weight):
    x = weight.ppf([0.123])
    assert (orthovander(x, 12, family, normalize=True) * orthovander(x, 12, family) > 0).all()


@each_family
def test_inverse_cdf_matches_scipy(isa, family, name, parameters, weight):
    v = np.append(np.geomspace(1e-7, 0.5, 300), np.linspace(0.01, 0.5, 100))
    v = 1 - (1 - v)  # so that 1 - v is exact
    assert_allclose(inverse_cdf_at(family, v), weight.ppf(v), rtol=1e-11, atol=1e-11)
    assert_allclose(inverse_cdf_at(family, 1 - v), weight.isf(v), rtol=1e-11, atol=1e-11)


@each_family
def test_inverse_cdf_has_finite_ends(isa, family, name, parameters, weight):
    ends = inverse_cdf_at(family, [0, 1, np.nan])
    if weight.support() == (-1, 1):
        assert_array_equal(ends, [-1, 1, np.nan])
    else:
        expected = [weight.ppf(TAIL_PROBABILITY), weight.isf(TAIL_PROBABILITY), np.nan]
        assert_allclose(ends, expected, rtol=1e-11)


@pytest.mark.parametrize("normalize", [False, True])
def test_smoothness_scales_by_a_power_of_the_degree(normalize):
    x, family = 0.3, Jacobi(1, 2)
    values = [0.0, 1.0]
    for a, b, c in recurrence(family, 9, normalize, smoothness=3):
        values.append((a * x + b) * values[-1] - c * values[-2])
    plain = orthovander(x, 9, family, normalize=normalize)[0, 1:]
    assert_allclose(values[2:], plain * np.arange(1, 10) ** -1.5, rtol=1e-12)


@pytest.mark.parametrize(
    ("kind", "parameters", "error", "message"),
    [
        (Jacobi, (-1, 0), ValueError, "alpha must be finite and greater than -1"),
        (Jacobi, (0, -1.5), ValueError, "beta must be finite and greater than -1"),
        (Jacobi, (np.nan, 0), ValueError, "alpha"),
        (Jacobi, (0, np.inf), ValueError, "beta"),
        (Jacobi, ("1", 0), TypeError, "real number"),
        (Gegenbauer, (-0.5,), ValueError, "greater than -0.5"),
        (Gegenbauer, (0,), ValueError, "chebyshev"),
        (Gegenbauer, (1j,), TypeError, "real number"),
        (GeneralizedLaguerre, (-1,), ValueError, "greater than -1"),
    ],
)
def test_parameters_out_of_range(kind, parameters, error, message):
    with pytest.raises(error, match=message):
        kind(*parameters)


def test_families_are_values():
    family = Jacobi(np.int8(100), np.float32(0.5))
    assert repr(family) == "Jacobi(alpha=100.0, beta=0.5)"
    assert {family, pickle.loads(pickle.dumps(family)), Jacobi(100, 0.5)} == {family}
    assert Gegenbauer(1) != GeneralizedLaguerre(1)
