"""Double descent
==============

With no penalty, the test error peaks where features match rows, then falls.

Far beyond that point the low degrees carry the trend and the high ones only fit the noise,
so dropping the high degrees costs nothing.
"""

import copy

import numpy as np
from _california import add_folder_argument, load
from _common import make_parser, save
from matplotlib import pyplot
from sklearn.metrics import root_mean_squared_error

import orthofeat as of


def truncated(model, degree):
    """The same fit without its weights above `degree`, which `predict` then skips."""
    model = copy.copy(model)
    model.coef_ = np.where(model.features_.degrees_.sum(axis=1) <= degree, model.coef_, 0)
    return model


def main(argv=None):
    parser = make_parser(__doc__)
    add_folder_argument(parser)
    arguments = parser.parse_args(argv)
    X, X_test, y, y_test = load(arguments.folder)
    n_rows, top, count = (100, 400, 6) if arguments.quick else (1000, 10_000, 25)
    rows = np.random.default_rng(0).choice(len(X), n_rows, replace=False)
    X, y = X[rows], y[rows]
    degrees = np.unique(np.geomspace(1, top, count).round().astype(int))

    errors = []
    print("degree  training RMSE  test RMSE")
    for degree in degrees:
        features = of.OrthogonalFeatures(degree, family="legendre")
        model = of.OrthogonalRegressor(features, alpha=0).fit(X, y)
        errors.append(
            [root_mean_squared_error(b, model.predict(a)) for a, b in [(X, y), (X_test, y_test)]]
        )
        print(f"{degree:6} {errors[-1][0]:14,.0f} {errors[-1][1]:10,.0f}")
    cut = [root_mean_squared_error(y_test, truncated(model, d).predict(X_test)) for d in degrees]
    print(
        f"Degree {top} cut to degree {degrees[np.argmin(cut)]}: {min(cut):,.0f}; "
        f"uncut: {cut[-1]:,.0f}"
    )

    figure, (left, right) = pyplot.subplots(1, 2, figsize=(10, 4), layout="constrained")
    left.loglog(degrees, errors, "o-", markersize=3, label=["training", "test"])
    left.axvline(n_rows / X.shape[1], color="0.5", linestyle=":", label="features = rows")
    left.set(xlabel="degree", ylabel="RMSE, dollars", title=f"Least squares on {n_rows} rows")
    left.set_ylim(1e4, 2 * np.max(errors))
    left.legend()
    right.semilogx(degrees, cut, "o-", color="C1", markersize=3)
    right.set(
        xlabel="highest degree kept", ylabel="test RMSE", title=f"The fit of degree {top}, cut"
    )
    save(figure, arguments.output, "california_double_descent.png")


if __name__ == "__main__":
    main()
