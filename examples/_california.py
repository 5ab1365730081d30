"""California housing (Pace and Barry 1997, from the 1990 US census), for the examples."""

import csv
import math
import re
from pathlib import Path

import numpy as np
from sklearn.datasets import fetch_california_housing
from sklearn.model_selection import train_test_split

COLUMNS = [
    "longitude",
    "latitude",
    "housing_median_age",
    "total_rooms",
    "total_bedrooms",
    "population",
    "households",
    "median_income",
]
TARGET = "median_house_value"


def add_folder_argument(parser):
    parser.add_argument(
        "folder",
        nargs="?",
        type=Path,
        help="holds california_housing_train.csv and california_housing_test.csv, as in Google "
        "Colab's sample_data; without it, scikit-learn downloads the table",
    )


def load(folder=None):
    """Return X_train, X_test, y_train and y_test. X has `COLUMNS`, and y is in dollars."""
    try:
        if folder is None:
            train, test = train_test_split(_fetch(), test_size=3000, random_state=0)
        else:
            train = read_table(Path(folder) / "california_housing_train.csv")
            test = read_table(Path(folder) / "california_housing_test.csv")
    except (OSError, ValueError) as error:
        raise SystemExit(
            f"Cannot load California housing: {error}\n"
            "Pass a folder with california_housing_train.csv and california_housing_test.csv."
        ) from None
    return train[:, :-1], test[:, :-1], train[:, -1], test[:, -1]


def _fetch():
    """scikit-learn's copy holds averages per household; turn them back into totals."""
    X, y = fetch_california_housing(return_X_y=True)
    income, age, rooms, bedrooms, population, occupancy, latitude, longitude = X.T
    households = np.round(population / occupancy)
    totals = np.round(rooms * households), np.round(bedrooms * households)
    return np.column_stack(
        [longitude, latitude, age, *totals, population, households, income, np.round(y * 1e5)]
    )


def read_table(path):
    """`COLUMNS` and `TARGET` from a CSV file, whatever their order there."""
    with open(path, newline="", encoding="utf-8-sig", errors="replace") as file:
        delimiter = max(",;\t", key=file.read(4096).count)
        file.seek(0)
        reader = csv.reader(file, delimiter=delimiter)
        lines = [(reader.line_num, row) for row in reader if "".join(row).strip()]
    if len(lines) < 2:
        raise ValueError(f"{path} has no rows.")
    header = [re.sub(r"\W+", "_", name.strip().lower()) for name in lines[0][1]]
    for name in [*COLUMNS, TARGET]:
        if header.count(name) != 1:
            raise ValueError(f"{path} must be UTF-8, with one column {name!r} in its first line.")
    positions = [header.index(name) for name in [*COLUMNS, TARGET]]
    table = []
    for number, row in lines[1:]:
        if len(row) < len(header) or any(row[len(header) :]):
            raise ValueError(f"{path}, line {number}: {len(row)} values for {len(header)} columns.")
        table.append([_number(row[j], f"{path}, line {number}, {header[j]}") for j in positions])
    return np.array(table)


def _number(text, where):
    try:
        if math.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise ValueError(f"{where}: expected a plain number such as 1234.5, got {text!r}.")
