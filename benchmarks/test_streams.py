"""Fits and transforms of a Parquet file, by polars and by Arrow. The memory figures need Linux."""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import cache

import baselines
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from baselines import scaled
from jobs.job import OURS
from memory import peak_megabytes

import orthofeat as of

GROUP_ROWS = 250_000
SOURCES = {"a LazyFrame": pl.scan_parquet, "a dataset": ds.dataset}
IN_MEMORY = "the same fit in memory"
# The targets. The allocators' own drift moves a peak by about a tenth.
MOST_SLOWDOWN, MOST_GROWTH = 3, 1.2


def row_group(rng, n_rows):
    X = rng.standard_exponential((8, n_rows))
    y = np.sin(X[0]) + X[1] + rng.standard_normal(n_rows)
    return pa.table([*X, y], [*(f"x{j}" for j in range(8)), "y"])


@pytest.fixture(scope="module")
def file_of(tmp_path_factory):
    """From a number of rows to a file that has them. 50 million take 3.6 GB."""
    folder = tmp_path_factory.mktemp("streams")

    @cache
    def write(n_rows):
        rng, path = np.random.default_rng(0), folder / f"{n_rows}.parquet"
        with pq.ParquetWriter(path, row_group(rng, 0).schema, use_dictionary=False) as writer:
            for _ in range(0, scaled(n_rows), GROUP_ROWS):
                writer.write_table(row_group(rng, scaled(GROUP_ROWS)))
        return path

    yield write
    for path in folder.iterdir():
        path.unlink()


def ridge(alpha):
    return of.OrthogonalRegressor(of.OrthogonalFeatures(20), alpha=alpha)


def fit_ridge(source, path):
    ridge(1.0).fit(SOURCES[source](path), "y")


def write_features(source, path):
    features = of.OrthogonalFeatures(2, dtype=np.float32)
    features.fit(next(pq.ParquetFile(path).iter_batches()).drop_columns("y"))
    result, out = features.transform(SOURCES[source](path)), path.with_name("features.parquet")
    if isinstance(result, pl.LazyFrame):
        result.sink_parquet(out)
        return
    with pq.ParquetWriter(out, result.schema, use_dictionary=False) as writer:
        for batch in result:
            writer.write_batch(batch)


def peak_of(job, *arguments):
    job(*arguments)
    return peak_megabytes()


def new_process():
    """One that has imported this module. An old one would reuse memory that it had freed."""
    if baselines.is_small:  # the figures then mean nothing, and are not worth the imports
        return ThreadPoolExecutor(1)
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(1, context, initializer=ridge, initargs=[1.0])
    pool.submit(peak_megabytes).result()
    return pool


def run_once(benchmark, title, contender, function, *arguments):
    """These jobs are long enough to span the machine's drift."""
    benchmark.group, benchmark.name = title, contender
    benchmark.extra_info["section"] = "streams"
    return benchmark.pedantic(function, arguments)


@pytest.mark.parametrize("contender", [OURS, IN_MEMORY])
@pytest.mark.parametrize("alpha", [1.0, "auto"])
@pytest.mark.parametrize("source", SOURCES)
def test_time_of_a_ridge_fit(benchmark, file_of, source, alpha, contender):
    how = "choosing alpha" if alpha == "auto" else "with a fixed alpha"
    title = f"Ridge fit of 5,000,000 x 8 from Parquet as {source} at degree 20, {how}"
    path = file_of(5_000_000)
    if contender == OURS:
        arguments = SOURCES[source](path), "y"
    else:
        frame = pl.read_parquet(path)
        arguments = frame.drop("y").to_numpy(), frame["y"].to_numpy()
        benchmark.extra_info["within"] = MOST_SLOWDOWN
    run_once(benchmark, title, contender, ridge(alpha).fit, *arguments)


@pytest.mark.huge
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    ("job", "title"),
    [
        (fit_ridge, "Ridge fit of 50,000,000 x 8 from Parquet as {} at degree 20"),
        (write_features, "transform of 50,000,000 x 8 as {} at degree 2, to Parquet in float32"),
    ],
    ids=["fit", "sink"],
)
@pytest.mark.parametrize("source", SOURCES)
def test_memory_does_not_grow_with_the_rows(benchmark, file_of, source, job, title):
    with new_process() as process:
        short = process.submit(peak_of, job, source, file_of(5_000_000)).result()
    path = file_of(50_000_000)
    with new_process() as process:
        long = run_once(
            benchmark,
            title.format(source),
            OURS,
            lambda: process.submit(peak_of, job, source, path).result(),
        )
    benchmark.extra_info.update(
        growth=long / short,
        most_growth=MOST_GROWTH,
        note=f"Memory peaks at {long:.0f} MB, and at {short:.0f} MB for 5,000,000 rows",
    )
