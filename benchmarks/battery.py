"""The default models against a constant, on new rows, for many kinds of target and table.

From 300 rows on, none may be over 5% worse. Errors are the RMSE, or the log-loss for classes.
Uneven weights that say nothing of the noise may cost at most a quarter more loss than equal ones.
The forecasts of `forecasts.py` and the random problems of `sweep.py` have limits of their own.
"""

import argparse
import itertools
import sys
import zlib
from typing import NamedTuple

import joblib
import numpy as np
import pandas as pd
from forecasts import forecast_cases, over_lasting_level
from sklearn.metrics import log_loss
from sweep import MOST_FAILURES, SWEEP_LIMIT, WORST_LIMIT, Problem, over_glm

import orthofeat as of

NEW_ROWS = 6000
LIMIT, LIMITED_ROWS = 1.05, 300

# From a signal to a target.
NUMBERS = {
    "Gaussian": lambda rng, s: s + rng.normal(size=len(s)),
    "heavy-tailed": lambda rng, s: s + rng.standard_t(2.5, len(s)),
    "skewed": lambda rng, s: rng.lognormal(s, 1.5),
    "rare counts": lambda rng, s: rng.poisson(0.02 * np.exp(s)),
    "mostly zero": lambda rng, s: (
        rng.lognormal(7, 1.3, len(s)) * (rng.random(len(s)) < 0.1 * np.exp(s / 2))
    ),
}
CLASSES = {
    "rare class": lambda rng, s: rng.random(len(s)) < 1 / (1 + np.exp(3.8 - s)),
    "many classes": lambda rng, s: np.argmax(
        np.outer(s, np.linspace(-1, 1, 8)) - 0.3 * np.arange(8) + rng.gumbel(size=(len(s), 8)), 1
    ),
}
TARGETS = [(name, "auto") for name in NUMBERS | CLASSES] + [
    ("rare counts", "poisson"),
    ("mostly zero", "poisson"),
    ("mostly zero", "tweedie"),
    ("rare counts", "tweedie"),
    ("skewed", "gamma"),
]
TABLES = ["plain", "wide", "noise categories", "outliers", "copied rows", "weights"]


class Case(NamedTuple):
    table: str
    target: str
    loss: str
    n_rows: int
    signal: float
    seed: int = 0


def make_table(case, rng):
    """Return the training and the new rows, with the one column that matters."""
    size = case.n_rows + NEW_ROWS
    width = min(2 * case.n_rows, 1200) if case.table == "wide" else 8
    X = pd.DataFrame(rng.normal(size=(size, width))).add_prefix("x")
    cause = X["x0"].to_numpy()
    if case.table == "noise categories":
        for name, count in zip(X.columns[3:], (5, 20, 50, 50, 200), strict=True):
            X[name] = pd.Categorical(rng.integers(count, size=size))
    if case.table == "outliers":
        X.iloc[:, 1:5] = rng.standard_cauchy((size, 4))
        X = X.assign(x0=np.exp(2 * cause), x5=rng.lognormal(0, 2.5, size), x6=X["x6"] > 2.3)
    return X, cause


def over_constant(case):
    rng, n = np.random.default_rng(zlib.crc32(repr(case).encode())), case.n_rows
    X, cause = make_table(case, rng)
    y = (NUMBERS | CLASSES)[case.target](rng, case.signal * cause)
    rows = np.repeat(np.arange(n), rng.integers(1, 6, n) if case.table == "copied rows" else 1)
    weights = np.ceil(1e4 * rng.lognormal(size=n)) if case.table == "weights" else None
    if len(np.unique(y[rows])) < 2:
        return 1.0
    if case.target in NUMBERS:
        model = of.OrthogonalRegressor(loss=case.loss).fit(X.iloc[rows], y[rows], weights)
        guesses = model.predict(X[n:]), np.average(y[rows], weights=weights)
        ours, constant = (np.sqrt(np.mean((guess - y[n:]) ** 2)) for guess in guesses)
        return ours / constant
    model = of.OrthogonalClassifier().fit(X.iloc[rows], y[rows], weights)
    new = n + np.flatnonzero(np.isin(y[n:], model.classes_))
    shares = np.average(y[rows, None] == model.classes_, axis=0, weights=weights)
    guesses = model.predict_proba(X.iloc[new]), np.tile(shares, (len(new), 1))
    ours, constant = (log_loss(y[new], guess, labels=model.classes_) for guess in guesses)
    return ours / constant


