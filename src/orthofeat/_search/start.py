"""The start of the search: an additive model of the columns, within the limit on features."""

from dataclasses import replace

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._features.terms import concatenate_terms
from orthofeat._glm.losses import Loss
from orthofeat._search.refit import refit_groups
from orthofeat._search.sample import Group, Sample
from orthofeat._search.state import Fit, GroupFit


def max_features(sample: Sample, loss: Loss) -> int:
    """Return the limit on the number of features for this sample and loss.

    The limit grows with the rows, since features beyond about one per row would only fit noise.
    """
    settings = sample.settings
    for_one_output = min(settings.max_features, 2 * settings.min_batch + sample.count)
    return int(for_one_output / loss.n_outputs**0.5)  # each output of the loss has a Hessian


def _own_groups(sample: Sample, columns: list[int], degree: int) -> tuple[list[Group], Array]:
    """Return the group of each column's own terms at this degree, and the groups' sizes."""
    boxes = {j: (0,) if sample.is_one_hot(j) else sample.box([j], degree) for j in columns}
    groups = [Group((j,), box, (0,)) for j, box in boxes.items()]
    return groups, np.array([sample.terms(group).size for group in groups], np.intp)


def _most_related(fit: Fit, columns: list[int], room: int) -> list[int]:
    """Return the columns of a wide table whose own terms correlate most with the target.

    The columns' terms of degree 1 must fit in `room` features.
    """
    sample, settings = fit.sample, fit.settings
    groups, counts = _own_groups(sample, columns, settings.first_degree)
    matrix = sample.matrix(concatenate_terms(list(map(sample.terms, groups))))
    scores = np.square(matrix.transposed_dot(fit.slopes)).sum(axis=1)
    order = np.argsort(-np.bincount(np.arange(len(columns)).repeat(counts), scores, len(columns)))
    affordable = np.searchsorted(np.cumsum(_own_groups(sample, columns, 1)[1][order]), room)
    most = min(float(affordable), sample.count / settings.rows_per_column)
    return sorted(columns[k] for k in order[: max(int(most), 1)])


def fit_additive(sample: Sample, loss: Loss) -> Fit:
    """Fit a model of each column's own terms, at a low degree.

    If the table is too wide for that, only the columns most related to the target are used.
    """
    fit, settings, index = Fit.constant(sample, loss), sample.settings, sample.table.index
    # Any ripple in a cycle would break a date's monotonicity, so the cycles of a monotone date are
    # left out here. A proposer may add them later.
    columns = [
        j
        for j in range(len(sample.columns))
        if not (sample.has_many_labels(j) or j in sample.unused)
        and not (index.is_cycle(j) and index.source(j) in sample.constraints.signs)
    ]
    room, log_column_ratio = int(max_features(sample, loss) * settings.additive_fraction), 0.0
    if _own_groups(sample, columns, 1)[1].sum() > room:
        kept = _most_related(fit, columns, room)
        columns, log_column_ratio = kept, float(np.log(len(columns) / len(kept)))
    for degree in range(settings.first_degree, 0, -1):
        groups, sizes = _own_groups(sample, columns, degree)
        if sizes.sum() <= room:
            break
    variance = fit.unit * settings.first_variance / max(int(np.count_nonzero(sizes)), 1)
    fits = {
        group: GroupFit(
            variance * sample.variance_factor(group),
            np.zeros((size, loss.n_outputs)),
            0,
            log_column_ratio,
        )
        for group, size in zip(groups, sizes.tolist(), strict=True)
        if size
    }
    return refit_groups(replace(fit, groups=fits, log_column_ratio=log_column_ratio), 2)
