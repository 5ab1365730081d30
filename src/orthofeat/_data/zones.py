"""Time zones as tables of offsets, which need no zone database once they are made."""

import datetime as dt
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple, TypeAlias
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from orthofeat._core.arrays import Array

# A name is looked up only if its offsets are needed, which a fitted model already holds.
ZoneOrName: TypeAlias = dt.tzinfo | str

# From 1840, before any zone's first change, to 2262, where dates in nanoseconds end.
_FIRST, _LAST = -4_102_444_800, 9_214_646_400
# No offset has been kept for less than this.
_STEP = 6 * 86_400
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)


class Zone(NamedTuple):
    changes: Array  # when the offset changes, in seconds since 1970
    offsets: Array  # in seconds ahead of UTC: before each change, and after the last

    @staticmethod
    def of(zone: ZoneOrName) -> "Zone":
        with suppress(TypeError):  # dateutil's zones have no hash
            return _remembered(zone)
        return _tabulate(zone)


def _looked_up(name: str) -> dt.tzinfo:
    try:
        return ZoneInfo(name)
    except ZoneInfoNotFoundError:
        raise ValueError(
            f"The time zone {name!r} is not in this machine's database. Install or upgrade tzdata."
        ) from None


def _tabulate(given: ZoneOrName) -> Zone:
    zone = _looked_up(given) if isinstance(given, str) else given

    def offset(seconds: int) -> float:
        found = (_EPOCH + dt.timedelta(seconds=seconds)).astimezone(zone).utcoffset()
        return found.total_seconds() if found else 0.0

    changes, offsets = [], [offset(_FIRST)]
    is_fixed = zone.utcoffset(None) is not None
    for before, after in pairwise(range(_FIRST, _FIRST if is_fixed else _LAST, _STEP)):
        if (new := offset(after)) != offsets[-1]:
            while after - before > 1:
                middle = (before + after) // 2
                before, after = (before, middle) if offset(middle) == new else (middle, after)
            changes.append(after)
            offsets.append(new)
    return Zone(np.array(changes, np.float64), np.array(offsets))


_remembered = lru_cache(32)(_tabulate)


def offsets_in(zone: Zone, seconds: Array) -> Array:
    offsets: Array = zone.offsets[np.searchsorted(zone.changes, seconds, side="right")]
    return offsets


def named_zone(name: str | None) -> ZoneOrName | None:
    """As Arrow and polars name it: "Europe/Oslo" or "+01:00"."""
    if not name:
        return None
    if name[0] in "+-":
        return dt.datetime.strptime(name, "%z").tzinfo
    return dt.UTC if name == "UTC" else name
