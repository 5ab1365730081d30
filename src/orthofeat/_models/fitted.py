"""What a fitted regressor and a fitted classifier share: the linear predictor, and its terms."""

from typing import Any, overload

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from orthofeat._core.annotations import (
    ByColumn,
    ColumnKey,
    Float64Array,
    LazyFrameT,
    TableInMemory,
    TableInParts,
)
from orthofeat._core.arrays import FLOAT64, Array, DType
from orthofeat._estimator.lazy import LazyOutput
from orthofeat._estimator.pickles import VersionedPickle
from orthofeat._features.matrix import FeatureMatrix
from orthofeat._features.plan import Plan
from orthofeat._features.transformer import OrthogonalFeatures, plan_of, read_table
from orthofeat._models.notebook import terms_table
from orthofeat._models.view import ModelView, coefficients_of
from orthofeat._onnx.description import Description
from orthofeat._onnx.hooks import Exportable


def _without_lone_output(values: Array) -> Array:
    return values[..., 0] if values.shape[-1] == 1 else values


class FittedModel(VersionedPickle, Exportable, LazyOutput, BaseEstimator):
    features_: OrthogonalFeatures
    coef_: Float64Array
    alpha_: float
    degree_: ByColumn[int]
    loss_: str
    n_iter_: int
    cv_results_: dict[str, Any]
    term_importances_: dict[str, float]
    n_features_in_: int
    feature_names_in_: NDArray[np.object_]

    _refuses_moved_columns = True
    _takes_streams = True

    def _weighted_plan(self) -> tuple[Plan, Array]:
        """Without the features that no weight needs, and a column of weights for each output."""
        weights = coefficients_of(self)
        plan, used = plan_of(self.features_), np.asarray(weights.any(axis=1))
        if used.all():
            return plan, weights
        plan, outputs = plan.pruned(used)
        return plan, weights[outputs]

    def _linear_predictor(self, X: Any) -> Array:
        """A column for each output."""
        plan, weights = self._weighted_plan()
        eta = FeatureMatrix(plan, read_table(self, plan, X, any_dtype=True)).dot(weights, "C")
        eta += self.intercept_
        return eta

    def _describe_output(self, method: str, template: Any) -> tuple[Array | None, DType]:
        view = ModelView(self)
        names = np.array([[term.name] * len(view.baseline) for term in view.terms], object)
        return _without_lone_output(names.reshape(-1, len(view.baseline))), FLOAT64

    def _describe_export(self, n_columns: int) -> Description:
        plan, coef = self._weighted_plan()
        products, intercept = plan.tabulated_products(), np.array(self.intercept_, float, ndmin=1)
        return Description(
            plan.export_inputs(), products.routine, products.weights(coef), intercept
        )

    def _repr_html_inner(self) -> str:
        """scikit-learn's diagram, and for a fitted model its main terms."""
        diagram = str(super()._repr_html_inner())
        return (
            diagram + terms_table(self.term_importances_)
            if hasattr(self, "term_importances_")
            else diagram
        )

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        bundle = {"text/plain": repr(self)}
        return (
            bundle | {"text/html": self._repr_html_()} if hasattr(self, "_repr_html_") else bundle
        )

    @overload
    def predict_terms(self, X: LazyFrameT) -> LazyFrameT: ...
    @overload
    def predict_terms(self, X: TableInParts) -> Any: ...
    @overload
    def predict_terms(self, X: TableInMemory) -> Float64Array: ...
    def predict_terms(self, X: Any) -> Any:
        """Return each term's share of the linear predictor; lazily, if `X` is lazy.

        The shape is (n_samples, n_terms), with a last axis for three or more classes. Each
        term has mean 0 on the training rows, and their sum plus `term_baseline_` is the linear
        predictor: the log-odds of a classifier, or a prediction before its link.

        For a LazyFrame or a dataset, that last axis is spread over columns named ``term[class]``.
        """
        return _without_lone_output(ModelView(self).contributions(X))

    @property
    def term_names_(self) -> list[str]:
        return [term.name for term in ModelView(self).terms]

    @property
    def term_baseline_(self) -> float | Float64Array:
        baseline = ModelView(self).baseline
        return float(baseline[0]) if len(baseline) == 1 else baseline

    @property
    def feature_importances_(self) -> Float64Array:
        return ModelView(self).input_importances()

    def effect(self, column: ColumnKey, level: float = 0.95) -> dict[str, Array]:
        """Return a column's own centred curve, with pointwise bands.

        Parameters
        ----------
        column : str, int or pair
            A name, a position, or a cycle such as ``("time", "day")``.
        level : float, default=0.95
            The probability that the bands are meant to cover.

        Returns
        -------
        dict of arrays
            "value" spans the training range, or lists the categories. If the column had gaps,
            a last entry of NaN or NaT stands for them. "effect" is the column's entry of
            `predict_terms` there, between "lower" and "upper". Those two are NaN where the
            model has no bands, as with an L1 term.
        """
        view = ModelView(self)
        j = view.features.find_curve(column, "effect")
        values, *curves, _ = view.curve(j, level)
        shown, labels = view.features.columns[j].shown(values), view.features.columns[j].labels
        if labels is not None:
            shown = np.fromiter([*labels, np.nan], object, len(values))
        named = zip(("effect", "lower", "upper"), map(_without_lone_output, curves), strict=True)
        return {"value": shown.copy(), **dict(named)}
