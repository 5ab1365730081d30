"""Long columns whose last bits differ between passes, against the same columns in memory."""

import dask.array as da
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.preprocessing import QuantileTransformer
from versions import needs_batches

import orthofeat as of

N_ROWS = 150_000
KINDS = {
    "normal": lambda rng: rng.normal(size=N_ROWS),
    "float32": lambda rng: rng.normal(size=N_ROWS).astype(np.float32),
    "cents": lambda rng: rng.lognormal(size=N_ROWS).round(2),
    "half tied": lambda rng: np.where(rng.random(N_ROWS) < 0.5, 1.5, rng.lognormal(size=N_ROWS)),
}


def summed_anew(x, rng):
    return x * (1 + rng.integers(-2, 3, x.shape) * np.finfo(x.dtype).eps).astype(x.dtype)


@needs_batches
@pytest.mark.parametrize("weight", [None, "weight"])
@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_a_query_gives_the_features_of_its_rows_in_memory(kind, weight, rng):
    x = kind(rng)
    frame = pl.DataFrame({"x": x, **({weight: rng.random(N_ROWS)} if weight else {})})
    query = frame.lazy().map_batches(
        lambda _: frame.with_columns(x=summed_anew(x, rng)), projection_pushdown=False
    )
    fitted = of.OrthogonalFeatures(3).fit(query, sample_weight=weight)
    rows = query.collect()
    expected = of.OrthogonalFeatures(3).fit(rows[["x"]], sample_weight=weight and rows[weight])
    points = pl.DataFrame({"x": np.quantile(x, np.linspace(0.01, 0.99, 99)) + 0.003})
    tolerance = 1e-4 if x.dtype == np.float32 else 1e-9
    assert_allclose(fitted.transform(points), expected.transform(points), atol=tolerance)


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_dask_gives_scikit_learns_quantiles_and_refuses_a_real_change(kind, rng):
    x = kind(rng)

    def fit(change):
        X = da.from_array(x[:, None], (40_000, 1)).map_blocks(
            lambda block: change(block, np.random.default_rng(next(seeds))), dtype=x.dtype
        )
        return of.QuantileTransformer(n_quantiles=101, subsample=None).fit(X).quantiles_[:, 0]

    seeds, tolerance = iter(range(1000)), 20 * np.finfo(x.dtype).eps
    expected = QuantileTransformer(n_quantiles=101, subsample=None).fit(x[:, None]).quantiles_
    assert_allclose(fit(summed_anew), expected[:, 0], tolerance, tolerance)
    with pytest.raises(ValueError, match="changed between two passes"):
        fit(lambda block, rng: block + rng.normal(0, 0.01, block.shape).astype(x.dtype))
