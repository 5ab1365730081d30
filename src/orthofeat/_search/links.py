"""Choosing the link of a regression, by giving the likeliest other one a short search."""

from collections.abc import Sequence

import numpy as np

from orthofeat._core.progress import Progress
from orthofeat._glm.losses import Loss
from orthofeat._search.loop import Search, improve
from orthofeat._search.start import fit_additive
from orthofeat._search.state import Fit
from orthofeat._search.validation import squared_error


def _bent_share(fit: Fit) -> float:
    """The share of an additive fit's squared error that a cubic of its prediction would explain."""
    root, eta = np.sqrt(fit.sample.weights), fit.eta[:, 0] - fit.eta.mean()
    powers = np.vander(eta / (np.abs(eta).max() or 1), 4, increasing=True) * root[:, None]
    residuals = fit.slopes[:, 0] / root
    bends = residuals @ np.linalg.qr(powers)[0][:, 2:]
    return float(bends @ bends / (residuals @ residuals or 1))


def _handicapped_error(search: Search) -> float:
    loss, margin = search.fit.loss, search.fit.settings.link_margin
    margin = 1 if loss.is_least_squares else margin**2 if loss.can_explode else margin
    return float(np.nan_to_num(squared_error(search.fit, search.validation) / margin, nan=np.inf))


def with_best_link(search: Search, others: Sequence[Loss], progress: Progress) -> Search:
    """The search that starts from an additive fit, or one with another loss that does better."""
    fit, settings = search.fit, search.fit.settings
    if not others or "links" in settings.without or _bent_share(fit) <= settings.min_bend:
        return search
    rival = min(
        (Search.of(fit_additive(fit.sample, loss)) for loss in others), key=_handicapped_error
    )
    trials = (improve(each, settings.trial_rounds, progress) for each in (search, rival))
    return min(trials, key=_handicapped_error)
