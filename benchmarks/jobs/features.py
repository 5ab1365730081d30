"""OrthogonalFeatures on arrays."""

import itertools
import tempfile
from functools import partial

import numpy as np
import pytest
from baselines import Chained, lognormal, scaled
from scipy import stats
from sklearn.preprocessing import QuantileTransformer

import orthofeat as of
from jobs.job import Job, Rival, floor_of
from orthofeat import _kernels

N_ROWS = 1_000_000
FEATURES, TABLE, PIPELINE = "OrthogonalFeatures(20)", "1,000,000 x 8", "the pipeline"

COLUMNS = {
    "normal values": lambda rng, shape: rng.normal(size=shape),
    "sorted values": lambda rng, shape: np.sort(rng.normal(size=shape), axis=0),
    "100 distinct values": lambda rng, shape: rng.integers(0, 100, shape).astype(float),
    "one value in half the rows": lambda rng, shape: np.where(
        rng.random(shape) < 0.5, 1.5, rng.lognormal(size=shape)
    ),
    "Cauchy tails": lambda rng, shape: rng.standard_cauchy(shape),
    "values over 600 decades": lambda rng, shape: (
        rng.choice([-1, 1], shape) * 10 ** rng.uniform(-300, 300, shape)
    ),
    "40 tight clusters": lambda rng, shape: (
        rng.integers(-20, 20, shape) + 1e-9 * rng.normal(size=shape)
    ),
    "subnormal values": lambda rng, shape: rng.lognormal(size=shape) * 1e-315,
    "10% gaps": lambda rng, shape: np.where(
        rng.random(shape) < 0.1, np.nan, rng.lognormal(size=shape)
    ),
}
OPTIONS = {
    "the Chebyshev family": lambda: {"family": "chebyshev"},
    "the family Jacobi(1, 2)": lambda: {"family": of.Jacobi(1, 2)},
    "the normalised hermite_e family": lambda: {"family": "hermite_e", "normalize": True},
    "the empirical family": lambda: {"family": "empirical"},
    "the interactions Hyperbolic(12)": lambda: {"interactions": [of.Hyperbolic(12)]},
    "a Tensor of degree 20": lambda: {"interactions": [of.Tensor([0, 1], 20)]},
    "the mapping minmax": lambda: {"mapping": "minmax"},
    "the mapping scipy.stats.lognorm": lambda: {"mapping": stats.lognorm(1)},
    "a callable divisor": lambda: {"divisor": np.sqrt},
}


def generated(kind):
    if kind is None:
        return lognormal()
    return COLUMNS[kind](np.random.default_rng(0), (scaled(N_ROWS), 8))


def fit(kind=None, weighted=False, **options):
    weights = np.random.default_rng(1).random(scaled(N_ROWS)) if weighted else None
    return partial(of.OrthogonalFeatures(20, **options).fit, generated(kind), None, weights)


def fit_shaped(n_rows, n_columns, degree=20):
    return partial(of.OrthogonalFeatures(degree).fit, lognormal(n_rows, n_columns))


def fit_memmap():
    with tempfile.TemporaryFile() as file:
        X = np.memmap(file, np.float64, "w+", shape=(scaled(4_000_000), 8))
    X[:] = lognormal(len(X))
    return partial(of.OrthogonalFeatures(20).fit, X)


def fit_quantiles(n_rows=N_ROWS, n_columns=8):
    return partial(QuantileTransformer(subsample=None).fit, lognormal(n_rows, n_columns))


def fit_transform(n_rows=N_ROWS, n_columns=8, degree=20, **options):
    return partial(
        of.OrthogonalFeatures(degree, **options).fit_transform, lognormal(n_rows, n_columns)
    )


def fit_and_run_pipeline(n_rows=N_ROWS, n_columns=8, degree=20):
    X = lognormal(n_rows, n_columns)
    return lambda: Chained(X, degree).transform(X)


def transform(n_rows=N_ROWS, n_columns=8, degree=20, given="float64", output="default", **options):
    X = lognormal(n_rows, n_columns, given)
    features = of.OrthogonalFeatures(degree, **options).fit(X if n_rows > 1 else lognormal(10_000))
    return partial(features.set_output(transform=output).transform, X)


def pipeline(n_rows=N_ROWS, n_columns=8, degree=20, given="float64"):
    X = lognormal(n_rows, n_columns, given)
    return partial(Chained(X if n_rows > 1 else lognormal(10_000), degree).transform, X)


def transform_into(order="C"):
    X = lognormal()
    out = np.ones((len(X), 160), order=order)
    return partial(of.OrthogonalFeatures(20).fit(X).transform_into, X, out)


def with_option(name):
    X = generated(name if name in COLUMNS else None)
    options = OPTIONS[name]() if name in OPTIONS else {}
    return partial(of.OrthogonalFeatures(20, **options).fit(X).transform, X)


def selected():
    X, tenth = lognormal(), np.random.default_rng(0).permutation(160) < 16
    return partial(of.OrthogonalFeatures(20).fit(X).select(tenth).transform, X)


