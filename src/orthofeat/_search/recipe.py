"""From rows to a recipe: fitted features, a loss, a penalty, and weights to start from."""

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
from orthofeat._search.entries import Effects, effects_of, fitted_to_all_rows, thinned
from orthofeat._search.forecasts import with_lasting_levels
from orthofeat._search.heavy_rows import effects_of_heavy_rows, weight_caps, with_caps
from orthofeat._search.links import with_best_link
from orthofeat._search.loop import MOST_ROUNDS, Search, improve, refit
from orthofeat._search.parameters import parameters_for
from orthofeat._search.result import Result, weight_scale
from orthofeat._search.sample import Sample
from orthofeat._search.seasons import passing_cycles
from orthofeat._search.settings import SearchSettings
from orthofeat._search.start import fit_additive, rank_categories, reranked
from orthofeat._search.state import Fit
from orthofeat._search.validation import validate

# From this many features the final fit iterates with the search's Hessian, and makes none itself.
_HANDED_SIZE = 400
# The shares of the search's penalty that folds compare: for separable classes, of at most this many
# features; and when the user asks for folds anyway.
_SEPARABLE_SHARES, _SEPARABLE_SIZE = (1, 0.3, 0.1, 0.03), 300
_NEARBY_SHARES = (30, 10, 3, 1, 0.3)
# A warning names a row that holds this share of the loss. Among fewer rows, one may by chance.
_WILD_SHARE, _WILD_AMONG = 0.85, 100


class Request(NamedTuple):
    """What a model asks of the search."""

    given: dict[str, Any]  # parameters for the features
    degree: int | None  # replaces those that it finds for columns' own terms
    seed: int
    constraints: Constraints
    settings: SearchSettings


class Recipe(NamedTuple):
    features: OrthogonalFeatures  # fitted
    rows: Rows[Table]  # as the features read them
    loss: Loss
    alpha: float
    start: Start | None  # the search's own coefficients and Hessians
    # By how much the mean loss on new rows should exceed that on the training rows,
    optimism: float
    selection_cost: float  # and that on folds, whose rows the search has seen
    is_separable: bool
    noise: float  # as in `posterior.py`
    # For the columns of a direction, whose curves were fitted at less than their last penalty:
    # that share of it.
    loosening: dict[int, float]
    lookups: dict[int, Effects]  # by the numbers of their columns
    wild_row: (
        tuple[int, float] | None
    )  # the number and target of one that holds nearly all the loss

    def alpha_candidates(self, by_folds: bool) -> list[float]:
        """`alpha` alone, or values near it for folds to compare."""
        if self.is_separable:
            return [self.alpha * share for share in _SEPARABLE_SHARES]
        return [self.alpha * share for share in (_NEARBY_SHARES if by_folds else [1])]

    def for_penalty(self, alpha: float, l1_ratio: float) -> "Recipe":
        """The recipe with its lookups rescaled, so that another penalty shrinks them as its own."""
        if not self.lookups or (alpha == self.alpha and not l1_ratio):
            return self
        plan, penalty = plan_of(self.features), dict(self.features.penalty)  # type: ignore[arg-type]
        scales, l1, l2 = plan.terms.scales.copy(), alpha * l1_ratio, alpha * (1 - l1_ratio)
        for j, effects in self.lookups.items():
            # The coefficient c does as much work against the new penalty: l2 c^2 + l1 c.
            work = effects.penalty * np.square(effects.values).sum()
            size = 2 * work / (l1 + np.sqrt(l1**2 + 4 * l2 * work))
            scales[plan.terms.columns[:, 0] == j] = scale = (work / self.alpha) ** 0.5 / size
            penalty[plan.names[j]] = float(scale**-2)
        features = with_plan(self.features, plan.with_terms(plan.terms._replace(scales=scales)))
        return self._replace(features=features.set_params(penalty=penalty), start=None)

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


class _Prepared(NamedTuple):
    table: FittedTable  # of all rows, with their true weights
    sample: Sample
    caps: Array  # on the weights that the sample and the columns were made with
    declared: Collection[int]  # the inputs whose cycles the user has named


