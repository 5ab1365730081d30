"""The methods that a fitted regressor and a fitted classifier share.

They compute the linear predictor, split it into model terms, and describe it for ONNX export.
"""

from typing import Any, overload

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from orthofeat._core.annotations import (
    ByColumn,
    ColumnKey,
    Float64Array,
    Integer,
    Offset,
    QueryT,
    TableInMemory,
    TableInParts,
)
from orthofeat._core.arrays import FLOAT64, Array, DType
from orthofeat._estimator.conventions import input_names, require_fitted
from orthofeat._estimator.lazy import LazyOutput
from orthofeat._estimator.pickles import VersionedPickle
from orthofeat._features.derivatives import derivatives_of
from orthofeat._features.matrix import FeatureMatrix
from orthofeat._features.plan import Plan
from orthofeat._features.transformer import OrthogonalFeatures, plan_of, read_table
from orthofeat._models.notebook import terms_table
from orthofeat._models.offsets import checked_offset
from orthofeat._models.view import ModelView, coefficients_of
from orthofeat._onnx.description import Description
from orthofeat._onnx.hooks import Exportable


def without_lone_output(values: Array) -> Array:
    """Drop the last axis, which runs over the outputs of the loss, if its length is 1."""
    return values[..., 0] if values.shape[-1] == 1 else values


