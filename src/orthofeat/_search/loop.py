"""The main loop: take the best proposal, refit, and keep it if the judge finds it clearly better.

A proposer that gains too little is paused until other changes have shrunk the residuals.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from orthofeat._core.progress import Progress
from orthofeat._search.backfitting import refit_lookups, without_lookup
from orthofeat._search.judge.verdicts import Judge
from orthofeat._search.priors import with_updated_priors
from orthofeat._search.proposers.direction import propose_direction
from orthofeat._search.proposers.lookups import propose_lookups
from orthofeat._search.proposers.polynomials import (
    propose_degrees,
    propose_doubling,
    propose_products,
    propose_tensors,
)
from orthofeat._search.proposers.proposal import Proposal, Proposer, rounded
from orthofeat._search.proposers.steps import propose_leaps, propose_steps
from orthofeat._search.refit import refit, refit_at_penalties, refit_coefficients
from orthofeat._search.start import max_features, with_curves, with_many_labels
from orthofeat._search.state import State
from orthofeat._search.variables import with_other_variables

PROPOSERS: dict[str, Proposer] = {
    "degrees": propose_degrees,
    "steps": propose_steps,
    "direction": propose_direction,
    "tensors": propose_tensors,
    "doubling": propose_doubling,
    "products": propose_products,
    "lookups": propose_lookups,
    "leaps": propose_leaps,
}


class _RequiredGains(NamedTuple):
    """The fractions of the loss that a proposal must save to be worth its time."""

    features: float  # the gain needed to keep the new features, which slow all later work
    round: float  # the further gain needed for the proposer to stay active

    @classmethod
    def of(cls, state: State, proposal: Proposal) -> "_RequiredGains":
        settings, added = state.settings, proposal.state.size - state.size
        # A feature costs time in the Hessian, once for each other feature, and in each pass over
        # the rows. With many classes the loss falls slowly for any model, so less is required.
        size, rows = (
            proposal.state.size / settings.max_features,
            len(state.sample) / settings.sample_rows,
        )
        features = settings.feature_cost * added * (size + 2 * rows)
        factorising = settings.factorisation_cost * size**2 if added else 0
        return cls(*np.divide([features, settings.min_gain + factorising], state.loss.n_outputs))


class Search(NamedTuple):
    """The best state so far, and the status of each proposer."""

    judge: Judge
    state: State
    # Each active proposer maps to the fraction of the loss with no features that it last predicted
    # to save, times the proposal's priority. The value is infinite until it has been asked.
    predicted_gains: Mapping[str, float]
    paused: Mapping[str, float]  # each paused proposer maps to the loss at which it was paused
    # The unexplained fraction of the loss below which other variables are tried next.
    quiet_loss: float

    @classmethod
    def of(cls, judge: Judge, glm: State, additive: State) -> "Search":
        """Start a search from the plain GLM, with curves and many labels if they are better."""
        settings, additive = glm.settings, refit(with_updated_priors(additive))
        names = [name for name in PROPOSERS if name not in settings.without]
        state = additive if settings.keeps_curves else judge.better(glm, additive)
        if (with_labels := with_many_labels(state)) is not state:
            if state is glm:  # the labels' effects may have hidden the curves
                with_labels = judge.better(with_labels, refit(with_curves(with_labels)))
            state = judge.better(state, with_labels)
        return cls(
            judge,
            state,
            dict.fromkeys(names, np.inf),
            {},
            settings.quiet_loss * ("variables" not in settings.without),
        )

    def with_paused(self, name: str) -> "Search":
        gains = {other: gain for other, gain in self.predicted_gains.items() if other != name}
        paused = {**self.paused, name: self.state.unexplained}
        return self._replace(predicted_gains=gains, paused=paused)

    def with_resumed(self) -> "Search":
        """Return the search with each proposer resumed whose pause began at a much higher loss.

        A direction is one cheap candidate that can change everything, so half the gain resumes it.
        """
        gain, loss = self.state.settings.resume_gain, self.state.unexplained
        resumed = {
            name: np.inf
            for name, paused_at in self.paused.items()
            if loss < paused_at * (1 - (gain / 2 if name == "direction" else gain))
        }
        paused = {name: paused_at for name, paused_at in self.paused.items() if name not in resumed}
        return self._replace(predicted_gains={**self.predicted_gains, **resumed}, paused=paused)

    def with_best_variables(self) -> "Search":
        """Return the search with the best variables for its polynomials, if the loss is now low."""
        state = best = self.state
        if state.unexplained >= self.quiet_loss:
            return self
        for other in with_other_variables(state):
            best = self.judge.better(best, other)
        return self._replace(state=best, quiet_loss=state.unexplained * state.settings.quiet_step)

    def best_proposal(self) -> tuple["Search", str, Proposal | None]:
        """Return the updated search, the name of the best proposer, and its proposal.

        The proposer with the highest predicted gain is asked again, until the highest prediction is
        one that was made for the current state. The proposal is None if every proposer is paused.
        """
        search, state, settings = self, with_updated_priors(self.state), self.state.settings
        limit = max_features(state.sample, state.loss)
        room = max(min(max(state.size, settings.min_batch), limit - state.size), 0)
        fresh: dict[str, Proposal] = {}
        while gains := search.predicted_gains:
            name = max(gains, key=lambda name: rounded(gains[name]))
            if name in fresh:
                return search, name, fresh[name]
            if (proposal := PROPOSERS[name](state, room)) is not None:
                required = _RequiredGains.of(state, proposal)
                predicted = proposal.gain / (state.total_nats or 1) - required.features
                if predicted > settings.screened_fraction * required.round:
                    fresh[name] = proposal
                    predicted *= proposal.priority * state.unexplained
                    search = search._replace(predicted_gains={**gains, name: predicted})
                    continue
            search = search.with_paused(name)
        return search, "", None

    def after_judging(self, name: str, proposal: Proposal) -> "Search":
        """Return the search with a proposal refitted, and kept if it is worth its cost."""
        before, settings = self.state, self.state.settings
        if proposal.state.size > before.size:
            gain = self.judge.gain(before, after := refit(proposal.state))
        else:  # only lookups are new, so the priors and the factorised Hessians can stay
            after = refit_coefficients(
                refit_lookups(replace(before, lookups=proposal.state.lookups))
            )
            # A lookup that is due to chance must not get in beside real ones.
            for k in reversed(range(len(before.lookups) + 1, len(after.lookups))):
                fewer = without_lookup(after, k)
                if self.judge.gain(fewer, after, settings.lookup_standard_errors) <= 0:
                    after = fewer
            gain = self.judge.gain(before, after, settings.lookup_standard_errors)
        required = _RequiredGains.of(before, proposal)
        search = self._replace(state=after) if gain > required.features else self
        return search if gain > required.features + required.round else search.with_paused(name)

    def improved(self, n_rounds: int, progress: Progress) -> "Search":
        """Run the loop until every proposer is paused, or for `n_rounds` rounds.

        Rounds that propose steps do not count towards `n_rounds`.
        """
        search = self
        for _ in range(self.state.settings.most_rounds):
            search, name, proposal = search.with_best_variables().with_resumed().best_proposal()
            if proposal is None:
                break
            search = search.after_judging(name, proposal)
            progress.advance()
            if name != "steps":
                n_rounds -= 1
            if not n_rounds:
                break
        return search

    def finished(self) -> State:
        """Return the last state, after updates of its priors for as long as they help.

        The marginal likelihood rests on the same approximation as leaving rows out. So where the
        judge needs real folds, they also choose one factor on all penalties.
        """
        judge, state, settings = self.judge, self.state, self.state.settings
        for _ in range(settings.solver_steps):
            updated = refit(with_updated_priors(state), 1)
            gain = judge.gain(state, updated, 0)
            state = judge.better(updated, state)
            if gain <= settings.min_gain:
                break
        best = state
        is_separable = state.loss.can_separate and state.unexplained < settings.separable_loss
        if not (is_separable or judge.needs_folds(state)):
            return state
        for factor in 1 / settings.penalty_step, settings.penalty_step:
            for _ in range(settings.solver_steps):
                scaled = refit_at_penalties(best, factor * best.penalties)
                if judge.gain(best, scaled, 0) <= 0:
                    break
                best = scaled
            if best is not state:
                break
        return best
