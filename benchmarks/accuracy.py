"""Test error and fit time of the default models on real tables, beside gradient boosting.

Fit times are CPU seconds on one thread. The large suite is compared with LightGBM. The others are
compared with CatBoost for their error, and with scikit-learn's boosting for their time. A table
whose file is missing is skipped.
"""

import argparse
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import peers
from real_tables import (
    FOLDER,
    SOURCES,
    flights_by_time,
    forecast_splits,
    geometric_mean,
    load,
    suite_mean,
)
from sklearn.dummy import DummyRegressor
from smooth_functions import FUNCTIONS

import orthofeat as of
from orthofeat._search import settings
from orthofeat._search.loop import PROPOSERS

SUITES = list(dict.fromkeys(source.suite for source in SOURCES.values()))
LEVELS = (0.1, 0.5, 0.9)
MECHANISMS = [*PROPOSERS, "links", "ranking", "variables"]


class Result(NamedTuple):
    """The figures of one table: geometric means of ratios over the splits, and mean times."""

    over_peer: float
    over_boosting: float
    seconds: float
    peer_seconds: float


@contextmanager
def switched_off(mechanisms):
    default = settings.SETTINGS
    settings.SETTINGS = replace(default, without=tuple(mechanisms))
    try:
        yield
    finally:
        settings.SETTINGS = default


def measure(source, seed):
    split, model = load(source, seed), source.default_model()
    ours = peers.run(model, split)
    if source.suite == "large":
        peer = timed = peers.lightgbm(source, split)
        error = peer.error
    else:
        error, timed = peers.catboost_error(source, seed), peers.boosting(source, split)
    result = Result(ours.error / error, ours.error / timed.error, ours.seconds, timed.seconds)
    return result, model, split


def compare(sources, n_splits):
    """Print a row for each table as it is done, and then the suite's figures."""
    is_large = sources[0].suite == "large"
    peer, timed = ("LightGBM", "LightGBM") if is_large else ("CatBoost", "boosting")
    headings = f"Table | Training rows | Loss | Features | Lookups | Over {peer} | Fit"
    print(f"| {headings} | Times {timed}'s |")
    print("|---" * 8 + "|")
    results = []
    for source in sources:
        each, (model, *_), (split, *_) = zip(
            *(measure(source, s) for s in range(n_splits)), strict=True
        )
        columns = np.transpose(each)
        result = Result(*map(geometric_mean, columns[:2]), *columns[2:].mean(axis=1))
        cells = [source.name, f"{len(split.y):,}", model.loss_, f"{model.coef_.shape[-1]:,}"]
        cells += [len(model.features_.lookups or ()), f"{result.over_peer:.3f}"]
        cells += [f"{result.seconds:.1f} s", f"{result.seconds / result.peer_seconds:.1f}x"]
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)
        results.append(result)
    over_peer, over_boosting, seconds, peer_seconds = np.transpose(results)
    print(f"\nError over {peer}'s: mean {suite_mean(over_peer):.3f}, worst {over_peer.max():.3f}")
    if is_large:
        print(f"Total time over {timed}'s: {seconds.sum() / peer_seconds.sum():.2f}\n")
    else:
        print(f"Error over {timed}'s: mean {suite_mean(over_boosting):.3f}")
        print(f"Time over {timed}'s: geometric mean {geometric_mean(seconds / peer_seconds):.2f}\n")


def forecast_flights():
    """Print the error of a forecast of two months' delays, from ten months with a timestamp."""
    split = flights_by_time()
    ours = peers.run(of.OrthogonalRegressor(), split)
    constant = peers.run(DummyRegressor(), split)
    print(
        f"Forecast of flight delays, over a constant's error: {ours.error / constant.error:.3f}\n"
    )


def compare_smooth_functions():
    """Print the error on each test function over that of a Gaussian process, and both times."""
    print("| Function | 300 rows | 1,000 rows | Fit of 1,000 rows | The Gaussian process's |")
    print("|---" * 5 + "|")
    results = []
    for function in FUNCTIONS:
        for split in map(function.split, (300, 1000)):
            ours, peer = peers.run(of.OrthogonalRegressor(), split), peers.gaussian_process(split)
            results.append(ours.error / peer.error)
        cells = (
            f"{results[-2]:.2f} | {results[-1]:.2f} | {ours.seconds:.1f} s | {peer.seconds:.1f} s"
        )
        print(f"| {function.name} | {cells} |", flush=True)
    print(f"\nError over the Gaussian process's: geometric mean {geometric_mean(results):.2f}\n")


