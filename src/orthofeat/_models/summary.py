"""The statistics of the training rows that a fit stores so that the model can be explained.

They are the means that centre the model terms, the distribution of each column, and the confidence
bands. Bands are stored only as standard errors, at the values where `effect` evaluates a curve.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from orthofeat._core.arrays import FLOAT64, Array
from orthofeat._core.bordered import Bordered
from orthofeat._core.threads import row_slices
from orthofeat._data.rows import Part, Rows, sample_and_sum, select_rows
from orthofeat._data.table import Table
from orthofeat._data.weights import Weighting
from orthofeat._features.decomposition import Decomposition, decomposition_of
from orthofeat._features.effects import Effects
from orthofeat._features.matrix import FeatureMatrix
from orthofeat._features.plan import Plan
from orthofeat._features.sparse import sparse_features
from orthofeat._features.transformer import plan_of
from orthofeat._features.view import FeatureView
from orthofeat._glm import posterior
from orthofeat._glm.losses import Loss
from orthofeat._glm.targets import Target

# The attribute of a model that holds its summary.
_ATTRIBUTE = "_summary"
# The rows that are summed at a time, which bounds the size of temporary arrays.
_BLOCK_ROWS = 1 << 17
# The rows that are sampled for slopes, distributions and importances. More are slower but less
# noisy.
_SAMPLE_ROWS = 8192
# The rows that give the noise of each of several targets, and so its bands to 2%. All rows would
# take as long as the fit.
_NOISE_ROWS = 2048


class Summary(NamedTuple):
    """What a model stores of its training rows. The fields are pickled by name, in a dict."""

    means: Array  # the training means of the first `n_varying` outputs of `Decomposition.plan`
    slopes: dict[int, Array]  # the result of `Decomposition.slopes` on a sample of the rows
    # Three dicts by column: the values at which its curve is evaluated, with NaN for a gap; the
    # fraction of the rows' weight that is nearest to each value; and the standard errors of the
    # centred curve at those values, with a column for each output of the loss.
    values: dict[int, Array]
    masses: dict[int, Array]
    errors: dict[int, Array]

    @classmethod
    def of(cls, model: Any, decomposition: Decomposition) -> "Summary":
        """Return the summary that `model` stores, or a blank one if it has none that fits.

        That happens for a pickle of format 1, and when the user has replaced `features_`.
        """
        state = vars(model).get(_ATTRIBUTE)
        if state is None or len(state["means"]) != decomposition.n_varying:
            return cls(np.zeros(decomposition.n_varying), {}, {}, {}, {})
        return cls(**state)

    def keep_in(self, model: Any) -> None:
        """Store the summary on `model`, as a plain dict."""
        vars(model)[_ATTRIBUTE] = self._asdict()


class Precision(NamedTuple):
    """The Hessians and penalties of a ridge fit, which give the covariance of its coefficients."""

    hessians: list[Bordered]
    coef: Array
    alpha: float
    loss: Loss
    target: Target
    weighting: Weighting
    # Only a search sets the remaining fields.
    noise: float | None = None
    penalty_factors: Mapping[
        int, float
    ] = {}  # factors for the penalties of some columns' own terms
    lookups: Sequence[Effects] = ()


def _sums(
    plan: Plan, shares_plan: Plan, loss_and_coef: tuple[Loss, Array] | None, part: Part[Table]
) -> Array:
    """Return the weighted sums over one part of the rows, as a single vector.

    The vector holds the sum of each output of `shares_plan`, then the total weight, and then, if
    `loss_and_coef` is given, the sums from which the noise is estimated.
    """
    total: Any = 0
    for rows in row_slices(len(part.X), _BLOCK_ROWS):
        block = select_rows(part, rows)
        X, weights = block.X, block.each_weight()
        sums: list[Any] = [
            FeatureMatrix(shares_plan, X).transposed_dot(weights[:, None])[:, 0],
            [weights.sum()],
        ]
        if loss_and_coef is not None:
            loss, coef = loss_and_coef
            eta = block.with_offset(FeatureMatrix(plan, X).dot(coef[:-1]) + coef[-1])
            sums.append(posterior.noise_sums(loss, eta, block.y, weights))
        total += np.concatenate(sums)
    return np.asarray(total)


def _design(view: FeatureView, plan: Plan, j: int, values: Array, outputs: Array) -> Any:
    """Return the matrix of `outputs` at `values` of column `j`, sparse if the column has labels."""
    if view.columns[j].labels is None:
        return view.entries({j: values}, plan, outputs)
    own = plan.with_terms(plan.terms.take(outputs))
    return sparse.csr_array(sparse_features(own, view.table({j: values}), FLOAT64))


def _variances(
    view: FeatureView, decomposition: Decomposition, summary: Summary, precision: Precision
) -> tuple[dict[int, Array], float]:
    """Return the variances of each column's centred curve, and the effective degrees of freedom.

    The variances are for a noise of 1. The degrees of freedom count the coefficients that the data
    determine.
    """
    terms, size = decomposition.plan.terms, decomposition.n_features
    is_own, l2 = terms.n_factors[:size] == 1, np.append(np.full(size, precision.alpha), 0)
    for j, factor in precision.penalty_factors.items():
        l2[:-1][is_own & (terms.columns[:size, 0] == j)] *= factor
    is_wanted = np.append(is_own | (precision.noise is None), True)

    variances = {j: np.zeros((len(x), len(precision.hessians))) for j, x in summary.values.items()}
    main_effects = [
        term
        for term in decomposition.terms
        if len(term.columns) == 1 and term.columns[0] in variances
    ]
    designs = [
        _design(view, decomposition.plan, j, summary.values[j], o) for _, (j,), o in main_effects
    ]
    effective = 0.0
    for k, hessian in enumerate(precision.hessians):
        root = posterior.covariance_root(hessian, l2, is_wanted)
        rows, effective = decomposition.expand(root.rows[:-1], summary.slopes), root.effective
        for (_, (j,), outputs), design in zip(main_effects, designs, strict=True):
            means, own = summary.means[outputs], np.append(root.own[:-1], 0)[outputs.clip(0, size)]
            centred = design @ rows[outputs] - means @ rows[outputs]
            variances[j][:, k] = np.einsum("ij,ij->i", centred, centred)
            if own.any():
                variances[j][:, k] += design**2 @ own - design @ (2 * means * own) + means**2 @ own
    if len(precision.hessians) > 1:
        variances = {
            j: posterior.across_classes(v, precision.target.mean) for j, v in variances.items()
        }
    for effects in precision.lookups:
        (j, *others) = (axis.source for axis in effects.axes)
        if not others:
            variances[j] += effects.variances_at(view.variable(j, summary.values[j]))
    if precision.noise is not None:
        # A column that the search left out is not known to be flat, so it gets no band.
        for j in variances.keys() - {term.columns[0] for term in main_effects}:
            variances[j][:] = np.nan
    return variances, effective


def _noise_of_targets(
    plan: Plan, sample: Part[Table], precision: Precision, effective: float
) -> Array:
    """Return the noise level of each of several targets, from some rows of the sample."""
    sample = select_rows(sample, slice(0, None, -(-len(sample.y) // _NOISE_ROWS)))
    coef, weights = precision.coef, sample.each_weight()
    sums = np.zeros((2, coef.shape[1]))
    for rows, block in FeatureMatrix(plan, sample.X).blocks(_NOISE_ROWS // 8):
        errors = block @ coef[:-1] + coef[-1] - sample.y[rows]
        sums += np.array([weights[rows], weights[rows] ** 2]) @ np.square(errors, out=errors)
    each = np.column_stack([*sums, np.full(coef.shape[1], weights.sum()), np.ones(coef.shape[1])])
    return np.array(
        [posterior.noise_of(precision.loss, one, precision.weighting, effective) for one in each]
    )


def summarise(
    features: Any, rows: Rows[Table], seed: int, precision: Precision | None
) -> tuple[Summary, Part[Table]]:
    """Return the summary of the training rows, and the sample of rows that it used.

    The means come from all rows, and the slopes and distributions from the sample. Standard errors
    are computed only if `precision` is given.
    """
    view, plan = FeatureView(features), plan_of(features)
    decomposition = decomposition_of(plan)
    loss_and_coef = None
    if precision and precision.noise is None and not precision.loss.has_separate_outputs:
        loss_and_coef = precision.loss, precision.coef
    sample, sums = sample_and_sum(
        rows, _SAMPLE_ROWS, seed, partial(_sums, plan, decomposition.plan, loss_and_coef)
    )
    weights = sample.each_weight()
    size = decomposition.plan.size
    values = {j: view.curve_values(j) for j in view.with_curves}
    masses = {j: view.masses(j, x, sample.X, weights) for j, x in values.items()}
    means = sums[: decomposition.n_varying] / sums[size]
    summary = Summary(means, decomposition.slopes(sample.X, weights), values, masses, {})
    if precision is None:
        return summary, sample
    variances, effective = _variances(view, decomposition, summary, precision)
    noise: Any = precision.noise
    if precision.loss.has_separate_outputs:
        noise = _noise_of_targets(plan, sample, precision, effective)
    elif noise is None:
        noise = posterior.noise_of(precision.loss, sums[size + 1 :], precision.weighting, effective)
    errors = {j: np.sqrt(each) * noise**0.5 for j, each in variances.items()}
    return summary._replace(errors=errors), sample
