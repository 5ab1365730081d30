"""Ridge fits of columns with thousands of labels."""

from functools import partial

import baselines
import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import orthofeat as of
from jobs.job import Job, Rival


def data(n_rows, label_counts, n_numbers):
    """A frame with columns of numbers and of labels, and a target that depends on all of them."""
    X, rng = pd.DataFrame(baselines.lognormal(n_rows, n_numbers)), np.random.default_rng(1)
    X.columns = [f"number {j}" for j in X.columns]
    y = np.log(X).to_numpy().sum(axis=1) + rng.normal(size=len(X))
    for j, count in enumerate(label_counts):
        codes = rng.integers(min(count, len(X) // 10), size=len(X))
        X[f"label {j}"] = pd.Categorical(codes)
        y += rng.normal(size=count)[codes]
    return X, y


def ridge(alpha=1.0):
    return of.OrthogonalRegressor(of.OrthogonalFeatures(8), alpha=alpha)


def one_column_fit(n_labels, alpha):
    return partial(ridge(alpha).fit, *data(40_000, [n_labels], 3))


def crossed_data():
    return data(1_000_000, [10_000, 1000], 0)


def crossed_fit():
    return partial(ridge().fit, *crossed_data())


def sparse_ridge_fit():
    X, y = crossed_data()
    fit = partial(make_pipeline(OneHotEncoder(), Ridge(1.0)).fit, X, y)

    def objective(model, coef):
        return np.square(y - model.predict(X)).sum() + coef @ coef

    ours, theirs = crossed_fit()(), fit()
    assert objective(ours, ours.coef_) <= objective(theirs, theirs[-1].coef_) * (1 + 1e-12)
    return fit


def jobs():
    for alpha, how in [(1.0, "with a fixed alpha"), ("auto", "choosing alpha")]:
        title = f"Ridge fit of 40,000 rows with 3 numbers at degree 8 and 4,000 labels, {how}"
        rival = Rival("400 labels", partial(one_column_fit, 400, alpha), within=4)
        yield Job(title, partial(one_column_fit, 4000, alpha), [rival], since="0.2.0")
    title = "Ridge fit of 1,000,000 rows with crossed columns of 10,000 and 1,000 labels"
    rival = Rival("OneHotEncoder and Ridge", sparse_ridge_fit, faster=1)
    yield Job(title, crossed_fit, [rival], most_mb=300, since="0.2.0")
