"""Where the search starts: a model of each column's own terms, and the order of categories."""

from dataclasses import replace

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._features.terms import concatenate_terms
from orthofeat._glm.losses import Loss
from orthofeat._search.hessians import Hessians
from orthofeat._search.proposers.proposal import price
from orthofeat._search.refit import refit_groups
from orthofeat._search.sample import Group, Sample
from orthofeat._search.state import Fit, GroupFit


def max_features(sample: Sample, loss: Loss) -> int:
    """The limit for this sample. Beyond one feature for each row, terms would only share noise."""
    settings = sample.settings
    for_one_output = min(settings.max_features, 2 * settings.min_batch + sample.count)
    return int(for_one_output / loss.n_outputs**0.5)  # each output has a Hessian of its own


def _own_groups(sample: Sample, columns: list[int], degree: int) -> tuple[list[Group], Array]:
    """The columns' own groups, and their sizes."""
    boxes = {j: (0,) if sample.is_one_hot(j) else sample.box([j], degree) for j in columns}
    groups = [Group((j,), box, (0,)) for j, box in boxes.items()]
    return groups, np.array([sample.terms(group).size for group in groups], np.intp)


def _most_related(fit: Fit, columns: list[int], room: int) -> list[int]:
    """The columns of a wide table whose own terms are most correlated with the target."""
    sample, settings = fit.sample, fit.settings
    groups, counts = _own_groups(sample, columns, settings.first_degree)
    matrix = sample.matrix(concatenate_terms(list(map(sample.terms, groups))))
    scores = np.square(matrix.transposed_dot(fit.slopes)).sum(axis=1)
    order = np.argsort(-np.bincount(np.arange(len(columns)).repeat(counts), scores, len(columns)))
    affordable = np.searchsorted(np.cumsum(_own_groups(sample, columns, 1)[1][order]), room)
    most = min(float(affordable), sample.count / settings.rows_per_column)
    return sorted(columns[k] for k in order[: max(int(most), 1)])


def fit_additive(sample: Sample, loss: Loss) -> Fit:
    """Every column's own terms at a low degree; of a wide table, those of the most promising."""
    fit, settings, index = Fit.constant(sample, loss), sample.settings, sample.table.index
    # The least ripple in a cycle would make a monotone date fall, so it must earn its place later.
    columns = [
        j
        for j in range(len(sample.columns))
        if not (sample.has_many_labels(j) or j in sample.unused)
        and not (index.is_cycle(j) and index.source(j) in sample.constraints.signs)
    ]
    room, sifting = int(max_features(sample, loss) * settings.additive_share), 0.0
    if _own_groups(sample, columns, 1)[1].sum() > room:
        kept = _most_related(fit, columns, room)
        columns, sifting = kept, float(np.log(len(columns) / len(kept)))
    for degree in range(settings.first_degree, 0, -1):
        groups, sizes = _own_groups(sample, columns, degree)
        if sizes.sum() <= room:
            break
    variance = fit.unit * settings.first_variance / max(int(np.count_nonzero(sizes)), 1)
    fits = {
        group: GroupFit(
            variance * sample.breadth(group), np.zeros((size, loss.n_outputs)), 0, sifting
        )
        for group, size in zip(groups, sizes.tolist(), strict=True)
        if size
    }
    return refit_groups(replace(fit, groups=fits, sifting=sifting), 2)


def _evidence_for(effective: float, size: int) -> float:
    """In nats, for a group of `size` like weights, of which the data determine this many."""
    ratio = effective / max(size - effective, 1e-9)
    return float(size * (ratio - np.log1p(ratio)) / 2)


def rank_categories(fit: Fit) -> dict[int, Array]:
    """The codes of one-hot columns in the order of their additive effects, if those are real.

    An order by chance effects would make products of such columns look real too.
    """
    orders = {}
    for group, fitted in fit.groups.items():
        (j,) = group.columns
        column = fit.sample.columns[j]
        # The parameters cannot state an identifier's order, so a clone would not have it.
        count = 0 if column.has_dropped_labels else len(column.labels or ())
        size = (count - 1) * max(fit.loss.n_outputs - 1, 1)
        if count > 2 and _evidence_for(fitted.effective, size) > price(
            fit.settings, len(fit.groups)
        ):
            effects = fitted.weights[:count]
            direction = np.linalg.svd(effects, full_matrices=False)[2][0]
            direction *= np.sign(direction[np.abs(direction).argmax()])
            orders[j] = np.argsort(effects @ direction, kind="stable")
    return orders


def reranked(fit: Fit, orders: dict[int, Array]) -> Fit:
    """An additive fit, with some columns' categories in new orders."""
    groups = dict(fit.groups)
    for j, order in orders.items():
        fitted = groups[fit.outermost[j,]]
        weights = np.vstack([fitted.weights[order], fitted.weights[len(order) :]])
        groups[fit.outermost[j,]] = fitted._replace(weights=weights)
    return replace(
        fit, sample=fit.sample.reranked(orders), groups=groups, hessians=Hessians.empty()
    )