def with_instructions(isa):
    function, usual = transform(), _kernels.get_isa()

    def run():
        _kernels.set_isa(isa)
        function()
        _kernels.set_isa(usual)

    return run


def main_jobs():
    floor = partial(floor_of, N_ROWS, 160)
    rivals = [floor(within=1), Rival("QuantileTransformer", fit_quantiles, faster=4)]
    yield Job(f"{FEATURES}.fit of {TABLE}", fit, rivals, most_mb=32)

    title = f"{FEATURES}.transform of {TABLE}"
    rivals = [floor(within=1.5), Rival(PIPELINE, pipeline, faster=20)]
    for name, isa in (("AVX2", "avx2"), ("scalar code", "scalar")):
        if _kernels.supports_isa(isa) and isa != _kernels.get_isa():
            rivals.append(Rival(name, partial(with_instructions, isa)))
    yield Job(title, transform, rivals, most_mb=32)
    yield Job(
        f"{title} with dtype=np.float32, beside the floor of float64",
        partial(transform, dtype=np.float32),
        [floor(within=0.9)],
        since="0.3.0",
    )
    yield Job(f"{title} float32 values", partial(transform, given="float32"), [floor("float32")])
    for output, within in (("polars", 2), ("pandas", None)):
        prepare = partial(transform, output=output)
        yield Job(f"{title} to a {output} frame", prepare, [floor(within=within)])
    rivals = [Rival("all outputs", transform, faster=3)]
    yield Job(f"{title} after a select of a random tenth", selected, rivals)
    for order in "CF":
        yield Job(
            f"{FEATURES}.transform_into of {TABLE}, to an array in use in {order} order",
            partial(transform_into, order),
            [floor(within=1.1)],
            over_release={"0.2.0": 1.4} if order == "C" else {},
        )


def refuse(limit):
    """Each call has a limit of its own, since counts of terms are remembered."""
    X, limits = lognormal(20, 100), itertools.count(limit, -1)

    def run():
        entry = of.Hyperbolic(next(limits), max_columns=10)
        with pytest.raises(ValueError, match="Hyperbolic"):
            of.OrthogonalFeatures(interactions=[entry]).fit(X)

    return run


def shape_jobs():
    title = "Refusing Hyperbolic(1000000, max_columns=10), which has too many terms, on 20 x 100"
    yield Job(title, partial(refuse, 10**6))
    for *shape, faster in [(5000, 10, 5), (50_000, 10, None), (100_000, 10, None)]:
        title = "{}.fit_transform of {:,} x {:,}".format(FEATURES, *shape)
        rival = Rival(PIPELINE, partial(fit_and_run_pipeline, *shape), faster)
        yield Job(title, partial(fit_transform, *shape), [rival])
    yield Job(
        f"{FEATURES}.fit_transform of 500 x 30 with the empirical family",
        partial(fit_transform, 500, 30, family="empirical"),
    )
    for shape in ((1000, 8), (100_000, 8)):
        yield Job("{}.fit of {:,} x {:,}".format(FEATURES, *shape), partial(fit_shaped, *shape))
    yield Job(f"{FEATURES}.fit of a memmap of 4,000,000 x 8", fit_memmap, most_mb=128)
    for n_rows, n_columns in [(5_000_000, 8), (40_000_000, 2), (100_000_000, 1)]:
        title = f"{FEATURES}.fit of {n_rows:,} x {n_columns}"
        yield Job(title, partial(fit_shaped, n_rows, n_columns), most_mb=150)
    for shape in [(20_000, 1000, 8), (100_000, 100, 10), (5000, 8, 4000), (1000, 8, 20)]:
        n_rows, n_columns, degree = shape
        yield Job(
            f"OrthogonalFeatures({degree}).transform of {n_rows:,} x {n_columns:,}",
            partial(transform, *shape),
            [
                floor_of(n_rows, n_columns * degree),
                Rival(PIPELINE, partial(pipeline, *shape)),
            ],
            most_mb=32,
            over_release={"0.2.0": 1.25} if n_columns == 1000 else {},
        )
    rivals = [Rival(PIPELINE, partial(pipeline, 1), faster=10)]
    yield Job(f"{FEATURES}.transform of one row of 8 columns", partial(transform, 1), rivals)


def column_jobs():
    fits = {kind: partial(fit, kind) for kind in COLUMNS}
    fits["sample weights"] = partial(fit, weighted=True)
    fits["the empirical family"] = partial(fit, family="empirical")
    for name, prepare in fits.items():
        title = f"{FEATURES}.fit of {TABLE} with {name}"
        yield Job(title, prepare, [floor_of(N_ROWS, 160)], most_mb=32, over_release={"0.3.0": 1})
    # The number of outputs, where it is not 160.
    widths = {
        "10% gaps": 168,
        "the interactions Hyperbolic(12)": 496,
        "a Tensor of degree 20": 560,
        "a callable divisor": 168,
    }
    for name in ["10% gaps", *OPTIONS]:
        title = f"{FEATURES}.transform of {TABLE} with {name}"
        yield Job(title, partial(with_option, name), [floor_of(N_ROWS, widths.get(name, 160))])
