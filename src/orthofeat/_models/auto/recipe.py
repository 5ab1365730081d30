"""The search: an additive model first, then rounds of interactions, within a feature budget."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._core.threads import single_threaded_blas
from orthofeat._features.categories import Encoder, learn_categories
from orthofeat._features.interactions import Tensor
from orthofeat._features.settings import ColumnIndex
from orthofeat._features.terms import CATEGORY
from orthofeat._features.transformer import OrthogonalFeatures
from orthofeat._models.auto.evidence import Evidence
from orthofeat._models.auto.growth import Growth
from orthofeat._models.auto.sample import Block, Sample, recipe_features
from orthofeat._models.losses import Loss
from orthofeat._models.progress import Progress
from orthofeat._models.targets import Target
from orthofeat._rows import Rows, sample_rows, select_rows
from orthofeat._weights import Weighting

_SAMPLE_ROWS = 100_000
_SAMPLE_VALUES = 10_000_000
# Time grows with its square.
_FEATURE_BUDGET = 2300
_ITERATED_BUDGET = 1300
_FIRST_DEGREE = 6
_INTERACTING_COLUMNS = 32
_ROUNDS = 6
# A log link can blow up on unusual rows, so it must win by a margin.
_POISSON_MARGIN = 0.95
# Where classes are nearly separable the Laplace approximation penalises too much, so
# folds choose among these shares of its penalty.
_SEPARABLE_LOSS = 0.25
_SEPARABLE_SHARES = (1, 0.3, 0.1, 0.03)
_NEARBY_SHARES = (30, 10, 3, 1, 0.3)


class Design(NamedTuple):
    features: OrthogonalFeatures
    loss: Loss
    alpha: float
    scores: tuple[float, float]  # on the training rows, and as expected on new ones
    is_separable: bool
    # The columns that the budget admits; for categories, a mask of those that it admits.
    admitted: dict[int, Array | None]

    def alpha_candidates(self, by_folds: bool) -> list[float]:
        """`alpha` alone, or values near it for folds to compare."""
        shares = _SEPARABLE_SHARES if self.is_separable else _NEARBY_SHARES if by_folds else (1,)
        return [self.alpha * share for share in shares]

    def within_budget(self, fitted: OrthogonalFeatures) -> OrthogonalFeatures:
        terms = fitted._fitted_plan().terms
        columns = terms.columns[:, 0]
        keep = np.isin(columns, list(self.admitted)) | (terms.n_factors > 1)
        for j, mask in self.admitted.items():
            if mask is not None:
                keep[(columns == j) & (terms.kinds == CATEGORY)] = mask
        return fitted if keep.all() else fitted.select(keep)


def _own_blocks(sample: Sample, columns: Array, degree: int) -> tuple[list[Block], Array]:
    """The columns' own blocks, and their sizes."""
    blocks = [
        Block((j,), (0 if j in sample.orders else min(degree, sample.caps[j]),), (0,))
        for j in columns.tolist()
    ]
    return blocks, np.array([sample.terms(block).size for block in blocks])


