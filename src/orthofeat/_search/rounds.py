"""The course of the search: an additive model, then rounds of interactions, within a budget."""

from collections.abc import Sequence

import numpy as np

from orthofeat._core.progress import Progress
from orthofeat._glm.losses import Loss
from orthofeat._glm.targets import Target
from orthofeat._search.additive import budget_for, drop_chance_cycles, fit_additive, settle
from orthofeat._search.direction import add_direction
from orthofeat._search.evidence import Evidence
from orthofeat._search.growth import Growth
from orthofeat._search.sample import Sample
from orthofeat._search.steps import add_steps, move_steps
from orthofeat._search.validation import left_out_error


def _strongest(fit: Evidence) -> list[int]:
    """The columns that have polynomials, less derived ones that this fit does not use."""
    index, used = fit.sample.table.index, {j for group in fit.groups for j in group.columns}
    order = np.argsort(-fit.strengths().round(3), kind="stable").tolist()
    return [j for j in order if fit.sample.caps[j] and (j in used or not index.is_derived(j))]


def _sharpen(fit: Evidence, rounds: int) -> None:
    """Move the steps to their best places, and add more."""
    settings = fit.settings
    for _ in range(rounds):
        if move_steps(fit):
            fit.fit(1)
        before = fit.snapshot()
        if not add_steps(fit, _strongest(fit)[: settings.stepping_columns]):
            break
        fit.fit(settings.updates)
        most = settings.cancelling_growth * max(before.spread, settings.cancelling_spread)
        if fit.loss.is_least_squares and fit.spread > most:
            fit.restore(before)
            break


def _grow(fit: Evidence, most_factors: int, room: int, blanket: int = 0) -> None:
    """Add terms, refit and prune."""
    settings, full = fit.settings, fit.size + room
    growth = Growth(fit)
    sets = growth.candidates(_strongest(fit)[: settings.interacting_columns], most_factors)
    extended = growth.extend_busy(int(room * settings.busy_room))
    growth.add_best(growth.shortlist([s for s in sets if s not in extended]), full - fit.size)
    growth.add_blanket(sets, min(blanket, full - fit.size))
    if fit.size > full - room:
        fit.fit(settings.updates)
        # Only a set's outermost group can go, as Tensor's terms start from degree 1.
        for group in fit.outermost().values():
            if group.interacts and fit.groups[group].effective < settings.least_effective:
                del fit.groups[group]


def _bent_share(fit: Evidence) -> float:
    """The share of an additive fit's squared error that a cubic of its eta would explain."""
    root, eta = np.sqrt(fit.sample.weights), fit.eta[:, 0] - fit.eta.mean()
    powers = np.vander(eta / (np.abs(eta).max() or 1), 4, increasing=True) * root[:, None]
    residuals = fit.slopes()[:, 0] / root
    bends = residuals @ np.linalg.qr(powers)[0][:, 2:]
    return float(bends @ bends / (residuals @ residuals or 1))


def _give_a_trial(fit: Evidence, budget: int) -> None:
    """From a first additive fit: its steps and degrees, the best few pairs, and a direction."""
    settings = fit.settings
    if fit.loss.can_separate:  # before smooth curves separate the classes, and so hide the steps
        _sharpen(fit, settings.step_rounds)
    settle(fit, settings.additive_fits)
    _sharpen(fit, settings.step_rounds)
    _grow(fit, 1, budget - fit.size)
    _grow(fit, 2, min(settings.trial_room, budget - fit.size))
    if add_direction(fit, _strongest(fit)):
        fit.fit(settings.updates)


def _best_trial(
    sample: Sample, losses: Sequence[Loss], target: Target, progress: Progress
) -> Evidence:
    """With the first loss, unless another validates clearly better."""
    settings, budget = sample.settings, budget_for(sample, losses[0])
    fits = [fit_additive(sample, losses[0], target, 1)]
    is_bent = len(losses) > 1 and _bent_share(fits[0]) > settings.least_bend
    fits += [fit_additive(sample, loss, target, 1) for loss in losses[1:] if is_bent]
    for fit in fits:
        _give_a_trial(fit, budget)
    progress.advance()
    if len(fits) == 1:
        return fits[0]
    margins = [settings.log_margin if f.loss.can_explode else settings.link_margin for f in fits]
    errors = np.divide(list(map(left_out_error, fits)), [1, *margins[1:]])
    return fits[int(np.argmin(np.nan_to_num(errors, nan=np.inf)))]


def run_rounds(
    sample: Sample, losses: Sequence[Loss], target: Target, progress: Progress
) -> Evidence:
    settings = sample.settings
    progress.start("choosing terms", 1 + settings.rounds)
    fit = _best_trial(sample, losses, target, progress)
    budget = budget_for(sample, fit.loss)
    if not fit.loss.is_least_squares:
        budget = min(budget, settings.iterated_budget)
    if add_direction(fit, _strongest(fit)):  # the own curves now hold what a first one missed
        fit.fit(settings.updates)
    _sharpen(fit, 1)
    for number in range(settings.rounds):
        room = min(max(fit.size, settings.least_room), budget - fit.size)
        if room < int(budget * settings.last_room_share):
            break
        before = fit.snapshot()
        most_factors = settings.first_round_factors if number == 0 else settings.most_factors
        _grow(fit, most_factors, room, settings.blanket_terms)
        gain = 1 - fit.expected_loss() / (before.expected_loss() or 1)
        # A first round may only lay the ground for sets of more columns.
        is_patient = number == 0 and fit.unexplained() < settings.patient_unexplained
        price = settings.least_gain + settings.gain_per_term * fit.size
        # The loss of many classes falls slowly, and so does that of any rival.
        if gain < price / fit.loss.n_outputs and not is_patient:
            fit = fit if gain > 0 else before
            break
        progress.advance()
    if move_steps(fit) | drop_chance_cycles(fit):
        fit.fit(1)
    progress.finish()
    return fit
