"""What a benchmark is made of. Targets are reported and never asserted, as timing is noisy."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from baselines import floor, scaled

OURS, FLOOR = "orthofeat", "the floor"
RELEASE = "release "  # the start of an earlier release's name as a rival

# It makes the data, fits what must be fitted, and returns the function to time.
Prepare = Callable[[], Callable[[], object]]


class Rival(NamedTuple):
    """Ours must be `faster` times as fast as this rival, or take at most `within` times as long."""

    name: str
    prepare: Prepare | None = None
    faster: float | None = None
    within: float | None = None
    # An earlier release of orthofeat, which runs the job's own `prepare`.
    version: str | None = None


class Job(NamedTuple):
    title: str  # It names the job in full, since it is a row in the docs.
    prepare: Prepare
    rivals: Sequence[Rival] = ()
    most_mb: float | None = None  # the target for memory beyond the input and the output
    since: str = "0.1.0"  # the first release that can run it
    point: tuple[str, str, float] | None = None  # in a picture: its panel, its curve and its x
    over_release: Mapping[str, float] = {}  # the speed-up required over each release, if it runs


def floor_of(n_rows, n_columns, dtype="float64", within=None):
    """All cores filling a new array of this shape."""
    return Rival(FLOOR, lambda: partial(floor, scaled(n_rows) * n_columns, dtype), within=within)


def release(version, job):
    """An earlier release as a rival in `job`, as the option ``--release`` asks."""
    return Rival(RELEASE + version, faster=job.over_release.get(version), version=version)
