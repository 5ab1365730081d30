"""A fitted model as a sum of terms: what importances and plots are made from."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._data.rows import Rows, sample_rows
from orthofeat._data.table import Table
from orthofeat._estimator.conventions import require_fitted
from orthofeat._features.view import FeatureView
from orthofeat._glm.losses import Loss, log_loss, regression_losses

# Importances are measured on a sample of this many training rows.
_SAMPLE_ROWS = 8192


class ModelTerm(NamedTuple):
    """All outputs of one column by itself, or of one set of interacting columns."""

    name: str
    columns: tuple[int, ...]
    outputs: list[int]


def loss_of(model: Any) -> Loss:
    if hasattr(model, "classes_"):
        return log_loss(len(model.classes_))
    return regression_losses()[model.loss_]


class ModelView:
    """Built from public attributes, so it follows a user's changes to them."""

    def __init__(self, model: Any) -> None:
        require_fitted(model, "coef_")
        self.features = FeatureView(model.features_)
        self.loss = loss_of(model)
        self._coef: Array = np.atleast_2d(model.coef_)
        # One for each output of the loss, if it has several.
        self.classes: list[Any] = model.classes_.tolist() if len(self._coef) > 1 else []
        outputs = defaultdict(list)
        for output, columns in enumerate(self.features.factors()):
            if columns:
                outputs[columns].append(output)
        self.terms = [
            ModelTerm(":".join(self.features.names[j] for j in columns), columns, outputs[columns])
            for columns in sorted(outputs, key=lambda columns: (len(columns), columns))
        ]

    def contributions(self, table: Table, terms: Sequence[ModelTerm]) -> Iterator[Array]:
        """Each term's share of the linear predictor, with a column for each output of the loss."""
        for term in terms:
            outputs = np.array(term.outputs)
            yield self.features.matrix(table, outputs).dot(self._coef[:, outputs].T)

    def joint_effect(self, values: Mapping[int, Array], fewest_columns: int = 1) -> Array:
        """The sum of the terms made only of these columns; a column for each output."""
        table = self.features.table(values)
        within = (term for term in self.terms if values.keys() >= set(term.columns))
        terms = [term for term in within if len(term.columns) >= fewest_columns]
        return sum(self.contributions(table, terms), np.zeros((len(table), len(self._coef))))

    def importances(self, training: Rows[Table], seed: int) -> dict[str, float]:
        """The standard deviation of each term's contribution, largest first."""
        sample = sample_rows(training, _SAMPLE_ROWS, seed)
        weights = sample.each_weight()
        weights = weights / (weights.sum() or 1)
        shares = self.contributions(sample.X, self.terms)
        spread = np.sqrt([(weights @ (each - weights @ each) ** 2).mean() for each in shares])
        return {self.terms[i].name: float(spread[i]) for i in np.argsort(-spread, kind="stable")}
