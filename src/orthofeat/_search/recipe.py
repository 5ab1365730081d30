"""What a search hands to the final fit: fitted features, a loss, a penalty, and a start."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from orthofeat._columns.lookups import LookupColumn
from orthofeat._columns.outputs import LOOKUP
from orthofeat._core.arrays import EPSILON, Array
from orthofeat._data.rows import Part, Rows
from orthofeat._data.table import Table
from orthofeat._features.effects import Effects
from orthofeat._features.transformer import OrthogonalFeatures, plan_of, with_plan
from orthofeat._glm.losses import Loss
from orthofeat._glm.solver import Start


class Recipe(NamedTuple):
    """What the search hands to the final fit."""

    features: OrthogonalFeatures  # the fitted transformer
    rows: Rows[Table]  # all rows, encoded as the features read them
    loss: Loss
    alpha: float
    start: Start | None  # the search's own coefficients and Hessians
    # The mean loss on new rows is expected to exceed that on the training rows by `optimism`. It is
    # expected to exceed that on folds, whose rows the search has seen, by `selection_cost`.
    optimism: float
    selection_cost: float
    # If the judge used real folds, this holds each one's mean loss minus that of all.
    fold_deviations: Sequence[float]
    noise: float  # the noise under the rows' original weights, as in `_glm/posterior.py`
    # A direction's curves may have been fitted at a lower penalty than their columns end with. Each
    # of those columns maps to the earlier penalty as a fraction of the final one.
    penalty_factors: dict[int, float]
    lookups: dict[int, Effects]  # the lookups' effects, by column number
    # For a loss with a level, these are rows whose offset is the change that holding them out makes
    # in their prediction.
    held_out: Part[Table] | None = None
    # The numbers of the lookups that widen a quantile beyond the training dates. They are 0 in all
    # training rows, and their coefficients must be set to 1.
    margins: Sequence[int] = ()

    def for_folds(self, outputs: Array) -> Array:
        """Return `outputs` without the lookups, which have seen the rows that folds hold out."""
        return np.asarray(outputs[plan_of(self.features).terms.kinds[outputs] != LOOKUP])

    def for_penalty(self, alpha: float, l1_ratio: float, is_from_folds: bool) -> "Recipe":
        """Return the recipe for another penalty, with lookups that shrink as much as before.

        Only a heavier ridge that the user has fixed may shrink them further. With no penalty at
        all they would not stay shrunk, so an `alpha` of 0 is replaced by one that is nearly 0.
        """
        if alpha == self.alpha and not l1_ratio:
            return self
        if not self.lookups or not (is_from_folds or l1_ratio or alpha < self.alpha):
            return self._replace(alpha=alpha, optimism=np.nan)
        plan, alpha = plan_of(self.features), alpha or EPSILON**0.5 * self.alpha
        columns, l1, l2 = list(plan.columns), alpha * l1_ratio, alpha * (1 - l1_ratio)
        for j, effects in self.lookups.items():
            # Solve l2 c^2 + l1 c = ridge_term for the norm c of the rescaled coefficients.
            ridge_term, column = effects.penalty * np.square(effects.values).sum(), columns[j]
            norm = 2 * ridge_term / (l1 + np.hypot(l1, 2 * np.sqrt(l2 * ridge_term)))
            assert isinstance(column, LookupColumn)
            columns[j] = replace(
                column, values=column.values * (ridge_term / self.alpha) ** 0.5 / norm
            )
        features = with_plan(self.features, plan.with_columns(columns))
        return self._replace(features=features, alpha=alpha, start=None, optimism=np.nan)

    def scores(self, results: dict[str, Any], training_loss: float | None) -> dict[str, Any]:
        """Return the scores to put in the cross-validation `results`, corrected for the search.

        If `training_loss` is None, the folds' test scores are corrected by `selection_cost`.
        Otherwise there was one candidate, and the scores come from `training_loss`, the final fit's
        mean loss, and from the judge.
        """
        factor = self.loss.score_factor
        if training_loss is None:
            keys = (key for key in results if re.fullmatch(r"(mean|split\d+)_test_score", key))
            return {key: results[key] + factor * self.selection_cost for key in keys}
        mean = factor * (training_loss + self.optimism)
        scores = {"mean_train_score": factor * training_loss, "mean_test_score": mean}
        if splits := [mean + factor * deviation for deviation in self.fold_deviations]:
            scores |= {f"split{k}_test_score": score for k, score in enumerate(splits)}
            scores["std_test_score"] = (
                np.hypot.reduce(np.subtract(splits, mean)) / len(splits) ** 0.5
            )
        return {key: np.array([score]) for key, score in scores.items()}
