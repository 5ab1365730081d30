"""Columns of dates, times of day and durations, which are fitted as numbers of seconds."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from orthofeat._columns.column import Column
from orthofeat._columns.numeric import NumberColumn, fit_numbers
from orthofeat._columns.specs import ColumnSpec, FitContext
from orthofeat._core.arrays import Array
from orthofeat._data.readers import TimeReader
from orthofeat._data.times import DATE, ZONED_DATE
from orthofeat._data.zones import Zone
from orthofeat._quantiles.queries import Inquiry
from orthofeat._quantiles.subsample import Subsample


@dataclass(frozen=True, eq=False)
class TimeColumn(NumberColumn, kind="time"):
    """A numeric column of seconds, with the fields needed to rebuild its `TimeReader`."""

    measure: str  # what the column holds: DATE, ZONED_DATE, TIME or DURATION of `_data.times`
    origin: float  # the time, in seconds, from which the column's values are counted
    # The two fields of the `Zone` whose local time the column's cycles follow. They are None unless
    # the column has both a zone and cycles.
    zone_changes: Array | None
    zone_offsets: Array | None
    own_offsets: tuple[float, float]  # the least and greatest UTC offset of dates that name no zone
    holds_times: ClassVar[bool] = True

    @property
    def is_date(self) -> bool:
        return self.measure in (DATE, ZONED_DATE)

    @property
    def value_offset(self) -> float:
        return self.origin

    @cached_property
    def reader(self) -> TimeReader:
        changes, offsets = self.zone_changes, self.zone_offsets
        zone = None if changes is None or offsets is None else Zone(changes, offsets)
        return TimeReader(self.measure, self.origin, zone, self.own_offsets)

    def shown(self, values: Array) -> Array:
        if not self.is_date:
            return values / 3600
        elapsed = np.round(values * 1e6).astype("timedelta64[us]")
        dates: Array = np.datetime64(int(self.origin), "s") + elapsed
        return dates

    @property
    def unit(self) -> str:
        return {DATE: "", ZONED_DATE: "UTC"}.get(self.measure, "hours")


def fit_times(
    reader: TimeReader, spec: ColumnSpec, context: FitContext, subsample: Subsample | None
) -> Inquiry[Column]:
    """Fit a `TimeColumn`, or an `EmptyColumn` if the column has only gaps."""
    column = yield from fit_numbers(spec, context, subsample)
    if not isinstance(column, NumberColumn):
        return column
    changes, offsets = reader.zone or (None, None)
    return TimeColumn(
        **column.__getstate__(),
        measure=reader.measure,
        origin=reader.origin,
        zone_changes=changes,
        zone_offsets=offsets,
        own_offsets=reader.offsets,
    )
