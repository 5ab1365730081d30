"""The proposers of higher degrees for single columns, and of tensors of two to four columns."""

import math
from collections.abc import Hashable, Iterable, Sequence
from itertools import combinations

import numpy as np

from orthofeat._search.proposers.proposal import (
    TRIAL_VARIANCES,
    Proposal,
    best_first,
    price,
    rounded,
)
from orthofeat._search.proposers.screening import ColumnSet, Screen
from orthofeat._search.sample import Group
from orthofeat._search.state import Fit


def _n_terms(group: Group) -> int:
    return math.prod(group.box) - math.prod(group.inner)


def _propose_best(fit: Fit, screen: Screen, sets: Sequence[tuple[ColumnSet, int]]) -> Proposal:
    """Screen sets of columns, and propose the groups whose gains exceed their prices.

    Each set comes with the largest number of polynomials per column to screen.
    """
    total, candidates = 0.0, screen.all(sets)
    for chosen, cost in best_first(
        fit.settings, candidates, len(sets), screen.rescreen, 2 * len(sets)
    ):
        screen.subtract(chosen)
        group = chosen.group
        if not group.interacts:
            group = group._replace(inner=(0,))
        fit = fit.with_group(group, chosen.variance * fit.unit, cost)
        total += chosen.gain - cost
    return Proposal(total, fit)


def propose_degrees(fit: Fit, room: int) -> Proposal | None:
    """Propose more polynomials for the columns along which the residuals are not flat."""
    sample, index = fit.sample, fit.sample.table.index
    columns = [
        j
        for j in fit.strongest
        if sample.columns[j].labels is None and not index.is_gap_indicator(j)
    ]
    sets = [
        ((j,), 2 * fit.settings.max_degree) for j in columns[: 4 * fit.settings.interacting_columns]
    ]
    proposal = _propose_best(fit, Screen(fit, room), sets)
    return proposal if proposal.gain else None


def _permitted(fit: Fit, sets: Iterable[ColumnSet]) -> list[ColumnSet]:
    """Return the sets of columns that the constraints allow, in sorted order.

    A set is also dropped if two of its columns are made of the same inputs, since a step adds
    nothing beside its own input or another step of that input.
    """
    sample, index = fit.sample, fit.sample.table.index
    made_of = [(j,) if index.is_cycle(j) else index.sources(j) for j in range(len(sample.columns))]
    distinct = (s for s in sorted(sets) if len({made_of[j] for j in s}) == len(s))
    return list(filter(sample.permits, distinct))


def _interacting(fit: Fit) -> list[int]:
    """Return the strongest columns, keeping only one of any that rank the rows alike."""
    sample, firsts = fit.sample, dict[Hashable, int]()
    for j in fit.strongest:
        # Under constraints, columns that rank alike may have different partners, so all are kept.
        firsts.setdefault(sample.ranked(j).identity if sample.constraints.are_absent else j, j)
        if len(firsts) == fit.settings.interacting_columns:
            break
    return list(firsts.values())


def _new_sets(fit: Fit) -> list[ColumnSet]:
    """Return the sets of columns to try as new tensors.

    The sets are all pairs of the strongest columns, and the tensors with the largest coefficients
    extended by one more column.
    """
    settings = fit.settings
    columns = _interacting(fit)
    sets: set[ColumnSet] = set(combinations(sorted(columns), 2))
    for size in range(1, len(settings.screening_degrees) + 1):
        groups = [group for group in fit.groups if len(group.columns) == size]
        groups.sort(key=lambda group: -rounded(np.square(fit.groups[group].coef).sum()))
        bases = list(dict.fromkeys(group.columns for group in groups))[: settings.beam_width]
        for place, base in enumerate(bases if size > 1 else []):
            others = set(columns[: settings.beam_width + size if place else None]) - set(base)
            sets |= {tuple(sorted((*base, j))) for j in others}
    return _permitted(fit, sets - fit.outermost.keys())


def _tensors(fit: Fit) -> list[Group]:
    """Return the outermost group of each set of interacting columns, best determined first."""
    groups = [group for group in fit.outermost.values() if group.interacts]
    return sorted(groups, key=lambda g: -rounded(fit.groups[g].effective ** 2 / _n_terms(g)))


def propose_tensors(fit: Fit, room: int) -> Proposal | None:
    """Propose new tensors, and higher degrees for existing ones, where screening finds a gain."""
    degrees = fit.settings.screening_degrees
    sets = [(columns, degrees[len(columns) - 2]) for columns in _new_sets(fit)]
    # Three columns may interact although no two of them do, so the strongest joins every pair.
    first, *others = _interacting(fit) or [0]
    triples = {tuple(sorted((first, *pair))) for pair in combinations(others, 2)}
    triples -= {columns for columns, _ in sets} | fit.outermost.keys()
    sets += [(columns, degrees[-1]) for columns in _permitted(fit, triples)]
    for group in _tensors(fit)[: 3 * fit.settings.beam_width]:
        max_polynomials = degrees[len(group.columns) - 2]
        while (
            max_polynomials < 1.5 * max(group.box)
            and (2 * max_polynomials) ** len(group.columns) <= fit.settings.max_features
        ):
            max_polynomials *= 2
        sets.append((group.columns, max_polynomials))
    proposal = _propose_best(fit, Screen(fit, room), sets)
    return proposal if proposal.gain else None


def propose_doubling(fit: Fit, room: int) -> Proposal | None:
    """Propose up to twice the degrees for tensors whose outermost terms are well determined.

    Screening misses these gains where columns are far from independent, as coordinates on a map
    are.
    """
    sample, grown, gain, tensors = fit.sample, fit, 0.0, _tensors(fit)
    most = max((fit.groups[group].effective for group in tensors), default=0.0)
    for group in tensors:
        fitted = fit.groups[group]
        if fitted.effective < fit.settings.saturation * max(_n_terms(group), 2 * most, 30):
            continue
        for factor in np.linspace(2, 1.2, 5):
            degrees = (factor * np.array(sample.degrees(group))).astype(int)
            larger = Group(group.columns, sample.box(group.columns, degrees), group.box)
            if 0 < _n_terms(larger) <= room:
                grown, room = grown.with_group(larger, fitted.variance), room - _n_terms(larger)
                gain += fitted.effective / 2
                break
    return Proposal(gain, grown) if gain else None


def propose_products(fit: Fit, room: int) -> Proposal | None:
    """Propose the degree-1 products of all pairs of strong columns, as one batch.

    The batch finds interactions that are each too weak to pass screening alone.
    """
    sample, strengths = fit.sample, fit.strengths.tolist()
    pairs = _permitted(fit, set(combinations(sorted(_interacting(fit)), 2)) - fit.outermost.keys())
    pairs.sort(key=lambda pair: -rounded(math.prod(strengths[j] for j in pair)))
    groups = [Group(pair, sample.box(pair, 1), (0, 0)) for pair in pairs]
    groups = groups[: np.searchsorted(np.cumsum(list(map(_n_terms, groups))), room, side="right")]
    if not groups or fit.unexplained > fit.settings.products_below:
        return None
    gain, variance = Screen(fit, room).joint_gain([group.columns for group in groups])
    gain -= price(fit.settings, len(TRIAL_VARIANCES))
    for group in groups if gain > 0 else ():
        fit = fit.with_group(group, variance * fit.unit)
    return Proposal(gain, fit) if gain > 0 else None
