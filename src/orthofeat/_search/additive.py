"""Where the search starts: a model of each column's own terms, and the order of categories."""

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._features.terms import concatenate_terms
from orthofeat._glm.losses import Loss
from orthofeat._glm.targets import Target
from orthofeat._search.evidence import Evidence
from orthofeat._search.sample import Group, Sample


def _own_groups(sample: Sample, columns: Array, degree: int) -> tuple[list[Group], Array]:
    """The columns' own groups, and their sizes."""
    boxes = {j: (0,) if j in sample.common else sample.box([j], degree) for j in columns.tolist()}
    groups = [Group((j,), box, (0,)) for j, box in boxes.items()]
    return groups, np.array([sample.terms(group).size for group in groups])


def _first_groups(fit: Evidence, room: int) -> list[Group]:
    """Every column's own terms at a low degree; of a wide table, the most promising."""
    sample, settings, columns = fit.sample, fit.settings, np.arange(fit.sample.n_columns)
    sizes = _own_groups(sample, columns, 1)[1]
    if sizes.sum() > room:
        groups, counts = _own_groups(sample, columns, settings.first_degree)
        matrix = sample.matrix(concatenate_terms(list(map(sample.terms, groups))))
        scores = np.square(matrix.transposed_dot(fit.slopes())).sum(axis=1)
        order = np.argsort(-np.bincount(np.repeat(columns, counts), scores, len(columns)))
        affordable = np.searchsorted(np.cumsum(sizes[order]), room)
        most = min(float(affordable), sample.count / settings.rows_per_column)
        columns = np.sort(order[: max(int(most), 1)])
        fit.sifting = float(np.log(len(order) / len(columns)))
        fit.sunk_price = fit.sifting * len(columns)
    per_column = int(room * settings.polynomial_share) // len(columns)
    degree = min(max(per_column - 1, 1), settings.first_degree)  # less the linear term
    groups, sizes = _own_groups(sample, columns, degree)
    if sizes.sum() > room:
        groups, sizes = _own_groups(sample, columns, 1)
    return [group for group, size in zip(groups, sizes, strict=True) if size]


def fit_additive(sample: Sample, loss: Loss, target: Target, most_fits: int) -> Evidence:
    fit, settings = Evidence(sample, loss, target), sample.settings
    groups = _first_groups(fit, int(budget_for(sample, loss) * settings.additive_share))
    for group in groups:
        fit.add(group, fit.unit * settings.first_variance * sample.breadth(group) / len(groups))
    settle(fit, most_fits)
    return fit


def settle(fit: Evidence, most_fits: int) -> None:
    for _ in range(most_fits):
        before = fit.mean_loss()
        fit.fit(fit.settings.updates)
        if fit.mean_loss() > fit.settings.settled_loss * before:
            break


def budget_for(sample: Sample, loss: Loss) -> int:
    settings = sample.settings
    for_one_output = min(settings.budget, settings.spare_budget + sample.count)
    return int(for_one_output / loss.n_outputs**settings.class_exponent)


def _evidence_for(effective: float, size: int) -> float:
    """In nats, for a group of `size` like weights, of which the data determine this many."""
    ratio = effective / max(size - effective, 1e-9)
    return float(size * (ratio - np.log1p(ratio)) / 2)


def drop_chance_cycles(fit: Evidence) -> bool:
    """Those of monotone dates, where the least ripple would make predictions fall."""
    index, signs, before = fit.sample.table.index, fit.sample.constraints.signs, len(fit.groups)
    for group, fitted in list(fit.groups.items()):
        j = group.columns[0]
        if index.is_cycle(j) and index.source(j) in signs and len(fit.groups) > 1:
            gain = fitted.spread * fit.total_curvature / fit.noise / 2
            if gain < fit.settings.cycle_price + fitted.effective:
                del fit.groups[group]
    return len(fit.groups) < before


def rank_categories(sample: Sample, loss: Loss, target: Target) -> dict[int, Array]:
    """The codes of categorical columns in the order of their additive effects, if those are real.

    An order by chance effects would make products of such columns look real too.
    """
    if all(len(common) < 3 for common in sample.common.values()):
        return {}
    fit = fit_additive(sample, loss, target, sample.settings.ranking_fits)
    orders = {}
    for group, fitted in fit.groups.items():
        (j,) = group.columns
        common = fit.sample.common.get(j, np.empty(0))
        if (
            len(common) > 2
            and _evidence_for(
                fitted.effective, (int(common.sum()) - 1) * max(loss.n_outputs - 1, 1)
            )
            > sample.settings.ranking_evidence
        ):
            effects = np.zeros((len(common), fit.loss.n_outputs))
            effects[common] = fitted.weights[: np.count_nonzero(common)]
            direction = np.linalg.svd(effects, full_matrices=False)[2][0]
            direction *= np.sign(direction[np.abs(direction).argmax()])
            orders[j] = np.argsort(effects @ direction, kind="stable")
    return orders
