"""Small generated problems for the models' tests."""

import warnings

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression


def regression(n_rows=400, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] ** 2 / 2 + 0.3 * rng.normal(size=n_rows) + 3


def classification(n_classes, n_rows=400, seed=0):
    X, y = regression(n_rows, seed)
    y += np.random.default_rng(seed + 1).normal(size=n_rows) / 2
    return X, np.searchsorted(np.quantile(y, np.arange(1, n_classes) / n_classes), y)


def mixed_frame(n_rows=2000, seed=0):
    """Gaps, ties, text and an interaction; the noise has standard deviation 0.2."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.integers(18, 70, n_rows),
            "income": rng.lognormal(size=n_rows),
            "gain": rng.exponential(size=n_rows) * (rng.random(n_rows) < 0.2),
            "town": rng.choice(["north", "south", "east", "west"], n_rows),
            "noise": rng.normal(size=n_rows),
        }
    )
    slope = frame["town"].map({"north": 1.0, "south": -1.0, "east": 0.0, "west": 0.5})
    y = np.sin(frame["age"] / 8) + slope * (1 + np.log(frame["income"])) + (frame["gain"] > 0)
    frame.loc[rng.random(n_rows) < 0.1, "noise"] = np.nan
    return frame, y.to_numpy(float) + 0.2 * rng.normal(size=n_rows)


def logistic_reference(F, y, alpha, l1_ratio=0.0, sample_weight=None):
    settings = {"solver": "newton-cg"}
    if l1_ratio:
        settings = {"solver": "saga", "l1_ratio": l1_ratio, "random_state": 0}
        if LogisticRegression().get_params().get("penalty") == "l2":  # before scikit-learn 1.8
            settings["penalty"] = "elasticnet"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # line searches give up at rounding level
        model = LogisticRegression(C=1 / alpha, tol=1e-10, max_iter=20_000, **settings)
        return model.fit(F, y, sample_weight)


def shops(n_rows, seed=0):
    """A frame, its target, and the target's mean, most of which only lookups can hold."""
    fixed, rng = np.random.default_rng(99), np.random.default_rng(seed)
    of_shop, of_day = fixed.normal(size=300), fixed.normal(size=(41, 4))
    shop, day, town = (rng.integers(count, size=n_rows) for count in (300, 41, 4))
    x = rng.uniform(-1, 1, n_rows)
    frame = pd.DataFrame(
        {
            "shop": np.char.add("s", shop.astype(str)).astype(object),
            "day": np.where(day == 40, np.nan, day),
            "town": np.array(list("abcd"), object)[town],
            "x": x,
        }
    )
    mean = of_shop[shop] + of_day[day, town] + np.sin(3 * x)
    return frame, mean + rng.normal(0, 0.5, n_rows), mean
