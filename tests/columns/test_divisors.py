import numpy as np
import pandas as pd
import pytest
from features.reference import column, largest_cosine, names
from numpy.polynomial.legendre import legvander
from numpy.testing import assert_allclose
from scipy import stats

from orthofeat import OrthogonalFeatures

DIVISORS = [("linear", lambda x: 1 + x), ("exp", np.exp), (np.cosh, np.cosh)]


@pytest.mark.parametrize(("divisor", "u"), DIVISORS)
def test_polynomials_of_the_weighted_cdf_over_u(isa, lognormal, divisor, u):
    train, x = np.sort(lognormal[:20_000, 0]), np.linspace(0.2, 30, 50)
    features = OrthogonalFeatures(4, divisor=divisor).fit(train[:, None])
    polynomials = features.transform(x[:, None]) * u(x)[:, None]
    assert_allclose(polynomials, legvander(polynomials[:, 1], 4), atol=1e-12)
    mass = np.cumsum(u(train) ** -2.0)
    # Knots are a thousandth apart in probability.
    assert_allclose((polynomials[:, 1] + 1) / 2, np.interp(x, train, mass / mass[-1]), atol=1e-3)


@pytest.mark.parametrize("divisor", ["linear", "exp"])
@pytest.mark.parametrize(
    ("options", "bound"),
    [
        ({}, 0.01),
        ({"family": "chebyshev"}, 0.01),
        ({"family": "empirical"}, 1e-10),
        ({"mapping": stats.lognorm(1)}, 0.02),
    ],
)
def test_orthogonal_on_the_data(lognormal, divisor, options, bound):
    F = OrthogonalFeatures(10, divisor=divisor, **options).fit_transform(lognormal)
    assert largest_cosine(F) <= bound


def test_decay_gaps_and_names():
    features = OrthogonalFeatures(1, divisor={0: "linear", 1: "exp"}).fit([[0, 0], [5, 5]])
    assert names(features) == ["P0(x0)/(1+x0)", "P1(x0)/(1+x0)", "P0(x1)/exp(x1)", "P1(x1)/exp(x1)"]
    F = features.transform([[999, 1e6], [np.nan, np.nan]])
    assert_allclose(F, [[1e-3, 1e-3, 0, 0], [0, 0, 0, 0]])


@pytest.mark.parametrize(
    ("divisor", "message"),
    [
        ("linear", "'linear' must be positive on column 'visits', but is -2 at -3"),
        (np.sqrt, "sqrt must be positive on column 'visits', but is nan at -3"),
        (np.square, "square must be positive on column 'visits', but is 0 at 0"),
        (lambda x: x[:1], "a value for each value of column 'visits'"),
        ("log", "Unknown divisor 'log'"),
    ],
)
def test_errors_name_the_divisor_and_the_column(divisor, message):
    with pytest.raises(ValueError, match=message):
        OrthogonalFeatures(divisor=divisor).fit(pd.DataFrame({"visits": [-3, 0, 2]}))


@pytest.mark.parametrize("start", [-500, 500])
def test_a_divisor_beyond_float64(start):
    with pytest.raises(ValueError, match=r"'x0'.*Shift or rescale"):
        OrthogonalFeatures(divisor="exp").fit(column(start, start + 1))


def test_a_callable_may_work_in_place():
    def one_plus(x):
        x += 1
        return x

    x = column(1, 2, 5)
    expected = OrthogonalFeatures(2, divisor="linear").fit_transform(x)
    assert_allclose(OrthogonalFeatures(2, divisor=one_plus).fit_transform(x), expected)
    assert x[0] == 1
