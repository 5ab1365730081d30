import math
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from features.reference import names, quantile_cdf, tables
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import eval_legendre

from orthofeat import Hyperbolic, OrthogonalFeatures, Tensor, TotalDegree
from orthofeat._data.names import ColumnIndex
from orthofeat._features import fitting, interactions, terms

budgeted = st.builds(Hyperbolic, st.integers(0, 20), st.integers(2, 5)) | st.builds(
    TotalDegree, st.integers(0, 7), st.integers(2, 5)
)


def brute_force(entry, caps):
    """Each term as a tuple of every column's degree."""
    found = set()
    for k in range(2, entry.max_columns + 1):
        for columns in combinations(range(len(caps)), k):
            for degrees in product(*(range(1, caps[j] + 1) for j in columns)):
                if (
                    math.prod(d + 1 for d in degrees) <= entry.limit
                    if isinstance(entry, Hyperbolic)
                    else sum(degrees) <= entry.degree
                ):
                    by_column = dict(zip(columns, degrees, strict=True))
                    found.add(tuple(by_column.get(j, 0) for j in range(len(caps))))
    return found


@given(budgeted, st.lists(st.integers(0, 10), min_size=1, max_size=4))
def test_terms_and_counts_against_brute_force(entry, caps):
    X = np.minimum(np.arange(11)[:, None], caps)
    index = ColumnIndex([f"x{j}" for j in range(len(caps))], named=False)
    capped, free = brute_force(entry, caps), brute_force(entry, [10] * len(caps))
    for family, expected in (("empirical", capped), ("legendre", free)):
        features = OrthogonalFeatures(0, family=family, interactions=[entry]).fit(X)
        assert sorted(map(tuple, features.degrees_.tolist())) == sorted(expected)
    assert entry._count(index) == len(free)
    assert entry._fewest(index, np.array(caps)) <= len(capped)


@given(tables(), budgeted, st.integers(0, 4), st.sampled_from([0, 1.5]), st.booleans())
def test_values_are_scaled_products(isa, table, entry, degree, smoothness, normalize):
    train, X = table
    features = OrthogonalFeatures(
        degree,
        family="legendre",
        interactions=[entry],
        smoothness=smoothness,
        normalize=normalize,
        handle_missing="zeros",
    ).fit(train)
    expected = np.ones((len(X), features.n_output_features_))
    for j, k in enumerate(features.degrees_.T):
        factor = eval_legendre(k, 2 * quantile_cdf(train[:, j], X[:, j])[:, None] - 1)
        factor *= np.sqrt(2 * k + 1) ** normalize * np.maximum(k, 1) ** (-smoothness / 2)
        expected *= np.where(k > 0, np.nan_to_num(factor), 1)
    assert_allclose(features.transform(X), expected, rtol=0, atol=1e-11)


def test_a_term_appears_once_under_its_first_entry(rng):
    X = pd.DataFrame(rng.uniform(-1, 1, (9, 2)), columns=["a", "b"])
    entries = [Tensor(["b", "a"], (1, 2), penalty=4), TotalDegree(3, penalty=100)]
    features = OrthogonalFeatures(0, mapping=None, interactions=entries).fit(X)
    assert names(features) == ["P1(b) P1(a)", "P1(b) P2(a)", "P1(a) P2(b)"]
    a, b = X.to_numpy().T
    expected = [a * b / 2, b * eval_legendre(2, a) / 2, a * eval_legendre(2, b) / 10]
    assert_allclose(features.transform(X).T, expected)


def test_tensor_of_three_with_small_numpy_integers(rng):
    entry = Tensor(np.array([2, 0, 1], np.int8), np.array([16, 16, 2], np.uint8))
    features = OrthogonalFeatures(0, interactions=[entry]).fit(rng.random((5, 4)))
    expected = product(range(1, 17), (1, 2), range(1, 17), [0])
    assert sorted(map(tuple, features.degrees_.tolist())) == list(expected)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Tensor("ab", 2), "two or more columns"),
        (lambda: Tensor([0], 2), "two or more columns"),
        (lambda: Tensor([0, 1], [1, 2, 3]), "2 columns"),
        (lambda: Tensor([0, 1], -1), "non-negative"),
        (lambda: Tensor([0, -2], 1), "twice"),
        (lambda: Tensor([0, "age"], 1), "unknown column 'age'"),
        (lambda: Hyperbolic(6, max_columns=1), "max_columns"),
        (lambda: TotalDegree(3, penalty=-1), "penalty"),
    ],
)
def test_bad_entries(make, message):
    with pytest.raises(ValueError, match=message):
        OrthogonalFeatures(interactions=[make()]).fit(np.eye(2))


class TestHugeRequests:
    """They are refused at once, because neither columns are fitted nor terms listed."""

    @pytest.fixture
    def wide(self, rng):
        return pd.DataFrame(rng.random((30, 100))).add_prefix("c")

    @pytest.fixture
    def no_listing(self, monkeypatch):
        monkeypatch.setattr(Tensor, "_terms", None)
        monkeypatch.setattr(interactions._Budgeted, "_terms", None)

    @pytest.fixture
    def no_fitting(self, monkeypatch):
        monkeypatch.setattr(fitting, "fit_numbers", None)

    @pytest.mark.parametrize(
        ("degree", "entries", "count"),
        [
            (1, [TotalDegree(40, 40)], math.comb(140, 40) - 1 - 100 * 40),
            (1, [TotalDegree(np.int8(100), np.int8(2))], 4950 * 4950),
            (1, [Hyperbolic(10**6)], 4950 * sum(10**6 // k - 1 for k in range(2, 500_001))),
            (1, [Tensor(range(8), np.int16(256))], 2**64),
            (0, [Tensor([0, 1], 3000), Tensor([2, 3], 3000)], 18_000_000),
            (10**6, None, 10**8),
        ],
    )
    def test_with_the_count(self, wide, no_fitting, degree, entries, count):
        with pytest.raises(ValueError, match=rf"would give {count} features.*Lower the degree"):
            OrthogonalFeatures(degree, interactions=entries).fit(wide)

    @pytest.mark.parametrize("family", ["legendre", "empirical"])
    @pytest.mark.parametrize("entry", [TotalDegree(8, 4), Hyperbolic(10**5, 9)], ids=str)
    def test_with_capped_columns(self, wide, no_listing, family, entry):
        wide["c0"] = ["a", "b"] * 15
        with pytest.raises(ValueError, match=r"would give up to \d+ features"):
            OrthogonalFeatures(family=family, interactions=[entry]).fit(wide)

    def test_with_categories_before_fitting(self, wide, no_fitting):
        wide["c0"] = ["a", "b"] * 15
        with pytest.raises(ValueError, match=r"would give up to \d+ features"):
            OrthogonalFeatures(interactions=[TotalDegree(8, 4)]).fit(wide)

    def test_caps_can_make_a_request_small(self):
        features = OrthogonalFeatures(0, family="empirical", interactions=[TotalDegree(1000, 5)])
        assert features.fit(np.eye(5)).n_output_features_ == 2**5 - 1 - 5

    def test_overlapping_entries_count_once(self, monkeypatch):
        monkeypatch.setattr(terms, "MAX_TERMS", 10)
        entries = [Tensor([0, 1], 3), Tensor([1, 0], 3), TotalDegree(4)]
        assert OrthogonalFeatures(0, interactions=entries).fit(np.eye(2)).n_output_features_ == 9
        with pytest.raises(ValueError, match="11 features"):
            OrthogonalFeatures(0, interactions=[*entries, TotalDegree(5)]).fit(np.eye(2))
