"""Test error and fit time of the default models, as ratios to default gradient boosting's."""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split

import orthofeat as of

# The target, and the columns to leave out.
TABLES = {
    "california_housing": ("median_house_value", []),
    "diamonds": ("price", []),
    "bike_hour": ("cnt", ["instant", "dteday", "casual", "registered"]),
    "concrete": ("strength", []),
    "adult": ("income", []),
}


def load(folder, name):
    """X and y for training, then for testing."""
    target, unused = TABLES[name]
    if name == "california_housing":
        halves = [pd.read_csv(folder / f"{name}_{half}.csv") for half in ("train", "test")]
    else:
        table = pd.read_csv(folder / f"{name}.csv").drop(columns=unused)
        text = table.columns.difference(table.select_dtypes("number").columns)
        table = table.astype(dict.fromkeys(text, "category"))
        if len(table) > 30_000:
            table = table.sample(30_000, random_state=0)
        halves = train_test_split(table, test_size=0.2, random_state=0)
    return [(half.drop(columns=target), half[target]) for half in halves]


def error_and_time(model, train, test):
    times = []
    for _ in range(3):
        start = time.perf_counter()
        model.fit(*train)
        times.append(time.perf_counter() - start)
    X, y = test
    if hasattr(model, "predict_proba"):
        return log_loss(y, model.predict_proba(X)), min(times)
    return root_mean_squared_error(y, model.predict(X)), min(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the tables' CSV files")
    folder, ratios = parser.parse_args().folder, []
    print(
        "| Table | Loss | Features | Our error | Boosting's | Ratio | Our fit | Times boosting's |"
    )
    print("|---" * 8 + "|")
    for name in TABLES:
        data = load(folder, name)
        ours, theirs = of.OrthogonalRegressor(), HistGradientBoostingRegressor(random_state=0)
        if data[0][1].dtype == "category":
            ours, theirs = of.OrthogonalClassifier(), HistGradientBoostingClassifier(random_state=0)
        (error, seconds), (rival, rival_seconds) = (
            error_and_time(m, *data) for m in (ours, theirs)
        )
        ratios.append(error / rival)
        print(
            f"| {name} | {ours.loss_} | {ours.coef_.shape[-1]} | {error:.5g} | {rival:.5g} | "
            f"{ratios[-1]:.3f} | {seconds:.1f} s | {seconds / rival_seconds:.0f}x |"
        )
    print(f"Geometric mean: {np.exp(np.log(ratios).mean()):.3f}")


if __name__ == "__main__":
    main()
