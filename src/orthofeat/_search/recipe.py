"""From rows to a recipe: fitted features, a loss, a penalty, and weights to start from."""

import itertools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from orthofeat._columns.categorical import CategoryColumn
from orthofeat._columns.derived import DerivedColumn, Score
from orthofeat._columns.outputs import CATEGORY
from orthofeat._columns.temporal import TimeColumn
from orthofeat._core.arrays import Array
from orthofeat._core.bordered import Bordered
from orthofeat._core.progress import Progress
from orthofeat._core.thread_limits import single_threaded_blas
from orthofeat._data.names import ColumnIndex
from orthofeat._data.rows import Raw, Rows
from orthofeat._data.table import Table
from orthofeat._data.weights import Weighting
from orthofeat._estimator.conventions import note_columns
from orthofeat._features.fitting import FittedTable, Searching, fit_table, make_plan
from orthofeat._features.interactions import Tensor
from orthofeat._features.monotone import require_ordered
from orthofeat._features.plan import Plan
from orthofeat._features.terms import NO_COLUMN, Terms
from orthofeat._features.transformer import OrthogonalFeatures, with_plan
from orthofeat._glm.losses import Loss
from orthofeat._glm.solver import Start
from orthofeat._glm.targets import Target
from orthofeat._search.additive import rank_categories
from orthofeat._search.constraints import Constraints
from orthofeat._search.evidence import Evidence
from orthofeat._search.rounds import run_rounds
from orthofeat._search.sample import Group, Sample
from orthofeat._search.settings import SETTINGS, Settings
from orthofeat._search.validation import optimism_of


class Request(NamedTuple):
    """What a model asks of the search."""

    given: dict[str, Any]  # parameters for the features
    degree: int | None  # replaces those that it finds for columns' own terms
    seed: int
    constraints: Constraints


class Recipe(NamedTuple):
    features: OrthogonalFeatures  # fitted
    rows: Rows[Table]  # as the features read them
    loss: Loss
    alpha: float
    start: Start  # the search's own coefficients and Hessians
    # By how much the mean loss on new rows should exceed that on the training rows,
    optimism: float
    selection_cost: float  # and that on folds, whose rows the search has seen
    is_separable: bool
    noise: float  # as in `posterior.py`
    # For the columns of a direction, whose curves were fitted at less than their last penalty:
    # that share of it.
    loosening: dict[int, float]
    settings: Settings

    def alpha_candidates(self, by_folds: bool) -> list[float]:
        """`alpha` alone, or values near it for folds to compare."""
        if self.is_separable:
            return [self.alpha * share for share in self.settings.separable_shares]
        if by_folds:
            return [self.alpha * share for share in self.settings.nearby_shares]
        return [self.alpha]

    def scores(self, results: dict[str, Any], training_loss: float | None) -> dict[str, Any]:
        """For `results` from folds; or with the final fit's mean loss, for a lone candidate."""
        factor = self.loss.score_factor
        if training_loss is None:
            keys = (key for key in results if re.fullmatch(r"(mean|split\d+)_test_score", key))
            return {key: results[key] + factor * self.selection_cost for key in keys}
        optimism = self.optimism if results["params"][0]["alpha"] == self.alpha else np.nan
        return {
            "mean_train_score": np.array([factor * training_loss]),
            "mean_test_score": np.array([factor * (training_loss + optimism)]),
        }


def _features(settings: Settings, smoothness: float, **parameters: Any) -> OrthogonalFeatures:
    return OrthogonalFeatures(
        family="empirical",
        include_linear=True,
        smoothness=smoothness,
        **parameters,
    )


class _Found(NamedTuple):
    """The search's result on all rows, with only the derived columns that it uses."""

    table: FittedTable
    numbers: Array  # for each column of the sample, its number here; last, NO_COLUMN

    def renumbered(self, terms: Terms) -> Terms:
        return terms._replace(columns=self.numbers[terms.columns])


def _derived_name(column: DerivedColumn, names: Sequence[str]) -> str:
    options = (f"direction{k}" for k in itertools.count(1))
    if len(column.scores) == 1:
        source, knots, values = column.scores[0]
        name = f"{names[source]}{'>' if values[1] else '<'}{knots.mean():.6g}"
        options = (name + "'" * k for k in itertools.count())
    return next(option for option in options if option not in names)


def _found(table: FittedTable, fit: Evidence) -> _Found:
    searched, count = fit.sample.table, len(table.columns)
    used = sorted({j for group in fit.groups for j in group.columns if j >= count})
    names, columns = list(table.index.names), [searched.columns[j] for j in used]
    for column in columns:
        assert isinstance(column, DerivedColumn)
        names.append(_derived_name(column, names))
    settings = [
        searched.settings[j]._replace(name=n) for j, n in zip(used, names[count:], strict=True)
    ]
    numbers = np.append(np.arange(len(searched.columns)), NO_COLUMN)
    numbers[count:-1] = len(names)  # which no term of the result has
    numbers[used] = np.arange(count, len(names))
    return _Found(table.with_derived(columns, settings) if used else table, numbers)


