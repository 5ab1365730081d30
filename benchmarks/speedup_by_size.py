"""Draw each drop-in's speed-up over its original, from one row to ten million input values."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from baselines import lognormal, numpy_features, uniform
from matplotlib import pyplot
from numpy.polynomial import legendre
from sklearn import preprocessing
from timing import medians, timer

import orthofeat as of

ROWS = [1, 10, 100, 1000, 10_000, 100_000, 1_250_000]


def speedup(ours, original):
    seconds = medians([timer(ours), timer(original)], rounds=3)
    return seconds[1] / seconds[0]


def transforms(name, X, **options):
    models = (
        getattr(library, name)(**options).fit(lognormal(10_000)) for library in (of, preprocessing)
    )
    return [partial(model.transform, X) for model in models]


def jobs(n_rows):
    T, X = uniform(n_rows), lognormal(n_rows)
    features = of.LegendreScalarPolynomialFeatures(20)
    return {
        "QuantileTransformer": transforms("QuantileTransformer", X),
        "Legendre features, degree 20": [
            partial(features.transform, T),
            partial(numpy_features, T, 20),
        ],
        "legvander, degree 20": [partial(library.legvander, T, 20) for library in (of, legendre)],
        "legvander2d, degrees 3 and 3": [
            partial(library.legvander2d, T, T, (3, 3)) for library in (of, legendre)
        ],
        "PolynomialFeatures(3)": transforms("PolynomialFeatures", X, degree=3),
        "PolynomialFeatures(3), F order": transforms("PolynomialFeatures", X, degree=3, order="F"),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", nargs="?", default=Path(__file__).parents[1] / "docs/speedup.svg")
    output = parser.parse_args().output
    results = [{name: speedup(*pair) for name, pair in jobs(n_rows).items()} for n_rows in ROWS]

    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "orthofeat"})
    figure, ax = pyplot.subplots(figsize=(8.5, 3.8), layout="constrained")
    for name in results[0]:
        ratios = [result[name] for result in results]
        ax.loglog(ROWS, ratios, "o-", markersize=4, label=name)
        print(f"{name:<32}", *(f"{ratio:6.1f}" for ratio in ratios))
    ax.axhline(1, color="0.4", linewidth=1)
    ax.set(xlabel="rows of 8 columns", ylabel="times as fast as the original")
    ax.set_yticks([1, 2, 5, 10, 20, 50, 100], ["1", "2", "5", "10", "20", "50", "100"])
    ax.set_xticks(10 ** np.arange(7), [f"{10**k:,}" for k in range(7)])
    ax.minorticks_off()
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(output, metadata={"Date": None})


if __name__ == "__main__":
    main()
