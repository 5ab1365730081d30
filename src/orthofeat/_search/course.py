"""The course of a search, from the user's rows to a `Recipe` for the final fit."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._core.progress import Progress
from orthofeat._core.thread_limits import single_threaded_blas
from orthofeat._data.names import ColumnIndex
from orthofeat._data.rows import Raw, Rows
from orthofeat._data.weights import Weighting, weighting_of
from orthofeat._estimator.conventions import note_columns
from orthofeat._features.effects import Effects, fitted_to_all_rows, with_model_as_offset
from orthofeat._features.fitting import FittedTable, fit_table, make_plan
from orthofeat._features.monotone import require_ordered
from orthofeat._features.transformer import OrthogonalFeatures, with_plan
from orthofeat._glm.folds import Folds
from orthofeat._glm.losses import Loss
from orthofeat._glm.solver import Start, has_room_for
from orthofeat._glm.targets import Target
from orthofeat._search import settings as defaults
from orthofeat._search.backfitting import refit_lookups
from orthofeat._search.constraints import Constraints
from orthofeat._search.entries import effects_of, naming_lookups, without_small_entries
from orthofeat._search.heavy_rows import (
    capped,
    effects_of_heavy_rows,
    precision_power,
    raised_caps,
    weight_caps,
)
from orthofeat._search.judge.turns import non_recurring_cycles
from orthofeat._search.judge.verdicts import Judge
from orthofeat._search.levels import with_margins
from orthofeat._search.links import with_best_link
from orthofeat._search.loop import Search
from orthofeat._search.parameters import parameters_for
from orthofeat._search.ranking import rank_categories, reranked
from orthofeat._search.recipe import Recipe
from orthofeat._search.refit import fitted_jointly
from orthofeat._search.result import Result
from orthofeat._search.sample import Sample
from orthofeat._search.settings import SearchSettings
from orthofeat._search.start import fit_glm, with_curves, with_many_labels
from orthofeat._search.state import State

# From this many features on, the final fit iterates with the search's Hessians, and saves the time
# of computing its own.
_REUSE_HESSIANS_SIZE = 400
# A warning names a row whose loss is this many times that of all others, if the sample has at least
# this many rows. Among fewer rows, one may hold that much by chance.
_WILD_RATIO, _FEWEST_ROWS = 6, 100


class Task(NamedTuple):
    """The data that a model gives to the search, and what the user has fixed."""

    rows: Rows[Raw]  # the rows, with y encoded
    weighting: Weighting
    inputs: ColumnIndex
    target: Target
    losses: Sequence[Loss]  # the search starts with the first loss, and may switch to another
    folds: Folds | None  # the folds of the user's splitter or groups, if there are any
    given: dict[str, Any]  # the user's parameters for `OrthogonalFeatures`
    degree: int | None  # if given, the degree of all own terms, in place of those found
    constraints: Constraints
    seed: int

    @property
    def settings(self) -> SearchSettings:
        settings = defaults.SETTINGS
        if self.degree is None:
            return settings
        without = (*settings.without, "degrees")
        return replace(
            settings, first_degree=max(self.degree, 1), without=without, keeps_curves=True
        )

    def fit_columns(self, rows: Rows[Raw], weighting: Weighting) -> FittedTable:
        """Fit every column of these rows at the highest degree that the search may use."""
        widest = OrthogonalFeatures(
            self.degree or 0,
            family="empirical",
            mapping="smooth",
            include_linear=True,
            **self.given,
        )
        # In a wide table, the degrees of all columns add up to about twice the limit on features.
        settings = defaults.SETTINGS
        degree = np.clip(
            2 * settings.max_features // self.inputs.n_inputs,
            2 * settings.first_degree,
            settings.max_degree,
        )
        table = fit_table(widest, rows, weighting, self.inputs, int(degree)).with_gaps()
        for j in self.constraints.signs:
            require_ordered(table.columns[j], self.inputs.names[j])
        return table

    def sample_of(self, table: FittedTable, caps: Array) -> Sample:
        table = replace(table, rows=capped(table.rows, caps))
        return Sample.of(table, self.target, self.settings, self.constraints, self.folds, self.seed)


def _prepare(task: Task) -> tuple[FittedTable, Sample, Array]:
    """Return the fitted columns over all rows, the sample, and the caps on the sample's weights.

    If some weights are far above the others, the columns are fitted again with those capped.
    """
    table, caps = task.fit_columns(task.rows, task.weighting), np.array([np.inf])
    uncapped = task.sample_of(table, caps)
    if not uncapped.counted.are_counts:
        caps = weight_caps(task.rows, task.target.n_classes, task.settings)
    if np.isinf(caps).all():
        return table, uncapped, caps
    rows = capped(task.rows, caps)
    table = replace(task.fit_columns(rows, weighting_of(rows)), rows=table.rows)
    sample = task.sample_of(table, caps)
    if task.losses[0].has_dispersion:
        additive = with_many_labels(with_curves(fit_glm(sample, task.losses[0], Judge())))
        if power := precision_power(additive, uncapped.counted.own_weights):
            caps = raised_caps(caps, uncapped, rows.n_rows, power)
            sample = replace(task.sample_of(table, caps), precision_power=power)
    return table, sample, caps


def _start(task: Task, table: FittedTable, sample: Sample) -> tuple[Search, FittedTable]:
    """Return a search at an additive model, and the table with its categories reordered alike."""
    glm = fit_glm(sample, task.losses[0], judge := Judge())
    additive = with_curves(glm)
    declared = task.inputs.by_position(task.given["period"] or {}, "period")
    found = [j for j in range(len(table.columns)) if table.index.source(j) not in declared]
    if unused := non_recurring_cycles(additive, found):
        glm = replace(glm, sample=replace(sample, unused=unused))
        additive = with_curves(glm)
    if "ranking" not in sample.settings.without and (orders := rank_categories(additive)):
        sample, table = glm.sample.reranked(orders), table.reranked(orders)
        glm, additive = reranked(glm, sample, orders), reranked(additive, sample, orders)
    return Search.of(judge, glm, additive), table


def _with_lookups(result: Result, state: State, caps: Array) -> Result:
    """Return the result with the lookups of a state that comes from `fitted_jointly`."""
    sample, table = state.sample, result.table
    naming = naming_lookups(state, table.rows.n_rows)
    if not (each := [effects_of(state, lookup) for lookup in state.lookups] + naming):
        return result
    if naming or not sample.counted.is_complete:
        rows = capped(table.rows, caps).map(
            partial(with_model_as_offset, result.plan(), result.coef)
        )
        each = fitted_to_all_rows(each, replace(table, rows=rows), state.loss)
    allowed = state.settings.min_gain / 2 * state.mean_loss * sample.counted.total_weight
    return result.with_lookups(without_small_entries(each, 0.0 if naming else allowed))


def _warn_of_outlier(state: State) -> None:
    """Warn if the target of one row accounts for nearly all of the loss, beyond chance."""
    sample, losses = state.sample, state.losses * state.sample.weights
    worst, rest = int(losses.argmax()), losses.sum() - losses.max()
    is_exact = state.is_precise or not state.loss.has_unbounded_influence
    if losses[worst] > _WILD_RATIO * rest and len(losses) >= _FEWEST_ROWS and not is_exact:
        warnings.warn(
            f"The target {sample.y[worst]:g} in row {sample.counted.numbers[worst]}, counting from "
            "0, holds nearly all of the model's error, and so hides what the other rows show. "
            "Check it, drop that row, or use loss='quantile', which withstands outliers.",
            stacklevel=6,
        )


def _features_for(
    task: Task, result: Result, state: State, learnt: Mapping[int, Effects]
) -> OrthogonalFeatures:
    """Return the fitted transformer of a result, whose `learnt` lookups a new fit learns again."""
    parameters = parameters_for(result.table, state, result.penalties, learnt, task.given)
    features = OrthogonalFeatures(**parameters)
    note_columns(features, task.rows.template)
    if task.degree is None:
        return with_plan(features, result.plan())
    plan = make_plan(features.set_params(degree=task.degree), result.table)
    # The table still has the cycles that were rejected, although the parameters do not.
    is_rejected = np.isin(plan.terms.columns[:, 0], list(state.sample.unused))
    return with_plan(features, plan.select(np.flatnonzero(~is_rejected)))


def _recipe_of(task: Task, state: State, judge: Judge, table: FittedTable, caps: Array) -> Recipe:
    """Return the recipe for the last state of a search."""
    final, score = fitted_jointly(state), judge.score(state)
    result = _with_lookups(Result.of_bundles(final, table, caps), final, caps)
    learnt, has_heavy_rows = result.lookups, np.isfinite(caps).any()
    has_own_loss = not (learnt and final.sample.counted.n_copied)  # see `naming_lookups`
    training_loss = final.mean_loss if has_own_loss else result.mean_loss(final)
    if has_heavy_rows and "lookups" not in state.settings.without:
        heavy = effects_of_heavy_rows(final, result.table.rows, caps, result.plan(), result.coef)
        result = result.with_lookups(heavy)
    result = result.with_lasting_levels(state)
    held_out, n_columns = None, len(result.table.columns)
    if state.loss.has_level:
        has_turned = final.posterior is not state.posterior  # so the lanes are out of date
        result, held_out = with_margins(
            result, refit_lookups(final) if has_turned else state, judge
        )
    size, hessians = result.terms.size, None
    if size >= _REUSE_HESSIANS_SIZE and has_room_for(state.loss.n_outputs, size**2):
        hessians = None if has_heavy_rows else result.hessians(final)
    factors = {
        bundle.columns[0]: min(state.successor(bundle).variance / earlier.variance, 1)
        for bundle, earlier in state.summed_bundles.items()
    }
    has_folds = score.held_out.folds is not None
    return Recipe(
        _features_for(task, result, final, learnt),
        result.table.rows,
        state.loss,
        result.alpha,
        start=Start(result.coef, hessians) if task.degree is None else None,
        optimism=score.mean - training_loss,
        selection_cost=score.selection_cost,
        fold_deviations=(score.by_fold() - score.mean).tolist() if has_folds else (),
        noise=state.noise * final.weight_scale,
        penalty_factors=factors,
        lookups=result.lookups,
        held_out=held_out,
        margins=range(n_columns, len(result.table.columns)),
    )


def find_recipe(task: Task, progress: Progress) -> Recipe:
    """Search for terms and penalties, and return the recipe for the final fit.

    The search and the final model share one encoding of the rows and one fit of the columns.
    """
    with np.errstate(under="ignore"), single_threaded_blas():
        progress.start("fitting mappings", 1)
        table, sample, caps = _prepare(task)
        progress.advance()
        progress.start("choosing terms", 2 * sample.settings.most_rounds)
        search, table = _start(task, table, sample)
        search = with_best_link(search, task.losses[1:], progress)
        state = search.improved(sample.settings.most_rounds, progress).finished()
        progress.finish()
        _warn_of_outlier(state)
        return _recipe_of(task, state, search.judge, table, caps)