# From a number of rows to their weights.
UNEVEN_WEIGHTS = {
    "one of 100": lambda rng, n: np.where(np.arange(n) == rng.integers(n), 1e2, 1),
    "one of 10,000": lambda rng, n: np.where(np.arange(n) == rng.integers(n), 1e4, 1),
    "one of 1e8": lambda rng, n: np.where(np.arange(n) == rng.integers(n), 1e8, 1),
    "five of 1,000": lambda rng, n: np.where(rng.permutation(n) < 5, 1e3, 1),
    "lognormal": lambda rng, n: rng.lognormal(size=n),
}
UNEVEN_LIMIT = 1.25


class UnevenCase(NamedTuple):
    weights: str
    target: str
    n_rows: int
    signal: float
    seed: int = 0


def over_equal_weights(case):
    """The mean squared error, or the log-loss, over that of a fit without the weights."""
    rng, n = np.random.default_rng(zlib.crc32(repr(case).encode())), case.n_rows
    X = rng.normal(size=(n + NEW_ROWS, 5))
    signal = case.signal * (np.sin(2 * X[:, 0]) + X[:, 1] + X[:, 2] * X[:, 3] / 2)
    y = signal + (rng.normal if case.target == "Gaussian" else rng.logistic)(size=len(X))
    if case.target != "Gaussian":
        y = np.digitize(y, [0] if case.target == "two classes" else [-1, 1])

    def loss(weights):
        if case.target == "Gaussian":
            model = of.OrthogonalRegressor().fit(X[:n], y[:n], weights)
            return np.mean((model.predict(X[n:]) - y[n:]) ** 2)
        return log_loss(
            y[n:], of.OrthogonalClassifier().fit(X[:n], y[:n], weights).predict_proba(X[n:])
        )

    return loss(UNEVEN_WEIGHTS[case.weights](rng, n)) / loss(None)


def uneven_cases(sizes, seed=0):
    targets = ["Gaussian", "two classes", "three classes"]
    return [UnevenCase(*c, seed) for c in itertools.product(UNEVEN_WEIGHTS, targets, sizes, [0, 1])]


def cases(sizes, signals, seed=0):
    return [
        Case(table, *target, n_rows, signal, seed)
        for table, target, n_rows, signal in itertools.product(TABLES, TARGETS, sizes, signals)
        if table != "wide" or n_rows <= 1000
    ]


def failures(title, measure, listed, rows, limit):
    """Print the worst ratio for each kind of case and size, and return the cases over the limit."""
    ratios = joblib.Parallel(n_jobs=-1)(map(joblib.delayed(measure), listed))
    results = pd.DataFrame(listed).assign(ratio=ratios)
    print(f"{title}, of {len(results)} cases:")
    print(results.pivot_table("ratio", rows, "n_rows", "max").round(3), end="\n\n")
    return results[(results["n_rows"] >= LIMITED_ROWS) & ~(results["ratio"] <= limit)]


def forecast_failures(seed):
    listed = forecast_cases(seed)
    ratios = joblib.Parallel(n_jobs=-1)(map(joblib.delayed(over_lasting_level), listed))
    results = pd.DataFrame(listed).assign(ratio=ratios, limit=[case.limit for case in listed])
    print("A forecast's error over that of the level that lasts:")
    print(results.pivot_table("ratio", "series", "step").round(3), end="\n\n")
    return results[~(results["ratio"] <= results["limit"])]


def sweep_failures(first, count):
    """Print the problems that lose to the GLM, and return them if they are too many or too bad."""
    listed = list(map(Problem.of, range(first, first + count)))
    ratios = joblib.Parallel(n_jobs=-1)(map(joblib.delayed(over_glm), listed))
    results = pd.DataFrame(listed).assign(ratio=ratios)
    failed = results[~(results["ratio"] <= SWEEP_LIMIT)]
    print(f"Of {count} random problems, {len(failed)} are over {SWEEP_LIMIT} times the GLM's loss:")
    print(failed.to_string(index=False), end="\n\n")
    is_wild = (failed["truth"] == "line") & ~(failed["ratio"] <= WORST_LIMIT)
    return failed if len(failed) > MOST_FAILURES * count else failed[is_wild]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[30, 100, 300, 1000, 10_000])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--problems", type=int, default=3000, help="the size of the sweep")
    options = parser.parse_args()
    sizes, seed = options.rows, options.seed
    failed = [
        failures(
            "The worst error over a constant's",
            over_constant,
            cases(sizes, [0, 0.5], seed),
            ["target", "loss"],
            LIMIT,
        ),
        failures(
            "The worst loss over that with equal weights",
            over_equal_weights,
            uneven_cases(sizes, seed),
            ["weights", "target"],
            UNEVEN_LIMIT,
        ),
        forecast_failures(seed),
        sweep_failures(seed * options.problems, options.problems),
    ]
    report = "\n".join(each.to_string() for each in failed if len(each))
    sys.exit(f"Over the limit:\n{report}" if report else 0)


if __name__ == "__main__":
    main()
