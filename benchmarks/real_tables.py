"""The real tables of the accuracy figures, split and scored in one fixed way.

They are not part of the project. Their folder holds five CSV files, and a folder `suite` of
twenty more, which ``suite/tables.csv`` describes.
"""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split

import orthofeat as of

FOLDER = Path(
    os.environ.get("ORTHOFEAT_DATA", Path(__file__).resolve().parents[2] / "shared" / "data")
)
MOST_ROWS = 30_000
# In the suite mean, so that one table that is fitted almost exactly cannot hide the rest.
LOWEST_RATIO = 0.8


class Source(NamedTuple):
    """A table, with the test errors that are on record for it."""

    name: str
    files: tuple[str, ...]  # one, or the training and the test rows
    target: str
    has_classes: bool = False
    leave_out: tuple[str, ...] = ()
    boosting: float = np.nan
    catboost: float = np.nan
    first_release: float = np.nan

    def default_model(self):
        return of.OrthogonalClassifier() if self.has_classes else of.OrthogonalRegressor()


class Split(NamedTuple):
    X: pd.DataFrame
    y: pd.Series
    X_test: pd.DataFrame
    y_test: pd.Series


OLDER = [
    Source(
        "california_housing",
        ("california_housing_train.csv", "california_housing_test.csv"),
        "median_house_value",
    ),
    Source("diamonds", ("diamonds.csv",), "price"),
    Source(
        "bike_hour",
        ("bike_hour.csv",),
        "cnt",
        leave_out=("instant", "dteday", "casual", "registered"),
    ),
    Source("concrete", ("concrete.csv",), "strength"),
    Source("adult", ("adult.csv",), "income", has_classes=True),
]


def suite(folder):
    listing = pd.read_csv(folder / "suite" / "tables.csv", keep_default_na=False)
    return [
        Source(
            row.name,
            (f"suite/{row.name}.csv.gz",),
            row.target,
            row.task == "classification",
            tuple(row.leave_out.split()),
            row.boosting,
            row.catboost,
            row.first_release,
        )
        for row in listing.itertuples()
    ]


def _read(path, source):
    table = pd.read_csv(path).drop(columns=list(source.leave_out)).dropna(subset=source.target)
    text = table.columns.difference(table.select_dtypes(["number", "bool"]).columns)
    return table.astype(dict.fromkeys(text, "category"))


def load(folder, source, seed=0):
    """The figures in the docs use seed 0. A table in two files keeps its own split."""
    halves = [_read(folder / file, source) for file in source.files]
    if len(halves) == 1:
        (table,) = halves
        if len(table) > MOST_ROWS:
            table = table.sample(MOST_ROWS, random_state=seed)
        halves = train_test_split(table, test_size=0.2, random_state=seed)
    (X, y), (X_test, y_test) = ((t.drop(columns=source.target), t[source.target]) for t in halves)
    return Split(X, y, X_test, y_test)


def error_of(model, split):
    """Test RMSE, or log-loss for classes."""
    if hasattr(model, "predict_proba"):
        return log_loss(split.y_test, model.predict_proba(split.X_test), labels=model.classes_)
    return root_mean_squared_error(split.y_test, model.predict(split.X_test))


def geometric_mean(values):
    return float(np.exp(np.log(values).mean()))


def suite_mean(ratios):
    """Of our errors over CatBoost's."""
    return geometric_mean(np.maximum(ratios, LOWEST_RATIO))
