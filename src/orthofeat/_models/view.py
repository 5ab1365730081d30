"""A view of a fitted model as a sum of model terms, from which explanations and plots are made."""

from collections.abc import Mapping
from functools import cached_property, partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from orthofeat._core.arrays import Array
from orthofeat._core.threads import row_slices
from orthofeat._data.rows import Part
from orthofeat._data.sources import require_in_memory
from orthofeat._data.table import Table
from orthofeat._estimator.conventions import require_fitted
from orthofeat._features.decomposition import decomposition_of
from orthofeat._features.matrix import FeatureMatrix
from orthofeat._features.transformer import plan_of, read_table
from orthofeat._features.view import FeatureView
from orthofeat._glm.losses import Loss, log_loss, regression_losses
from orthofeat._models.summary import Summary

# The number of contributions that `importances` holds at a time, which bounds its memory.
_BLOCK_VALUES = 1 << 21


class Curve(NamedTuple):
    """A column's centred main effect, with its confidence band.

    `effect`, `lower` and `upper` have a row for each value and a column for each output of the
    loss.
    """

    values: Array  # numbers or codes as a `Table` holds them, then NaN if the column had gaps
    effect: Array
    lower: Array
    upper: Array
    masses: Array | None  # the fraction of the training weight that is nearest to each value


def coefficients_of(model: Any) -> Array:
    """Return the model's checked `coef_`, with a column for each output of the loss."""
    require_fitted(model, "coef_")
    coef, size = np.atleast_2d(model.coef_), plan_of(model.features_).size
    if coef.ndim != 2 or coef.shape[1] != size:
        raise ValueError(
            f"coef_ has shape {np.shape(model.coef_)}, but features_ has {size} outputs."
        )
    return coef.T


class ModelView:
    """A fitted model as a baseline plus centred model terms.

    A view reads the model's public `coef_` and `intercept_` when it is made, so explanations follow
    a user's changes to them.
    """

    def __init__(self, model: Any) -> None:
        self._model, coef = model, coefficients_of(model)
        self._decomposition = decomposition = decomposition_of(plan_of(model.features_))
        self._summary, self.terms = Summary.of(model, decomposition), decomposition.terms
        self._coef = decomposition.expand(coef, self._summary.slopes)
        centres = decomposition.centre(self._coef, self._summary.means)
        self.baseline: Array = model.intercept_ + decomposition.constant(coef) + centres
        # The class of each output of the loss, or its target's number. The list is empty if the
        # loss has one output.
        labels = getattr(model, "classes_", np.arange(coef.shape[1]))
        self.classes: list[Any] = labels.tolist() if coef.shape[1] > 1 else []

    @cached_property
    def features(self) -> FeatureView:
        return FeatureView(self._model.features_)

    @property
    def loss(self) -> Loss:
        """The kind of loss that was fitted, with default parameters. It serves for its labels."""
        if hasattr(self._model, "classes_"):
            return log_loss(len(self._model.classes_))
        return regression_losses()[self._model.loss_]

    def require_in_memory(self, X: Any) -> None:
        """Refuse a table whose rows are not in memory."""
        require_in_memory(X)

    def read(self, X: Any) -> Table:
        """Return `X` as a `Table` of numbers and codes, encoded as `fit` decided."""
        return read_table(self._model, self._decomposition.plan, X, any_dtype=True)

    def contributions(self, X: Any) -> Array:
        """Return each term's centred contribution to the linear predictor.

        The axes are the row, the model term and the output of the loss.
        """
        if isinstance(X, Table):
            return self._decomposition.compute(self._coef, lambda plan: X)
        read = partial(read_table, self._model, X=X, any_dtype=True)
        return self._decomposition.compute(self._coef, read)

    def joint_effect(
        self, values: Mapping[int, Array], fewest_columns: int = 1, centred: bool = False
    ) -> Array:
        """Return the sum of the model terms that use only the columns in `values`, at those values.

        Terms of fewer than `fewest_columns` columns are left out. With `centred`, each term's
        training mean is subtracted. The result has a column for each output of the loss.
        """
        plan, outputs = self._decomposition.plan, [np.empty(0, np.intp)]
        for constant, term in enumerate(self.terms, self._decomposition.n_varying):
            if values.keys() >= set(term.columns) and len(term.columns) >= fewest_columns:
                outputs += [term.outputs, np.array([constant] if centred else [], np.intp)]
        chosen, table = np.concatenate(outputs), self.features.table(values)
        plan = plan.with_terms(plan.terms.take(chosen))
        return FeatureMatrix(plan, table).dot(self._coef[chosen], "C")

    def curve(self, j: int, level: float) -> Curve:
        """Return the main effect of column `j`, with bands that cover the probability `level`."""
        if not isinstance(level, Real) or not 0 < float(level) < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.95; got {level!r}.")
        summary = self._summary
        values = summary.values[j] if j in summary.values else self.features.curve_values(j)
        effect = self.joint_effect({j: values}, centred=True)
        margin = summary.errors.get(j, np.nan) * special.ndtri((1 + level) / 2)
        return Curve(values, effect, effect - margin, effect + margin, summary.masses.get(j))

    def _compressed(self) -> Array:
        """Return coefficients with few columns, which give each term the same summed variance.

        A term of m outputs needs at most m columns, however many outputs the loss has.
        """
        width = max((len(term.outputs) for term in self.terms), default=1)
        if width >= self._coef.shape[1]:
            return self._coef
        coef = np.zeros((len(self._coef), width))
        for term in self.terms:
            root = np.asarray(np.linalg.qr(self._coef[term.outputs].T, "r")).T
            coef[term.outputs, : root.shape[1]] = root
        return coef

    def importances(self, sample: Part[Table]) -> dict[str, float]:
        """Return the standard deviation of each term's contribution on `sample`, largest first."""
        weights = sample.each_weight()
        weights = weights / (weights.sum() or 1)
        coef = self._compressed()
        means, mean_squares = np.zeros((2, len(self.terms), coef.shape[1]))
        for rows in row_slices(len(weights), max(_BLOCK_VALUES // (means.size + 1), 64)):
            block = self._decomposition.compute(coef, lambda _: sample.X[rows])  # noqa: B023
            means += np.einsum("i,ijk->jk", weights[rows], block)
            mean_squares += np.einsum("i,ijk->jk", weights[rows], np.square(block, out=block))
        deviations = np.sqrt(
            np.maximum(mean_squares - means**2, 0).sum(axis=1) / self._coef.shape[1]
        )
        return {
            self.terms[i].name: float(deviations[i]) for i in np.argsort(-deviations, kind="stable")
        }

    def input_importances(self) -> Array:
        """Return each input's importance, by dividing `term_importances_` among the inputs."""
        known, total = self._model.term_importances_, np.zeros(self.features.index.n_inputs)
        for term in self.terms:
            total += known.get(term.name, 0.0) * self._decomposition.inputs_of(term)
        return total
