"""Proposers of higher degrees for single columns, and of tensors of two to four columns."""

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


def _with_best(fit: Fit, screen: Screen, sets: Sequence[tuple[ColumnSet, int]]) -> Proposal:
    """Add the sets of columns that are worth their price, each within its reach."""
    total, candidates = 0.0, screen.all(sets)
    for chosen, cost in best_first(
        fit.settings, candidates, len(sets), screen.again, 2 * len(sets)
    ):
        screen.take_out(chosen)
        group = chosen.group
        if not group.interacts:
            group = group._replace(inner=(0,))
        fit = fit.with_group(group, chosen.variance * fit.unit, cost)
        total += chosen.gain - cost
    return Proposal(total, fit)


def propose_degrees(fit: Fit, room: int) -> Proposal | None:
    """More polynomials for the columns whose residuals are not flat."""
    sample, index = fit.sample, fit.sample.table.index
    columns = [
        j for j in fit.strongest if sample.columns[j].labels is None and not index.is_gaps(j)
    ]
    sets = [
        ((j,), 2 * fit.settings.max_degree) for j in columns[: 4 * fit.settings.interacting_columns]
    ]
    proposal = _with_best(fit, Screen(fit, room), sets)
    return proposal if proposal.gain else None


def _permitted(fit: Fit, sets: Iterable[ColumnSet]) -> list[ColumnSet]:
    """Those that the constraints allow. A step says nothing new beside its column or its like."""
    sample, index = fit.sample, fit.sample.table.index
    made_of = [(j,) if index.is_cycle(j) else index.sources(j) for j in range(len(sample.columns))]
    distinct = (s for s in sorted(sets) if len({made_of[j] for j in s}) == len(s))
    return list(filter(sample.permits, distinct))


def _interacting(fit: Fit) -> list[int]:
    """The strongest columns. Of those that rank the rows alike, one stands for all."""
    sample, firsts = fit.sample, dict[Hashable, int]()
    for j in fit.strongest:
        # Under constraints a twin may join columns that the other may not.
        firsts.setdefault(sample.ranked(j).identity if sample.constraints.are_absent else j, j)
        if len(firsts) == fit.settings.interacting_columns:
            break
    return list(firsts.values())


def _new_sets(fit: Fit) -> list[ColumnSet]:
    """All pairs of the strongest columns, and the largest tensors with one more column."""
    settings = fit.settings
    columns = _interacting(fit)
    sets: set[ColumnSet] = set(combinations(sorted(columns), 2))
    for size in range(1, len(settings.screening_degrees) + 1):
        groups = [group for group in fit.groups if len(group.columns) == size]
        groups.sort(key=lambda group: -rounded(np.square(fit.groups[group].weights).sum()))
        bases = list(dict.fromkeys(group.columns for group in groups))[: settings.beam_width]
        for place, base in enumerate(bases if size > 1 else []):
            others = set(columns[: settings.beam_width + size if place else None]) - set(base)
            sets |= {tuple(sorted((*base, j))) for j in others}
    return _permitted(fit, sets - fit.outermost.keys())


def _tensors(fit: Fit) -> list[Group]:
    """The outermost group of each set of interacting columns, with the best determined first."""
    groups = [group for group in fit.outermost.values() if group.interacts]
    return sorted(groups, key=lambda g: -rounded(fit.groups[g].effective ** 2 / _n_terms(g)))


def propose_tensors(fit: Fit, room: int) -> Proposal | None:
    """New tensors, and higher degrees for those of the model, as far as screening sees a gain."""
    degrees = fit.settings.screening_degrees
    sets = [(columns, degrees[len(columns) - 2]) for columns in _new_sets(fit)]
    # Three columns may interact although no two of them do, so the strongest joins every pair.
    first, *others = _interacting(fit) or [0]
    triples = {tuple(sorted((first, *pair))) for pair in combinations(others, 2)}
    triples -= {columns for columns, _ in sets} | fit.outermost.keys()
    sets += [(columns, degrees[-1]) for columns in _permitted(fit, triples)]
    for group in _tensors(fit)[: 3 * fit.settings.beam_width]:
        reach = degrees[len(group.columns) - 2]
        while (
            reach < 1.5 * max(group.box)
            and (2 * reach) ** len(group.columns) <= fit.settings.max_features
        ):
            reach *= 2
        sets.append((group.columns, reach))
    proposal = _with_best(fit, Screen(fit, room), sets)
    return proposal if proposal.gain else None


def propose_doubling(fit: Fit, room: int) -> Proposal | None:
    """Up to twice the degrees for the tensors whose outermost terms the data still determine.

    Screening misses these where columns are far from independent, as on a map.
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
    """The plain product of every pair of strong columns, where each alone is too weak to find."""
    sample, strengths = fit.sample, fit.strengths.tolist()
    pairs = _permitted(fit, set(combinations(sorted(_interacting(fit)), 2)) - fit.outermost.keys())
    pairs.sort(key=lambda pair: -rounded(math.prod(strengths[j] for j in pair)))
    groups = [Group(pair, sample.box(pair, 1), (0, 0)) for pair in pairs]
    groups = groups[: np.searchsorted(np.cumsum(list(map(_n_terms, groups))), room, side="right")]
    if not groups or fit.unexplained > fit.settings.products_below:
        return None
    gain, variance = Screen(fit, room).together([group.columns for group in groups])
    gain -= price(fit.settings, len(TRIAL_VARIANCES))
    for group in groups if gain > 0 else ():
        fit = fit.with_group(group, variance * fit.unit)
    return Proposal(gain, fit) if gain > 0 else None
