"""What a fit keeps of its training rows to explain itself: means, bands and densities.

Bands are kept only as standard errors at the values where `effect` gives a curve.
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
from orthofeat._features.matrix import FeatureMatrix
from orthofeat._features.plan import Plan
from orthofeat._features.shares import Shares, shares_of
from orthofeat._features.sparse import sparse_features
from orthofeat._features.transformer import plan_of
from orthofeat._features.view import FeatureView
from orthofeat._glm import posterior
from orthofeat._glm.losses import Loss
from orthofeat._glm.targets import Target
from orthofeat._search.entries import Effects

_ATTRIBUTE = "_summary"
_BLOCK_ROWS = 1 << 17
_SAMPLE_ROWS = 8192


class Summary(NamedTuple):
    """Its fields are pickled, in a dict."""

    means: Array  # of the outputs of `Shares.plan` that vary
    slopes: dict[int, Array]  # see `Shares.slopes`
    # For each column: values, with NaN for its gap; the share of the weight nearest to each; and
    # the standard errors of its centred curve there, with a column for each output.
    values: dict[int, Array]
    masses: dict[int, Array]
    errors: dict[int, Array]

    @classmethod
    def of(cls, model: Any, shares: Shares) -> "Summary":
        """Blank for pickle format 1, and where the features have been replaced."""
        state = vars(model).get(_ATTRIBUTE)
        if state is None or len(state["means"]) != shares.n_varying:
            return cls(np.zeros(shares.n_varying), {}, {}, {}, {})
        return cls(**state)

    def keep_in(self, model: Any) -> None:
        vars(model)[_ATTRIBUTE] = self._asdict()


class Precision(NamedTuple):
    """What a ridge fit knows of its weights."""

    hessians: list[Bordered]
    coef: Array
    alpha: float
    loss: Loss
    target: Target
    weighting: Weighting
    # The rest is what a search knows.
    noise: float | None = None
    loosening: Mapping[int, float] = {}  # factors for the penalties of some columns' own terms
    lookups: Sequence[Effects] = ()


def _sums(
    plan: Plan, shares_plan: Plan, noisy: tuple[Loss, Array] | None, part: Part[Table]
) -> Array:
    """Of the outputs, then of the weights, and then for the noise."""
    total: Any = 0
    for rows in row_slices(len(part.X), _BLOCK_ROWS):
        X, y, _, _ = block = select_rows(part, rows)
        weights = block.each_weight()
        sums: list[Any] = [
            FeatureMatrix(shares_plan, X).transposed_dot(weights[:, None])[:, 0],
            [weights.sum()],
        ]
        if noisy is not None:
            loss, coef = noisy
            eta = FeatureMatrix(plan, X).dot(coef[:-1]) + coef[-1]
            sums.append(posterior.noise_sums(loss, eta, y, weights))
        total += np.concatenate(sums)
    return np.asarray(total)


def _design(view: FeatureView, plan: Plan, j: int, values: Array, outputs: Array) -> Any:
    """Some outputs at these values of column `j`: a sparse array if it has labels."""
    if view.columns[j].labels is None:
        return view.entries({j: values}, plan, outputs)
    own = plan.with_terms(plan.terms.take(outputs))
    return sparse.csr_array(sparse_features(own, view.table({j: values}), FLOAT64))


def _variances(
    view: FeatureView, shares: Shares, summary: Summary, precision: Precision
) -> tuple[dict[int, Array], float]:
    """Of each column's curve at a noise of 1; and the number of weights that the data determine."""
    terms, size = shares.plan.terms, shares.n_features
    is_own, l2 = terms.n_factors[:size] == 1, np.append(np.full(size, precision.alpha), 0)
    for j, factor in precision.loosening.items():
        l2[:-1][is_own & (terms.columns[:size, 0] == j)] *= factor
    is_wanted = np.append(is_own | (precision.noise is None), True)

    variances = {j: np.zeros((len(x), len(precision.hessians))) for j, x in summary.values.items()}
    drawn = [
        term for term in shares.terms if len(term.columns) == 1 and term.columns[0] in variances
    ]
    designs = [_design(view, shares.plan, j, summary.values[j], o) for _, (j,), o in drawn]
    effective = 0.0
    for k, hessian in enumerate(precision.hessians):
        root = posterior.covariance_root(hessian, l2, is_wanted)
        rows, effective = shares.expand(root.rows[:-1], summary.slopes), root.effective
        for (_, (j,), outputs), design in zip(drawn, designs, strict=True):
            means, own = summary.means[outputs], np.append(root.own[:-1], 0)[outputs.clip(0, size)]
            spread = design @ rows[outputs] - means @ rows[outputs]
            variances[j][:, k] = np.einsum("ij,ij->i", spread, spread)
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
    if precision.noise is not None:  # a column that the search left out is not known to be flat
        for j in variances.keys() - {term.columns[0] for term in drawn}:
            variances[j][:] = np.nan
    return variances, effective


def summarise(
    features: Any, rows: Rows[Table], seed: int, precision: Precision | None
) -> tuple[Summary, Part[Table]]:
    """Means are of all `rows`. Slopes and densities are of a sample, which is returned too."""
    view, plan = FeatureView(features), plan_of(features)
    shares = shares_of(plan)
    noisy = (precision.loss, precision.coef) if precision and precision.noise is None else None
    sample, sums = sample_and_sum(
        rows, _SAMPLE_ROWS, seed, partial(_sums, plan, shares.plan, noisy)
    )
    weights = sample.each_weight()
    size = shares.plan.size
    values = {j: view.curve_values(j) for j in view.with_curves}
    masses = {j: view.masses(j, x, sample.X, weights) for j, x in values.items()}
    means = sums[: shares.n_varying] / sums[size]
    summary = Summary(means, shares.slopes(sample.X, weights), values, masses, {})
    if precision is None:
        return summary, sample
    variances, effective = _variances(view, shares, summary, precision)
    noise = precision.noise
    if noise is None:
        noise = posterior.noise_of(precision.loss, sums[size + 1 :], precision.weighting, effective)
    errors = {j: np.sqrt(each) * noise**0.5 for j, each in variances.items()}
    return summary._replace(errors=errors), sample
