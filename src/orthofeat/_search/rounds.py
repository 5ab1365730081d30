"""The course of the search: an additive model, then rounds of interactions, within a budget."""

from collections.abc import Sequence

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._core.progress import Progress
from orthofeat._glm.losses import Loss
from orthofeat._glm.targets import Target
from orthofeat._search.evidence import Evidence
from orthofeat._search.growth import Growth
from orthofeat._search.sample import Group, Sample


def _own_groups(sample: Sample, columns: Array, degree: int) -> tuple[list[Group], Array]:
    """The columns' own groups, and their sizes."""
    groups = [
        Group(
            (j,),
            (
                0
                if j in sample.common
                else min(degree * sample.table.columns[j].per_degree, sample.caps[j]),
            ),
            (0,),
        )
        for j in columns.tolist()
    ]
    return groups, np.array([sample.terms(group).size for group in groups])


def _first_groups(fit: Evidence, room: int) -> list[Group]:
    """Every column's own terms at a low degree; of a wide table, the most promising."""
    sample, settings, columns = fit.sample, fit.settings, np.arange(fit.sample.n_columns)
    sizes = _own_groups(sample, columns, 1)[1]
    if sizes.sum() > room:
        groups, counts = _own_groups(sample, columns, settings.first_degree)
        matrix = sample.matrix([sample.terms(group) for group in groups])
        scores = np.square(matrix.transposed_dot(fit.slopes())).sum(axis=1)
        order = np.argsort(-np.bincount(np.repeat(columns, counts), scores, len(columns)))
        affordable = np.searchsorted(np.cumsum(sizes[order]), room)
        most = min(affordable, sample.weights.sum() / settings.rows_per_column)
        columns = np.sort(order[: max(int(most), 1)])
    per_column = int(room * settings.polynomial_share) // len(columns)
    degree = min(max(per_column - 1, 1), settings.first_degree)  # less the linear term
    groups, sizes = _own_groups(sample, columns, degree)
    if sizes.sum() > room:
        groups, sizes = _own_groups(sample, columns, 1)
    return [group for group, size in zip(groups, sizes, strict=True) if size]


def _additive(sample: Sample, loss: Loss, target: Target, budget: int, most_fits: int) -> Evidence:
    fit, settings = Evidence(sample, loss, target), sample.settings
    groups = _first_groups(fit, int(budget * settings.additive_share))
    for group in groups:
        fit.add(group, fit.unit / len(groups))
    for _ in range(most_fits):
        before = fit.mean_loss()
        fit.fit(settings.additive_updates)
        if fit.mean_loss() > settings.settled_loss * before:
            break
    return fit


def _rank_categories(fit: Evidence) -> dict[int, Array]:
    """Each categorical column's codes, in the order of their additive effects."""
    orders = {}
    for group, fitted in fit.groups.items():
        (j,) = group.columns
        common = fit.sample.common.get(j, np.empty(0))
        if len(common) > 1:
            effects = np.zeros((len(common), fit.loss.n_outputs))
            effects[common] = fitted.weights[: np.count_nonzero(common)]
            direction = np.linalg.svd(effects, full_matrices=False)[2][0]
            direction *= np.sign(direction[np.abs(direction).argmax()])
            orders[j] = np.argsort(effects @ direction, kind="stable")
    return orders


def _grow(fit: Evidence, most_factors: int, room: int) -> float:
    """Add terms, refit and prune. Returns the evidence that the terms promised."""
    settings, strength = fit.settings, np.zeros(fit.sample.n_columns)
    for group, fitted in fit.groups.items():
        strength[list(group.columns)] += fitted.effective
    index = fit.sample.table.index
    for j in filter(index.is_gaps, range(len(strength))):
        strength[j] += strength[index.source(j)] * settings.gap_strength
    order = np.argsort(-strength, kind="stable").tolist()
    columns = [j for j in order if fit.sample.caps[j]][: settings.interacting_columns]
    growth = Growth(fit)
    sets = growth.candidates(columns, most_factors)
    extended, gain = growth.extend_busy(int(room * settings.busy_room))
    gain += growth.add_best([s for s in sets if s not in extended], room - sum(extended.values()))
    if gain:
        fit.fit(settings.growth_updates)
        # Only a set's outermost group can go, as Tensor's terms start from degree 1.
        for group in fit.outermost().values():
            if group.interacts and fit.groups[group].effective < settings.least_effective:
                del fit.groups[group]
    return gain


def _best_loss(fits: Sequence[Evidence]) -> Evidence:
    """The first, unless another validates clearly better."""
    if len(fits) == 1:
        return fits[0]
    errors = [fit.leave_one_out_error() for fit in fits]
    errors[0] *= fits[0].settings.link_margin
    return fits[int(np.argmin(np.nan_to_num(errors, nan=np.inf)))]


def run_rounds(
    sample: Sample, losses: Sequence[Loss], target: Target, progress: Progress
) -> Evidence:
    settings, count = sample.settings, float(sample.weights.sum())
    for_one_output = min(settings.budget, settings.spare_budget + count)
    budget = int(for_one_output / losses[0].n_outputs ** settings.class_exponent)
    progress.start("choosing terms", len(losses) + settings.rounds)
    if sample.common:
        unranked = _additive(sample, losses[0], target, budget, settings.ranking_fits)
        sample = sample.reranked(_rank_categories(unranked))
    fits = []
    for loss in losses:
        fit = _additive(sample, loss, target, budget, settings.additive_fits)
        _grow(fit, 1, budget - fit.size)
        _grow(fit, 2, min(settings.trial_room, budget - fit.size))
        fits.append(fit)
        progress.advance()
    fit = _best_loss(fits)
    if not fit.loss.is_least_squares:
        budget = min(budget, settings.iterated_budget)

    least_gain = max(settings.least_gain, count * settings.least_gain_per_row)
    for number in range(settings.rounds):
        room = min(max(fit.size, settings.least_room), budget - fit.size)
        if room < int(budget * settings.last_room_share):
            break
        most_factors = settings.first_round_factors if number == 0 else settings.most_factors
        if _grow(fit, most_factors, room) < least_gain:
            break
        progress.advance()
    progress.finish()
    return fit