class FittedModel(VersionedPickle, Exportable, LazyOutput, BaseEstimator):
    """The base class that predicts with, explains and exports a fitted model."""

    features_: OrthogonalFeatures
    coef_: Float64Array
    alpha_: float
    degree_: ByColumn[Integer]
    loss_: str
    n_iter_: int
    cv_results_: dict[str, Any]
    term_importances_: dict[str, float]
    n_features_in_: int
    feature_names_in_: NDArray[np.object_]
    _has_offset: bool  # whether `fit` was given an offset

    _refuses_moved_columns = True
    _takes_streams = True

    def _plan_and_coefficients(self) -> tuple[Plan, Array]:
        """Return the plan without the features that no coefficient needs, and its coefficients.

        The coefficients have a column for each output of the loss.
        """
        coef = coefficients_of(self)
        plan, used = plan_of(self.features_), np.asarray(coef.any(axis=1))
        if used.all():
            return plan, coef
        plan, outputs = plan.pruned(used)
        return plan, coef[outputs]

    def _require_offset(self, offset: Any) -> None:
        """Raise unless the model is fitted, and has an offset if `fit` had one."""
        require_fitted(self, "coef_")
        if self._has_offset and offset is None:
            raise ValueError(
                f"This {type(self).__name__} was fitted with an offset, so it needs one to "
                "predict. Pass the rows' offset, or offset=0 for the prediction without it, such "
                "as a rate."
            )

    def _linear_predictor(self, X: Any, offset: Any) -> Array:
        """Return the linear predictor of `X`, with a column for each output of the loss."""
        plan, coef = self._plan_and_coefficients()
        self._require_offset(offset)
        eta = FeatureMatrix(plan, read_table(self, plan, X, any_dtype=True)).dot(coef, "C")
        eta += self.intercept_
        if offset is not None:
            eta += checked_offset(offset, *eta.shape)
        return eta

    def _describe_output(self, method: str, template: Any) -> tuple[Array | None, DType]:
        """Return the column names and the dtype of `predict_terms` or of `predict_gradient`."""
        view = ModelView(self)
        names = self.term_names_ if method == "predict_terms" else list(input_names(self, None))
        grid = np.array(names, object)[:, None].repeat(len(view.baseline), axis=1)
        return without_lone_output(grid), FLOAT64

    def _describe_export(self, n_columns: int) -> Description:
        plan, coef = self._plan_and_coefficients()
        products, intercept = plan.tabulated_products(), np.array(self.intercept_, float, ndmin=1)
        return Description(
            plan.export_inputs(),
            products.routine,
            products.weights(coef),
            intercept,
            has_offset=self._has_offset,
        )

    def _repr_html_inner(self) -> str:
        """Return scikit-learn's HTML diagram, and for a fitted model a table of its main terms."""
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
    def predict_terms(self, X: QueryT) -> QueryT: ...
    @overload
    def predict_terms(self, X: TableInParts) -> Any: ...
    @overload
    def predict_terms(self, X: TableInMemory) -> Float64Array: ...
    def predict_terms(self, X: Any) -> Any:
        """Return each model term's contribution to the linear predictor.

        A model term is a column, or a set of interacting columns. Each term has mean 0 on the
        training rows. The sum of the terms plus `term_baseline_`, and any offset, is the linear
        predictor: the log-odds of a classifier, or a regressor's prediction on the scale of its
        link.

        Parameters
        ----------
        X : array_like, frame, Dask collection, polars LazyFrame or expression, or pyarrow dataset
            The rows, with the columns that `fit` saw.

        Returns
        -------
        terms : ndarray of shape (n_samples, n_terms) or (n_samples, n_terms, n_classes)
            The contributions, in the order of `term_names_`. The last axis is present only with
            several targets, or with three or more classes.
            If `X` is lazy, the result is lazy too. For a LazyFrame or a
            dataset, the classes are spread over columns named ``term[class]``.
        """
        return without_lone_output(ModelView(self).contributions(X))

    def _chained(self, gradient: Array, X: Any, offset: Any) -> Array:
        """Return the gradient of the prediction, given that of the linear predictor."""
        return gradient

    @overload
    def predict_gradient(self, X: QueryT, offset: Offset = None) -> QueryT: ...
    @overload
    def predict_gradient(self, X: TableInParts, offset: Offset = None) -> Any: ...
    @overload
    def predict_gradient(self, X: TableInMemory, offset: Offset = None) -> Float64Array: ...
    def predict_gradient(self, X: Any, offset: Offset = None) -> Any:
        """Return the derivatives of `predict`, or of a classifier's `decision_function`.

        A category, a gap, a lookup and a clipped value count as constant. At a knot the slope is
        the one to its right, and at the last knot the one to its left. A date's unit is the second.

        Parameters
        ----------
        X : array_like, frame, Dask collection, polars LazyFrame or expression, or pyarrow dataset
            The rows, with the columns that `fit` saw.
        offset : float, array_like of shape (n_samples,) or str, default=None
            What to add to the linear predictor, as in `fit`. A model that was fitted with an offset
            needs one, which may be 0.

        Returns
        -------
        gradient : ndarray of shape (n_samples, n_features) or (n_samples, n_features, n_outputs)
            The derivative in each input. The last axis is present only with several targets, or
            with three or more classes. If `X` is lazy, the result is lazy too.
        """
        plan, coef = self._plan_and_coefficients()
        self._require_offset(offset)
        table = read_table(self, plan, X, any_dtype=True)
        return self._chained(
            without_lone_output(derivatives_of(plan).gradient(table, coef)), X, offset
        )

    @property
    def term_names_(self) -> list[str]:
        """The names of the model terms, in the order of the columns of `predict_terms`."""
        return [term.name for term in ModelView(self).terms]

    @property
    def term_baseline_(self) -> float | Float64Array:
        """The mean linear predictor of the training rows, by class if there are three or more."""
        baseline = ModelView(self).baseline
        return float(baseline[0]) if len(baseline) == 1 else baseline

    @property
    def feature_importances_(self) -> Float64Array:
        """The importance of each input, with every term's importance divided among its columns."""
        return ModelView(self).input_importances()

    def effect(self, column: ColumnKey, level: float = 0.95) -> dict[str, Array]:
        """Return a column's main effect as a centred curve, with pointwise confidence bands.

        Parameters
        ----------
        column : str, int or pair
            A column's name or position, or a cycle of a date such as ``("time", "day")``.
        level : float, default=0.95
            The probability with which the bands are meant to cover the true curve at each value.

        Returns
        -------
        curve : dict of ndarray
            Four arrays of the same length. With three or more classes, all but "value" have a
            column for each class.

            - "value" spans the column's training range, or lists its categories. If the column
              had missing values, a last entry of NaN or NaT stands for them.
            - "effect" is the column's entry of `predict_terms` at each value.
            - "lower" and "upper" are the ends of the band. They are NaN where the model has no
              bands, as with an L1 penalty.
        """
        view = ModelView(self)
        j = view.features.find_curve(column, "effect")
        values, *curves, _ = view.curve(j, level)
        shown, labels = view.features.columns[j].shown(values), view.features.columns[j].labels
        if labels is not None:
            shown = np.fromiter([*labels, np.nan], object, len(values))
        named = zip(("effect", "lower", "upper"), map(without_lone_output, curves), strict=True)
        return {"value": shown.copy(), **dict(named)}
