"""The search as one loop: take the best proposal, refit, and keep it if new rows would gain."""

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

MOST_ROUNDS = 30  # a search takes about ten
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
    """The best state so far, and what is known of each proposer."""

    fit: Fit
    validation: Validation
    # For each proposer at work, the fall in the mean loss that it last promised.
    promises: Mapping[str, float]
    # For each that rests, the estimated test loss at which it last gained too little.
    resting: Mapping[str, float]

    @classmethod
    def of(cls, fit: Fit) -> "Search":
        names = [name for name in PROPOSERS if name not in fit.settings.without]
        fit = refit(fit)
        return cls(fit, validate(fit), dict.fromkeys(names, np.inf), {})

    def with_resting(self, name: str) -> "Search":
        promises = {other: gain for other, gain in self.promises.items() if other != name}
        resting = {**self.resting, name: self.validation.test_loss}
        return self._replace(promises=promises, resting=resting)

    def woken(self) -> "Search":
        """With the proposers back at work that have not seen the residuals since they shrank."""
        loss = self.validation.test_loss / (1 - self.fit.settings.waking_gain)
        woken = {name: np.inf for name, then in self.resting.items() if loss < then}
        resting = {name: then for name, then in self.resting.items() if name not in woken}
        return self._replace(promises={**self.promises, **woken}, resting=resting)


def refit(fit: Fit, n_updates: int = 2) -> Fit:
    """Improve all that a state holds: its lookups, and then its groups."""
    return refit_groups(refit_lookups(fit), n_updates)


class _Hurdles(NamedTuple):
    """What a proposal must take off the mean loss, to repay the time that it takes."""

    features: float  # to be kept, since they slow all that follows
    round: float  # beyond that, for its proposer to get another round


def _hurdles(search: Search, proposal: Proposal) -> _Hurdles:
    fit, settings, size = search.fit, search.fit.settings, proposal.fit.size
    # The loss of many classes falls slowly, and so does that of any rival.
    loss, added = search.validation.test_loss / fit.loss.n_outputs, size - fit.size
    # A feature takes time in the Hessian, with each other feature, and in each pass over the rows.
    features = settings.feature_cost * added * (size / 1000 + len(fit.y) / 100_000)
    factorising = (4 * size / settings.max_features) ** 2 if added else 0
    return _Hurdles(features * loss, settings.min_gain * (1 + factorising) * loss)


def _best_proposal(search: Search) -> tuple[Search, str, Proposal | None]:
    """Ask the proposer that promised most, until the best promise is one for this very state."""
    fit, settings = search.fit, search.fit.settings
    room = min(max(fit.size, settings.min_batch), max_features(fit.sample, fit.loss) - fit.size)
    fresh: dict[str, Proposal] = {}
    while search.promises:
        name = max(search.promises, key=lambda name: rounded(search.promises[name]))
        if name in fresh:
            return search, name, fresh[name]
        proposal = PROPOSERS[name](fit, max(room, 0))
        if proposal is not None:
            hurdles = _hurdles(search, proposal)
            promise = proposal.gain * fit.noise / fit.sample.count - hurdles.features
            # A refit often gains several times what screening promised.
            if 8 * promise > hurdles.round:
                promises = {**search.promises, name: promise * proposal.priority}
                search, fresh[name] = search._replace(promises=promises), proposal
                continue
        search = search.with_resting(name)
    return search, "", None


def improve(search: Search, n_rounds: int, progress: Progress) -> Search:
    """Run the loop until every proposer rests, or for this many rounds besides those for steps."""
    settings = search.fit.settings
    for _ in range(MOST_ROUNDS):
        search, name, proposal = _best_proposal(search.woken())
        if proposal is None:
            break
        if proposal.fit.size > search.fit.size:
            fit, needed = refit(proposal.fit), settings.standard_errors
        else:  # only lookups are new, so the factorised Hessians still hold
            fit, needed = (
                refit_weights(refit_lookups(proposal.fit)),
                settings.lookup_standard_errors,
            )
        before, after, hurdles = search.validation, validate(fit), _hurdles(search, proposal)
        gain = before.test_loss - after.test_loss - hurdles.features
        is_clear = gain > needed * standard_error(fit, before, after)
        if is_clear:
            search = search._replace(fit=fit, validation=after)
        if not (is_clear and gain > hurdles.round):
            search = search.with_resting(name)
        progress.advance()
        if not (n_rounds := n_rounds - (name != "steps")):
            break
    return search
