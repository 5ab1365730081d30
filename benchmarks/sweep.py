"""Random problems on which an automatic model must do about as well as the GLM that it contains.

A seed draws the columns, the shape of the truth, the loss, the noise and what the weights mean. The
peer is scikit-learn's GLM on the raw columns. Both are scored by the problem's own loss, on new
rows within the training range.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special
from sklearn.linear_model import LogisticRegression, Ridge, TweedieRegressor
from sklearn.metrics import log_loss, mean_tweedie_deviance

import orthofeat as of

NEW_ROWS = 10_000
# A problem fails above the first ratio to the peer's loss. At most the fraction `MOST_FAILURES` of
# the problems may fail, and none whose truth is the GLM may exceed the second ratio.
SWEEP_LIMIT, WORST_LIMIT, MOST_FAILURES = 1.3, 3, 0.01

# From a number of rows to a column.
COLUMNS = {
    "Gaussian": lambda rng, n: rng.normal(size=n),
    "even": lambda rng, n: rng.uniform(-3, 7, n),
    "two peaks": lambda rng, n: rng.normal(size=n) + 9 * (rng.random(n) < 0.3),
    "incomes": lambda rng, n: rng.lognormal(10, 1.5, n),
    "Cauchy": lambda rng, n: rng.standard_cauchy(n),
    "far from zero": lambda rng, n: 1e9 + rng.exponential(size=n),
    "ratings": lambda rng, n: rng.integers(1, 6, n),
    "rare flag": lambda rng, n: (rng.random(n) < 0.05).astype(int),
    "capped": lambda rng, n: np.minimum(rng.exponential(size=n), 1),
    "sentinel": lambda rng, n: np.where(rng.random(n) < 0.02, -999, rng.normal(size=n)),
    "gaps": lambda rng, n: np.where(rng.random(n) < 0.25, np.nan, rng.gamma(2, size=n)),
    "dates": lambda rng, n: pd.to_datetime(rng.integers(18_000, 19_500, n), unit="D"),
    "few labels": lambda rng, n: pd.Categorical(rng.geometric(0.4, n)),
    "many labels": lambda rng, n: pd.Categorical(rng.integers(300, size=n)),
}
POWERS = {"auto": 0, "squared_error": 0, "poisson": 1, "tweedie": 1.5, "gamma": 2}
N_CLASSES = {"two classes": 2, "four classes": 4}
ROWS = ["plain", "plain", "copied", "exposures", "wild precisions", "survey", "zero weights"]


class Problem(NamedTuple):
    seed: int
    n_rows: int
    loss: str
    truth: str  # "line", "curve" or "interaction"
    rows: str  # one of `ROWS`
    noise: float
    columns: tuple[str, ...]

    @classmethod
    def of(cls, seed):
        rng = np.random.default_rng([seed, 0])
        loss = str(rng.choice([*POWERS, "auto", *N_CLASSES]))
        kinds = [k for k in ROWS if loss in POWERS or k not in ("exposures", "wild precisions")]
        return cls(
            seed,
            int(rng.choice([150, 500, 1500, 6000])),
            loss,
            str(rng.choice(["line", "line", "curve", "interaction"])),
            str(rng.choice(kinds)),
            float(rng.choice([0.01, 0.3, 2])),
            tuple(rng.choice(list(COLUMNS), rng.integers(1, 7)).tolist()),
        )


def plain_design(X, n_rows):
    """The standardised numbers, the gap indicators and the one-hot labels, by column."""
    blocks = []
    for _, column in X.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            blocks.append(pd.get_dummies(column).to_numpy(float))
            continue
        x = (column.astype("int64") if column.dtype.kind == "M" else column).to_numpy(float)
        x = (x - np.nanmean(x[:n_rows])) / (np.nanstd(x[:n_rows]) or 1)
        blocks.append(np.column_stack([np.nan_to_num(x), np.isnan(x)]))
    return blocks


def _signal(problem, blocks, rng):
    effects = [block @ rng.normal(size=block.shape[1]) for block in blocks]
    signal = sum(effect for effect in effects if effect is effects[0] or rng.random() < 0.7)
    if problem.truth == "curve":
        signal = signal + np.sin(2 * effects[0])
    if problem.truth == "interaction":
        signal = signal + np.tanh(effects[0]) * np.tanh(effects[-1])
    return signal


def _target(problem, signal, precisions, rng):
    if problem.loss in N_CLASSES:
        scores = np.outer(signal, np.linspace(-1, 1, N_CLASSES[problem.loss]))
        cumulative = special.softmax(scores / max(problem.noise, 0.2), axis=1).cumsum(axis=1)
        return (cumulative[:, :-1] < rng.random((len(signal), 1))).sum(axis=1)
    if not POWERS[problem.loss]:
        return 50 + signal + problem.noise * rng.normal(size=len(signal)) / np.sqrt(precisions)
    mean = np.exp(signal * min(0.5, 3 / (np.abs(signal).max() or 1))) / max(problem.noise, 0.1)
    if problem.loss == "gamma":
        return np.maximum(rng.gamma(3 * precisions, mean / (3 * precisions)), 1e-9)
    counts = rng.poisson(mean * precisions)
    return (counts if problem.loss == "poisson" else rng.gamma(2 * counts, 0.5)) / precisions


def draw(problem):
    """Return X, its plain design, y and the weights, and the numbers of the training rows.

    The rows from `problem.n_rows` on are new.
    """
    rng, n = np.random.default_rng([problem.seed, 1]), problem.n_rows
    X = pd.DataFrame(
        {f"{kind} {j}": COLUMNS[kind](rng, n + NEW_ROWS) for j, kind in enumerate(problem.columns)}
    )
    has_weight = rng.random(n) < (0.6 if problem.rows == "zero weights" else 1)
    numbers = X.select_dtypes(exclude="category")
    seen = numbers[:n][has_weight]
    is_beyond = [(x < seen[name].min()) | (x > seen[name].max()) for name, x in numbers.items()]
    X = X[~np.any(is_beyond, axis=0) | (X.index < n)]
    blocks = plain_design(X, n)
    spread = {"exposures": 1.2, "wild precisions": 3, "survey": 1}.get(problem.rows, 0)
    weights = rng.lognormal(spread, spread, len(X))
    precisions = np.ones(len(X)) if problem.rows == "survey" else weights
    y = _target(problem, _signal(problem, blocks, rng), precisions, rng)
    weights[:n] *= has_weight
    y[:n] = np.where(has_weight, y[:n], rng.permutation(y[:n]))
    training = np.arange(n).repeat(rng.integers(1, 4, n) if problem.rows == "copied" else 1)
    return X, np.hstack(blocks), y, weights, training


def over_glm(problem):
    """Our loss on new rows, over that of the plain GLM."""
    X, design, y, weights, training = draw(problem)
    new, given = np.arange(problem.n_rows, len(y)), (y[training], weights[training])
    relative = given[1] / given[1].mean()
    if problem.loss in N_CLASSES:
        if len(known := np.unique(given[0][relative > 0])) < len(np.unique(y)):
            return 1.0
        ours = of.OrthogonalClassifier().fit(X.iloc[training], *given).predict_proba(X.iloc[new])
        peer = LogisticRegression(max_iter=1000).fit(design[training], given[0], relative)
        guesses = ours, peer.predict_proba(design[new])
        losses = [log_loss(y[new], p, sample_weight=weights[new], labels=known) for p in guesses]
        return losses[0] / losses[1]
    power, peer = POWERS[problem.loss], Ridge(problem.noise**2 / 10)
    if power:
        peer = TweedieRegressor(power=power, alpha=1 / len(training), max_iter=1000)
    ours = of.OrthogonalRegressor(loss=problem.loss).fit(X.iloc[training], *given)
    peer.fit(design[training], given[0], relative)
    losses = [
        mean_tweedie_deviance(y[new], guess, sample_weight=weights[new], power=power)
        for guess in (ours.predict(X.iloc[new]), peer.predict(design[new]))
    ]
    return losses[0] / losses[1]
