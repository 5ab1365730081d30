"""Conversion of dates, times of day and durations to seconds.

`Times` holds a whole column, and `Moment` a single value from a Python object or from text.
"""

import datetime as dt
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._data.zones import Zone, ZoneOrName, offsets_in

# The values of `measure`, which says what kind of time the seconds stand for. They are pickled.
DATE, ZONED_DATE, TIME, DURATION = "dates", "dates with a time zone", "times of day", "durations"
DAY = 86_400
_EPOCH = dt.datetime(1970, 1, 1)
# NumPy's units of time: ticks per second for the short ones, and seconds per tick for the others.
_PER_SECOND = {unit: 1000**k for k, unit in enumerate(["ms", "us", "ns", "ps", "fs", "as"], 1)}
_SECONDS_IN = {"W": 7 * DAY, "D": DAY, "h": 3600, "m": 60, "s": 1}

# Captures the seventh to ninth decimals of the seconds, which Python's parser drops.
_NANOSECONDS = re.compile(r":\d\d[.,]\d{6}(\d{1,3})")
# Text that `fromisoformat` accepts but misreads. It takes a range such as "09:00-17:00" for a time
# with a UTC offset, and the offset after a bare date for a time of day.
_MISLEADING = re.compile(r"\d\d:\d\d-\d\d:\d\d|[\d:]{8}-[\d:]{8}|\d{4}-\d\d-\d\d[^Tt _].*")
_SECONDS = r"(?P<seconds>\d+)(?:[.,](?P<digits>\d+))?"
_ISO_DURATION = re.compile(
    r"(?P<minus>-)?P(?=.)(?:(?P<weeks>\d+)W)?(?:(?P<days>\d+)D)?"
    rf"(?:T(?=.)(?:(?P<hours>\d+)H)?(?:(?P<minutes>\d+)M)?(?:{_SECONDS}S)?)?"
)
# A duration as pandas writes it to CSV, such as "1 days 02:30:00".
_PANDAS_DURATION = re.compile(
    rf"(?P<days>-?\d+) days(?: \+?(?P<hours>\d\d):(?P<minutes>\d\d):{_SECONDS})?"
)
_DURATION_UNITS = {"weeks": 7 * DAY, "days": DAY, "hours": 3600, "minutes": 60, "seconds": 1}


class Moment(NamedTuple):
    """A single date, time of day or duration, with seconds counted as in `Times`."""

    measure: str
    seconds: int
    nanoseconds: int
    offset: float = 0.0  # the UTC offset of a zoned date, in seconds


class Times(NamedTuple):
    """A column of dates, times of day or durations, in seconds.

    Dates count from the start of 1970, in UTC if they have a time zone, and times of day count from
    midnight. Whole seconds are held apart from their fractions, so that the result does not depend
    on the unit of the original dtype.
    """

    measure: str
    seconds: Array  # whole seconds, or NaN at gaps
    fraction: Array | float = 0.0  # the fraction of a second to add to `seconds`
    # Zoned dates have either one `zone`, or else `offsets`: each row's seconds ahead of UTC.
    zone: ZoneOrName | None = None
    offsets: Array | None = None

    @classmethod
    def of_array(cls, array: Array, zone: ZoneOrName | None = None) -> "Times":
        """Convert a datetime64 or timedelta64 array. With a `zone`, its dates must be in UTC."""
        kind, unit, fraction = array.dtype.kind, np.datetime_data(array.dtype)[0], np.zeros(1)
        # NumPy's own conversion to seconds wraps round near the ends of the range.
        if unit in _PER_SECOND:
            whole, rest = np.divmod(
                array.astype(f"{kind}8[{unit}]").view(np.int64), _PER_SECOND[unit]
            )
            fraction = np.where(np.isnat(array), 0, rest / _PER_SECOND[unit])
        else:
            unit = unit if unit in _SECONDS_IN else "D" if kind == "M" else "s"
            whole = array.astype(f"{kind}8[{unit}]").view(np.int64) * float(_SECONDS_IN[unit])
        seconds = np.where(np.isnat(array), np.nan, whole)
        measure = DURATION if kind == "m" else DATE if zone is None else ZONED_DATE
        return cls(measure, seconds, fraction if (fraction > 0).any() else 0.0, zone)

    @classmethod
    def of_moments(
        cls, codes: Array, moments: Sequence[Moment | None], zone: dt.tzinfo | None
    ) -> "Times":
        """Return the column whose row i is ``moments[codes[i]]``.

        All moments must have the same measure. A moment of None and the code -1 are gaps.
        """
        rows = [(np.nan, 0, 0) if m is None else m[1:] for m in (*moments, None)]
        seconds, nanoseconds, offsets = np.array(rows, np.float64).T
        measure = next(moment.measure for moment in moments if moment is not None)
        as_written = offsets.take(codes) if measure == ZONED_DATE and zone is None else None
        return cls(measure, seconds.take(codes), (nanoseconds / 1e9).take(codes), zone, as_written)

    def since(self, origin: float) -> Array:
        """Return the seconds since `origin`, with their fractions."""
        return self.seconds - origin + self.fraction

    def wall_clock(self, zone: Zone | None) -> Array:
        """Return ``since(0)`` in the local time of `zone`, or if that is None, of the column."""
        if zone is None and self.zone is not None:
            zone = Zone.of(self.zone)
        offsets = self.offsets if zone is None else offsets_in(zone, self.seconds)
        return self.seconds + (0 if offsets is None else offsets) + self.fraction

    def objects(self, rows: Array) -> list[Any]:
        """Return these rows, none of them a gap, as `datetime` objects rounded to microseconds."""
        fractions = np.broadcast_to(self.fraction, self.seconds.shape)[rows].tolist()
        pairs = zip(self.seconds[rows].tolist(), fractions, strict=True)
        spans = [dt.timedelta(seconds=s, microseconds=round(f * 1e6)) for s, f in pairs]
        if self.measure == DURATION:
            return spans
        if self.measure == TIME:
            return [(_EPOCH + span).time() for span in spans]
        start = _EPOCH if self.measure == DATE else _EPOCH.replace(tzinfo=dt.UTC)
        return [start + span for span in spans]


