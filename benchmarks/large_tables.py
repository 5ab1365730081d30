"""A ridge on 8 generated columns at degree 20, on two Dask workers of 1 GB each. Linux only."""

import argparse
import re
import time
from pathlib import Path

import dask.array as da
import numpy as np
from dask_ml.preprocessing import QuantileTransformer as DaskMLQuantiles
from distributed import Client, LocalCluster

import orthofeat as of

CHUNK_ROWS = 500_000


def table(n_rows):
    """Generated anew in every pass, as if read from storage."""
    rng = da.random.default_rng(0)
    X = rng.standard_exponential((n_rows, 8), chunks=(CHUNK_ROWS, 8))
    return X, da.sin(X[:, 0]) + X[:, 1] + rng.standard_normal(n_rows, chunks=CHUNK_ROWS)


def timed(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def peak_memory():
    """This process's peak resident megabytes since the last call."""
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    Path("/proc/self/clear_refs").write_text("5")
    return peak // 1024


def fetch(array):
    """A chunk at a time, since a worker has no room to join them."""
    return np.concatenate([block.compute() for block in array.blocks])


def compare_quantiles(X):
    levels = np.linspace(0, 1, 1000)
    # Later chunks hold larger values, as in a table sorted by time.
    drifting = X + da.arange(len(X), chunks=CHUNK_ROWS)[:, None] ** 2 / len(X) ** 1.8
    for order, lazy in (("shuffled", X), ("drifting", drifting)):
        lazy = lazy.persist()
        columns = np.sort(fetch(lazy), axis=0).T
        for name, model in (
            ("orthofeat", of.QuantileTransformer(subsample=None)),
            ("dask-ml", DaskMLQuantiles(subsample=len(X))),
        ):
            seconds = timed(model.fit, lazy)
            knots = np.asarray(model.quantiles_).T
            ranks = [np.searchsorted(column, k) for column, k in zip(columns, knots, strict=True)]
            error = np.abs(np.array(ranks) / len(X) - levels).max()
            print(f"{order}, {name}: {seconds:.1f} s, levels off by up to {error:.1e}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs=2, default=[5_000_000, 50_000_000])
    sizes = parser.parse_args().rows
    model = of.OrthogonalRegressor(of.OrthogonalFeatures(20))
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, memory_limit="1GB", **settings) as cluster,
        Client(cluster) as client,
    ):
        model.fit(*table(2 * CHUNK_ROWS))  # warms up
        for n_rows in sizes:
            X, y = table(n_rows)
            client.run(peak_memory), peak_memory()
            fit = timed(model.fit, X, y)
            predict = timed(model.predict(X).mean().compute)
            print(
                f"{n_rows:,} rows: fit {fit:.1f} s, predict {predict:.1f} s, "
                f"{(fit + predict) / n_rows * 1e6:.2f} s per million; peak memory "
                f"{max(client.run(peak_memory).values())} MB a worker, "
                f"{peak_memory()} MB the client"
            )
        X, y = (part.persist() for part in table(sizes[0]))
        on_workers = min(timed(model.fit, X, y) for _ in range(2))
        arrays = fetch(X), fetch(y)
        in_memory = min(timed(model.fit, *arrays) for _ in range(2))
        print(f"{sizes[0]:,} stored rows: workers {on_workers:.1f} s, in memory {in_memory:.1f} s")
        del X, y
        compare_quantiles(table(sizes[0] // 2)[0])


if __name__ == "__main__":
    main()