def _parameters(
    fit: Evidence, found: _Found, alpha: float, given: dict[str, Any]
) -> dict[str, Any]:
    """What gives OrthogonalFeatures the fit's terms, with their penalties relative to `alpha`."""
    index, columns = found.table.index, found.table.columns
    penalties = {
        group._replace(columns=tuple(found.numbers[list(group.columns)].tolist())): float(
            fit.penalty(fitted.variance)
        )
        / alpha
        for group, fitted in fit.groups.items()
    }
    own = {group.columns[0]: group for group in penalties if not group.interacts}

    def degrees(group: Group) -> list[int]:
        pairs = zip(group.columns, group.box, strict=True)
        return [-(-count // columns[j].per_degree) for j, count in pairs]

    listed = [j for j in range(len(columns)) if not index.is_gaps(j)]
    period = index.by_position(given["period"] or {}, "period")
    for j, column in enumerate(columns):
        if isinstance(column, TimeColumn):
            period[j] = [
                a.which
                for k, a in enumerate(index.aspects, index.n_inputs)
                if a.source == j and index.is_cycle(k)
            ]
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
        "derived": {
            index.names[j]: {
                index.key(s[0]): Score(*s).as_parameter(columns[s[0]]) for s in c.scores
            }
            for j, c in enumerate(columns)
            if isinstance(c, DerivedColumn)
        }
        or None,
    }


def _within_budget(plan: Plan, fit: Evidence, found: _Found) -> Plan:
    """Without the own terms of columns that the search left out, and of rare categories."""
    terms, admitted = (
        plan.terms,
        [int(found.numbers[g.columns[0]]) for g in fit.groups if not g.interacts],
    )
    columns = terms.columns[:, 0]
    keep = np.isin(columns, admitted) | (terms.n_factors > 1)
    for j in fit.sample.common.keys() & admitted:
        keep[(columns == j) & (terms.kinds == CATEGORY)] = fit.sample.common[j]
    return plan if keep.all() else plan.with_terms(terms.take(keep))


def _start(plan: Plan, fit: Evidence, found: _Found) -> Start:
    """The fit's weights and Hessians for the plan's terms, which are scaled."""

    def places(terms: Terms) -> Array:
        known = {key: i for i, key in enumerate(found.renumbered(terms).identities())}
        return np.array([*(known.get(key, -1) for key in plan.terms.identities()), terms.size])

    rows = places(fit.terms())
    scales = np.append(plan.terms.scales, 1) * np.append(fit.rescaling(fit.terms()), 1)[rows]
    coef = np.where(rows[:, None] < 0, 0, fit.coefficients()[rows]) / scales[:, None]
    rows = places(fit.last_terms)
    if (rows < 0).any() or plan.size < fit.settings.handed_size:
        return Start(coef)
    hessians = fit.last_hessians.take(rows, 1).take(rows, 2).astype(np.float64)
    more_rows = found.table.rows.n_rows / found.table.seen.n_rows
    hessians *= scales * (fit.hessians.unit * more_rows / fit.sample.counted.scale)
    hessians *= scales[:, None]
    return Start(coef, list(map(Bordered.of, hessians)))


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
    given, degree, seed, constraints = request
    progress.start("fitting mappings", 1)
    widest = _features(settings, settings.smoothness, degree=degree or 0, **given)
    searching = Searching(
        settings.degree_for(index.n_inputs), settings.rows_for(index.n_inputs), seed
    )
    table = fit_table(widest, rows, weighting, index, searching).with_gaps()
    for j in constraints.signs:
        require_ordered(table.columns[j], index.names[j])
    progress.advance()
    with np.errstate(under="ignore"), single_threaded_blas():
        sample = Sample.of(table, not losses[0].has_dispersion, settings, constraints)
        orders = rank_categories(sample, losses[0], target)
        fit = run_rounds(sample.reranked(orders) if orders else sample, losses, target, progress)
        optimism = optimism_of(fit)

    found = _found(table.reranked(orders) if orders else table, fit)
    alpha = float(fit.penalty(max(fitted.variance for fitted in fit.groups.values())))
    features = _features(settings, fit.smoothness, **_parameters(fit, found, alpha, given))
    if degree is not None:
        features.set_params(degree=degree)
    note_columns(features, rows.template)
    plan = _within_budget(make_plan(features, found.table), fit, found)
    return Recipe(
        with_plan(features, plan),
        found.table.rows,
        fit.loss,
        alpha / sample.counted.scale,
        _start(plan, fit, found),
        optimism,
        fit.selection_cost(),
        plan.size <= settings.separable_size
        and fit.loss.can_separate
        and fit.mean_loss() < settings.separable_loss * fit.null_loss,
        fit.noise / sample.counted.scale,
        {j: min(fit.groups[fit.outermost()[j,]].variance / v, 1) for j, v in fit.lent.items()},
        settings,
    )