def quantile_model(level):
    return of.OrthogonalRegressor(loss="quantile", quantile=level)


def coverage(low, high, split):
    """The fraction of the test targets that lie between two fitted models' predictions."""
    return split.y_test.between(low.predict(split.X_test), high.predict(split.X_test)).mean()


def compare_quantiles(sources):
    """Print the pinball loss over that of scikit-learn's boosting, the time, and the coverage."""
    levels = " | ".join(f"Level {level}" for level in LEVELS)
    print(f"| Table | {levels} | Most time over squared error's | Coverage of 80% |")
    print("|---" * (len(LEVELS) + 3) + "|")
    results, covered = [], []
    for source in sources:
        split, models, ratios, seconds = load(source), list(map(quantile_model, LEVELS)), [], []
        squared = peers.run(of.OrthogonalRegressor(loss="squared_error"), split)
        for level, model in zip(LEVELS, models, strict=True):
            ours = peers.run(model, split)
            ratios.append(ours.error / peers.boosting(source, split, "quantile", level).error)
            seconds.append(ours.seconds / squared.seconds)
        results.append([*ratios, max(seconds)])
        covered.append(coverage(models[0], models[-1], split))
        cells = " | ".join(f"{r:.2f}" for r in results[-1])
        print(f"| {source.name} | {cells} | {covered[-1]:.1%} |", flush=True)
    means = " | ".join(f"{suite_mean(r):.2f}" for r in np.transpose(results))
    print(f"| Mean | {means} | {np.mean(covered):.1%} |\n")


def forecast_intervals():
    """Print how many later targets of real series an 80% interval holds."""
    print("| Series | Mean coverage | Lowest | Highest |\n|---|---|---|---|")
    for name, splits in forecast_splits():
        each = [
            coverage(*(quantile_model(q).fit(split.X, split.y) for q in LEVELS[::2]), split)
            for split in splits
        ]
        print(f"| {name} | {np.mean(each):.0%} | {min(each):.0%} | {max(each):.0%} |", flush=True)


def ablate(sources, n_splits, mechanisms):
    """Print how the error and the time change without each mechanism."""

    def outcomes(without):
        with switched_off(without):
            each = [
                [peers.run(source.default_model(), load(source, seed)) for seed in range(n_splits)]
                for source in sources
            ]
        return np.exp(np.log(each).mean(axis=1))

    print("| Switched off | Error over the default's | Least | Most | Time over the default's |")
    print("|---" * 5 + "|")
    default = outcomes([])
    for mechanism in mechanisms:
        errors, times = (outcomes([mechanism]) / default).T
        ends = (f"{sources[k].name} {errors[k]:.2f}" for k in (errors.argmin(), errors.argmax()))
        cells = [mechanism, f"{geometric_mean(errors):.3f}", *ends, f"{geometric_mean(times):.2f}"]
        print(f"| {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=["twenty", "large"])
    parser.add_argument("--only", nargs="+", choices=SOURCES, metavar="TABLE", help="just these")
    parser.add_argument("--splits", type=int, default=1, help="the number of splits of each table")
    parser.add_argument(
        "--without",
        nargs="+",
        choices=MECHANISMS,
        help="compare the default with a search that lacks each of these, and not with the peers",
    )
    parser.add_argument("--quantiles", action="store_true", help="compare loss='quantile' instead")
    parser.add_argument("--smooth", action="store_true", help="fit smooth test functions instead")
    options = parser.parse_args()
    if options.smooth:
        compare_smooth_functions()
        return
    sources = [
        source
        for source in SOURCES.values()
        if (source.name in options.only if options.only else source.suite in options.suites)
    ]
    if missing := [source.name for source in sources if not source.is_at_hand]:
        print(f"Skipping {', '.join(missing)}, whose files are not in {FOLDER}.\n")
    sources = [source for source in sources if source.is_at_hand]
    if options.without and sources:
        ablate(sources, options.splits, options.without)
        return
    if options.quantiles:
        compare_quantiles([source for source in sources if not source.has_classes])
        if not options.only:
            forecast_intervals()
        return
    for suite in SUITES:
        if of_suite := [source for source in sources if source.suite == suite]:
            compare(of_suite, options.splits)
    if "large" in options.suites and not options.only:
        forecast_flights()


if __name__ == "__main__":
    main()
