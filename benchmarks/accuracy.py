"""Test error and fit time of the default models on real tables, beside gradient boosting.

Fit times are CPU seconds on one thread. CatBoost is not run: its errors are on record.
"""

import argparse
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from real_tables import FOLDER, OLDER, Source, error_of, geometric_mean, load, suite, suite_mean
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

BOOSTING_CATEGORIES = 255


class Outcome(NamedTuple):
    error: float
    seconds: float


class Result(NamedTuple):
    source: Source
    ours: Outcome
    boosting: Outcome


def run(model, split):
    with threadpool_limits(1):
        start = time.process_time()
        model.fit(split.X, split.y)
        seconds = time.process_time() - start
    return Outcome(error_of(model, split), seconds)


def run_boosting(source, split):
    """It gets the codes of a column with more categories than it takes."""

    def coded(X):
        categorical = X.select_dtypes("category")
        many = [c for c in categorical if len(X[c].cat.categories) > BOOSTING_CATEGORIES]
        return X.assign(**{c: X[c].cat.codes for c in many})

    model = HistGradientBoostingClassifier if source.has_classes else HistGradientBoostingRegressor
    return run(model(random_state=0), split._replace(X=coded(split.X), X_test=coded(split.X_test)))


def ratio_cell(error, other):
    return "" if np.isnan(other) else f"{error / other:.3f}"


def compare(folder, sources):
    """Print a row for each table as it is done."""
    print(
        "| Table | Loss | Features | Our error | Over CatBoost's | Over boosting's | "
        "Over the first release's | Our fit | Times boosting's |"
    )
    print("|---" * 9 + "|")
    results = []
    for source in sources:
        split, model = load(folder, source), source.default_model()
        ours, boosting = run(model, split), run_boosting(source, split)
        others = (source.catboost, boosting.error, source.first_release)
        cells = [source.name, model.loss_, f"{model.coef_.shape[-1]:,}", f"{ours.error:.6g}"]
        cells += [ratio_cell(ours.error, other) for other in others]
        cells += [f"{ours.seconds:.1f} s", f"{ours.seconds / boosting.seconds:.1f}x"]
        print(f"| {' | '.join(cells)} |", flush=True)
        results.append(Result(source, ours, boosting))
    return results


def summarise(results):
    over_catboost = [r.ours.error / r.source.catboost for r in results]
    over_boosting = [r.ours.error / r.boosting.error for r in results]
    times = [r.ours.seconds / r.boosting.seconds for r in results]
    print()
    if not np.isnan(over_catboost).any():
        print(f"Suite mean, over CatBoost's error: {suite_mean(over_catboost):.4f}")
        print(f"Worst table, over CatBoost's error: {max(over_catboost):.3f}")
    print(f"Geometric mean, over boosting's error: {geometric_mean(over_boosting):.4f}")
    print(f"Fit time over boosting's: geometric mean {geometric_mean(times):.1f}x, ", end="")
    print(f"slowest {max(times):.1f}x\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=FOLDER, help="holds the tables")
    parser.add_argument("--only", nargs="+", metavar="TABLE", help="run just these")
    options = parser.parse_args()
    if not (options.folder / "suite" / "tables.csv").is_file():
        parser.error(f"no tables in {options.folder}; name their folder, or set ORTHOFEAT_DATA")
    groups = [suite(options.folder), OLDER]
    unknown = set(options.only or ()) - {source.name for group in groups for source in group}
    if unknown:
        parser.error(f"no such table: {', '.join(sorted(unknown))}")
    for group in groups:
        sources = [s for s in group if options.only is None or s.name in options.only]
        if sources:
            summarise(compare(options.folder, sources))


if __name__ == "__main__":
    main()