def moment_of(value: Any) -> Moment | None:
    """Return the `Moment` for a time object or its ISO 8601 text, or None for any other value."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        return _parse(value.strip())
    if "pandas" in sys.modules:
        pandas = sys.modules["pandas"]
        if isinstance(value, pandas.Period):
            value = value.start_time
        if isinstance(value, pandas.Timestamp | pandas.Timedelta):
            moment = _of_numpy(value.to_numpy())
            offset = value.utcoffset() if isinstance(value, pandas.Timestamp) else None
            if offset is None:
                return moment
            return moment._replace(measure=ZONED_DATE, offset=offset.total_seconds())
    return (
        _of_numpy(value) if isinstance(value, np.datetime64 | np.timedelta64) else _of_python(value)
    )


def _of_numpy(value: Any) -> Moment:
    times = Times.of_array(np.array([value]))
    return Moment(times.measure, int(times.seconds[0]), round(float(np.sum(times.fraction)) * 1e9))


def _of_python(value: Any, nanoseconds: int = 0) -> Moment | None:
    """Convert an object of the `datetime` module, plus `nanoseconds`; return None for others."""
    offset = None
    if isinstance(value, dt.datetime):
        offset = value.utcoffset()
        measure = DATE if offset is None else ZONED_DATE
        span = value.replace(tzinfo=None) - _EPOCH - (offset or dt.timedelta())
    elif isinstance(value, dt.date):
        measure, span = DATE, value - _EPOCH.date()
    elif isinstance(value, dt.time):
        measure, span = TIME, dt.datetime.combine(_EPOCH, value, None) - _EPOCH
    elif isinstance(value, dt.timedelta):
        measure, span = DURATION, value
    else:
        return None
    seconds, rest = span.days * DAY + span.seconds, 1000 * span.microseconds + nanoseconds
    return Moment(measure, seconds, rest, offset.total_seconds() if offset else 0.0)


def _parse(text: str) -> Moment | None:
    """Parse a time in ISO 8601, or a duration as pandas writes it; return None for other text."""
    if match := _ISO_DURATION.fullmatch(text) or _PANDAS_DURATION.fullmatch(text):
        return _duration(match.groupdict())
    if _MISLEADING.fullmatch(text):
        return None
    # Python reads neither a month alone nor more than six decimals.
    if len(text) == 7 and text[4] == "-":
        text += "-01"
    extra_digits = _NANOSECONDS.search(text)
    parse = dt.time.fromisoformat if text[2:3] == ":" else dt.datetime.fromisoformat
    with suppress(ValueError):
        return _of_python(parse(text), int(extra_digits[1].ljust(3, "0")) if extra_digits else 0)
    return None


def _duration(fields: dict[str, str | None]) -> Moment:
    """Return the duration for the named groups of `_ISO_DURATION` or `_PANDAS_DURATION`."""
    seconds = sum(int(fields.get(key) or 0) * size for key, size in _DURATION_UNITS.items())
    total = seconds * 10**9 + int((fields["digits"] or "").ljust(9, "0")[:9])
    return Moment(DURATION, *divmod(-total if fields.get("minus") else total, 10**9))


def is_blank(value: Any) -> bool:
    """Return whether `value` is text that stands for a gap in a time column."""
    return isinstance(value, str) and value.strip() in ("", "NaT")


def parsing_advice(name: str) -> str:
    """Return the remedy for an error message about dates that are not in ISO 8601."""
    return (
        "Only ISO 8601, such as '2024-01-31 14:30', is read as it is. Parse other spellings with "
        f"their format, as in pandas.to_datetime(X[{name!r}], format='%d/%m/%Y')."
    )
