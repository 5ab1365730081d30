"""Gram matrices from moments, and products through pieces, against the stored features."""

import copy

import dask.array as da
import mpmath
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from model_data import logistic_reference
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.base import clone
from sklearn.linear_model import Ridge
from threadpoolctl import threadpool_limits

from orthofeat import (
    Gegenbauer,
    Jacobi,
    OrthogonalClassifier,
    OrthogonalFeatures,
    OrthogonalRegressor,
    Tensor,
)
from orthofeat._features import matrix, moments
from orthofeat._features.transformer import plan_of

FAMILIES = [
    "legendre",
    "chebyshev",
    "chebyshev_u",
    Jacobi(1, 2),
    Jacobi(-0.5, 0.3),
    Gegenbauer(2),
    "empirical",
]


@pytest.fixture
def spread_pairs(monkeypatch):
    """Moments are free, so every column that can use them does. Counts the pairs, of a
    column with itself too.
    """
    monkeypatch.setattr(moments, "_DENSE_COST", 1e9)
    counts, spread = [], moments.spread
    monkeypatch.setattr(moments, "spread", lambda *a: counts.append(len(a[2])) or spread(*a))
    own = moments._own_block
    monkeypatch.setattr(moments, "_own_block", lambda *a: counts.append(1) or own(*a))
    return counts


def table(rng, n, spread=1.0):
    return pd.DataFrame(
        {
            "smooth": spread * rng.lognormal(size=n),
            "tied": (spread * rng.normal(size=n)).round(),
            "gaps": np.where(rng.random(n) < 0.2, np.nan, spread * rng.normal(size=n)),
            "zeros": rng.exponential(size=n) * (rng.random(n) < 0.2),
            "kind": rng.choice([None, *"abcdefghijklmnopqrstuvwxyz"[: int(12 * spread)]], n),
        }
    )


