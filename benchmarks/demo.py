"""The main job beside the pipeline that it replaces: agreement, and the measured speed-up."""

import inspect
from timeit import repeat, timeit

import numpy as np
from numpy.polynomial.legendre import legvander
from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import QuantileTransformer

import orthofeat

DEGREES = 8, 20  # the default, and a high one
TOLERANCE = 1e-10


def fit_pipeline(X):
    quantiles = QuantileTransformer(n_quantiles=min(len(X), 1000), subsample=None).fit(X)
    if "sample_weight" in inspect.signature(quantiles.fit).parameters:
        # Versions that take weights use another percentile method.
        quantiles.quantiles_ = np.nanpercentile(X, 100 * quantiles.references_, axis=0)
    return quantiles


def run_pipeline(quantiles, X, degree):
    return legvander(2 * quantiles.transform(X) - 1, degree)[..., 1:].reshape(len(X), -1)


def largest_difference(features, quantiles, X):
    ours, step = features.transform(X), 50_000
    blocks = (slice(start, start + step) for start in range(0, len(X), step))
    return np.max(
        [
            np.abs(ours[rows] - run_pipeline(quantiles, X[rows], features.degree)).max()
            for rows in blocks
        ]
    )


def median_seconds(functions, rounds=5):
    """The functions take turns, so that a slow spell of the machine falls on all of them."""
    times = [[] for _ in functions]
    for _ in range(rounds):
        for function, seconds in zip(functions, times, strict=True):
            first = timeit(function, number=1)
            # The first call of a turn only warms up, unless it is too long for that to matter.
            more = repeat(function, number=1, repeat=int(0.05 / first) + 1) if first < 0.7 else []
            seconds += more or [first]
    return np.array([np.median(seconds) for seconds in times])


def compare(title, X, degree):
    print(f"\n{title}: {len(X):,} x {X.shape[1]}, degree {degree}", flush=True)
    features = orthofeat.OrthogonalFeatures(degree, family="legendre").fit(X)
    quantiles = fit_pipeline(X)
    difference = largest_difference(features, quantiles, X)
    print(f"  largest difference from scikit-learn and NumPy: {difference:.1e}")
    if not difference < TOLERANCE:
        raise SystemExit(f"The results differ by more than {TOLERANCE}.")

    print(f"  {'median':14}{'pipeline':>13}{'orthofeat':>13}{'speed-up':>10}")
    jobs = {
        "fit_transform": (
            lambda: run_pipeline(fit_pipeline(X), X, degree),
            lambda: features.fit_transform(X),
        ),
        "transform": (lambda: run_pipeline(quantiles, X, degree), lambda: features.transform(X)),
    }
    for name, pair in jobs.items():
        theirs, ours = 1000 * median_seconds(pair)
        print(f"  {name:14}{theirs:10.2f} ms{ours:10.2f} ms{theirs / ours:9.1f}x", flush=True)


def main():
    orthofeat.show_config()
    print("pipeline: QuantileTransformer(subsample=None), 2u - 1, legvander")
    X = np.random.default_rng(0).lognormal(size=(1_000_000, 8))
    for title, table in [
        ("Breast cancer table", load_breast_cancer().data),
        ("Generated log-normal table", X),
    ]:
        for degree in DEGREES:
            compare(title, table, degree)


if __name__ == "__main__":
    main()
