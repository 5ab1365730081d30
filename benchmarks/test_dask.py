"""Fits on two Dask workers of one thread and 1 GB each. The figures for memory need Linux."""

import os
import sys
from unittest import mock

import dask.array as da
import numpy as np
import pytest
from baselines import scaled
from dask_ml.preprocessing import QuantileTransformer as DaskMLQuantiles
from distributed import Client, LocalCluster
from jobs.job import OURS
from memory import peak_megabytes

import orthofeat as of

CHUNK_ROWS = 500_000
MODEL = of.OrthogonalRegressor(of.OrthogonalFeatures(20))


def table(n_rows):
    """A table that is generated anew in every pass, as if it were read from storage."""
    rng, n_rows, chunk = da.random.default_rng(0), scaled(n_rows), scaled(CHUNK_ROWS)
    X = rng.standard_exponential((n_rows, 8), chunks=(chunk, 8))
    return X, da.sin(X[:, 0]) + X[:, 1] + rng.standard_normal(n_rows, chunks=chunk)


def fetch(array):
    """Fetch a chunk at a time, since a worker has no room to join them."""
    return np.concatenate([block.compute() for block in array.blocks])


@pytest.fixture(scope="module")
def client():
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    # The cluster leaves its workers' limits in this process's environment, where they would hold
    # the rivals in later jobs to one thread.
    with mock.patch.dict(os.environ):
        cluster = LocalCluster(n_workers=2, memory_limit="1GB", **settings)
    with cluster, Client(cluster) as client:
        MODEL.fit(*table(2 * CHUNK_ROWS))  # warms up the workers
        yield client


def run_once(benchmark, title, contender, function, *arguments):
    """These jobs are long enough to span the machine's drift."""
    benchmark.group, benchmark.name = title, contender
    benchmark.extra_info["section"] = "Dask"
    return benchmark.pedantic(function, arguments)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("n_rows", [5_000_000, pytest.param(50_000_000, marks=pytest.mark.huge)])
def test_ridge_fit(benchmark, client, n_rows):
    title = f"Ridge fit of {n_rows:,} x 8 generated rows on Dask at degree 20, choosing alpha"
    client.run(peak_megabytes)
    run_once(benchmark, title, OURS, MODEL.fit, *table(n_rows))
    peak = max(client.run(peak_megabytes).values())
    benchmark.extra_info["note"] = f"A worker's memory peaks at {peak:.0f} MB"


def test_predict(benchmark, client):
    title = "predict of 5,000,000 x 8 generated rows on Dask at degree 20"
    run_once(benchmark, title, OURS, MODEL.predict(table(5_000_000)[0]).mean().compute)


@pytest.mark.parametrize("contender", [OURS, "the same fit in memory"])
def test_ridge_fit_of_persisted_rows(benchmark, client, contender):
    title = "Ridge fit of 5,000,000 x 8 persisted rows on Dask at degree 20, choosing alpha"
    parts = [part.persist() for part in table(5_000_000)]
    arrays = list(map(fetch, parts))  # which also waits until the workers hold them
    run_once(benchmark, title, contender, MODEL.fit, *(parts if contender == OURS else arrays))


@pytest.mark.parametrize("contender", [OURS, "dask-ml"])
@pytest.mark.parametrize("order", ["shuffled", "drifting"])
def test_quantiles(benchmark, client, order, contender):
    X = table(2_500_000)[0]
    if order == "drifting":  # later chunks hold larger values, as in a table sorted by time
        X = X + da.arange(len(X), chunks=X.chunks[0])[:, None] ** 2 / len(X) ** 1.8
    X = X.persist()
    columns, levels = np.sort(fetch(X), axis=0).T, np.linspace(0, 1, scaled(1000))

    def largest_error(model):
        knots = np.asarray(model.quantiles_).T
        ranks = [np.searchsorted(column, k) for column, k in zip(columns, knots, strict=True)]
        return np.abs(np.array(ranks) / len(X) - levels).max()

    ours = of.QuantileTransformer(n_quantiles=len(levels), subsample=None)
    theirs = DaskMLQuantiles(n_quantiles=len(levels), subsample=len(X))
    title = f"QuantileTransformer.fit of 2,500,000 x 8 {order} rows on Dask"
    run_once(benchmark, title, contender, (ours if contender == OURS else theirs).fit, X)
    if contender == OURS:
        benchmark.extra_info["note"] = (
            f"Levels are off by up to {largest_error(ours):.0e}, and those of dask-ml by "
            f"{largest_error(theirs.fit(X)):.0e}"
        )
