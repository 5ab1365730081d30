"""The answer of SciPy's nnls is used only if it is an optimum."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize

from orthofeat import OrthogonalFeatures, OrthogonalRegressor
from orthofeat._glm import cone

pytestmark = pytest.mark.filterwarnings("error")


def falling_and_rising(seed, degree=3):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(200, 1))
    y = X[:, 0] ** 2 + 0.1 * rng.normal(size=200)
    features = OrthogonalFeatures(degree, family="empirical")
    return OrthogonalRegressor(features, monotonic_cst=[1], alpha=1e-3).fit(X, y), X, y


@given(st.integers(0, 500), st.integers(2, 12))
def test_a_monotone_ridge_is_a_projection(seed, degree):
    """At the optimum on a cone, rescaling the weights gains nothing."""
    model, X, y = falling_and_rising(seed, degree)
    F = model.features_.transform(X)
    gradient = (model.predict(X) - y) @ F + 1e-3 * model.coef_
    assert abs(gradient @ model.coef_) < 1e-6 * (y @ y)
    assert np.diff(model.predict(np.sort(X, axis=0))).min() > -1e-9


def test_the_fit_that_scipy_1_15_gets_wrong():
    model, X, y = falling_and_rising(430)
    assert np.mean((model.predict(X) - y) ** 2) == pytest.approx(2.826, abs=0.001)


@pytest.mark.parametrize("spoil", [np.zeros_like, lambda x: 1.1 * x, lambda x: x * np.nan])
def test_a_wrong_answer_is_replaced(spoil, monkeypatch):
    expected, nnls = falling_and_rising(1)[0].coef_, optimize.nnls
    monkeypatch.setattr(cone.optimize, "nnls", lambda *a, **k: (spoil(nnls(*a, **k)[0]), 0))
    assert_allclose(falling_and_rising(1)[0].coef_, expected, atol=1e-6)
