"""Choosing the link of a regression, by giving the likeliest other one a short search."""

from collections.abc import Sequence

import numpy as np

from orthofeat._core.progress import Progress
from orthofeat._features.matrix import FeatureMatrix
from orthofeat._glm.losses import Loss
from orthofeat._search.loop import Search, improve
from orthofeat._search.start import fit_additive
from orthofeat._search.state import Fit
from orthofeat._search.validation import squared_error


def _bent_share(fit: Fit) -> float:
    """The share of an additive fit's squared error that a cubic of its prediction would explain.

    Only the part of the cubic that the model's own terms cannot imitate is counted.
    """
    assert fit.posterior is not None
    eta, weights = fit.eta - fit.eta.mean(), fit.sample.weights[:, None]
    powers = (eta / (np.abs(eta).max() or 1)) ** np.array([2, 3])
    matrix, weighted = FeatureMatrix(fit.posterior.plan, fit.sample.part.X), powers * weights
    overlaps = np.vstack([matrix.transposed_dot(weighted), weighted.sum(axis=0)])
    imitated = np.hstack([fit.posterior.whitening.slope(each[:, None]) for each in overlaps.T])
    whole, scores = powers.T @ weighted, fit.slopes[:, 0] @ powers
    free = whole - imitated.T @ imitated + 1e-6 * np.diag(whole.diagonal())
    gain = scores @ np.linalg.lstsq(free, scores, rcond=None)[0]
    return float(gain / (np.square(fit.slopes) / weights).sum()) if gain > 0 else 0.0


def _handicapped_error(search: Search) -> float:
    loss, margin = search.fit.loss, search.fit.settings.link_margin
    margin = 1 if loss.is_least_squares else margin**2 if loss.can_explode else margin
    return float(np.nan_to_num(squared_error(search.fit, search.validation) / margin, nan=np.inf))


def with_best_link(search: Search, others: Sequence[Loss], progress: Progress) -> Search:
    """The search that starts from an additive fit, or one with another loss that does better."""
    fit, settings = search.fit, search.fit.settings
    if not others or "links" in settings.without or _bent_share(fit) <= settings.min_bend:
        return search
    starts = (Search.of(fit_additive(fit.sample, loss)) for loss in others)
    rival = min(starts, key=_handicapped_error)
    # Interactions take away most of a link's lead, so a small one is not worth a trial.
    if _handicapped_error(rival) > settings.link_margin**2 * _handicapped_error(search):
        return search
    trials = (improve(each, settings.trial_rounds, progress) for each in (search, rival))
    return min(trials, key=_handicapped_error)
