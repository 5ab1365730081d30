"""From a column as it was read to the numbers that the kernel sees, as `fit` decided."""

import itertools
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from orthofeat._core.arrays import Array, Coded, DType, Mapped, Vector
from orthofeat._data.cells import (
    INEXACT,
    Labels,
    RawColumn,
    as_labels,
    gaps_of,
    is_blank_text,
    is_number,
    length_of,
    shown_cell,
)
from orthofeat._data.labels import LabelIndex, sort_of
from orthofeat._data.table import UNSEEN
from orthofeat._data.times import ZONED_DATE, Times, is_blank, moment_of, parsing_advice
from orthofeat._data.zones import Zone

_GAP_WORDS = ("", "NA", "N/A", "n/a", "None", "null", "NULL", "nan", "NaN")
# As Dask leaves a column of booleans and gaps.
_FLAGS = {"False": False, "True": True}


T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class GraphInput(Protocol[T_co]):
    """One column of an exported graph's input, and the ways in which a `Reader` can have it read.

    `_onnx/reading.py` implements this. Each method adds nodes, and returns their result.
    """

    @property
    def is_text(self) -> bool: ...

    def numbers(self, ties_for: Callable[[DType], "Ties | None"]) -> T_co: ...

    def codes(self, index: LabelIndex, accepts_unknown: bool) -> T_co: ...

    def gaps_of_text(self) -> T_co: ...

    def seconds(self, measure: str, origin: float) -> T_co: ...

    def wall_clock(self, zone: Zone | None, offsets: tuple[float, float]) -> T_co: ...


class Reader(ABC):
    """Turns one column of a user's table into the numbers or codes that `fit` decided on."""

    # Whether the column's numbers need no conversion. Its dtype then affects that of the features.
    holds_numbers = False

    @abstractmethod
    def read(self, column: RawColumn, name: str, unknown: str) -> Vector:
        """Return the column's vector. `unknown` is `handle_unknown`, or "quiet" during `fit`."""

    @abstractmethod
    def export(self, source: GraphInput[T]) -> T:
        """Do in an exported graph what `read` does in Python."""

    def read_with_clock(self, column: RawColumn, name: str, unknown: str) -> tuple[Vector, Vector]:
        """Return the column's vector, and the vector that its cycles load."""
        values = self.read(column, name, unknown)
        return values, values

    def export_clock(self, source: GraphInput[T]) -> T:
        """Compute in an exported graph the vector that the column's cycles load."""
        return self.export(source)

    def ties_for(self, dtype: DType) -> "Ties | None":
        """Return the tied values that must be restored in numbers of this dtype, if any."""
        return None

    @property
    def label_codes(self) -> Mapping[Any, float] | None:
        """The code of each label that `fit` saw, or None if the column holds no labels."""
        return None


class Ties(NamedTuple):
    """Values at which a column's features jump, so that float32's rounding would show."""

    values: Array  # increasing, and distinct in float32
    is_single: bool  # whether `fit` saw float32

    def restore(self, x: Array) -> Array:
        """`x`, with the tie wherever the two are the same in float32."""
        with np.errstate(over="ignore", under="ignore"):
            single, ties = x.astype(np.float32), self.values.astype(np.float32)
        places = np.minimum(np.searchsorted(ties, single), len(ties) - 1)
        return np.where(ties[places] == single, self.values[places], x)


class NumberReader(Reader):
    holds_numbers = True

    def __init__(self, ties: Ties | None = None) -> None:
        self.ties = ties

    def read(self, column: RawColumn, name: str, unknown: str) -> Vector:
        if isinstance(column, Times):
            if not gaps_of(column).all():
                raise _times_error(name, column.measure)
            return column.seconds
        numbers = _as_numbers(column, name) if isinstance(column, Labels) else column
        if isinstance(numbers, np.ndarray) and (ties := self.ties_for(numbers.dtype)):
            return Mapped(numbers, ties.restore)
        return numbers

    def export(self, source: GraphInput[T]) -> T:
        return source.numbers(self.ties_for)

    def ties_for(self, dtype: DType) -> Ties | None:
        ties = self.ties
        return ties if ties and dtype.char == ("d" if ties.is_single else "f") else None


def _times_error(name: str, measure: str) -> ValueError:
    return ValueError(
        f"Column {name!r} must hold numbers, but has {measure}. Give it one kind of value, in fit "
        "and afterwards. The period of times is a word such as 'day', and not a number."
    )