def assert_close(ours, expected, tolerance):
    assert_allclose(ours, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def check_operator(features, X, rng):
    F, operator = features.transform(X), features.operator(X)
    weights = rng.random(len(F)).round(1)
    assert_close(operator.gram(), F.T @ F, 1e-12)
    gram = operator.gram(weights)
    assert_close(gram, (F.T * weights) @ F, 1e-12)
    assert_array_equal(gram, gram.T)
    for count in (1, 3):
        coef, values = rng.normal(size=(F.shape[1], count)), rng.normal(size=(len(F), count))
        assert_close(operator @ coef, F @ coef, 1e-11)
        assert_close(operator.T @ values, F.T @ values, 1e-11)


@pytest.mark.parametrize("family", FAMILIES, ids=str)
@pytest.mark.parametrize("degree", [5, 90])
def test_every_family_with_ties_gaps_and_values_beyond_the_ends(spread_pairs, rng, family, degree):
    train = table(rng, 1500)
    features = OrthogonalFeatures(degree, family=family, include_linear=True, include_bias=True)
    check_operator(features.fit(train), pd.concat([train, table(rng, 500, spread=2)]), rng)
    assert sum(spread_pairs) == 2 * 15


@settings(max_examples=25)
@given(seed=st.integers(0, 10**6))
def test_any_mix_of_options(spread_pairs, seed):
    rng = np.random.default_rng(seed)
    train, numeric = table(rng, 300), ["smooth", "tied", "gaps", "zeros"]
    mappings = ["quantile", "minmax", stats.norm(0, 2)]
    features = OrthogonalFeatures(
        {name: int(rng.choice([0, 2, 7, 70])) for name in numeric},
        family={name: FAMILIES[rng.integers(len(FAMILIES))] for name in numeric},
        mapping={name: mappings[rng.integers(3)] for name in numeric},
        penalty={name: rng.uniform(0.5, 9) for name in train},
        divisor={"smooth": "linear"} if rng.random() < 0.3 else None,
        interactions=[Tensor(["kind", "gaps"], int(rng.choice([0, 2, 7])))],
        normalize=bool(rng.random() < 0.5),
        smoothness=rng.choice([0, 1.5]),
    ).fit(train)
    if rng.random() < 0.5:
        size = features.n_output_features_
        features = features.select(rng.permutation(size)[: size * 2 // 3])
    check_operator(features, table(rng, 400, spread=1.5), rng)


@pytest.mark.parametrize(("reach", "pairs"), [(1, 3), (1.001, 1)])
def test_unmapped_columns_use_moments_only_from_minus_one_to_one(spread_pairs, rng, reach, pairs):
    X = rng.uniform(-1, 1, (500, 2))
    X[:3] = [[-1, -1], [1, reach], [np.nan, 0]]
    check_operator(OrthogonalFeatures(80, mapping=None).fit(X), X, rng)
    assert sum(spread_pairs) == 2 * pairs


def test_wide_and_long_tables_go_a_group_at_a_time(spread_pairs, monkeypatch, rng):
    monkeypatch.setattr(moments, "_GROUP_ROWS", 256)
    monkeypatch.setattr(moments, "_GROUP_COLUMNS", 3)
    X = rng.normal(size=(300, 8))
    features = OrthogonalFeatures(6, family=dict.fromkeys([1, 4, 6], "empirical"), n_quantiles=40)
    check_operator(features.fit(X), X, rng)
    assert sum(spread_pairs) == 2 * 3 * 36


def test_polynomials_that_dwarf_their_middle_keep_the_recurrence(spread_pairs, rng):
    X = rng.normal(size=(200, 1))
    features = OrthogonalFeatures(100, family=Jacobi(9, 9)).fit(X)
    middle, coef = X[abs(X[:, 0]) < 1], rng.normal(size=100)
    assert_close(features.operator(middle) @ coef, features.transform(middle) @ coef, 1e-12)
    features.operator(X).gram()
    assert not spread_pairs


def test_a_sum_of_high_degree_against_exact_arithmetic(rng):
    t = np.concatenate([rng.uniform(-1, 1, 6), [-1, 1, 1 - 2e-7, -1 + 2**-52, 0]])
    features, coef = (
        OrthogonalFeatures(1000, mapping="minmax").fit([[-1], [1]]),
        rng.normal(size=1000),
    )
    seen = features.transform(t[:, None])[:, 0]

    def exact(x):
        before, value, total = 0, mpmath.mpf(1), 0
        for k, weight in enumerate(coef):
            before, value = value, ((2 * k + 1) * value * x - k * before) / (k + 1)
            total += weight * value
        return float(total)

    with mpmath.workdps(40):
        assert_allclose(features.operator(t[:, None]) @ coef, list(map(exact, seen)), atol=5e-11)


@pytest.mark.parametrize(
    ("n_rows", "degree", "family", "count"),
    [
        (10**6, 20, "legendre", 0),
        (10**6, 100, "legendre", 8),
        (300, 100, "legendre", 0),
        (10**6, 100, "empirical", 8),
        (2000, 100, "empirical", 0),
        (10**6, 100, "hermite", 0),
    ],
)
def test_the_cost_estimate_chooses(rng, n_rows, degree, family, count):
    features = OrthogonalFeatures(degree, family=family).fit(rng.normal(size=(1200, 8)))
    assert len(moments.worth_spreading(plan_of(features).local_terms, n_rows)) == count


def test_no_bit_depends_on_the_threads_or_the_batch(spread_pairs, rng):
    X = table(rng, 40_000)
    y = rng.normal(size=len(X))
    features = OrthogonalFeatures(70, family={"zeros": "empirical"})
    model = OrthogonalRegressor(features, alpha=1).fit(X, y)
    operator = model.features_.operator(X)
    results = [operator.gram(), operator.T @ y, model.predict(X)]
    with threadpool_limits(1):
        operator = copy.deepcopy(model.features_).operator(X)
        for ours, expected in zip(
            [operator.gram(), operator.T @ y, model.predict(X)], results, strict=True
        ):
            assert_array_equal(ours, expected)
    assert_array_equal([model.predict(X[i : i + 1])[0] for i in range(9)], results[2][:9])


def test_predictions_follow_edited_weights(rng):
    X = rng.normal(size=(300, 2))
    model = OrthogonalRegressor(OrthogonalFeatures(90), alpha=1).fit(X, X[:, 0])
    model.predict(X)
    model.coef_[5] += 1
    assert_close(
        model.predict(X), model.features_.transform(X) @ model.coef_ + model.intercept_, 1e-12
    )


@pytest.mark.parametrize("family", ["legendre", "empirical"])
def test_fits_through_moments(spread_pairs, monkeypatch, rng, family):
    X = np.column_stack([rng.normal(size=(3000, 2)), rng.integers(0, 9, 3000)])
    y, weights = np.sin(3 * X[:, 0]) + X[:, 2] / 4 + rng.normal(size=3000), rng.random(3000)
    features = OrthogonalFeatures(64, family=family, smoothness=1, include_linear=True)
    ridge = OrthogonalRegressor(features, alpha=[1e-4, 3], cv=3).fit(X, y, weights)
    F = ridge.features_.transform(X)
    assert_close(
        ridge.predict(X), Ridge(ridge.alpha_, solver="svd").fit(F, y, weights).predict(F), 1e-10
    )
    logistic = OrthogonalClassifier(features, alpha=1).fit(X, y > 1, weights)
    assert_allclose(logistic.coef_, logistic_reference(F, y > 1, 1, 0, weights).coef_, atol=1e-5)
    lazy = clone(ridge).fit(da.from_array(X, (1100, 3)), y, weights)
    assert_close(lazy.predict(X), ridge.predict(X), 1e-9)
    assert spread_pairs

    monkeypatch.setattr(matrix, "worth_spreading", lambda *_: [])
    dense = clone(ridge).fit(X, y, weights).cv_results_["mean_test_score"]
    assert_allclose(ridge.cv_results_["mean_test_score"], dense, rtol=1e-8)


@pytest.mark.parametrize("alpha", [1e-2, 1e-4, 1e-8, 0])
def test_ill_conditioned_fits_are_as_accurate_as_with_the_dense_product(
    spread_pairs, monkeypatch, rng, alpha
):
    X = np.column_stack([rng.lognormal(size=4000), rng.integers(0, 20, 4000)])
    y = np.sin(X[:, 0]) + rng.normal(size=4000)
    model = OrthogonalRegressor(OrthogonalFeatures(70, mapping="minmax"), alpha=alpha)
    F = model.fit(X, y).features_.transform(X)
    exact = F @ model.coef_ + model.intercept_
    assert_allclose(model.predict(X), exact, rtol=0, atol=1e-14 * np.abs(model.coef_).sum() + 1e-13)

    monkeypatch.setattr(matrix, "worth_spreading", lambda *_: [])
    monkeypatch.setattr(moments, "worth_spreading", lambda *_: [])
    dense = clone(model).fit(X, y)
    if not alpha:
        assert_array_equal(model.coef_, dense.coef_)  # both by QR
        return
    best = Ridge(alpha, solver="svd").fit(F, y).coef_
    assert np.abs(model.coef_ - best).max() <= 2 * np.abs(dense.coef_ - best).max() + 1e-12


@pytest.mark.parametrize("family", ["legendre", "empirical"])
def test_a_sparse_model_predicts_without_its_unused_columns(rng, family):
    X = rng.normal(size=(300, 3))
    features = OrthogonalFeatures(
        9, family=family, interactions=[Tensor([0, 1], 2)], include_bias=True
    )
    model = OrthogonalRegressor(features, alpha=1).fit(X, X[:, 0])
    model.coef_[np.delete(np.arange(32), [2, 7, 12, 30])] = 0
    expected = model.features_.transform(X) @ model.coef_ + model.intercept_
    X[:, 2] = np.inf
    assert_close(model.predict(X), expected, 1e-13)


@pytest.mark.parametrize("degree", [20, 25, 30, 35, 45])
def test_a_steep_family_on_rows_far_from_its_ends(spread_pairs, rng, degree):
    X = rng.uniform(-0.5, 0.5, (3000, 2))
    features = OrthogonalFeatures(degree, family=Jacobi(5, 5), mapping=None).fit(X)
    F = features.transform(X)
    assert_close(features.operator(X).gram(), F.T @ F, 1e-10)


def test_products_with_no_columns(rng):
    X = table(rng, 50)
    operator = OrthogonalFeatures(5, family={"tied": "empirical"}).fit(X).operator(X)
    assert operator.matmat(np.zeros((operator.shape[1], 0))).shape == (50, 0)
    assert operator.rmatmat(np.zeros((50, 0))).shape == (operator.shape[1], 0)
