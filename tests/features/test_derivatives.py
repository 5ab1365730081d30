"""`derivative`, against NumPy's `legder`, mpmath and differences of `transform`."""

import dask.array as da
import mpmath
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.polynomial import legendre
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.exceptions import NotFittedError
from versions import needs_batches

from orthofeat import Gegenbauer, GeneralizedLaguerre, Jacobi, OrthogonalFeatures, Tensor

pytestmark = pytest.mark.filterwarnings("error")
FAMILIES = [
    ("legendre", mpmath.legendre),
    ("chebyshev", mpmath.chebyt),
    ("hermite", mpmath.hermite),
    ("hermite_e", lambda k, x: mpmath.hermite(k, x / mpmath.sqrt(2)) / mpmath.sqrt(2) ** k),
    ("laguerre", lambda k, x: mpmath.laguerre(k, 0, x)),
    (Jacobi(1.5, -0.5), lambda k, x: mpmath.jacobi(k, 1.5, -0.5, x)),
    (Gegenbauer(2.5), lambda k, x: mpmath.gegenbauer(k, 2.5, x)),
    (GeneralizedLaguerre(3), lambda k, x: mpmath.laguerre(k, 3, x)),
]
MAPPINGS = [
    "quantile",
    "smooth",
    "minmax",
    None,
    "best_fit",
    stats.gamma(3),
    stats.invgauss(0.4, scale=7),
]


def assert_matches_differences(features, X, column, step=1e-7):
    """Compare with central differences, in the rows where no knot lies within the step."""
    if isinstance(X, pd.DataFrame):
        moved = [X.assign(**{column: X[column] + k * step}) for k in (-1, 0, 1)]
        step = step.total_seconds() if isinstance(step, pd.Timedelta) else step
    else:
        moved = [X + k * step * (np.arange(X.shape[1]) == column) for k in (-1, 0, 1)]
    left, right = np.diff([features.transform(each) for each in moved], axis=0) / step
    scale = np.abs(left).max(axis=0) + 1e-6 * np.abs(left).max()
    is_smooth = (np.abs(left - right) < 1e-4 * scale).all(axis=1)
    assert is_smooth.mean() > 0.9
    found = features.derivative(X, column)[is_smooth]
    assert_allclose(found / scale, (left + right)[is_smooth] / 2 / scale, atol=1e-4)


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("degree", [1, 2, 40, 1000])
def test_legendre_agrees_with_legder(degree):
    x = np.linspace(-1, 1, 101)
    found = OrthogonalFeatures(degree, mapping=None).fit(x[:, None]).derivative(x[:, None], 0)
    expected = legendre.legval(x, legendre.legder(np.eye(degree + 1)[:, 1:])).T
    assert_allclose(found, expected, rtol=1e-9, atol=1e-9 * degree)


@pytest.mark.parametrize(("family", "exact"), FAMILIES, ids=lambda each: str(each)[:20])
def test_each_family_agrees_with_mpmath(family, exact):
    X = np.array([[-0.9], [0.13], [0.8]])
    found = OrthogonalFeatures(30, family=family, mapping=None).fit(X).derivative(X, 0)
    for k in 1, 2, 3, 7, 30:
        with mpmath.workdps(40):
            expected = [float(mpmath.diff(lambda t, k=k: exact(k, t), x)) for x in X[:, 0].tolist()]
        assert_allclose(found[:, k - 1], expected, rtol=1e-10)


def test_a_known_distribution_agrees_with_mpmath():
    X = np.array([[0.05], [1], [2.7], [30]])
    found = OrthogonalFeatures(6, mapping=stats.lognorm(1)).fit(X).derivative(X, 0)[:, -1]

    def feature(x):
        return mpmath.legendre(6, 2 * mpmath.ncdf(mpmath.log(x)) - 1)

    assert_allclose(found, [float(mpmath.diff(feature, x)) for x in X[:, 0].tolist()], rtol=1e-8)


@pytest.mark.filterwarnings("ignore:The distribution in the mapping")
@pytest.mark.parametrize("divisor", [None, "linear", "exp", np.cosh, lambda x: 1 + abs(x) ** 1.5])
@pytest.mark.parametrize("mapping", MAPPINGS, ids=lambda each: str(each)[:10])
@pytest.mark.parametrize(
    "family", ["legendre", "chebyshev", "hermite_e", Jacobi(1, 2), "empirical"], ids=str
)
def test_every_family_mapping_and_divisor(family, mapping, divisor, rng):
    if mapping == "minmax" and family == "hermite_e":
        mapping = "quantile"
    X = rng.gamma(3, size=(400, 2))
    features = OrthogonalFeatures(
        4, family=family, mapping={0: mapping}, divisor=divisor, interactions=Tensor([0, 1], 2)
    )
    assert_matches_differences(features.fit(X[:200]), X[200:], 0)


@given(
    st.fixed_dictionaries({
        "family": st.sampled_from(["auto", "laguerre", "empirical"]),
        "normalize": st.booleans(),
        "include_bias": st.booleans(),
        "include_linear": st.booleans(),
        "smoothness": st.sampled_from([0, 1.5]),
        "penalty": st.sampled_from([1, 3, {"a": None}]),
        "extrapolation": st.sampled_from(["constant", "linear"]),
        "divisor": st.sampled_from([None, {"a": "exp"}]),
        "period": st.sampled_from([None, {"b": 1.7}]),
    }),
    st.sampled_from("ab"),
)  # fmt: skip
def test_any_mix_of_options(options, column):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(500, 2)), columns=list("ab")).assign(
        c=rng.choice(list("xyz"), 500)
    )
    X.loc[::9, "a"] = np.nan
    scores = {"a": ([-2, 0, 1], [0, 1, 3]), "b": ([-1, 2], [1, -1])}
    derived = {"sum": {"a": scores["a"]} if options["period"] else scores}
    tensors = [Tensor(["a", "b", "c"], 2), Tensor(["a", "sum"], 2)]
    features = OrthogonalFeatures(3, interactions=tensors, derived=derived, **options)
    assert_matches_differences(features.fit(X[:100]), X[100:], column)


