"""The course of a search, from rows to a `Recipe` for the final fit.

A recipe holds fitted features, a loss, a penalty, and coefficients to start from.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._core.progress import Progress
from orthofeat._core.thread_limits import single_threaded_blas
from orthofeat._data.names import ColumnIndex
from orthofeat._data.rows import Raw, Rows
from orthofeat._data.table import Table
from orthofeat._data.weights import Weighting, weighting_of
from orthofeat._estimator.conventions import note_columns
from orthofeat._features.fitting import FittedTable, fit_table, make_plan
from orthofeat._features.monotone import require_ordered
from orthofeat._features.transformer import OrthogonalFeatures, plan_of, with_plan
from orthofeat._glm.losses import Loss
from orthofeat._glm.solver import Start
from orthofeat._glm.targets import Target
from orthofeat._search.backfitting import fit_lookups_to_all_folds
from orthofeat._search.constraints import Constraints
from orthofeat._search.entries import Effects, effects_of, fitted_to_all_rows, without_small_entries
from orthofeat._search.forecasts import with_lasting_levels
from orthofeat._search.heavy_rows import effects_of_heavy_rows, weight_caps, with_caps
from orthofeat._search.links import with_best_link
from orthofeat._search.loop import MOST_ROUNDS, Search, improve, refit
from orthofeat._search.parameters import parameters_for
from orthofeat._search.ranking import rank_categories, reranked
from orthofeat._search.result import Result, weight_scale
from orthofeat._search.sample import Sample
from orthofeat._search.seasons import non_recurring_cycles
from orthofeat._search.settings import SearchSettings
from orthofeat._search.start import fit_additive
from orthofeat._search.state import Fit
from orthofeat._search.validation import validate

# From this many features on, the final fit iterates with the search's Hessians, and saves the time
# of computing its own.
_REUSE_HESSIANS_SIZE = 400
# For separable classes, cross-validation compares these multiples of the search's penalty, if the
# model has at most this many features.
_SEPARABLE_FACTORS, _SEPARABLE_SIZE = (1, 0.3, 0.1, 0.03), 300
# Cross-validation compares these multiples of the search's penalty when the user asks for folds.
_NEARBY_FACTORS = (30, 10, 3, 1, 0.3)
# A warning names a row that holds more than this fraction of the loss, if the sample has at least
# this many rows. Among fewer rows, one may hold that much by chance.
_OUTLIER_FRACTION, _OUTLIER_MIN_ROWS = 0.85, 100


class Request(NamedTuple):
    """What a model asks of the search."""

    given: dict[str, Any]  # the user's parameters for `OrthogonalFeatures`
    degree: int | None  # if given, the degree of all own terms, in place of those found
    seed: int
    constraints: Constraints
    settings: SearchSettings


class Recipe(NamedTuple):
    """What the search hands to the final fit."""

    features: OrthogonalFeatures  # the fitted transformer
    rows: Rows[Table]  # all rows, encoded as the features read them
    loss: Loss
    alpha: float
    start: Start | None  # the search's own coefficients and Hessians
    # The mean loss on new rows is expected to exceed that on the training rows by `optimism`. It is
    # expected to exceed that on folds, whose rows the search has seen, by `selection_cost`.
    optimism: float
    selection_cost: float
    is_separable: bool  # whether the classes separate, so that folds must choose the penalty
    noise: float  # the noise under the rows' original weights, as in `_glm/posterior.py`
    # A direction's curves may have been fitted at a lower penalty than their columns end with. Each
    # of those columns maps to the earlier penalty as a fraction of the final one.
    penalty_factors: dict[int, float]
    lookups: dict[int, Effects]  # the lookups' effects, by column number
    # If one row holds nearly all of the loss, `outlier_row` is its number and its target.
    outlier_row: tuple[int, float] | None

    def alpha_candidates(self, by_folds: bool) -> list[float]:
        """Return `alpha` alone, or several values near it for cross-validation to compare."""
        if self.is_separable:
            return [self.alpha * multiple for multiple in _SEPARABLE_FACTORS]
        return [self.alpha * multiple for multiple in (_NEARBY_FACTORS if by_folds else [1])]

    def for_penalty(self, alpha: float, l1_ratio: float) -> "Recipe":
        """Return the recipe with its lookups rescaled, to shrink as much under another penalty."""
        if not self.lookups or (alpha == self.alpha and not l1_ratio):
            return self
        plan, penalty = plan_of(self.features), dict(self.features.penalty)  # type: ignore[arg-type]
        scales, l1, l2 = plan.terms.scales.copy(), alpha * l1_ratio, alpha * (1 - l1_ratio)
        for j, effects in self.lookups.items():
            # Solve l2 c^2 + l1 c = ridge_term for the norm c of the rescaled coefficients.
            ridge_term = effects.penalty * np.square(effects.values).sum()
            norm = 2 * ridge_term / (l1 + np.sqrt(l1**2 + 4 * l2 * ridge_term))
            scales[plan.terms.columns[:, 0] == j] = scale = (ridge_term / self.alpha) ** 0.5 / norm
            penalty[plan.names[j]] = float(scale**-2)
        features = with_plan(self.features, plan.with_terms(plan.terms._replace(scales=scales)))
        return self._replace(features=features.set_params(penalty=penalty), start=None)

    def scores(self, results: dict[str, Any], training_loss: float | None) -> dict[str, Any]:
        """Return the scores to put in the cross-validation `results`, corrected for the search.

        If `training_loss` is None, the folds' test scores are corrected by `selection_cost`.
        Otherwise there was one candidate and no folds, and the scores come from `training_loss`,
        the final fit's mean loss.
        """
        factor = self.loss.score_factor
        if training_loss is None:
            keys = (key for key in results if re.fullmatch(r"(mean|split\d+)_test_score", key))
            return {key: results[key] + factor * self.selection_cost for key in keys}
        optimism = self.optimism if results["params"][0]["alpha"] == self.alpha else np.nan
        return {
            "mean_train_score": np.array([factor * training_loss]),
            "mean_test_score": np.array([factor * (training_loss + optimism)]),
        }


class _Prepared(NamedTuple):
    """The fitted table and the sample that a search starts from."""

    table: FittedTable  # the fitted columns over all rows, with their true weights
    sample: Sample
    caps: Array  # the caps on row weights under which the sample and the columns were made
    declared: Collection[int]  # the inputs whose cycles the user has named


def _prepare(
    rows: Rows[Raw], weighting: Weighting, index: ColumnIndex, target: Target, request: Request
) -> _Prepared:
    """Fit every column at the highest degree that the search may use, and draw the sample.

    If some rows are heavy, both are done again with the weights capped.
    """
    given, degree, seed, constraints, settings = request
    widest = OrthogonalFeatures(degree or 0, family="empirical", include_linear=True, **given)
    # In a wide table, the degrees of all columns add up to about twice the limit on features.
    max_degree = max(2 * settings.max_features // index.n_inputs, settings.max_degree // 4)
    max_degree = min(max_degree, settings.max_degree)
    table = fit_table(widest, rows, weighting, index, max_degree).with_gaps()
    for j in constraints.signs:
        require_ordered(table.columns[j], index.names[j])
    sample = Sample.of(table, target, settings, constraints, seed)
    caps = np.array([np.inf])
    if not sample.counted.are_counts:
        caps = weight_caps(rows, target.n_classes)
    if np.isfinite(caps).any():
        rows = rows.map(partial(with_caps, caps))
        capped = fit_table(widest, rows, weighting_of(rows), index, max_degree).with_gaps()
        sample = Sample.of(capped, target, settings, constraints, seed)
        table = replace(capped, rows=table.rows)
    return _Prepared(table, sample, caps, index.by_position(given["period"] or {}, "period"))


def _search(
    prepared: _Prepared, losses: Sequence[Loss], progress: Progress
) -> tuple[Fit, FittedTable]:
    """Run the search, and return its last state and the table of all rows.

    The table's categories are reordered to match that state.
    """
    table, settings = prepared.table, prepared.sample.settings
    progress.start("choosing terms", 3 * MOST_ROUNDS)
    fit = fit_additive(prepared.sample, losses[0])
    found = [j for j in range(len(table.columns)) if table.index.source(j) not in prepared.declared]
    if unused := non_recurring_cycles(fit, found):
        fit = fit_additive(replace(fit.sample, unused=unused), losses[0])
    if "ranking" not in settings.without and (orders := rank_categories(fit)):
        fit, table = reranked(fit, orders), table.reranked(orders)
    search = improve(with_best_link(Search.of(fit), losses[1:], progress), MOST_ROUNDS, progress)
    progress.finish()
    return refit(search.fit, n_updates=1), table


def _with_lookups(result: Result, fit: Fit, caps: Array, scale: float) -> Result:
    """Return the result with the state's lookups, and with one for any heavy rows.

    `fit` must come from `fit_lookups_to_all_folds`, and `scale` from `weight_scale`.
    """
    sample, table, has_heavy_rows = fit.sample, result.table, np.isfinite(caps).any()
    if each := [effects_of(fit, lookup, scale) for lookup in fit.lookups]:
        if not sample.counted.is_complete:
            rows = table.rows.map(partial(with_caps, caps)) if has_heavy_rows else table.rows
            each = fitted_to_all_rows(
                each, replace(table, rows=rows), result.plan(), result.coef, fit.loss
            )
        allowed = fit.settings.min_gain / 2 * fit.mean_loss * sample.counted.total_weight
        result = result.with_lookups(without_small_entries(each, allowed))
    if has_heavy_rows and "lookups" not in fit.settings.without:
        heavy = effects_of_heavy_rows(fit, result.table.rows, caps, result.plan(), result.coef)
        result = result.with_lookups(heavy)
    return result


def _outlier_row(fit: Fit) -> tuple[int, float] | None:
    """Return the number and the target of a row that holds nearly all of the loss, or None."""
    losses, sample = fit.losses * fit.sample.weights, fit.sample
    worst, bound = int(losses.argmax()), _OUTLIER_FRACTION * losses.sum()
    is_outlier = losses[worst] > bound > 1e-6 * fit.null_loss * sample.count
    if is_outlier and fit.loss.has_unbounded_influence and len(losses) >= _OUTLIER_MIN_ROWS:
        return int(sample.counted.numbers[worst]), float(sample.y[worst])
    return None


def find_recipe(
    rows: Rows[Raw],
    weighting: Weighting,
    index: ColumnIndex,
    target: Target,
    losses: Sequence[Loss],
    request: Request,
    progress: Progress,
) -> Recipe:
    """Search for terms and penalties, and return the recipe for the final fit.

    The search and the final model share one encoding of the rows and one fit of the columns. The
    search starts with the first of `losses`, and may switch to one of the others.
    """
    progress.start("fitting mappings", 1)
    with np.errstate(under="ignore"), single_threaded_blas():
        prepared = _prepare(rows, weighting, index, target, request)
        progress.advance()
        fit, table = _search(prepared, losses, progress)
        validation, scale = validate(fit), weight_scale(fit)
        all_folds = fit_lookups_to_all_folds(fit) if fit.lookups else fit
        result = _with_lookups(Result.of_groups(fit, table), all_folds, prepared.caps, scale)
        result = with_lasting_levels(result, fit)
        reuses_hessians = (
            result.terms.size >= _REUSE_HESSIANS_SIZE and np.isinf(prepared.caps).all()
        )
        start = Start(result.coef, result.hessians(all_folds) if reuses_hessians else None)

    features = OrthogonalFeatures(
        **parameters_for(result.table, fit, result.penalties, request.given)
    )
    note_columns(features, rows.template)
    if request.degree is None:
        plan = result.plan()
    else:
        plan = make_plan(features.set_params(degree=request.degree), result.table)
    is_separable = fit.mean_loss < request.settings.separable_loss * fit.null_loss
    own = {group.columns: fitted.variance for group, fitted in fit.groups.items()}
    return Recipe(
        with_plan(features, plan),
        result.table.rows,
        fit.loss.for_final_fit(),
        result.alpha,
        start if request.degree is None else None,
        validation.test_loss - all_folds.mean_loss,
        validation.selection_cost,
        is_separable and fit.loss.can_separate and plan.size <= _SEPARABLE_SIZE and not fit.lookups,
        fit.noise * scale,
        {j: min(own[j,] / earlier.variance, 1) for j, earlier in fit.summed_groups.items()},
        result.lookups,
        _outlier_row(fit),
    )