def _as_numbers(column: Labels, name: str) -> Vector:
    values = column.values
    if not all(map(is_number, values)):
        used = zip(values, column.in_use(), strict=True)
        values = [_FLAGS.get(value, value) if is_used else np.nan for value, is_used in used]
    for value in values:
        if not isinstance(value, str | bytes) and (moment := moment_of(value)):
            raise _times_error(name, moment.measure)
        if not is_number(value):
            kind = "" if is_blank_text(value) else "text or objects such as "
            raise ValueError(
                f"Column {name!r} must hold numbers, but has {kind}{shown_cell(value)}, which "
                "could not convert to float. Convert it, or fit with it named in "
                "categorical_features."
            )
    try:
        numbers = Coded(column.codes, np.array([*values, np.nan], dtype=np.float64))
    except OverflowError:
        raise ValueError(
            f"Column {name!r} has a value too large for float64. Rescale it."
        ) from None
    # Long integers keep their codes, by which `fit` can tell if float64 merged any.
    return numbers if (abs(numbers.values) >= INEXACT).any() else np.asarray(numbers)


class BlankReader(Reader):
    """Of a column that had no values in `fit`: anything goes, and text is an unseen category."""

    holds_numbers = True

    def read(self, column: RawColumn, name: str, unknown: str) -> Vector:
        if isinstance(column, np.ndarray):
            return column
        if isinstance(column, Labels) and not all(map(is_number, column.values)):
            LabelReader({}).read(column, name, unknown)
        return np.where(gaps_of(column), np.nan, 0.0)

    def export(self, source: GraphInput[T]) -> T:
        return source.gaps_of_text() if source.is_text else source.numbers(self.ties_for)


class LabelReader(Reader):
    """`is_partial` says that `fit` saw more labels than it kept, so that none is unknown.

    `has_gaps` says whether it saw any, once that is known.
    """

    def __init__(
        self, codes: Mapping[Any, float], is_partial: bool = False, has_gaps: bool | None = None
    ) -> None:
        self.index, self.is_partial = LabelIndex(codes), is_partial
        # A CSV file cannot tell a gap from an empty text, and its readers take some words for gaps.
        self._empty_is_gap = bool(has_gaps) and not is_partial
        self._like_gaps = [w for w in _GAP_WORDS if w in codes] if has_gaps is False else []

    def read(self, column: RawColumn, name: str, unknown: str) -> Vector:
        labels, known = as_labels(column), self.index.codes
        find = known.get
        codes = np.array([*(find(value, UNSEEN) for value in labels.values), np.nan])
        if unknown == "quiet" and self.is_partial:
            return Coded(labels.codes, codes)
        if self._like_gaps and gaps_of(labels).any():
            warnings.warn(
                f"Column {name!r} has gaps, where fit saw none but the label "
                f"{self._like_gaps[0]!r}. If they are that label, read the file with "
                "keep_default_na=False.",
                stacklevel=2,
            )
        if float in set(map(type, labels.values)):  # a long integer may have been rounded
            codes[:-1] = UNSEEN
        if (codes == UNSEEN).any():
            unmatched = []
            for k in np.flatnonzero((codes[:-1] == UNSEEN) & labels.in_use()).tolist():
                meant = {known[label] for label in self.index.candidates(labels.values[k])}
                if len(meant) == 1:
                    codes[k] = meant.pop()
                elif self._empty_is_gap and labels.values[k] == "":
                    codes[k] = np.nan
                else:
                    unmatched.append(labels.values[k])
            if unmatched and unknown != "quiet":
                self._speak_of(unmatched, labels, name, "ignore" if self.is_partial else unknown)
        return Coded(labels.codes, codes)

    def export(self, source: GraphInput[T]) -> T:
        return source.codes(self.index, self.is_partial)

    @property
    def label_codes(self) -> Mapping[Any, float]:
        return self.index.codes

    def _speak_of(self, unmatched: list[Any], labels: Labels, name: str, unknown: str) -> None:
        value, doubt = self._doubt(unmatched, labels)
        cell = shown_cell(value)
        cell = f"the value {cell}" if cell == repr(value) else cell
        message = f"Column {name!r} has {cell}, which fit did not see{doubt}."
        if unknown == "error":
            raise ValueError(f"{message} Use handle_unknown='ignore' to give it zeros.")
        if doubt or unknown == "warn":
            warnings.warn(f"{message} Its features are zeros.", stacklevel=2)

    def _doubt(self, unmatched: list[Any], labels: Labels) -> tuple[Any, str]:
        """One of the values, and why it may be no new category."""
        index = self.index
        if not index.codes:
            return unmatched[0], ""
        for value in unmatched:
            if meant := index.candidates(value):
                return value, f", and which could mean any of {meant[:5]}; pass it in fit's dtype"
            if (label := index.lookalike(value)) is not None:
                return value, f", and differs from {label!r} only in case, spaces or Unicode form"
        sorts = set(map(sort_of, itertools.compress(labels.values, labels.in_use())))
        if sorts & index.sorts:
            return unmatched[0], ""
        theirs, ours = (" and ".join(sorted(each)) for each in (sorts, index.sorts))
        example = next(iter(index.codes))
        return unmatched[0], f": it holds {theirs}, but held {ours} such as {example!r}"


