"""The entries of the lookups that a search chose: how they are pruned, and how they stay shrunk."""

from collections.abc import Sequence

import numpy as np

from orthofeat._columns.lookup_axes import Axis, combination_numbers
from orthofeat._columns.lookups import LookupColumn
from orthofeat._core.arrays import FLOAT32, Array
from orthofeat._core.limits import MAX_MODEL_ENTRIES
from orthofeat._features.effects import Effects
from orthofeat._search.state import FittedLookup, State


def effects_of(
    state: State,
    lookup: FittedLookup,
) -> Effects:
    """Return the effects of a lookup that has been fitted to all rows of the sample.

    The curvatures and the penalty are for the rows' original weights.
    """
    order, stops = lookup.partition
    axes = [coding.axis for coding in lookup.codings]
    keys = np.column_stack([coding.codes[order[stops - 1]] - 1 for coding in lookup.codings])
    values = lookup.effects[:, :, 0].T.astype(np.float64) * state.unit**0.5
    curvatures = np.add.reduceat(state.curvature[order], stops - lookup.partition.lengths)
    penalty = lookup.penalty * state.weight_scale
    return Effects(
        axes, combination_numbers(axes, keys), values, curvatures * state.weight_scale, penalty
    )


def without_small_entries(each: Sequence[Effects], allowed_loss: float) -> list[Effects]:
    """Return the lookups without the entries that matter least.

    Entries are dropped until the estimated rise in the penalised loss reaches `allowed_loss`, and
    further if more than `MAX_MODEL_ENTRIES` remain. A lookup with no entries left is dropped too.
    """
    costs = [((e.curvatures + e.penalty) * e.values**2).sum(axis=1) / 2 for e in each]
    ordered = np.sort(np.concatenate(costs))
    dropped = int(np.searchsorted(np.cumsum(ordered), allowed_loss, side="right"))
    dropped = max(dropped, len(ordered) - MAX_MODEL_ENTRIES)
    least = ordered[dropped - 1] if dropped else 0.0
    kept = (e.take(np.flatnonzero(cost > least)) for e, cost in zip(each, costs, strict=True))
    return [effects.take(np.argsort(effects.numbers)) for effects in kept if len(effects.numbers)]


def as_outputs(effects: Effects, alpha: float) -> tuple[LookupColumn, Array]:
    """Return a lookup's column and coefficients, scaled so that a ridge `alpha` is its own penalty.

    Let U S V' be the SVD of the effects. The column holds T = U V' sqrt(alpha / penalty), so the
    penalty on the effects T C is alpha |C|^2 for any coefficients C. A ridge on these outputs is
    therefore the ridge on all entries, restricted to a subspace that holds its optimum.
    """
    values = effects.values
    if values.shape[1] > 1:  # the optimum sums to zero over the classes, and the solver stays there
        values = values - values.mean(axis=1, keepdims=True)
    left, singular_values, right = np.linalg.svd(values, full_matrices=False)
    is_significant = singular_values > np.finfo(FLOAT32).resolution * singular_values[0]
    left, singular_values, right = (
        left[:, is_significant],
        singular_values[is_significant],
        right[is_significant],
    )
    scale = (alpha / effects.penalty) ** 0.5
    return effects.column(left @ right * scale), right.T * singular_values @ right / scale


def naming_lookups(state: State, n_rows: int) -> list[Effects]:
    """Return a lookup without entries for the labels that name the sets of copies, if any do.

    The search sees such a label once, and so cannot learn its effect. Yet the target may be a
    function of the label, as a price is of the product, and new rows then repeat the old. The
    lookup predicts those rows, and has no effect on a new label. The table has `n_rows` rows.
    """
    sample, settings = state.sample, state.settings
    if not sample.counted.n_copied or "lookups" in settings.without:
        return []
    counts = [
        len(column.labels or ()) * sample.permits([j]) for j, column in enumerate(sample.columns)
    ]
    j = int(np.argmax(counts))
    if counts[j] < (1 - settings.disagreement) * sample.counted.n_copied:
        return []
    axis, empty = Axis.of_labels(j, np.arange(counts[j])), np.empty((0, state.loss.n_outputs))
    # Equal numbers show that there is no noise. Equal classes do not, and get a row's penalty.
    rows = settings.slight_penalty if state.loss.has_dispersion else 1
    penalty = rows * state.row_curvature * sample.counted.total_weight / n_rows
    return [Effects([axis], np.empty(0), empty, empty, penalty)]
