"""Circles and moons
=================

Degree and penalty in logistic regression, with monomials and with orthogonal features.
"""

import warnings

import numpy as np
from _common import make_parser, save
from matplotlib import pyplot
from sklearn.datasets import make_circles, make_moons
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_validate, train_test_split
from sklearn.pipeline import make_pipeline

import orthofeat as of

UNPENALISED = np.inf


def monomials(degree, C=1.0, l1_ratio=0.0):
    if degree == 0:
        return DummyClassifier()
    options = {"solver": "liblinear", "l1_ratio": 1.0, "random_state": 0} if l1_ratio else {}
    if l1_ratio and LogisticRegression().get_params().get("penalty") == "l2":
        options = {"solver": "liblinear", "penalty": "l1"}  # before scikit-learn 1.8
    return make_pipeline(
        of.PolynomialFeatures(degree, include_bias=False),
        LogisticRegression(C=C, max_iter=1000, **options),
    )


def orthogonal(degree, C=1.0, l1_ratio=0.0):
    """As many terms as `monomials` has, in each column's quantile."""
    features = of.OrthogonalFeatures(degree, interactions=[of.TotalDegree(degree)])
    return of.OrthogonalClassifier(features, alpha=1 / C, l1_ratio=l1_ratio)


MODELS = {"monomials": monomials, "orthogonal": orthogonal}


def draw_regions(ax, model, X, y, title):
    xs, ys = np.meshgrid(np.linspace(-2, 2.8, 150), np.linspace(-1.8, 1.9, 150))
    probability = model.predict_proba(np.column_stack([xs.ravel(), ys.ravel()]))[:, 1]
    levels = np.linspace(0, 1, 11)
    ax.contourf(xs, ys, probability.reshape(xs.shape), levels, cmap="RdBu_r", alpha=0.45)
    ax.scatter(*X.T, c=y, cmap="RdBu_r", vmin=-0.2, vmax=1.2, s=10, edgecolors="k", linewidths=0.3)
    ax.set(xticks=[], yticks=[], xlim=(-2, 2.8), ylim=(-1.8, 1.9))
    ax.set_title(f"{title}: {model.score(X, y):.0%}", fontsize="small")


def regions_by_degree(X, y):
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=0)
    figure, axes = pyplot.subplots(4, 4, figsize=(11, 9), layout="constrained")
    for column, (degree, C) in zip(
        axes.T, [(1, 1), (2, 1), (5, 1), (15, UNPENALISED)], strict=True
    ):
        for (top, bottom), (name, make) in zip(column.reshape(2, 2), MODELS.items(), strict=True):
            model = make(degree, C).fit(X_train, y_train)
            title = f"{name}, degree {degree}{', unpenalised' * (C == UNPENALISED)}\n"
            draw_regions(top, model, X_train, y_train, title + "training")
            draw_regions(bottom, model, X_test, y_test, title + "test")
    return figure


def accuracy_by_degree(degrees, n_draws, n_folds):
    draws = [make_moons(100, noise=0.4, random_state=seed) for seed in range(n_draws)]
    figure, axes = pyplot.subplots(1, 2, figsize=(9, 3.6), sharey=True, layout="constrained")
    for ax, (name, make) in zip(axes, MODELS.items(), strict=True):
        results = [
            [
                cross_validate(make(d, UNPENALISED), *data, cv=n_folds, return_train_score=True)
                for data in draws
            ]
            for d in degrees
        ]
        for key, label in [("train_score", "training"), ("test_score", "validation")]:
            means = [np.mean([result[key] for result in row]) for row in results]
            ax.plot(degrees, means, "o-", label=label)
            print(f"{name:>10} {label:>10} accuracy:", *(f"{mean:.2f}" for mean in means))
        ax.set(title=f"{name}, unpenalised", xlabel="degree", ylabel="accuracy")
        ax.legend()
    return figure


def penalties(X, y):
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=0)
    figure, axes = pyplot.subplots(2, 4, figsize=(13, 6), layout="constrained")
    cases = [(name, *case) for name in MODELS for case in [("L2", 10, 0.0), ("L1", 1, 1.0)]]
    for (top, bottom), (name, penalty, C, l1_ratio) in zip(axes.T, cases, strict=True):
        model = MODELS[name](15, C, l1_ratio).fit(X_train, y_train)
        draw_regions(top, model, X_test, y_test, f"{name}, degree 15, {penalty} at C = {C}\ntest")
        of.plot.weights(model, ax=bottom)
        print(
            f"{name:>10} {penalty}: test accuracy {model.score(X_test, y_test):.2f}; "
            f"{bottom.get_title()}"
        )
    return figure


def main(argv=None):
    arguments = make_parser(__doc__).parse_args(argv)
    moons = make_moons(200, noise=0.3, random_state=0)
    circles = make_circles(200, noise=0.2, factor=0.5, random_state=0)
    sizes = (range(3), 1, 2) if arguments.quick else (range(11), 10, 5)
    with warnings.catch_warnings():
        # L-BFGS does not converge on monomials of high degree, which is the point.
        warnings.filterwarnings("ignore", category=ConvergenceWarning, module="sklearn")
        warnings.filterwarnings("ignore", "Setting penalty=None")
        save(regions_by_degree(*circles), arguments.output, "circles_regions.png")
        save(regions_by_degree(*moons), arguments.output, "moons_regions.png")
        save(accuracy_by_degree(*sizes), arguments.output, "moons_accuracy.png")
        save(penalties(*moons), arguments.output, "moons_penalties.png")


if __name__ == "__main__":
    main()
