"""The choice of a regression's link, by a short trial search with the best alternative."""

from collections.abc import Sequence

import numpy as np

from orthofeat._core.progress import Progress
from orthofeat._features.matrix import FeatureMatrix
from orthofeat._glm.losses import Loss
from orthofeat._search.loop import Search, improve
from orthofeat._search.start import fit_additive
from orthofeat._search.state import Fit
from orthofeat._search.validation import squared_error


def _nonlinear_fraction(fit: Fit) -> float:
    """Return the fraction of an additive fit's squared error that a cubic in `eta` would explain.

    The cubic counts only as far as the model's own terms cannot imitate it.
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


def _error_with_margin(search: Search) -> float:
    """Return the estimated squared error, inflated by the margin by which the link must win."""
    loss, margin = search.fit.loss, search.fit.settings.link_margin
    margin = 1 if loss.is_least_squares else margin**2 if loss.can_explode else margin
    return float(np.nan_to_num(squared_error(search.fit, search.validation) / margin, nan=np.inf))


def with_best_link(search: Search, others: Sequence[Loss], progress: Progress) -> Search:
    """Return `search`, which holds an additive fit, or a better one with a loss from `others`."""
    fit, settings = search.fit, search.fit.settings
    if (
        not others
        or "links" in settings.without
        or _nonlinear_fraction(fit) <= settings.min_nonlinearity
    ):
        return search
    starts = (Search.of(fit_additive(fit.sample, loss)) for loss in others)
    alternative = min(starts, key=_error_with_margin)
    # Interactions remove most of a link's advantage, so a small advantage is not worth a trial.
    if _error_with_margin(alternative) > settings.link_margin**2 * _error_with_margin(search):
        return search
    trials = (improve(each, settings.trial_rounds, progress) for each in (search, alternative))
    return min(trials, key=_error_with_margin)
