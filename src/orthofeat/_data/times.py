"""Dates, times of day and durations, as seconds."""

import datetime as dt
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._data.zones import Zone, ZoneOrName, offsets_in

# What seconds can measure. These words are pickled.
DATE, ZONED_DATE, TIME, DURATION = "dates", "dates with a time zone", "times of day", "durations"
DAY = 86_400
_EPOCH = dt.datetime(1970, 1, 1)
# NumPy's units of time.
_PER_SECOND = {unit: 1000**k for k, unit in enumerate(["ms", "us", "ns", "ps", "fs", "as"], 1)}
_SECONDS_IN = {"W": 7 * DAY, "D": DAY, "h": 3600, "m": 60, "s": 1}

_NANOSECONDS = re.compile(r":\d\d[.,]\d{6}(\d{1,3})")
# Python would read a range of hours as a time with an offset, and a date's offset as its time.
_MISLEADING = re.compile(r"\d\d:\d\d-\d\d:\d\d|[\d:]{8}-[\d:]{8}|\d{4}-\d\d-\d\d[^Tt _].*")
_SECONDS = r"(?P<seconds>\d+)(?:[.,](?P<digits>\d+))?"
_ISO_DURATION = re.compile(
    r"(?P<minus>-)?P(?=.)(?:(?P<weeks>\d+)W)?(?:(?P<days>\d+)D)?"
    rf"(?:T(?=.)(?:(?P<hours>\d+)H)?(?:(?P<minutes>\d+)M)?(?:{_SECONDS}S)?)?"
)
# As pandas writes one to CSV.
_PANDAS_DURATION = re.compile(
    rf"(?P<days>-?\d+) days(?: \+?(?P<hours>\d\d):(?P<minutes>\d\d):{_SECONDS})?"
)
_DURATION_UNITS = {"weeks": 7 * DAY, "days": DAY, "hours": 3600, "minutes": 60, "seconds": 1}


class Moment(NamedTuple):
    """One value of a `Times`."""

    measure: str
    seconds: int
    nanoseconds: int
    offset: float = 0.0


class Times(NamedTuple):
    """Seconds since 1970 or since midnight, or elapsed. With a time zone, 1970 is UTC's.

    Whole seconds are held apart from the rest, so the unit that they came in leaves no trace.
    """

    measure: str
    seconds: Array  # whole, and NaN at gaps
    fraction: Array | float = 0.0
    # Of zoned dates: the zone, or if they name none, how far each one's clock is ahead of UTC.
    zone: ZoneOrName | None = None
    offsets: Array | None = None

    @classmethod
    def of_array(cls, array: Array, zone: ZoneOrName | None = None) -> "Times":
        """From datetime64, which is UTC's if there is a zone, or from timedelta64."""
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
        """``moments[code]``, all of one measure. None and the code -1 are gaps."""
        rows = [(np.nan, 0, 0) if m is None else m[1:] for m in (*moments, None)]
        seconds, nanoseconds, offsets = np.array(rows, np.float64).T
        measure = next(moment.measure for moment in moments if moment is not None)
        as_written = offsets.take(codes) if measure == ZONED_DATE and zone is None else None
        return cls(measure, seconds.take(codes), (nanoseconds / 1e9).take(codes), zone, as_written)

    def since(self, origin: float) -> Array:
        return self.seconds - origin + self.fraction

    def wall_clock(self, zone: Zone | None) -> Array:
        """As `since(0)`, on the clocks of `zone`, or else on its own."""
        if zone is None and self.zone is not None:
            zone = Zone.of(self.zone)
        offsets = self.offsets if zone is None else offsets_in(zone, self.seconds)
        return self.seconds + (0 if offsets is None else offsets) + self.fraction

    def objects(self, rows: Array) -> list[Any]:
        """Some values that are no gaps, as Python's own, to the microsecond."""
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
    """Of a date, time or duration, or of its text in ISO 8601. None for anything else."""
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
    if match := _ISO_DURATION.fullmatch(text) or _PANDAS_DURATION.fullmatch(text):
        return _duration(match.groupdict())
    if _MISLEADING.fullmatch(text):
        return None
    # Python reads neither a month alone nor more than six decimals.
    if len(text) == 7 and text[4] == "-":
        text += "-01"
    beyond = _NANOSECONDS.search(text)
    parse = dt.time.fromisoformat if text[2:3] == ":" else dt.datetime.fromisoformat
    with suppress(ValueError):
        return _of_python(parse(text), int(beyond[1].ljust(3, "0")) if beyond else 0)
    return None


def _duration(fields: dict[str, str | None]) -> Moment:
    seconds = sum(int(fields.get(key) or 0) * size for key, size in _DURATION_UNITS.items())
    total = seconds * 10**9 + int((fields["digits"] or "").ljust(9, "0")[:9])
    return Moment(DURATION, *divmod(-total if fields.get("minus") else total, 10**9))


def is_blank(value: Any) -> bool:
    """Whether text stands for a gap among times."""
    return isinstance(value, str) and value.strip() in ("", "NaT")


def parsing_advice(name: str) -> str:
    return (
        "Only ISO 8601, such as '2024-01-31 14:30', is read as it is. Parse other spellings with "
        f"their format, as in pandas.to_datetime(X[{name!r}], format='%d/%m/%Y')."
    )
