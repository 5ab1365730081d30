"""The proposers of higher degrees for single columns, and of tensors of two to four columns."""

import math
from collections.abc import Hashable, Iterable, Sequence
from itertools import combinations

import numpy as np

from orthofeat._search.proposers.proposal import (
    Proposal,
    best_first,
    price,
    rounded,
)
from orthofeat._search.proposers.screening import ColumnSet, Screen
from orthofeat._search.sample import Bundle
from orthofeat._search.settings import TRIAL_VARIANCES
from orthofeat._search.state import State


def _n_terms(bundle: Bundle) -> int:
    return math.prod(bundle.box) - math.prod(bundle.inner)


def _propose_best(state: State, screen: Screen, sets: Sequence[tuple[ColumnSet, int]]) -> Proposal:
    """Screen sets of columns, and propose the bundles whose gains exceed their prices.

    Each set comes with the largest number of polynomials per column to screen.
    """
    total, candidates = 0.0, screen.all(sets)
    for chosen, cost in best_first(
        state.settings, candidates, len(sets), screen.rescreen, 2 * len(sets)
    ):
        screen.subtract(chosen)
        bundle = chosen.bundle
        if not bundle.interacts:
            bundle = bundle._replace(inner=(0,))
        state = state.with_bundle(bundle, chosen.variance * state.unit, cost)
        total += chosen.gain - cost
    return Proposal(total, state)


def propose_degrees(state: State, room: int) -> Proposal | None:
    """Propose more polynomials for the columns along which the residuals are not flat."""
    sample, index = state.sample, state.sample.table.index
    columns = [
        j
        for j in state.strongest
        if sample.columns[j].labels is None and not index.is_gap_indicator(j)
    ]
    sets = [
        ((j,), 2 * state.settings.max_degree) for j in columns[: state.settings.screened_columns]
    ]
    proposal = _propose_best(state, Screen(state, room), sets)
    return proposal if proposal.gain else None


def _permitted(state: State, sets: Iterable[ColumnSet]) -> list[ColumnSet]:
    """Return the sets of columns that the constraints allow, in sorted order.

    A set is also dropped if two of its columns are made of the same inputs, since a step adds
    nothing beside its own input or another step of that input.
    """
    sample, index = state.sample, state.sample.table.index
    made_of = [(j,) if index.is_cycle(j) else index.sources(j) for j in range(len(sample.columns))]
    distinct = (s for s in sorted(sets) if len({made_of[j] for j in s}) == len(s))
    return list(filter(sample.permits, distinct))


def _interacting(state: State) -> list[int]:
    """Return the strongest columns, keeping only one of any that rank the rows alike."""
    sample, firsts = state.sample, dict[Hashable, int]()
    for j in state.strongest:
        # Under constraints, columns that rank alike may have different partners, so all are kept.
        firsts.setdefault(sample.ranked(j).identity if sample.constraints.are_absent else j, j)
        if len(firsts) == state.settings.interacting_columns:
            break
    return list(firsts.values())


def _new_sets(state: State) -> list[ColumnSet]:
    """Return the sets of columns to try as new tensors.

    The sets are all pairs of the strongest columns, and the tensors with the largest coefficients
    extended by one more column.
    """
    settings = state.settings
    columns = _interacting(state)
    sets: set[ColumnSet] = set(combinations(sorted(columns), 2))
    for size in range(1, len(settings.screening_degrees) + 1):
        bundles = [bundle for bundle in state.bundles if len(bundle.columns) == size]
        bundles.sort(key=lambda bundle: -rounded(np.square(state.bundles[bundle].coef).sum()))
        bases = list(dict.fromkeys(bundle.columns for bundle in bundles))[: settings.beam_width]
        for place, base in enumerate(bases if size > 1 else []):
            others = set(columns[: settings.beam_width + size if place else None]) - set(base)
            sets |= {tuple(sorted((*base, j))) for j in others}
    return _permitted(state, sets - state.outermost.keys())


def _tensors(state: State) -> list[Bundle]:
    """Return the outermost bundle of each set of interacting columns, best determined first."""
    bundles = [bundle for bundle in state.outermost.values() if bundle.interacts]
    return sorted(bundles, key=lambda g: -rounded(state.bundles[g].effective ** 2 / _n_terms(g)))


def propose_tensors(state: State, room: int) -> Proposal | None:
    """Propose new tensors, and higher degrees for existing ones, where screening finds a gain."""
    degrees = state.settings.screening_degrees
    sets = [(columns, degrees[len(columns) - 2]) for columns in _new_sets(state)]
    # Three columns may interact although no two of them do, so the two strongest join every pair.
    strong = _interacting(state)
    triples = {
        tuple(sorted((j, *pair)))
        for k, j in enumerate(strong[:2])
        for pair in combinations(strong[k + 1 :], 2)
    }
    triples -= {columns for columns, _ in sets} | state.outermost.keys()
    sets += [(columns, degrees[-1]) for columns in _permitted(state, triples)]
    for bundle in _tensors(state)[: state.settings.regrown_tensors]:
        max_polynomials = degrees[len(bundle.columns) - 2]
        while (
            max_polynomials < state.settings.tensor_growth * max(bundle.box)
            and (2 * max_polynomials) ** len(bundle.columns) <= state.settings.max_features
        ):
            max_polynomials *= 2
        sets.append((bundle.columns, max_polynomials))
    proposal = _propose_best(state, Screen(state, room), sets)
    return proposal if proposal.gain else None


def propose_doubling(state: State, room: int) -> Proposal | None:
    """Propose up to twice the degrees for tensors whose outermost terms are well determined.

    Screening misses these gains where columns are far from independent, as coordinates on a map
    are.
    """
    sample, grown, gain, tensors = state.sample, state, 0.0, _tensors(state)
    most = max((state.bundles[bundle].effective for bundle in tensors), default=0.0)
    for bundle in tensors:
        fitted = state.bundles[bundle]
        if fitted.effective < state.settings.saturation * max(_n_terms(bundle), 2 * most):
            continue
        present = np.array(sample.degrees(bundle))
        for highest in range(2 * present.max(), present.max(), -1):  # as high as the room allows
            degrees = present * highest // present.max()
            larger = Bundle(bundle.columns, sample.box(bundle.columns, degrees), bundle.box)
            if 0 < _n_terms(larger) <= room:
                grown, room = grown.with_bundle(larger, fitted.variance), room - _n_terms(larger)
                gain += fitted.effective / 2
                break
    return Proposal(gain, grown) if gain else None


def propose_products(state: State, room: int) -> Proposal | None:
    """Propose the degree-1 products of all pairs of strong columns, as one batch.

    The batch finds interactions that are each too weak to pass screening alone.
    """
    sample, strengths = state.sample, state.strengths.tolist()
    pairs = _permitted(
        state, set(combinations(sorted(_interacting(state)), 2)) - state.outermost.keys()
    )
    pairs.sort(key=lambda pair: -rounded(math.prod(strengths[j] for j in pair)))
    bundles = [Bundle(pair, sample.box(pair, 1), (0, 0)) for pair in pairs]
    bundles = bundles[
        : np.searchsorted(np.cumsum(list(map(_n_terms, bundles))), room, side="right")
    ]
    if not bundles:
        return None
    gain, variance = Screen(state, room).joint_gain([bundle.columns for bundle in bundles])
    gain -= price(state.settings, len(TRIAL_VARIANCES))
    for bundle in bundles if gain > 0 else ():
        state = state.with_bundle(bundle, variance * state.unit)
    return Proposal(gain, state) if gain > 0 else None
