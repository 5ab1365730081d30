"""Columns that are ranked, or fitted by shares of their rows, equal those fitted in passes."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_limits

import orthofeat as of
from orthofeat._features.transformer import plan_of
from orthofeat._quantiles import queries


def awkward_table(seed, n_rows):
    rng = np.random.default_rng(seed)
    normal = rng.normal(size=n_rows)
    columns = {
        "normal": normal,
        "single": rng.lognormal(size=n_rows).astype(np.float32),
        "zeros": rng.choice([-0.0, 0.0, 5e-324], n_rows),
        "wide": rng.choice([-1.7e308, 0, 1.7e308], n_rows),
        "integers": rng.integers(-3, 4, n_rows, np.int8),
        "flags": normal > 0,
        "gaps": np.where(rng.random(n_rows) < 0.3, np.nan, normal),
        "other gaps": np.where(rng.random(n_rows) < 0.9, np.nan, normal),
        "empty": np.full(n_rows, np.nan),
    }
    return pd.DataFrame(columns)


def fitted_columns(X, **options):
    columns = plan_of(of.OrthogonalFeatures(3, **options).fit(X)).columns
    return [pickle.dumps(column.to_state()) for column in columns]


@given(st.integers(0, 999), st.sampled_from([1, 2, 3, 50, 1234]), st.sampled_from([1, 2, 7, 1000]))
def test_ranked_columns_equal_those_fitted_in_passes(seed, n_rows, n_quantiles):
    frame = awkward_table(seed, n_rows)
    for X in (frame, frame.drop(columns="wide").to_numpy(np.float32)):
        at_once = fitted_columns(X, n_quantiles=n_quantiles)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(queries, "can_rank", lambda column: False)
            assert at_once == fitted_columns(X, n_quantiles=n_quantiles)


def test_the_knots_of_a_short_table_are_numpys():
    X = np.random.default_rng(0).lognormal(size=(500, 300))
    knots = [
        column.basis.mapping.knots for column in plan_of(of.OrthogonalFeatures().fit(X)).columns
    ]
    assert_array_equal(np.transpose(knots), np.percentile(X, 100 * np.linspace(0, 1, 500), axis=0))


@pytest.mark.parametrize(
    "options", [{}, {"family": "empirical"}, {"include_linear": True}, {"divisor": {0: "exp"}}]
)
@pytest.mark.parametrize("n_threads", [2, 5])
def test_threads_that_share_rows_change_no_bit(monkeypatch, either_selection, options, n_threads):
    X = np.ascontiguousarray(awkward_table(0, 70_001).drop(columns="wide").to_numpy(float))
    monkeypatch.setattr("orthofeat._quantiles.ranking._BLOCK_ROWS", 9000)
    with threadpool_limits(1):
        alone = fitted_columns(X, **options)
    monkeypatch.setattr(queries, "_FEWEST_SHARED_ROWS", 1000)
    monkeypatch.setattr(queries, "thread_count", lambda: n_threads)
    assert fitted_columns(X, **options) == alone
