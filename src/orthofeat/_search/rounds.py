"""The course of the search: an additive model, then rounds of interactions, within a budget."""

from collections.abc import Sequence

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._core.progress import Progress
from orthofeat._features.terms import concatenate_terms
from orthofeat._glm.losses import Loss
from orthofeat._glm.targets import Target
from orthofeat._search.direction import add_direction
from orthofeat._search.evidence import Evidence
from orthofeat._search.growth import Growth
from orthofeat._search.sample import Group, Sample
from orthofeat._search.steps import add_steps, move_steps


def _own_groups(sample: Sample, columns: Array, degree: int) -> tuple[list[Group], Array]:
    """The columns' own groups, and their sizes."""
    boxes = {j: (0,) if j in sample.common else sample.box([j], degree) for j in columns.tolist()}
    groups = [Group((j,), box, (0,)) for j, box in boxes.items()]
    return groups, np.array([sample.terms(group).size for group in groups])


def _first_groups(fit: Evidence, room: int) -> list[Group]:
    """Every column's own terms at a low degree; of a wide table, the most promising."""
    sample, settings, columns = fit.sample, fit.settings, np.arange(fit.sample.n_columns)
    sizes = _own_groups(sample, columns, 1)[1]
    if sizes.sum() > room:
        groups, counts = _own_groups(sample, columns, settings.first_degree)
        matrix = sample.matrix(concatenate_terms(list(map(sample.terms, groups))))
        scores = np.square(matrix.transposed_dot(fit.slopes())).sum(axis=1)
        order = np.argsort(-np.bincount(np.repeat(columns, counts), scores, len(columns)))
        affordable = np.searchsorted(np.cumsum(sizes[order]), room)
        most = min(affordable, sample.count / settings.rows_per_column)
        columns = np.sort(order[: max(int(most), 1)])
        fit.sifting = float(np.log(len(order) / len(columns)))
        fit.screened = fit.sifting * len(columns)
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
        fit.add(group, fit.unit * settings.first_variance * sample.breadth(group) / len(groups))
    _settle(fit, most_fits)
    return fit


def _settle(fit: Evidence, most_fits: int) -> None:
    for _ in range(most_fits):
        before = fit.mean_loss()
        fit.fit(fit.settings.additive_updates)
        if fit.mean_loss() > fit.settings.settled_loss * before:
            break


def _budget(sample: Sample, loss: Loss) -> int:
    settings = sample.settings
    for_one_output = min(settings.budget, settings.spare_budget + sample.count)
    return int(for_one_output / loss.n_outputs**settings.class_exponent)


def _evidence_for(effective: float, size: int) -> float:
    """In nats, for a group of `size` like weights, of which the data determine this many."""
    ratio = effective / max(size - effective, 1e-9)
    return float(size * (ratio - np.log1p(ratio)) / 2)


def rank_categories(sample: Sample, loss: Loss, target: Target) -> dict[int, Array]:
    """The codes of categorical columns in the order of their additive effects, if those are real.

    An order by chance effects would make products of such columns look real too.
    """
    if all(len(common) < 3 for common in sample.common.values()):
        return {}
    fit = _additive(sample, loss, target, _budget(sample, loss), sample.settings.ranking_fits)
    orders = {}
    for group, fitted in fit.groups.items():
        (j,) = group.columns
        common = fit.sample.common.get(j, np.empty(0))
        if (
            len(common) > 2
            and _evidence_for(
                fitted.effective, (np.count_nonzero(common) - 1) * max(loss.n_outputs - 1, 1)
            )
            > sample.settings.ranking_evidence
        ):
            effects = np.zeros((len(common), fit.loss.n_outputs))
            effects[common] = fitted.weights[: np.count_nonzero(common)]
            direction = np.linalg.svd(effects, full_matrices=False)[2][0]
            direction *= np.sign(direction[np.abs(direction).argmax()])
            orders[j] = np.argsort(effects @ direction, kind="stable")
    return orders


def _strongest(fit: Evidence) -> list[int]:
    """The columns that have polynomials, less derived ones that this fit does not use."""
    index, used = fit.sample.table.index, {j for group in fit.groups for j in group.columns}
    order = np.argsort(-fit.strengths().round(3), kind="stable").tolist()
    return [j for j in order if fit.sample.caps[j] and (j in used or not index.is_derived(j))]


