"""What all proposers share: their result, the price of choosing, and a greedy order."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from orthofeat._search.settings import SearchSettings
from orthofeat._search.state import Fit

# Prior variances that candidates are screened at, as multiples of `Fit.unit`.
TRIAL_VARIANCES = 10.0 ** np.arange(-8, 1.25, 0.5)
_LARGEST_BATCH = 64


class Proposal(NamedTuple):
    gain: float  # in nats, after the price of choosing
    fit: Fit  # with the new terms at zero
    priority: float = 1.0  # how much the gain counts against those of other proposals


# From a state and the number of features that may be added to it.
Proposer: TypeAlias = Callable[[Fit, int], Proposal | None]


class Candidate(Protocol):
    @property
    def gain(self) -> float: ...


C = TypeVar("C", bound=Candidate)


def price(settings: SearchSettings, n_candidates: int, rank: int = 1) -> float:
    """The nats that the `rank`-th best of many candidates must promise.

    By chance it shows about log(n_candidates / rank), as in Benjamini and Hochberg's rule.
    """
    return settings.base_price + float(np.log(max(n_candidates / rank, 1)))


def rounded(gain: float) -> float:
    """A gain to three digits, so that twins keep their order whatever the rounding errors."""
    return float(f"{gain:.3g}")


def best_first(
    settings: SearchSettings,
    candidates: Sequence[C],
    n_screened: int,
    screen: Callable[[Sequence[C]], Sequence[C]],
    most_screenings: int,
) -> Iterator[tuple[C, float]]:
    """The candidates that are worth the price of the `n_screened`, each with that price.

    The caller takes each one's effect out of the residuals. The leaders are then screened again,
    until the best gain is a fresh one. So twins are not all taken.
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
