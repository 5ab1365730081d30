"""mapping="smooth", and the curves of empirical polynomials between a column's few values."""

import dask.array as da
import numpy as np
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from skl2onnx import to_onnx

from orthofeat import Jacobi, OrthogonalFeatures

pytestmark = pytest.mark.filterwarnings("error")
FAMILIES = ["auto", "chebyshev", "hermite_e", "laguerre", Jacobi(1, 2), "empirical"]
SHAPES = [
    *(stats.norm(1e9), stats.uniform(), stats.laplace(), stats.cauchy(), stats.expon()),
    *(stats.lognorm(1), stats.lognorm(3), stats.gamma(0.3), stats.beta(5, 0.5), stats.pareto(0.7)),
]


def smooth(degree=1, **options):
    return OrthogonalFeatures(degree, mapping="smooth", **options)


@pytest.mark.parametrize("shape", SHAPES, ids=lambda shape: f"{shape.dist.name}{shape.args}")
def test_it_is_near_the_cdf_and_leaves_the_features_nearly_uncorrelated(shape, rng):
    X = shape.rvs((20_000, 1), random_state=rng)
    F = smooth(10).fit_transform(X)
    assert np.abs(F[:, :1] - (2 * shape.cdf(X) - 1)).max() < 0.05
    assert np.abs(np.corrcoef(F.T) - np.eye(10)).max() < 0.15


def test_its_slope_is_the_density_and_is_continuous(rng):
    grid = np.linspace(-1.5, 1.5, 20_001)[:, None]
    slopes = smooth().fit(rng.normal(size=(50_000, 1))).derivative(grid, 0)
    assert_allclose(slopes, 2 * stats.norm.pdf(grid), rtol=0.1)
    assert np.abs(np.diff(slopes, axis=0)).max() < 1e-3


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=30),
    st.sampled_from(["legendre", "empirical"]),
)
def test_it_increases_on_any_column(values, family):
    X = np.sort(values)[:, None]
    F = smooth(family=family).fit_transform(X)
    assert np.isfinite(F).all()
    assert np.diff(F, axis=0).min(initial=0) > -1e-12
    assert F.size == 0 or family == "empirical" or np.abs(F).max() <= 1 + 1e-12


def test_it_does_not_jump_at_ties(rng):
    X = rng.poisson(2, (5000, 1)) / 10
    features = smooth(8).fit(X)
    assert_allclose(features.transform(X + 1e-9), features.transform(X), atol=1e-5)


@pytest.mark.parametrize("family", FAMILIES, ids=str)
def test_weights_dask_and_onnx_give_the_same_features(family, rng):
    X, counts = rng.lognormal(size=(1500, 2)), rng.integers(4, size=1500)
    expected = smooth(4, family=family).fit(X.repeat(counts, axis=0)).transform(X)
    features = smooth(4, family=family).fit(da.from_array(X, (400, 2)), sample_weight=counts)
    assert_allclose(features.transform(X), expected, rtol=1e-7, atol=1e-7)
    session = onnxruntime.InferenceSession(to_onnx(features, X).SerializeToString())
    assert_allclose(session.run(None, {"X": X})[0], expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("mapping", ["smooth", "minmax"])
def test_empirical_polynomials_curve_between_few_levels(mapping):
    levels, grid = np.linspace(-1, 1, 5)[:, None], np.linspace(-1, 1, 201)[:, None]
    features = OrthogonalFeatures(4, family="empirical", mapping=mapping).fit(levels)
    F = features.transform(levels)
    assert_allclose(F.T @ F / 5, np.eye(4), atol=1e-12)
    assert_allclose(features.transform(grid) @ F.T @ levels**2 / 5 + 0.5, grid**2, atol=0.01)


def test_those_curves_stay_small_between_uneven_values():
    X = np.r_[np.linspace(0, 1, 15), 1000][:, None]
    features = OrthogonalFeatures(10, family="empirical", mapping="minmax").fit(X)
    largest = np.abs(features.transform(X)).max()
    assert np.abs(features.transform(np.linspace(0, 1000, 999)[:, None])).max() <= largest + 1
