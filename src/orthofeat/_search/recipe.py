"""From rows to a recipe: fitted features, a loss, a penalty, and weights to start from."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from orthofeat._columns.outputs import CATEGORY
from orthofeat._core.arrays import Array
from orthofeat._core.progress import Progress
from orthofeat._core.thread_limits import single_threaded_blas
from orthofeat._data.names import ColumnIndex
from orthofeat._data.rows import Raw, Rows
from orthofeat._data.table import Table
from orthofeat._data.weights import Weighting
from orthofeat._estimator.conventions import note_columns
from orthofeat._features.fitting import fit_table, make_plan
from orthofeat._features.interactions import Tensor
from orthofeat._features.plan import Plan
from orthofeat._features.terms import concatenate_terms
from orthofeat._features.transformer import OrthogonalFeatures, with_plan
from orthofeat._glm.losses import Loss
from orthofeat._glm.selection import Estimates
from orthofeat._glm.targets import Target
from orthofeat._search.evidence import Evidence
from orthofeat._search.rounds import run_rounds
from orthofeat._search.sample import Sample, recipe_features
from orthofeat._search.settings import SETTINGS, Settings


class Recipe(NamedTuple):
    features: OrthogonalFeatures  # fitted
    rows: Rows[Table]  # as the features read them
    loss: Loss
    alpha: float
    start: Array  # the search's own coefficients
    scores: Estimates
    is_separable: bool
    settings: Settings

    def alpha_candidates(self, by_folds: bool) -> list[float]:
        """`alpha` alone, or values near it for folds to compare."""
        if self.is_separable:
            return [self.alpha * share for share in self.settings.separable_shares]
        if by_folds:
            return [self.alpha * share for share in self.settings.nearby_shares]
        return [self.alpha]


def _parameters(fit: Evidence, alpha: float) -> dict[str, Any]:
    """What gives OrthogonalFeatures the fit's terms, with their penalties relative to `alpha`."""
    table = fit.sample.table
    keys: Sequence[Any] = table.index.names if table.index.is_named else range(len(table.columns))
    penalties = {group: float(fit.penalty(f.variance)) / alpha for group, f in fit.groups.items()}
    own = {group.columns[0]: group for group in penalties if not group.interacts}
    return {
        "degree": {key: own[j].box[0] if j in own else 0 for j, key in enumerate(keys)},
        "penalty": {keys[j]: penalties[group] for j, group in own.items()},
        "interactions": [
            Tensor([keys[j] for j in group.columns], group.box, penalty)
            for group, penalty in penalties.items()
            if group.interacts
        ],
        "category_order": {keys[j]: list(table.columns[j].labels or ()) for j in fit.sample.common},
    }


def _within_budget(plan: Plan, fit: Evidence) -> Plan:
    """Without the own terms of columns that the search left out, and of rare categories."""
    terms, admitted = plan.terms, [g.columns[0] for g in fit.groups if not g.interacts]
    columns = terms.columns[:, 0]
    keep = np.isin(columns, admitted) | (terms.n_factors > 1)
    for j in fit.sample.common.keys() & admitted:
        keep[(columns == j) & (terms.kinds == CATEGORY)] = fit.sample.common[j]
    return plan if keep.all() else plan.with_terms(terms.take(keep))


def _coefficients(plan: Plan, fit: Evidence) -> Array:
    """The fit's weights for the plan's terms, which are scaled; 0 for any that it lacks."""
    found = fit.coefficients()
    places = {key: i for i, key in enumerate(concatenate_terms(fit.terms()).identities())}
    rows = np.array([places.get(key, -1) for key in plan.terms.identities()], np.intp)
    weights = np.where(rows[:, None] < 0, 0, found[rows]) / plan.terms.scales[:, None]
    return np.vstack([weights, found[-1]])


def find_recipe(
    rows: Rows[Raw],
    weighting: Weighting,
    index: ColumnIndex,
    target: Target,
    losses: Sequence[Loss],
    degree: int | None,
    seed: int,
    progress: Progress,
    settings: Settings = SETTINGS,
) -> Recipe:
    """The rows are encoded once and their columns fitted once, for the search and the model.

    `degree` replaces the degrees that the search finds for columns' own terms.
    """
    progress.start("fitting mappings", 1)
    widest = recipe_features(settings, degree=degree or 0)
    table = fit_table(widest, rows, weighting, index, settings.degree_for(len(index.names)))
    progress.advance()
    with np.errstate(under="ignore"), single_threaded_blas():
        fit = run_rounds(Sample.draw(table, seed, settings), losses, target, progress)

    alpha = float(fit.penalty(max(fitted.variance for fitted in fit.groups.values())))
    features = recipe_features(settings, **_parameters(fit, alpha))
    if degree is not None:
        features.set_params(degree=degree)
    note_columns(features, rows.template)
    plan = _within_budget(make_plan(features, fit.sample.table), fit)
    factor = fit.loss.score_factor
    return Recipe(
        with_plan(features, plan),
        fit.sample.table.rows,
        fit.loss,
        alpha / weighting.scale,
        _coefficients(plan, fit),
        Estimates(factor * fit.mean_loss(), factor * fit.expected_loss()),
        fit.loss.can_separate and fit.mean_loss() < settings.separable_loss * fit.null_loss,
        settings,
    )
