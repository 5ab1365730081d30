"""Test error by degree and mapping
================================

Test error by degree on California housing, for min-max and quantile mappings.

This follows Alex Shtoff's blog post on orthogonal features. Least squares on min-max
features breaks down at high degree; on quantile features it keeps improving.
"""

import _california
import numpy as np
from _common import make_parser, save
from matplotlib.figure import Figure
from sklearn.linear_model import LinearRegression, RidgeCV
from sklearn.metrics import root_mean_squared_error
from sklearn.pipeline import make_pipeline

from orthofeat import OrthogonalFeatures

DEGREES = [1, 3, 5, 7, 8, 9, 11, 13, 15, 17, 19, 21]
MODELS = {"LinearRegression": LinearRegression, "RidgeCV": RidgeCV}
MAPPINGS = ["minmax", "quantile"]
SKEWED = ["total_rooms", "total_bedrooms", "population", "households"]


def load(folder):
    """The split, with logarithms of the skewed columns to give min-max a fair chance."""
    X_train, X_test, y_train, y_test = _california.load(folder)
    skewed = np.isin(_california.COLUMNS, SKEWED)
    for X in (X_train, X_test):
        X[:, skewed] = np.log(X[:, skewed])
    return X_train, X_test, y_train, y_test


def held_out_error(split, model, mapping, degree):
    X_train, X_test, y_train, y_test = split
    features = OrthogonalFeatures(degree, family="legendre", mapping=mapping)
    pipeline = make_pipeline(features, MODELS[model]())
    return root_mean_squared_error(y_test, pipeline.fit(X_train, y_train).predict(X_test))


def draw(degrees, errors):
    figure = Figure(figsize=(10, 4), layout="constrained")
    axes = figure.subplots(1, len(MODELS), sharey=True)
    for ax, model in zip(axes, MODELS, strict=True):
        for mapping in MAPPINGS:
            ax.plot(degrees, errors[model, mapping], "o-", label=mapping)
        ax.set(title=model, xlabel="degree", xticks=degrees)
        ax.legend(title="mapping")
    # A breakdown leaves the picture, so that it does not flatten the other curves.
    table = np.array(list(errors.values()))
    axes[0].set(ylabel="test RMSE (dollars)", ylim=(0.98 * table.min(), 1.03 * table[:, 0].max()))
    return figure


def main(argv=None):
    parser = make_parser(__doc__)
    _california.add_folder_argument(parser)
    args = parser.parse_args(argv)
    split = load(args.folder)
    degrees = DEGREES[:2] if args.quick else DEGREES

    errors = {(model, mapping): [] for model in MODELS for mapping in MAPPINGS}
    print("RMSE  " + "".join(f"{model:>18}" for model, _ in errors))
    print("degree" + "".join(f"{mapping:>18}" for _, mapping in errors))
    for degree in degrees:
        for (model, mapping), values in errors.items():
            values.append(held_out_error(split, model, mapping, degree))
        print(f"{degree:6}" + "".join(f"{values[-1]:18.2f}" for values in errors.values()))
    save(draw(degrees, errors), args.output, "california_housing.png")


if __name__ == "__main__":
    main()
