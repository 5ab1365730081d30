"""The family that ``family="auto"`` gives a column, and the features that follow from it."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
import real_tables
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.base import clone

import orthofeat as of
from orthofeat import OrthogonalFeatures


def assert_sound(x, degree):
    """The features are uncorrelated, bounded, not constant, and unmoved by float32."""
    features = OrthogonalFeatures(degree).fit(x[:, None])
    F = features.transform(x[:, None])
    assert F.shape[1] <= min(degree, len(np.unique(x)) - 1)
    if F.shape[1]:
        assert np.abs(np.corrcoef(F.T) - np.eye(F.shape[1])).max() < 0.3
        assert np.abs(F).max() < 1 + 1e-12
        assert np.ptp(F, axis=0).min() > 0.1
        rounded = features.transform(x.astype(np.float32).astype(np.float64)[:, None])
        assert np.sqrt(np.mean((rounded - F) ** 2, axis=0)).max() <= 0.02
    return features


def with_tie(share, level, n=20_000):
    """A continuous column, in which `share` of the rows, from this level on, have one value."""
    x = np.sort(np.random.default_rng(0).lognormal(size=n))
    first = int(level * (1 - share) * n)
    x[first : first + int(share * n)] = x[first]
    return np.random.default_rng(1).permutation(x)


@pytest.mark.parametrize("degree", [8, 20])
@pytest.mark.parametrize("name", ["ames", "elevators", "ridership", "adult", "diamonds"])
def test_real_columns_give_sound_features(name, degree, data_dir):
    X = real_tables.load(real_tables.SOURCES[name]).X.select_dtypes(["number", "bool"])
    for _, column in X.items():
        assert_sound(column.dropna().to_numpy(float), degree)


@given(
    st.lists(
        st.tuples(st.floats(-3.3, -0.1), st.floats(0, 1) | st.sampled_from([0, 1])), max_size=4
    ),
    st.sampled_from([None, 1, 2, 3]),
    st.sampled_from([2000, 30_000]),
    st.sampled_from([8, 20]),
)
def test_any_ties_give_sound_features(ties, decimals, n, degree):
    x = np.sort(np.random.default_rng(n).lognormal(size=n))
    for log_share, level in ties:
        count = int(10**log_share * n)
        first = int(level * (n - count - 1))
        x[first : first + count + 1] = x[first]
    assert_sound(x if decimals is None else x.round(decimals), degree)


@pytest.mark.parametrize("n", [1, 2, 9, 500, 70_000])
def test_a_column_without_ties_gets_legendres_features(n, rng):
    X = np.column_stack([rng.lognormal(size=n), 1 + np.arange(n) * 2.0**-52])
    features = OrthogonalFeatures(20).fit(X)
    assert features.families_ == ["legendre"] * 2
    expected = OrthogonalFeatures(20, family="legendre").fit_transform(X)
    assert_array_equal(features.transform(X), expected)


@pytest.mark.parametrize(
    ("share", "level", "degree", "family"),
    [
        (0.009, 0, 8, "empirical"),
        (0.009, 1, 8, "empirical"),
        (0.009, 0.5, 8, "legendre"),
        (0.009, 0, 2, "legendre"),
        (0.2, 0.5, 1, "empirical"),
    ],
)
@pytest.mark.parametrize("unit", [1, 1e-200, -3e200])
def test_the_choice_follows_the_tie_and_the_degree(share, level, degree, family, unit):
    x = unit * with_tie(share, level)
    assert OrthogonalFeatures(degree).fit(x[:, None]).families_ == [family]


@pytest.mark.parametrize("normalize", [False, True])
def test_a_tied_column_gets_polynomials_of_its_mid_ranks(normalize, rng):
    x = rng.poisson(4, 3000)
    t = 2 * (stats.rankdata(x) - 0.5) / len(x) - 1
    Q, R = np.linalg.qr(np.polynomial.legendre.legvander(t, 6))
    Q = (Q * np.sign(R.diagonal()))[:, 1:]
    expected = Q / (Q.std(axis=0) if normalize else np.abs(Q).max(axis=0))
    F = OrthogonalFeatures(6, normalize=normalize).fit_transform(x[:, None])
    assert_allclose(F, expected, atol=1e-10)


def test_the_degree_is_capped_by_the_distinct_values(rng):
    X = pd.DataFrame(
        {
            "rare flag": np.arange(50_000) == 7,
            "rating": rng.integers(5, size=50_000),
            "constant": 0.1,
            "empty": np.nan,
            "text": rng.choice(["a", "b"], 50_000),
            "angle": rng.uniform(0, 360, 50_000),
        }
    )
    features = OrthogonalFeatures(period={"angle": 360}).fit(X)
    assert features.families_ == ["empirical"] * 3 + [None] * 3
    is_polynomial = features.kinds_ == "polynomial"
    assert (features.degrees_[is_polynomial] > 0).sum(axis=0).tolist() == [1, 4, 0, 8, 0, 0]


@pytest.mark.parametrize("mapping", ["minmax", None, stats.uniform()])
def test_another_mapping_keeps_legendres_features(mapping, rng):
    X = rng.integers(30, size=(500, 1)) / 29
    expected = OrthogonalFeatures(family="legendre", mapping=mapping).fit_transform(X)
    assert_array_equal(OrthogonalFeatures(mapping=mapping).fit_transform(X), expected)


def test_a_degree_above_the_empirical_limit_keeps_legendres_features():
    X = np.column_stack([with_tie(0.3, 0, 4000), np.arange(4000) % 3])
    features = OrthogonalFeatures(2001).fit(X)
    assert (features.families_, features.n_output_features_) == (["legendre", "empirical"], 2003)


@pytest.mark.parametrize("family", ["auto", "empirical"])
@pytest.mark.parametrize("n_values", [12, 3000])
def test_ties_that_rounding_errors_split_are_ties(family, n_values, rng):
    steps = rng.integers(n_values, size=20_000) * (rng.random(20_000) < 0.5) + 3
    clean, start = steps / 10, rng.integers(1000, size=20_000) / 10
    expected = OrthogonalFeatures(family=family).fit_transform(clean[:, None])
    halved = np.where(rng.random(20_000) < 0.5, clean, clean.astype(np.float32))
    for x in ((start + clean) - start, halved):
        F = OrthogonalFeatures(family=family).fit_transform(x[:, None])
        if n_values == 12:  # a column of over 1,000 distinct values may get other knots
            assert_allclose(F, expected, atol=1e-5)
        assert_sound(x, 8)


def test_a_constant_with_rounding_errors_is_constant(rng):
    total = rng.dirichlet(np.ones(7), 3000).sum(axis=1, keepdims=True)
    assert len(np.unique(total)) > 2
    assert OrthogonalFeatures().fit(total).n_output_features_ == 0


@pytest.mark.parametrize(
    "values",
    [
        1e15 + np.arange(5),
        1e9 + np.arange(5) / 8,
        [0, *(1.7e9 + np.arange(40) / 8)],
        [0, 2**30, 2**30 + 1],
        [0, 1.7e9 + 0.5, 1.7e9 + 60.5, 1.7e9 + 120.5],
    ],
)
def test_close_values_that_really_differ_stay_apart(values):
    x = np.repeat(values, 50)[:, None]
    assert OrthogonalFeatures(100).fit(x).n_output_features_ == len(values) - 1


def test_rounding_a_cap_does_not_reach_its_nearest_neighbour(rng):
    x = np.minimum(rng.exponential(20, 20_000), 20.3)
    x[0] = 20.3 - 1e-6
    assert_sound(x, 8)


@pytest.fixture(scope="module")
def borderline():
    """Columns whose ties run from harmless to harmful."""
    X = np.column_stack([with_tie(share, 0, 6000) for share in np.linspace(0.001, 0.008, 15)])
    assert set(OrthogonalFeatures().fit(X).families_) == {"legendre", "empirical"}
    return X


def test_the_choice_is_the_same_wherever_the_rows_are(borderline):
    expected = OrthogonalFeatures().fit(borderline)
    batches = pa.table(pd.DataFrame(borderline).add_prefix("x")).to_batches(700)
    for source in (da.from_array(borderline, (900, -1)), ds.dataset(batches)):
        features = OrthogonalFeatures().fit(source)
        assert features.families_ == expected.families_
        names = getattr(features, "feature_names_in_", None)
        X = borderline if names is None else pd.DataFrame(borderline, columns=names)
        assert_allclose(features.transform(X), expected.transform(borderline), atol=1e-9)


@pytest.mark.parametrize("n", [40, 6000])
def test_whole_weights_choose_as_repeated_rows_do(borderline, n, rng):
    X, weights = borderline[:n], rng.integers(4, size=n)
    weighted = OrthogonalFeatures().fit(X, sample_weight=weights)
    repeated = OrthogonalFeatures().fit(X.repeat(weights, axis=0))
    assert weighted.families_ == repeated.families_
    assert_allclose(weighted.transform(X), repeated.transform(X), atol=1e-9)


def test_the_weights_of_a_subsample_make_no_ties(rng):
    X, weights = rng.normal(size=(5000, 1)), rng.integers(1, 4, 5000)
    features = OrthogonalFeatures(subsample=300, random_state=0)
    assert features.fit(X, sample_weight=weights).families_ == ["legendre"]


def test_a_row_that_is_heavy_by_a_fraction_or_a_divisor_is_no_tie(rng):
    X = pd.DataFrame({"x": rng.lognormal(size=99), "z": rng.lognormal(size=99)})
    X = X.assign(count=rng.poisson(2, 99), label=rng.choice([*"abc"], 99))
    features = OrthogonalFeatures(divisor={"z": "exp"}, interactions=[of.Tensor(["x", "label"], 2)])
    for weights in (None, rng.lognormal(size=99) / 1000):
        assert features.fit(X, None, weights).families_ == ["legendre"] * 2 + ["empirical"] * 2


def test_interactions_multiply_the_chosen_polynomials(rng):
    X = pd.DataFrame(
        {"flag": rng.random(900) < 0.2, "x": rng.normal(size=900), "c": rng.choice([*"abc"], 900)}
    )
    features = OrthogonalFeatures(3, interactions=[of.TotalDegree(4)]).set_output(
        transform="pandas"
    )
    F = features.fit_transform(X)
    assert features.families_ == ["empirical", "legendre", "empirical"]
    assert features.degrees_.max(axis=0).tolist() == [1, 3, 2]
    assert_allclose(F["P1(flag) P3(x)"], F["P1(flag)"] * F["P3(x)"])


@pytest.mark.parametrize("degrees", [[2, 30], [2, 2001]])
def test_the_best_of_a_list_of_degrees_has_its_own_families(degrees, rng):
    X = np.column_stack([with_tie(0.009, 0, 2500), with_tie(0.15, 1, 2500)[::-1]])
    y = stats.rankdata(X, axis=0).sum(axis=1) / 1000 + rng.normal(size=2500)
    model = of.OrthogonalRegressor(OrthogonalFeatures(), degree=degrees, alpha=0.1).fit(X, y)
    alone = of.OrthogonalRegressor(OrthogonalFeatures(2), alpha=0.1).fit(X, y)
    assert model.degree_ == 2
    assert model.features_.families_ == ["legendre", "empirical"]
    assert len(model.cv_results_["params"]) == 2
    assert_allclose(model.predict(X), alone.predict(X), atol=1e-9)
    assert_array_equal(clone(model.features_).fit_transform(X), model.features_.transform(X))


def test_a_dict_leaves_other_columns_to_auto_also_after_pickling(rng):
    X = rng.integers(3, size=(99, 2))
    features = pickle.loads(pickle.dumps(OrthogonalFeatures(family={0: "legendre"})))
    assert features.fit(X).families_ == ["legendre", "empirical"]