def _prepare(
    rows: Rows[Raw], weighting: Weighting, index: ColumnIndex, target: Target, request: Request
) -> _Prepared:
    given, degree, seed, constraints, settings = request
    widest = OrthogonalFeatures(degree or 0, family="empirical", include_linear=True, **given)
    # Of a wide table, the degrees of all columns together stay near twice the limit on features.
    top = max(2 * settings.max_features // index.n_inputs, settings.max_degree // 4)
    top = min(top, settings.max_degree)
    table = fit_table(widest, rows, weighting, index, top).with_gaps()
    for j in constraints.signs:
        require_ordered(table.columns[j], index.names[j])
    sample = Sample.of(table, target, settings, constraints, seed)
    caps = np.array([np.inf])
    if not sample.counted.are_counts:
        caps = weight_caps(rows, target.n_classes)
    if np.isfinite(caps).any():
        rows = rows.map(partial(with_caps, caps))
        capped = fit_table(widest, rows, weighting_of(rows), index, top).with_gaps()
        sample = Sample.of(capped, target, settings, constraints, seed)
        table = replace(capped, rows=table.rows)
    return _Prepared(table, sample, caps, index.by_position(given["period"] or {}, "period"))


def _search(
    prepared: _Prepared, losses: Sequence[Loss], progress: Progress
) -> tuple[Fit, FittedTable]:
    """The last state, and the table of all rows with its categories in that state's order."""
    table, settings = prepared.table, prepared.sample.settings
    progress.start("choosing terms", 3 * MOST_ROUNDS)
    fit = fit_additive(prepared.sample, losses[0])
    found = [j for j in range(len(table.columns)) if table.index.source(j) not in prepared.declared]
    if unused := passing_cycles(fit, found):
        fit = fit_additive(replace(fit.sample, unused=unused), losses[0])
    if "ranking" not in settings.without and (orders := rank_categories(fit)):
        fit, table = reranked(fit, orders), table.reranked(orders)
    search = improve(with_best_link(Search.of(fit), losses[1:], progress), MOST_ROUNDS, progress)
    progress.finish()
    return refit(search.fit, n_updates=1), table


def _with_lookups(result: Result, fit: Fit, caps: Array, scale: float) -> Result:
    """The result with the lookups of a state that has fitted them to all folds."""
    sample, table, has_heavy_rows = fit.sample, result.table, np.isfinite(caps).any()
    if each := [effects_of(fit, lookup, scale) for lookup in fit.lookups]:
        if not sample.counted.is_complete:
            rows = table.rows.map(partial(with_caps, caps)) if has_heavy_rows else table.rows
            each = fitted_to_all_rows(
                each, replace(table, rows=rows), result.plan(), result.coef, fit.loss
            )
        allowed = fit.settings.min_gain / 2 * fit.mean_loss * sample.counted.total_weight
        result = result.with_lookups(thinned(each, allowed))
    if has_heavy_rows and "lookups" not in fit.settings.without:
        heavy = effects_of_heavy_rows(fit, result.table.rows, caps, result.plan(), result.coef)
        result = result.with_lookups(heavy)
    return result


def _wild_row(fit: Fit) -> tuple[int, float] | None:
    """The number and the target of a row that holds nearly all of the loss."""
    losses, sample = fit.losses * fit.sample.weights, fit.sample
    worst, bound = int(losses.argmax()), _WILD_SHARE * losses.sum()
    is_wild = losses[worst] > bound > 1e-6 * fit.null_loss * sample.count
    if is_wild and fit.loss.can_be_wild and len(losses) >= _WILD_AMONG:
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
    """The rows are encoded once and their columns fitted once, for the search and the model."""
    progress.start("fitting mappings", 1)
    with np.errstate(under="ignore"), single_threaded_blas():
        prepared = _prepare(rows, weighting, index, target, request)
        progress.advance()
        fit, table = _search(prepared, losses, progress)
        validation, scale = validate(fit), weight_scale(fit)
        whole = fit_lookups_to_all_folds(fit) if fit.lookups else fit
        result = _with_lookups(Result.of_groups(fit, table), whole, prepared.caps, scale)
        result = with_lasting_levels(result, fit)
        is_handed = result.terms.size >= _HANDED_SIZE and np.isinf(prepared.caps).all()
        start = Start(result.coef, result.hessians(whole) if is_handed else None)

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
        validation.test_loss - whole.mean_loss,
        validation.selection_cost,
        is_separable and fit.loss.can_separate and plan.size <= _SEPARABLE_SIZE and not fit.lookups,
        fit.noise * scale,
        {j: min(own[j,] / then.variance, 1) for j, then in fit.summed.items()},
        result.lookups,
        _wild_row(fit),
    )
