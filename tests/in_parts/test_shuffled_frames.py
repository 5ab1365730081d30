"""Dask frames whose rows were joined, sorted or shuffled, against the same rows in memory."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GroupKFold

import orthofeat as of

N_ROWS, INPUTS = 3000, list("abcdef")
QUERIES = {
    "shuffle": lambda left, right: left.shuffle("key"),
    "join": lambda left, right: left.merge(right, on="key", broadcast=False),
    "sort": lambda left, right: left.sort_values("key"),
    "index": lambda left, right: left.set_index("key"),
}


def ridge(**options):
    return of.OrthogonalRegressor(of.OrthogonalFeatures(3), **{"alpha": 1.0, **options})


@pytest.fixture
def frame(rng):
    table = pd.DataFrame(rng.normal(size=(N_ROWS, 6)), columns=INPUTS)
    y = np.sin(table["a"]) + table["b"]
    return table.assign(key=rng.integers(200, size=N_ROWS), y=y, weight=rng.random(N_ROWS))


@pytest.fixture
def files(frame, tmp_path):
    """Dask fuses the more of these files into a partition, the fewer columns it reads."""
    dd.from_pandas(frame, 12).to_parquet(tmp_path / "left")
    dd.from_pandas(pd.DataFrame({"key": range(200)}), 2).to_parquet(tmp_path / "right")
    return dd.read_parquet(tmp_path / "left"), dd.read_parquet(tmp_path / "right")


@pytest.mark.parametrize("query", QUERIES.values(), ids=QUERIES)
def test_rows_keep_their_targets_and_weights(query, frame, files):
    rows = query(*files)
    model = ridge().fit(rows[INPUTS], rows["y"], rows["weight"])
    expected = ridge().fit(frame[INPUTS], frame["y"], frame["weight"])
    assert_allclose(model.coef_, expected.coef_, atol=1e-7)
    assert_allclose(model.score(rows[INPUTS], rows["y"]), expected.score(frame[INPUTS], frame["y"]))
    scored = rows.assign(prediction=model.predict(rows[INPUTS])).compute()
    assert_allclose(scored["prediction"], model.predict(scored[INPUTS]))


def test_a_splitter_sees_the_groups_of_the_rows_that_it_splits(frame, files):
    rows, model = QUERIES["join"](*files), ridge(alpha=[1.0, 100.0], cv=GroupKFold(3))
    scores = [
        model.fit(table[INPUTS], table["y"], groups=table["key"]).cv_results_["mean_test_score"]
        for table in (rows, frame)
    ]
    assert_allclose(*scores)


@pytest.mark.parametrize("as_text", [False, True])
def test_rows_in_another_order_in_each_pass_are_refused(frame, as_text):
    seeds = iter(range(1000))
    X = frame[["key"]].astype("category") if as_text else frame[INPUTS]
    lazy = dd.from_pandas(X, 3).map_partitions(
        lambda part: part.sample(frac=1, random_state=next(seeds)), meta=X[:0]
    )
    with dask.config.set(scheduler="sync"), pytest.raises(ValueError, match="in another order"):
        ridge().fit(lazy, frame["y"])


def test_a_target_that_is_drawn_anew_is_refused_and_rounding_is_not(frame, rng):
    X, y = da.from_array(frame[INPUTS].to_numpy(), 1000), da.from_array(frame["y"].to_numpy(), 700)

    def fit(noise):
        return ridge().fit(X, y.map_blocks(lambda b: b * rng.normal(1, noise, len(b)), dtype=float))

    with dask.config.set(scheduler="sync"):
        assert_allclose(fit(1e-15).coef_, fit(0).coef_, atol=1e-9)
        with pytest.raises(ValueError, match="changed between two passes"):
            fit(0.1)


@pytest.mark.parametrize("query", QUERIES.values(), ids=QUERIES)
def test_a_prediction_with_an_offset_stays_on_its_row(query, frame, files):
    rows, model = query(*files), ridge().fit(frame[INPUTS], frame["y"], offset=frame["weight"])
    scored = rows.assign(result=model.predict(rows[INPUTS], offset=rows["weight"] / 2)).compute()
    assert_allclose(scored["result"], model.predict(scored[INPUTS], offset=scored["weight"] / 2))


def test_an_own_splitter_sees_the_inputs_in_the_order_of_the_target(files):
    class BySign:
        def split(self, X, y):
            inputs = X[["a", "b"]].compute()
            assert_allclose(np.sin(inputs["a"]) + inputs["b"], y)
            yield np.flatnonzero(y > 0), np.flatnonzero(y <= 0)

    rows = QUERIES["join"](*files)
    model = ridge(alpha=[1.0, 1e4], cv=BySign()).fit(rows[INPUTS], rows["y"])
    assert model.alpha_ == 1


@pytest.mark.parametrize("method", [None, "tasks"])
@pytest.mark.parametrize("query", QUERIES.values(), ids=QUERIES)
def test_a_target_with_an_order_of_its_own_is_refused(query, method, frame, files):
    with dask.config.set({"dataframe.shuffle.method": method}):
        rows = query(*files)
        X, y = rows[INPUTS], rows["y"]
        computed = (X, y.compute()), (X.compute(), y)
        for pair in *computed, (X, y.values), (X.values, y), (X.values, y.values):
            with pytest.raises(ValueError, match="cannot be matched"):
                ridge().fit(*pair)
        stored = rows.persist()
    model = ridge().fit(stored[INPUTS].values, stored["y"].compute())
    assert_allclose(model.coef_, ridge().fit(frame[INPUTS], frame["y"]).coef_, atol=1e-7)


def test_arrays_that_share_their_order_are_accepted(frame, files, rng):
    expected = ridge().fit(frame[INPUTS], frame["y"]).coef_
    joined = files[0].shuffle("key", shuffle_method="tasks")[[*INPUTS, "y"]].values
    X, y = da.from_array(frame[INPUTS].to_numpy(), 1000), frame["y"].to_numpy()
    order = rng.permutation(N_ROWS)
    for pair in (joined[:, :-1], joined[:, -1]), (X[order], y[order]):
        assert_allclose(ridge().fit(*pair, sample_weight=1.0).coef_, expected, atol=1e-7)
