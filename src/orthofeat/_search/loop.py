"""The main loop: take the best proposal, refit, and keep it if the estimated test loss falls.

A proposer that gains too little is paused until other changes have shrunk the residuals.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from orthofeat._core.progress import Progress
from orthofeat._search.backfitting import refit_lookups
from orthofeat._search.proposers.direction import propose_direction
from orthofeat._search.proposers.lookups import propose_lookups
from orthofeat._search.proposers.polynomials import (
    propose_degrees,
    propose_doubling,
    propose_products,
    propose_tensors,
)
from orthofeat._search.proposers.proposal import Proposal, Proposer, rounded
from orthofeat._search.proposers.steps import propose_steps
from orthofeat._search.refit import refit_groups, refit_weights
from orthofeat._search.start import max_features
from orthofeat._search.state import Fit
from orthofeat._search.validation import Validation, standard_error, validate

MOST_ROUNDS = 30  # the limit on the rounds of one loop; a search takes about ten
PROPOSERS: dict[str, Proposer] = {
    "degrees": propose_degrees,
    "steps": propose_steps,
    "direction": propose_direction,
    "tensors": propose_tensors,
    "doubling": propose_doubling,
    "products": propose_products,
    "lookups": propose_lookups,
}


class Search(NamedTuple):
    """The best state so far, its estimated test loss, and the status of each proposer."""

    fit: Fit
    validation: Validation
    # Each active proposer maps to the fall in the mean loss that it last predicted, times the
    # proposal's priority. The value is infinite until the proposer has been asked.
    predicted_gains: Mapping[str, float]
    # Each paused proposer maps to the estimated test loss at the time when it was paused.
    paused: Mapping[str, float]

    @classmethod
    def of(cls, fit: Fit) -> "Search":
        """Refit a state and start a search from it, with every enabled proposer active."""
        names = [name for name in PROPOSERS if name not in fit.settings.without]
        fit = refit(fit)
        return cls(fit, validate(fit), dict.fromkeys(names, np.inf), {})

    def with_paused(self, name: str) -> "Search":
        predicted_gains = {
            other: gain for other, gain in self.predicted_gains.items() if other != name
        }
        paused = {**self.paused, name: self.validation.test_loss}
        return self._replace(predicted_gains=predicted_gains, paused=paused)

    def with_resumed(self) -> "Search":
        """Return the search with each proposer resumed whose pause began at a much higher loss."""
        loss = self.validation.test_loss / (1 - self.fit.settings.resume_gain)
        resumed = {name: np.inf for name, paused_at in self.paused.items() if loss < paused_at}
        paused = {name: paused_at for name, paused_at in self.paused.items() if name not in resumed}
        return self._replace(predicted_gains={**self.predicted_gains, **resumed}, paused=paused)


def refit(fit: Fit, n_updates: int = 2) -> Fit:
    """Refit a state's lookups, and then its groups with `n_updates` updates of their priors."""
    return refit_groups(refit_lookups(fit), n_updates)


class _RequiredGains(NamedTuple):
    """The falls in the mean loss that a proposal must achieve to be worth its time."""

    features: float  # the gain needed to keep the new features, which slow all later work
    round: float  # the further gain needed for the proposer to stay active


def _required_gains(search: Search, proposal: Proposal) -> _RequiredGains:
    """Return the gains that a proposal must achieve, given the features that it adds."""
    fit, settings, size = search.fit, search.fit.settings, proposal.fit.size
    # With many classes the loss falls slowly, for any model, so the required gains are smaller.
    loss, added = search.validation.test_loss / fit.loss.n_outputs, size - fit.size
    # A feature costs time in the Hessian, once for each other feature, and in each pass over rows.
    features = settings.feature_cost * added * (size / 1000 + len(fit.y) / 100_000)
    factorisation_cost = (4 * size / settings.max_features) ** 2 if added else 0
    return _RequiredGains(features * loss, settings.min_gain * (1 + factorisation_cost) * loss)


def _best_proposal(search: Search) -> tuple[Search, str, Proposal | None]:
    """Return the updated search, the name of the best proposer, and its proposal.

    The proposer with the highest predicted gain is asked again, until the highest prediction is one
    that was made for the current state. The proposal is None if every proposer is paused.
    """
    fit, settings = search.fit, search.fit.settings
    room = min(max(fit.size, settings.min_batch), max_features(fit.sample, fit.loss) - fit.size)
    fresh: dict[str, Proposal] = {}
    while search.predicted_gains:
        name = max(search.predicted_gains, key=lambda name: rounded(search.predicted_gains[name]))
        if name in fresh:
            return search, name, fresh[name]
        proposal = PROPOSERS[name](fit, max(room, 0))
        if proposal is not None:
            required = _required_gains(search, proposal)
            predicted = proposal.gain * fit.noise / fit.sample.count - required.features
            # A refit often gains several times what screening predicted.
            if 8 * predicted > required.round:
                predicted_gains = {**search.predicted_gains, name: predicted * proposal.priority}
                search, fresh[name] = search._replace(predicted_gains=predicted_gains), proposal
                continue
        search = search.with_paused(name)
    return search, "", None


def improve(search: Search, n_rounds: int, progress: Progress) -> Search:
    """Run the loop until every proposer is paused, or for `n_rounds` rounds.

    Rounds that propose steps do not count towards `n_rounds`.
    """
    settings = search.fit.settings
    for _ in range(MOST_ROUNDS):
        search, name, proposal = _best_proposal(search.with_resumed())
        if proposal is None:
            break
        if proposal.fit.size > search.fit.size:
            fit, n_standard_errors = refit(proposal.fit), settings.standard_errors
        else:  # only lookups are new, so the factorised Hessians are still valid
            fit, n_standard_errors = (
                refit_weights(refit_lookups(proposal.fit)),
                settings.lookup_standard_errors,
            )
        before, after, required = (
            search.validation,
            validate(fit),
            _required_gains(search, proposal),
        )
        gain = before.test_loss - after.test_loss - required.features
        is_clear = gain > n_standard_errors * standard_error(fit, before, after)
        if is_clear:
            search = search._replace(fit=fit, validation=after)
        if not (is_clear and gain > required.round):
            search = search.with_paused(name)
        progress.advance()
        if not (n_rounds := n_rounds - (name != "steps")):
            break
    return search