def as_times(column: RawColumn, name: str) -> Times | None:
    """None if it holds only gaps."""
    if gaps_of(column).all():
        return None
    if isinstance(column, Times):
        return column
    if not isinstance(column, Labels):
        raise ValueError(
            f"Column {name!r} must hold dates, times or durations, but has numbers, whose unit "
            "is unknown. Convert it, as with pandas.to_datetime and its unit."
        )
    used = zip(column.values, column.in_use(), strict=True)
    values = [None if is_blank(value) or not is_used else value for value, is_used in used]
    moments = list(map(moment_of, values))
    for value, moment in zip(values, moments, strict=True):
        if moment is None and value is not None:
            raise ValueError(
                f"Column {name!r} must hold dates, times or durations, but has "
                f"{shown_cell(value)}. {parsing_advice(name)}"
            )
    measures = {moment.measure for moment in moments if moment is not None}
    if len(measures) > 1:
        raise mixed_measures_error(name, measures)
    zones = [getattr(value, "tzinfo", None) for value in values if value is not None]
    zone = zones[0] if zones and zones.count(zones[0]) == len(zones) else None
    if not measures:
        return None
    return Times.of_moments(column.codes, moments, zone if ZONED_DATE in measures else None)


def mixed_measures_error(name: str, measures: set[str]) -> ValueError:
    return ValueError(f"Column {name!r} mixes {' and '.join(sorted(measures))}. Give it one kind.")


class TimeReader(Reader):
    """Gives seconds since `origin`. Cycles follow the clocks of `zone`, or else each date's own.

    In that case `offsets` are the least and the greatest that dates had in `fit`.
    """

    def __init__(
        self, measure: str, origin: float, zone: Zone | None, offsets: tuple[float, float]
    ) -> None:
        self.measure, self.origin, self.zone, self.offsets = measure, origin, zone, offsets

    def convert(self, column: RawColumn, name: str) -> Times:
        times = as_times(column, name)
        if times is None:
            return Times(self.measure, np.full(length_of(column), np.nan))
        if times.measure != self.measure:
            raise ValueError(
                f"Column {name!r} holds {times.measure}, but fit saw {self.measure}. Convert it; "
                "pandas adds or removes a time zone with tz_localize."
            )
        return times

    def read(self, column: RawColumn, name: str, unknown: str) -> Vector:
        return self.convert(column, name).since(self.origin)

    def read_with_clock(self, column: RawColumn, name: str, unknown: str) -> tuple[Vector, Vector]:
        times = self.convert(column, name)
        return self.read(times, name, unknown), self.wall_clock(times, name)

    def export(self, source: GraphInput[T]) -> T:
        return source.seconds(self.measure, self.origin)

    def export_clock(self, source: GraphInput[T]) -> T:
        return source.wall_clock(self.zone, self.offsets)

    def wall_clock(self, times: Times, name: str) -> Array:
        if self.zone is None and times.zone is not None and not Zone.of(times.zone).offsets.any():
            raise ValueError(
                f"Column {name!r} is in UTC, but its cycles were fitted in local time, from UTC "
                "offsets with no zone. Convert it to the local zone, or fit on dates that name one."
            )
        local = times.wall_clock(self.zone)
        if self.zone is None and self.measure == ZONED_DATE:
            (low, high), offsets = self.offsets, np.round(local - times.since(0.0))
            # Summer time may add an hour that fit did not see.
            is_new = np.abs(offsets - np.clip(offsets, low, high)) > np.where(offsets, 3600, 0)
            if is_new.any():
                warnings.warn(
                    f"Column {name!r} has the UTC offset {offsets[is_new][0] / 3600:+g}, but its "
                    f"cycles were fitted in local time, at offsets of {low / 3600:+g} to "
                    f"{high / 3600:+g}. If that is not local time, convert it to the local zone.",
                    stacklevel=2,
                )
        return local
