"""What all proposers share: their result, the price of choosing, and a greedy order."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from orthofeat._search.settings import Settings
from orthofeat._search.state import Fit

# Prior variances that candidates are screened at, as multiples of `Fit.unit`.
TRIAL_VARIANCES = 10.0 ** np.arange(-8, 1.25, 0.5)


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


def price(settings: Settings, n_candidates: int, rank: int = 1) -> float:
    """The nats that the `rank`-th best of many candidates must promise.

    By chance it shows about log(n_candidates / rank), as in Benjamini and Hochberg's rule.
    """
    return settings.base_price + float(np.log(max(n_candidates / rank, 1)))


def rounded(gain: float) -> float:
    """A gain to three digits, so that twins keep their order whatever the rounding errors."""
    return float(f"{gain:.3g}")


def best_first(
    settings: Settings,
    candidates: Sequence[C],
    n_screened: int,
    screen: Callable[[C], C],
    most_screenings: int,
) -> Iterator[tuple[C, float]]:
    """The candidates that are worth the price of the `n_screened`, each with that price.

    The caller takes each one's effect out of the residuals. The next is then screened again, and
    waits if it has fallen clearly behind another. So twins are not all taken.
    """
    queue = [(-rounded(candidate.gain), k) for k, candidate in enumerate(candidates)]
    heapq.heapify(queue)
    rank = 1
    for _ in range(most_screenings):
        cost = price(settings, n_screened, rank)
        if not queue or -queue[0][0] <= cost:
            return
        k = heapq.heappop(queue)[1]
        fresh = screen(candidates[k])
        if queue and fresh.gain < 0.8 * -queue[0][0]:
            heapq.heappush(queue, (-rounded(fresh.gain), k))
        elif fresh.gain > cost:
            rank += 1
            yield fresh, cost
