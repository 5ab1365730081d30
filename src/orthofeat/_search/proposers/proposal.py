"""What all proposers share: their result, the multiple-testing price, and a greedy selection."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from orthofeat._search.settings import DIGITS, SearchSettings
from orthofeat._search.state import State

# At most this many candidates are screened again at once. Larger batches take fewer calls, but
# screen more candidates needlessly.
_LARGEST_BATCH = 64


class Proposal(NamedTuple):
    """A larger state that a proposer suggests, with its predicted gain."""

    gain: float  # the predicted gain in nats, net of the multiple-testing price
    state: State  # the proposed state, with the new coefficients at zero
    priority: float = 1.0  # a factor on the gain when proposals are compared


# A proposer takes a state and the number of features that may be added to it.
Proposer: TypeAlias = Callable[[State, int], Proposal | None]


class Candidate(Protocol):
    """Any result of screening that has a gain in nats."""

    @property
    def gain(self) -> float: ...


C = TypeVar("C", bound=Candidate)


def price(settings: SearchSettings, n_candidates: int, rank: int = 1) -> float:
    """Return the multiple-testing penalty: the nats that the `rank`-th best candidate must gain.

    By chance alone, that candidate gains about log(n_candidates / rank), as in Benjamini and
    Hochberg's rule.
    """
    return settings.base_price + float(np.log(max(n_candidates / rank, 1)))


def rounded(gain: float) -> float:
    """Round a gain to a few digits, so that rounding errors do not reorder equal candidates."""
    return float(f"{gain:.{DIGITS}g}")


def best_first(
    settings: SearchSettings,
    candidates: Sequence[C],
    n_screened: int,
    screen: Callable[[Sequence[C]], Sequence[C]],
    most_screenings: int,
) -> Iterator[tuple[C, float]]:
    """Yield the candidates whose gains exceed their prices, best first, each with its price.

    The price is that of choosing among `n_screened` candidates. The caller subtracts each yielded
    candidate's effect from the residuals. The leading candidates are then passed to `screen` again
    until the best gain is up to date, so that near-duplicates are not all taken. The selection ends
    once about `most_screenings` candidates have been screened again.
    """
    known, rank, fresh = dict(enumerate(candidates)), 1, set(range(len(candidates)))
    queue = [(-rounded(candidate.gain), k) for k, candidate in known.items()]
    heapq.heapify(queue)
    batch = 1
    while queue and -queue[0][0] > (cost := price(settings, n_screened, rank)):
        if queue[0][1] in fresh:
            yield known[heapq.heappop(queue)[1]], cost
            rank, fresh, batch = rank + 1, set(), 2
        elif most_screenings > 0:
            leaders = [heapq.heappop(queue)[1] for _ in range(min(batch, len(queue)))]
            stale = [k for k in leaders if k not in fresh]
            known.update(zip(stale, screen([known[k] for k in stale]), strict=True))
            for k in leaders:
                heapq.heappush(queue, (-rounded(known[k].gain), k))
            fresh.update(stale)
            most_screenings, batch = most_screenings - len(stale), min(2 * batch, _LARGEST_BATCH)
        else:
            return
