"""Time zones as tables of offsets, which need no zone database once they are made."""

import datetime as dt
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple, TypeAlias
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from orthofeat._core.arrays import Array

# A time zone or its name. A name is looked up in the zone database only if its offsets are needed,
# and a fitted model already holds the offsets that it needs.
ZoneOrName: TypeAlias = dt.tzinfo | str

# The range of a table of offsets, in seconds since 1970. It runs from 1840, before any zone's first
# change, to 2262, where dates in nanoseconds end.
_FIRST_SECOND, _LAST_SECOND = -4_102_444_800, 9_214_646_400
# The seconds between probes of a zone's offset. No zone has kept an offset for less than this.
# A longer step would be quicker, but could miss a change.
_PROBE_STEP = 6 * 86_400
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)


class Zone(NamedTuple):
    """A time zone's UTC offset, as a step function of time."""

    changes: Array  # the instants at which the offset changes, in seconds since 1970
    offsets: Array  # the seconds ahead of UTC before each change, and after the last

    @staticmethod
    def of(zone: ZoneOrName) -> "Zone":
        """Return the table of offsets for `zone`, from a cache if `zone` is hashable."""
        with suppress(TypeError):  # dateutil's zones have no hash
            return _tabulate_cached(zone)
        return _tabulate(zone)


def _look_up_zone(name: str) -> dt.tzinfo:
    try:
        return ZoneInfo(name)
    except ZoneInfoNotFoundError:
        raise ValueError(
            f"The time zone {name!r} is not in this machine's database. Install or upgrade tzdata."
        ) from None


def _tabulate(given: ZoneOrName) -> Zone:
    """Build a zone's table by probing its offset at even steps, and bisecting for each change."""
    zone = _look_up_zone(given) if isinstance(given, str) else given

    def offset(seconds: int) -> float:
        found = (_EPOCH + dt.timedelta(seconds=seconds)).astimezone(zone).utcoffset()
        return found.total_seconds() if found else 0.0

    changes, offsets = [], [offset(_FIRST_SECOND)]
    is_fixed = zone.utcoffset(None) is not None
    for before, after in pairwise(
        range(_FIRST_SECOND, _FIRST_SECOND if is_fixed else _LAST_SECOND, _PROBE_STEP)
    ):
        if (new := offset(after)) != offsets[-1]:
            while after - before > 1:
                middle = (before + after) // 2
                before, after = (before, middle) if offset(middle) == new else (middle, after)
            changes.append(after)
            offsets.append(new)
    return Zone(np.array(changes, np.float64), np.array(offsets))


_tabulate_cached = lru_cache(32)(_tabulate)


def offsets_in(zone: Zone, seconds: Array) -> Array:
    """Return the UTC offset of `zone` at each instant, given in seconds since 1970."""
    offsets: Array = zone.offsets[np.searchsorted(zone.changes, seconds, side="right")]
    return offsets


def named_zone(name: str | None) -> ZoneOrName | None:
    """Return the zone for an Arrow or polars name such as "Europe/Oslo" or "+01:00".

    A name that needs the zone database is returned as it is, to be looked up later.
    """
    if not name:
        return None
    if name[0] in "+-":
        return dt.datetime.strptime(name, "%z").tzinfo
    return dt.UTC if name == "UTC" else name
