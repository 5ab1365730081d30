"""OrthogonalFeatures on arrays."""

import tempfile
from functools import partial

import numpy as np
from baselines import Chained, lognormal
from jobs import Job, Rival, floor_of
from scipy import stats
from sklearn.preprocessing import QuantileTransformer
from threadpoolctl import threadpool_limits

import orthofeat as of
from orthofeat import _kernels
from orthofeat._core.config import available_instruction_sets

SHAPE = (1_000_000, 8)
SIZE = 160_000_000

COLUMNS = {
    "normal": lambda rng: rng.normal(size=SHAPE),
    "sorted": lambda rng: np.sort(rng.normal(size=SHAPE), axis=0),
    "100 distinct values": lambda rng: rng.integers(0, 100, SHAPE).astype(float),
    "half of them tied": lambda rng: np.where(
        rng.random(SHAPE) < 0.5, 1.5, rng.lognormal(size=SHAPE)
    ),
    "Cauchy": lambda rng: rng.standard_cauchy(SHAPE),
    "600 decades": lambda rng: rng.choice([-1, 1], SHAPE) * 10 ** rng.uniform(-300, 300, SHAPE),
    "tight clusters": lambda rng: rng.integers(-20, 20, SHAPE) + 1e-9 * rng.normal(size=SHAPE),
    "subnormal": lambda rng: rng.lognormal(size=SHAPE) * 1e-315,
    "10% gaps": lambda rng: np.where(rng.random(SHAPE) < 0.1, np.nan, rng.lognormal(size=SHAPE)),
}
OPTIONS = {
    "Chebyshev": lambda: {"family": "chebyshev"},
    "Jacobi(1, 2)": lambda: {"family": of.Jacobi(1, 2)},
    "hermite_e": lambda: {"family": "hermite_e", "normalize": True},
    "empirical": lambda: {"family": "empirical"},
    "Hyperbolic(12)": lambda: {"interactions": [of.Hyperbolic(12)]},
    "a Tensor of degree 20": lambda: {"interactions": [of.Tensor([0, 1], 20)]},
    "scipy.stats.lognorm": lambda: {"mapping": stats.lognorm(1)},
    "a callable divisor": lambda: {"divisor": np.sqrt},
}


def generated(kind):
    return lognormal() if kind is None else COLUMNS[kind](np.random.default_rng(0))


def fit(kind=None, weighted=False, **options):
    weights = np.random.default_rng(1).random(SHAPE[0]) if weighted else None
    return partial(of.OrthogonalFeatures(20, **options).fit, generated(kind), None, weights)


def fit_shaped(n_rows, n_columns):
    return partial(of.OrthogonalFeatures().fit, lognormal(n_rows, n_columns))


def fit_memmap():
    with tempfile.TemporaryFile() as file:
        X = np.memmap(file, np.float64, "w+", shape=(4_000_000, 8))
    X[:] = lognormal(len(X))
    return partial(of.OrthogonalFeatures(20).fit, X)


def fit_transform():
    return partial(of.OrthogonalFeatures(20).fit_transform, lognormal())


def transform(n_rows=1_000_000, n_columns=8, degree=20, dtype="float64", output="default"):
    X = lognormal(n_rows, n_columns, dtype)
    features = of.OrthogonalFeatures(degree).fit(X if n_rows > 1 else lognormal(10_000))
    return partial(features.set_output(transform=output).transform, X)


def pipeline(n_rows=1_000_000, n_columns=8, degree=20, dtype="float64"):
    X = lognormal(n_rows, n_columns, dtype)
    return partial(Chained(X if n_rows > 1 else lognormal(10_000), degree).transform, X)


def fit_and_run_pipeline():
    X = lognormal()
    return lambda: Chained(X, 20).transform(X)


def transform_into(order):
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


def restricted(threads=None, isa=None):
    function, usual = transform(), _kernels.get_isa()

    def run():
        _kernels.set_isa(isa or usual)
        with threadpool_limits(threads):
            function()
        _kernels.set_isa(usual)

    return run


def jobs():
    quantiles = Rival(
        "QuantileTransformer(subsample=None)",
        lambda: partial(QuantileTransformer(subsample=None).fit, lognormal()),
        faster=4,
    )
    yield Job("fit", fit, [floor_of(SIZE, within=1), quantiles], most_mb=32)
    for kind in COLUMNS:
        yield Job(f"fit, {kind}", partial(fit, kind), [floor_of(SIZE)], most_mb=32)
    yield Job("fit, empirical", partial(fit, family="empirical"), [floor_of(SIZE)], most_mb=32)
    yield Job("fit, weighted", partial(fit, weighted=True), [floor_of(SIZE)], most_mb=32)
    yield Job("fit, a memmap of 4,000,000 x 8", fit_memmap, most_mb=128)
    for shape in ((1000, 8), (100_000, 8), (20_000, 1000)):
        yield Job(f"fit, {shape[0]:,} x {shape[1]:,}", partial(fit_shaped, *shape))

    rivals = [floor_of(SIZE, within=2.5), Rival("pipeline", fit_and_run_pipeline)]
    yield Job("fit_transform", fit_transform, rivals)
    rivals = [floor_of(SIZE, within=1.5), Rival("pipeline", pipeline, faster=20)]
    rivals += [Rival("one thread", partial(restricted, threads=1))]
    rivals += [
        Rival(isa, partial(restricted, isa=isa)) for isa in available_instruction_sets()[:-1]
    ]
    yield Job("transform", transform, rivals, most_mb=32)
    for order in "CF":
        title = f"transform_into an array in use, {order} order"
        yield Job(title, partial(transform_into, order), [floor_of(SIZE, within=1.1)])
    for output, within in (("polars", 2), ("pandas", None)):
        rivals = [floor_of(SIZE, within=within)]
        yield Job(f"transform to {output}", partial(transform, output=output), rivals)
    for *shape, dtype, within in [
        (1_000_000, 8, 20, "float32", None),
        (20_000, 1000, 8, "float64", 3),
        (100_000, 100, 10, "float64", None),
        (5000, 8, 4000, "float64", None),
        (1000, 8, 20, "float64", None),
    ]:
        yield Job(
            "transform, {:,} x {:,} at degree {:,}, {}".format(*shape, dtype),
            partial(transform, *shape, dtype),
            [
                floor_of(np.prod(shape), dtype, within),
                Rival("pipeline", partial(pipeline, *shape, dtype)),
            ],
            most_mb=32,
        )
    yield Job(
        "transform, one row", partial(transform, 1), [Rival("pipeline", partial(pipeline, 1), 10)]
    )
    yield Job("transform, a random tenth selected", selected, [Rival("all outputs", transform, 3)])
    # The number of outputs, where it is not 160.
    widths = {
        "10% gaps": 168,
        "Hyperbolic(12)": 496,
        "a Tensor of degree 20": 560,
        "a callable divisor": 168,
    }
    for name in ["10% gaps", *OPTIONS]:
        floor = floor_of(SHAPE[0] * widths.get(name, 160))
        yield Job(f"transform with {name}", partial(with_option, name), [floor])
