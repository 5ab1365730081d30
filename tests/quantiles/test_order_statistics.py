"""Rows in several parts must give what the same rows give in one."""

import pickle
from functools import reduce
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from features.reference import tables
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from orthofeat import Hyperbolic, OrthogonalFeatures
from orthofeat._data.rows import Part, Rows
from orthofeat._data.weights import weigh
from orthofeat._features.transformer import fit_to_rows


def as_if_sent(result):
    """Arrays as they may come from a worker: unaligned and read-only."""
    buffers = []
    stream = pickle.dumps(result, protocol=5, buffer_callback=buffers.append)
    return pickle.loads(stream, buffers=[memoryview(b"." + bytes(b.raw()))[1:] for b in buffers])


class SplitRows(Rows):
    def __init__(self, parts, n_rows, template):
        self.parts, self.n_rows, self.template = parts, n_rows, template
        self.weighted = parts[0].weights is not None

    def map(self, function):
        return SplitRows(list(map(function, self.parts)), self.n_rows, self.template)

    def reduce(self, function, merge):
        return as_if_sent(reduce(merge, map(as_if_sent, map(function, self.parts))))


def fit_in_parts(features, X, n_parts, weights=None):
    edges = np.unique(np.linspace(0, len(X), n_parts + 1).astype(int))
    parts = [
        Part(X[a:b], None, None if weights is None else weights[a:b], a) for a, b in pairwise(edges)
    ]
    fit_to_rows(features, *weigh(SplitRows(parts, len(X), X)))
    return features


@given(tables(), st.integers(1, 4), st.booleans(), st.sampled_from([None, 20]))
def test_quantiles_are_exact(table, n_parts, weighted, subsample):
    train, X = table
    weights = (np.arange(len(train)) + 1) % 3 if weighted else None
    features = OrthogonalFeatures(3, subsample=subsample, random_state=0)
    expected = features.fit(train, sample_weight=weights).transform(X)
    assert_array_equal(fit_in_parts(features, train, n_parts, weights).transform(X), expected)


@pytest.mark.parametrize(
    "options", [{}, {"family": "empirical"}, {"divisor": np.cosh}, {"include_linear": True}]
)
def test_bins_that_need_splitting_again(coarse_sieves, rng, options):
    X = np.sort(rng.normal(size=(5000, 2)) * (rng.random((5000, 2)) < [1, 0.3]), axis=0)
    features = OrthogonalFeatures(5, n_quantiles=50, **options)
    expected = features.fit_transform(X)
    assert_allclose(fit_in_parts(features, X, 3).transform(X), expected, rtol=0, atol=1e-11)


def test_categories_and_gaps_that_only_some_parts_hold():
    frame = pd.DataFrame({"k": ["b", "b", None, None, "a", "c"], "x": [None, None, 1, 2, 3, 4]})
    features = OrthogonalFeatures(2, interactions=[Hyperbolic(6)])
    expected = features.fit_transform(frame)
    assert_array_equal(fit_in_parts(features, frame, 3).transform(frame), expected)