def _sharpen(fit: Evidence, rounds: int) -> float:
    """Add steps, and move them to their best places. Returns the evidence that they promised."""
    total = 0.0
    for _ in range(rounds):
        moved = move_steps(fit)
        if moved:
            fit.fit(1)
        gain = add_steps(fit, _strongest(fit)[: fit.settings.stepping_columns])
        if not gain:
            break
        fit.fit(fit.settings.additive_updates)
        total += gain
    return total


def _grow(fit: Evidence, most_factors: int, room: int, blanket: int = 0) -> float:
    """Add terms, refit and prune. Returns the evidence that the terms promised."""
    settings = fit.settings
    columns = _strongest(fit)[: settings.interacting_columns]
    growth = Growth(fit)
    sets = growth.candidates(columns, most_factors)
    before = fit.size
    extended, gain = growth.extend_busy(int(room * settings.busy_room))
    gain += growth.add_best(
        growth.shortlist([s for s in sets if s not in extended]), room - sum(extended.values())
    )
    if blanket:
        growth.add_blanket(sets, min(blanket, room - fit.size + before))
    if fit.size > before:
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
    errors = [fit.left_out_error() for fit in fits]
    settings = fits[0].settings
    errors[1:] = [
        error / (settings.log_margin if fit.loss.can_explode else settings.link_margin)
        for fit, error in zip(fits[1:], errors[1:], strict=True)
    ]
    return fits[int(np.argmin(np.nan_to_num(errors, nan=np.inf)))]


def _bent_share(fit: Evidence) -> float:
    """The share of an additive fit's squared error that a parabola of its eta would explain."""
    root, eta = np.sqrt(fit.sample.weights), fit.eta[:, 0] - fit.eta.mean()
    powers = np.vander(eta / (np.abs(eta).max() or 1), 3, increasing=True) * root[:, None]
    residuals = fit.slopes()[:, 0] / root
    return float((residuals @ np.linalg.qr(powers)[0][:, -1]) ** 2 / (residuals @ residuals or 1))


def _with_pairs(fit: Evidence, budget: int) -> Evidence:
    """From a first additive fit: its steps and degrees, and the best few pairs."""
    settings = fit.settings
    if fit.loss.can_separate:  # before smooth curves separate the classes, and so hide the steps
        _sharpen(fit, settings.step_rounds)
    _settle(fit, settings.additive_fits)
    _sharpen(fit, settings.step_rounds)
    _grow(fit, 1, budget - fit.size)
    _grow(fit, 2, min(settings.trial_room, budget - fit.size))
    if add_direction(fit, _strongest(fit)):
        fit.fit(settings.additive_updates)
    return fit


def run_rounds(
    sample: Sample, losses: Sequence[Loss], target: Target, progress: Progress
) -> Evidence:
    settings, budget = sample.settings, _budget(sample, losses[0])
    progress.start("choosing terms", len(losses) + settings.rounds)
    fits: list[Evidence] = []
    bent = 0.0
    for loss in losses:
        if not loss.can_explode or not fits or bent > settings.least_bend:
            fit = _additive(sample, loss, target, budget, 1)
            bent = bent if fits else _bent_share(fit)
            fits.append(_with_pairs(fit, budget))
        progress.advance()
    fit = _best_loss(fits)
    if not fit.loss.is_least_squares:
        budget = min(budget, settings.iterated_budget)

    for number in range(settings.rounds):
        room = min(max(fit.size, settings.least_room), budget - fit.size)
        if room < int(budget * settings.last_room_share):
            break
        if number < settings.late_steps:
            _sharpen(fit, 1)
        before = fit.snapshot()
        most_factors = settings.first_round_factors if number == 0 else settings.most_factors
        _grow(fit, most_factors, room, settings.blanket_terms)
        left = fit.expected_loss() / (before.expected_loss() or 1)
        # A first round may only lay the ground for sets of more columns.
        if 1 - left < settings.least_gain + settings.gain_per_term * fit.size and (
            number or fit.unexplained() > settings.patient_unexplained
        ):
            fit = before if left >= 1 else fit
            break
        progress.advance()
    if move_steps(fit):
        fit.fit(1)
    progress.finish()
    return fit
