"""A model with no tuning
======================

A model of California house values with no tuning: its curves, and its map of prices.
"""

import pandas as pd
from _california import COLUMNS, add_folder_argument, load
from _common import make_parser, save
from sklearn.metrics import root_mean_squared_error

import orthofeat as of


def main(argv=None):
    parser = make_parser(__doc__)
    add_folder_argument(parser)
    arguments = parser.parse_args(argv)
    X, X_test, y, y_test = load(arguments.folder)
    X, X_test = (pd.DataFrame(rows, columns=COLUMNS) for rows in (X, X_test))
    if arguments.quick:
        X, y = X[::20], y[::20]

    model = of.OrthogonalRegressor().fit(X, y)
    error = root_mean_squared_error(y_test, model.predict(X_test))
    print(f"{len(model.coef_)} features, {model.loss_} loss, test RMSE {error:,.0f}")
    for term, importance in list(model.term_importances_.items())[:8]:
        print(f"{importance:12.4g}  {term}")
    save(of.plot.effects(model)[0].figure, arguments.output, "california_effects.png")

    ax = of.plot.interaction(model, ("longitude", "latitude"))
    ax.plot(X["longitude"], X["latitude"], "k,", alpha=0.4)
    ax.set(title="Location; it means little away from the dots", aspect=1.25)
    save(ax.figure, arguments.output, "california_surface.png")

    legendre = of.OrthogonalFeatures(family="legendre")
    additive = of.OrthogonalRegressor(legendre, degree=[1, 2, 4, 8, 16, 32, 64, 128])
    save(
        of.plot.degree_curve(additive.fit(X, y)).figure, arguments.output, "california_degrees.png"
    )


if __name__ == "__main__":
    main()
