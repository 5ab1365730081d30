"""The test error of other libraries' models on the default features, over that on Legendre's.

It prints the table under "Tied columns" in docs/features.md, from the twenty tables of the suite.
"""

import warnings

import real_tables
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from orthofeat import OrthogonalFeatures


def models_for(source):
    """Yield the title of each kind of model that suits the table, and the models to average."""
    options = [{"early_stopping": True, "random_state": seed} for seed in range(3)]
    if source.has_classes:
        yield "`LogisticRegression`", [LogisticRegression(max_iter=1000)]
        networks = [MLPClassifier(64, **each) for each in options]
    else:
        yield "`RidgeCV`", [RidgeCV()]
        networks = [
            TransformedTargetRegressor(
                MLPRegressor(hidden_layer_sizes=64, **each), transformer=StandardScaler()
            )
            for each in options
        ]
    yield "A neural network of 64 units, over three seeds", networks


def error(family, model, split):
    pipeline = make_pipeline(OrthogonalFeatures(family=family), model)
    return real_tables.error_of(pipeline.fit(split.X, split.y), split)


def main():
    warnings.simplefilter("ignore", ConvergenceWarning)
    ratios = {}
    for source in real_tables.SOURCES.values():
        if source.suite == "twenty" and source.is_at_hand:
            split = real_tables.load(source)
            for title, models in models_for(source):
                each = [error("auto", m, split) / error("legendre", m, split) for m in models]
                ratios.setdefault(title, []).append(real_tables.geometric_mean(each))
    for title, each in ratios.items():
        print(
            f"| {title} | {len(each)} | {real_tables.geometric_mean(each):.3f} | {max(each):.2f} |"
        )


if __name__ == "__main__":
    main()