def _first_blocks(fit: Evidence, room: int) -> list[Block]:
    """Every column's own terms at a low degree; of a wide table, the most promising."""
    sample, columns = fit.sample, np.arange(fit.sample.n_columns)
    sizes = _own_blocks(sample, columns, 1)[1]
    if sizes.sum() > room:
        blocks, counts = _own_blocks(sample, columns, _FIRST_DEGREE)
        operator = sample.operator([sample.terms(block) for block in blocks])
        scores = np.square(operator._rmatmat(fit.slopes())).sum(axis=1)
        order = np.argsort(-np.bincount(np.repeat(columns, counts), scores, len(columns)))
        # Of many columns some fit by chance, which the evidence cannot tell. So take few.
        most = min(np.searchsorted(np.cumsum(sizes[order]), room), sample.weights.sum() / 20)
        columns = np.sort(order[: max(int(most), 1)])
    degree = int(np.clip(room * 2 // 3 // len(columns) - 1, 1, _FIRST_DEGREE))
    blocks, sizes = _own_blocks(sample, columns, degree)
    if sizes.sum() > room:
        blocks, sizes = _own_blocks(sample, columns, 1)
    return [block for block, size in zip(blocks, sizes, strict=True) if size]


def _additive(sample: Sample, loss: Loss, target: Target, budget: int, most_fits: int) -> Evidence:
    fit = Evidence(sample, loss, loss.link(target.mean))
    blocks = _first_blocks(fit, budget * 4 // 5)
    fit.variances = dict.fromkeys(blocks, fit.unit / len(blocks))
    for _ in range(most_fits):
        before = fit.mean_loss()
        fit.fit(2)
        if fit.mean_loss() > 0.99 * before:
            break
    return fit


def _rank_categories(fit: Evidence) -> dict[int, list[int]]:
    """Each categorical column's codes, in the order of their additive effects."""
    orders = dict(fit.sample.orders)
    for block in fit.variances:
        (j,) = block.columns
        if len(orders.get(j, ())) > 1:
            common = fit.sample.common[j]
            effects = np.zeros((len(common), fit.loss.n_outputs))
            effects[common] = fit.weights[block][: common.sum()]
            direction = np.linalg.svd(effects, full_matrices=False)[2][0]
            direction *= np.sign(direction[np.abs(direction).argmax()])
            orders[j] = [orders[j][k] for k in np.argsort(effects @ direction, kind="stable")]
    return orders


def _grow(fit: Evidence, most_factors: int, room: int) -> float:
    """Add terms, refit and prune. Returns the evidence that the terms promised."""
    strength = np.zeros(fit.sample.n_columns)
    for block, effective in fit.effective.items():
        strength[list(block.columns)] += effective
    order = np.argsort(-strength, kind="stable").tolist()
    columns = [j for j in order if fit.sample.caps[j]][:_INTERACTING_COLUMNS]
    growth = Growth(fit)
    sets = growth.candidates(columns, most_factors)
    extended, gain = growth.extend_busy(room * 9 // 10)
    gain += growth.add_best([s for s in sets if s not in extended], room - sum(extended.values()))
    if gain:
        fit.fit(3)
        # Only a set's outermost block can go, as Tensor's terms start from degree 1.
        for block in {block.columns: block for block in fit.variances}.values():
            if len(block.columns) > 1 and fit.effective[block] < 0.5:
                fit.remove(block)
    return gain


def _search(sample: Sample, losses: Sequence[Loss], target: Target, progress: Progress) -> Evidence:
    count = float(sample.weights.sum())
    budget = int(min(_FEATURE_BUDGET, 400 + count) / losses[0].n_outputs ** 0.4)
    progress.start("choosing terms", len(losses) + _ROUNDS)
    if sample.orders:
        sample = sample.reordered(_rank_categories(_additive(sample, losses[0], target, budget, 2)))
    fits = []
    for loss in losses:
        fit = _additive(sample, loss, target, budget, 8)
        _grow(fit, 1, budget - fit.size)
        _grow(fit, 2, min(200, budget - fit.size))
        fits.append(fit)
        progress.advance()
    fit = fits[0]
    if fits[1:] and fits[1].leave_one_out_error() < _POISSON_MARGIN * fit.leave_one_out_error():
        fit = fits[1]
    if fit.loss.name != "squared_error":  # its final fit iterates, at twice the cost
        budget = min(budget, _ITERATED_BUDGET)
    for round_ in range(_ROUNDS):
        room = min(max(fit.size, 200), budget - fit.size)
        if room < budget // 12 or _grow(fit, 4 if round_ else 3, room) < max(5, count / 300):
            break
        progress.advance()
    progress.finish()
    return fit


def design_features(
    rows: Rows,
    weighting: Weighting,
    index: ColumnIndex,
    target: Target,
    losses: Sequence[Loss],
    seed: int,
    progress: Progress,
) -> Design:
    n_columns = len(index.names)
    categories = learn_categories(rows, index.names, (), True, {})
    encoded = rows.map(Encoder(index.names, categories).part)
    part = sample_rows(encoded, int(np.clip(_SAMPLE_VALUES // n_columns, 2000, _SAMPLE_ROWS)), seed)
    weights = np.ones(len(part.X)) if part.weights is None else part.weights * weighting.scale
    if not weights.any():
        raise ValueError("Too few rows have positive weight to sample. Drop the others.")
    part = select_rows(part._replace(weights=weights), np.flatnonzero(weights))
    orders = {j: list(range(len(labels))) for j, labels in categories.items()}
    with np.errstate(under="ignore"), single_threaded_blas():
        fit = _search(Sample(part, index.names, orders), losses, target, progress)

    alpha = float(fit.penalty(max(fit.variances.values())))
    penalties = {b: float(fit.penalty(variance)) / alpha for b, variance in fit.variances.items()}
    own = {b.columns[0]: b for b in penalties if len(b.columns) == 1}
    keys: Sequence[Any] = index.names if index.is_named else range(n_columns)
    features = recipe_features(
        degree={keys[j]: own[j].box[0] if j in own else 0 for j in range(n_columns)},
        penalty={keys[j]: penalties[block] for j, block in own.items()},
        interactions=[
            Tensor([keys[j] for j in block.columns], block.box, penalty)
            for block, penalty in penalties.items()
            if len(block.columns) > 1
        ],
        category_order={
            keys[j]: [categories[j][k] for k in order] for j, order in fit.sample.orders.items()
        },
    )
    separable = fit.loss.name == "log_loss" and fit.mean_loss() < _SEPARABLE_LOSS * fit.null_loss
    factor = fit.loss.score_factor
    return Design(
        features,
        fit.loss,
        alpha / weighting.scale,
        (factor * fit.mean_loss(), factor * fit.expected_loss()),
        separable,
        {j: fit.sample.common.get(j) for j in own},
    )