def test_a_date_is_differentiated_by_the_second_through_its_cycles(rng):
    times = pd.to_datetime(rng.integers(1.5e9, 1.7e9, 6000), unit="s", utc=True)
    X = pd.DataFrame({"t": times.tz_convert("Europe/Paris")})
    cycles = {"t": ["day", "week", "month", "year"]}
    features = OrthogonalFeatures(
        2, period=cycles, interactions=Tensor(["t", ("t", "day")], 1), n_quantiles=50
    )
    assert_matches_differences(features.fit(X[:2000]), X[2000:], "t", pd.Timedelta(1, "s"))


@pytest.mark.parametrize("family", ["legendre", "empirical"])
def test_the_slope_at_a_knot_is_to_its_right_but_at_the_last_to_its_left(family):
    X = np.array([[0.0], [1], [1], [1], [3], [7]])
    features = OrthogonalFeatures(1, family=family).fit(X)
    points = np.array([[-1, 0, np.nextafter(1, 0), 1, 3, 7, np.nextafter(7, 8), np.nan]]).T
    inside = features.transform(np.array([[0.25, 0.5, 1.5, 2, 4, 5]]).T)[:, 0]
    first, second, third = np.diff(inside)[::2] / [0.25, 0.5, 1]
    assert_allclose(
        features.derivative(points, 0)[:, 0], [0, first, first, second, third, third, 0, 0]
    )


def test_the_result_has_the_shape_and_type_of_transform(rng):
    X = pd.DataFrame(rng.normal(size=(300, 2)), columns=list("ab")).assign(c=list("xyz") * 100)
    options = {"divisor": {"b": "exp"}, "interactions": Tensor(["b", "c"], 2)}
    expected = OrthogonalFeatures(3, **options).fit(X).derivative(X, "b")
    frames = (
        OrthogonalFeatures(3, dtype=np.float32, **options).set_output(transform="pandas").fit(X)
    )
    pd.testing.assert_frame_equal(0 * frames.derivative(X, -2), 0 * frames.transform(X))
    assert_allclose(frames.derivative(X, 1), expected, rtol=1e-4, atol=1e-4)
    features = OrthogonalFeatures(3, sparse_output=True, **options).fit(X)
    found = features.derivative(X, "b")
    assert type(found) is type(features.transform(X))
    assert_allclose(found.toarray(), expected, atol=1e-12)
    assert features.select([0]).derivative(X, "b").nnz == 0


def test_dask_input_gives_a_lazy_result(rng):
    X = rng.normal(size=(300, 2))
    features = OrthogonalFeatures().fit(X)
    found = features.derivative(da.from_array(X, (100, 2)), 1)
    assert_array_equal(found.compute(scheduler="synchronous"), features.derivative(X, 1))


@needs_batches
def test_a_stream_gives_a_lazy_result(rng):
    X = pl.DataFrame(rng.normal(size=(300, 2)), ["a", "b"])
    features = OrthogonalFeatures().fit(X)
    assert_array_equal(features.derivative(X.lazy(), "b").collect(), features.derivative(X, "b"))


def test_a_categorical_or_unknown_column_is_refused():
    X = pd.DataFrame({"a": [1.0, 2, 4], "c": list("xyz"), "flat": 1.0, "empty": np.nan})
    with pytest.raises(NotFittedError):
        OrthogonalFeatures().derivative(X, "a")
    features = OrthogonalFeatures(2, family="legendre").fit(X)
    for column, message in ("c", "'c' is categorical"), ("b", "'b'"), (4, "4"), (None, "None"):
        with pytest.raises((ValueError, TypeError), match=message):
            features.derivative(X, column)
    assert not features.derivative(X, "flat").any()
    assert not features.derivative(X, "empty").any()


@pytest.mark.parametrize("x", [-2e-16, 0, 1e-9, 1e-6, 0.3])
@pytest.mark.parametrize(
    ("divisor", "slope"),
    [(lambda x: np.logaddexp(0, x), special.expit), (lambda x: 2 + abs(x + 1), np.ones_like)],
)
def test_a_divisor_that_is_not_analytic_near_zero(divisor, slope, x):
    features = OrthogonalFeatures(1, mapping=None, divisor=divisor).fit([[-1], [1]])
    x = np.array([[x]], float)
    expected = 1 / divisor(x) - x * slope(x) / divisor(x) ** 2
    assert_allclose(features.derivative(x, 0)[:, -1:], expected, rtol=1e-7)
    assert_allclose(features.derivative(x, 0)[:, :1], -slope(x) / divisor(x) ** 2, rtol=1e-7)


def test_the_slope_below_a_huge_outlier():
    features = OrthogonalFeatures(1).fit(np.r_[np.linspace(0, 1, 99), 1e12][:, None])
    assert_allclose(features.derivative([[0.995]], 0), 2 * 98 / 99)
