"""From rows to a recipe: fitted features, a loss, a penalty, and weights to start from."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from orthofeat._columns.categorical import CategoryColumn
from orthofeat._columns.outputs import CATEGORY
from orthofeat._columns.temporal import TimeColumn
from orthofeat._core.arrays import Array
from orthofeat._core.progress import Progress
from orthofeat._core.thread_limits import single_threaded_blas
from orthofeat._data.names import GAP, ColumnIndex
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
from orthofeat._search.sample import Group, Sample, recipe_features
from orthofeat._search.settings import SETTINGS, Settings


class Request(NamedTuple):
    """What a model asks of the search."""

    given: dict[str, Any]  # parameters for the features
    degree: int | None  # replaces those that it finds for columns' own terms
    seed: int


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


def _parameters(fit: Evidence, alpha: float, given: dict[str, Any]) -> dict[str, Any]:
    """What gives OrthogonalFeatures the fit's terms, with their penalties relative to `alpha`."""
    table = fit.sample.table
    index, columns = table.index, table.columns
    penalties = {group: float(fit.penalty(f.variance)) / alpha for group, f in fit.groups.items()}
    own = {group.columns[0]: group for group in penalties if not group.interacts}

    def degrees(group: Group) -> list[int]:
        pairs = zip(group.columns, group.box, strict=True)
        return [-(-count // columns[j].per_degree) for j, count in pairs]

    listed = [j for j in range(len(columns)) if not index.is_gaps(j)]
    period = index.by_position(given["period"] or {}, "period")
    for j, column in enumerate(columns):
        if isinstance(column, TimeColumn):
            period[j] = [which for source, which in index.aspects if source == j and which != GAP]
    return given | {
        "degree": {index.key(j): degrees(own[j])[0] if j in own else 0 for j in listed},
        "penalty": {index.key(j): penalties[group] for j, group in own.items()},
        "interactions": [
            Tensor(list(map(index.key, group.columns)), degrees(group), penalty)
            for group, penalty in penalties.items()
            if group.interacts
        ],
        # An order would declare an identifier categorical, in a fit on other rows.
        "category_order": {
            index.key(j): [*column.categories, ...]
            for j, column in enumerate(columns)
            if isinstance(column, CategoryColumn) and not column.is_partial
        },
        "period": {index.key(j): value for j, value in period.items()} or None,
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
    request: Request,
    progress: Progress,
    settings: Settings = SETTINGS,
) -> Recipe:
    """The rows are encoded once and their columns fitted once, for the search and the model."""
    given, degree, seed = request
    progress.start("fitting mappings", 1)
    widest = recipe_features(settings, degree=degree or 0, **given)
    highest = settings.degree_for(index.n_inputs)
    table = fit_table(widest, rows, weighting, index, highest, finds_dates=True).with_gaps()
    progress.advance()
    with np.errstate(under="ignore"), single_threaded_blas():
        fit = run_rounds(Sample.draw(table, seed, settings), losses, target, progress)

    alpha = float(fit.penalty(max(fitted.variance for fitted in fit.groups.values())))
    features = recipe_features(settings, **_parameters(fit, alpha, given))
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
