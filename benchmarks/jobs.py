"""What a benchmark is made of. Targets are reported, never asserted, as timing is noisy."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from baselines import floor

FIRST_RELEASE = "first release"

# Makes the data, fits what must be fitted, and returns the function to time.
Prepare = Callable[[], Callable[[], object]]


class Rival(NamedTuple):
    """Ours must be `faster` times as fast as it, or take at most `within` times as long."""

    name: str
    # A list gives parts whose medians add up. None is the job's own, in the first release.
    prepare: Prepare | list[Prepare] | None
    faster: float | None = None
    within: float | None = None


class Job(NamedTuple):
    title: str
    prepare: Prepare
    rivals: Sequence[Rival] = ()
    most_mb: float | None = None  # beyond the input and the output
    is_new: bool = False  # whether the first release lacks it


def floor_of(size, dtype="float64", within=None):
    return Rival("floor", lambda: partial(floor, size, dtype), within=within)


def first_release(faster):
    return Rival(FIRST_RELEASE, None, faster)
