"""The choice of a regression's link, by a short trial search with the best alternative."""

from collections.abc import Sequence

import numpy as np

from orthofeat._core.arrays import FLOAT32
from orthofeat._core.progress import Progress
from orthofeat._features.matrix import FeatureMatrix
from orthofeat._glm.losses import Loss
from orthofeat._search.loop import Search
from orthofeat._search.start import fit_glm, with_curves
from orthofeat._search.state import State


def _nonlinear_fraction(state: State) -> float:
    """Return the fraction of an additive fit's squared error that a cubic in `eta` would explain.

    The cubic counts only as far as the model's own terms cannot imitate it.
    """
    assert state.posterior is not None
    eta, weights = state.eta - state.eta.mean(), state.sample.weights[:, None]
    powers = (eta / (np.abs(eta).max() or 1)) ** np.array([2, 3])
    matrix, weighted = FeatureMatrix(state.posterior.plan, state.sample.part.X), powers * weights
    overlaps = np.vstack([matrix.transposed_dot(weighted), weighted.sum(axis=0)])
    imitated = np.hstack([state.posterior.whitening.slope(each[:, None]) for each in overlaps.T])
    whole, scores = powers.T @ weighted, state.slopes[:, 0] @ powers
    free = whole - imitated.T @ imitated + np.finfo(FLOAT32).resolution * np.diag(whole.diagonal())
    gain = scores @ np.linalg.lstsq(free, scores, rcond=None)[0]
    return float(gain / (np.square(state.slopes) / weights).sum()) if gain > 0 else 0.0


def with_best_link(search: Search, others: Sequence[Loss], progress: Progress) -> Search:
    """Return `search`, which holds an additive fit, or a better one with a loss from `others`."""
    state, judge, settings = search.state, search.judge, search.state.settings
    if (
        not others
        or "links" in settings.without
        or _nonlinear_fraction(state) <= settings.min_nonlinearity
    ):
        return search

    def margin(other: Search) -> float:
        return settings.link_margin * (2 if other.state.loss.can_explode else 1)

    glms = (fit_glm(state.sample, loss, judge) for loss in others)
    starts = [Search.of(judge, glm, with_curves(glm)) for glm in glms]
    gains = [judge.gain(state, other.state, 0) - margin(other) for other in starts]
    # Interactions remove most of a link's advantage, so a small advantage is not worth a trial.
    if max(gains) < 2 * settings.link_margin:
        return search
    other = starts[np.argmax(gains)].improved(settings.trial_rounds, progress)
    search = search.improved(settings.trial_rounds, progress)
    return other if judge.gain(search.state, other.state) > margin(other) else search
