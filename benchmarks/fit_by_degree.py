"""Draw the time of a ridge fit on 1,000,000 x 8 against the degree, beside the stored pipeline."""

import argparse
from functools import partial
from pathlib import Path

from baselines import Chained
from matplotlib import pyplot
from model_jobs import data
from sklearn.linear_model import Ridge
from timing import medians, timer

import orthofeat as of

DEGREES = [10, 20, 50, 100, 200, 400]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "output", nargs="?", default=Path(__file__).parents[1] / "docs/fit-by-degree.svg"
    )
    parser.add_argument("--gigabytes", type=float, default=16, help="that the pipeline may use")
    options = parser.parse_args()
    X, y, _ = data()

    def stored(degree):
        Ridge(copy_X=False).fit(Chained(X, degree).transform(X), y)

    curves = {"stored features and Ridge": {}, "legendre": {}, "empirical": {}}
    for degree in DEGREES:
        fits = {
            family: partial(
                of.OrthogonalRegressor(of.OrthogonalFeatures(degree, family=family), alpha=1).fit,
                X,
                y,
            )
            for family in ("legendre", "empirical")
        }
        if 2 * X.nbytes * degree <= options.gigabytes * 1e9:  # it holds the features twice
            fits["stored features and Ridge"] = partial(stored, degree)
        for name, seconds in zip(
            fits, medians([*map(timer, fits.values())], rounds=3), strict=True
        ):
            curves[name][degree] = seconds
            print(f"degree {degree}, {name}: {seconds:.2f} s", flush=True)

    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "orthofeat"})
    figure, ax = pyplot.subplots(figsize=(8.5, 3.8), layout="constrained")
    for name, curve in curves.items():
        label = name if "Ridge" in name else f'orthofeat, family="{name}"'
        ax.loglog(list(curve), list(curve.values()), "o-", markersize=4, label=label)
    ax.set(xlabel="degree", ylabel="seconds")
    ax.set_xticks(DEGREES, map(str, DEGREES))
    ax.set_yticks(*zip(*((s, f"{s:g}") for s in (0.5, 1, 2, 5, 10, 20, 50)), strict=True))
    ax.minorticks_off()
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(options.output, metadata={"Date": None})


if __name__ == "__main__":
    main()
