"""Readers, which convert a raw column to the numbers or codes that the kernel reads.

`fit` chooses a `Reader` for each input: for numbers, labels or times, or for a column that had only
gaps. Later tables go through the same reader, whatever their library and dtypes.
"""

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
    is_gap,
    is_number,
    length_of,
    shown_cell,
)
from orthofeat._data.labels import LabelIndex, sort_of
from orthofeat._data.table import UNSEEN
from orthofeat._data.times import ZONED_DATE, Times, is_blank, moment_of, parsing_advice
from orthofeat._data.zones import Zone

# Labels that CSV readers commonly turn into gaps.
_GAP_WORDS = ("", "NA", "N/A", "n/a", "None", "null", "NULL", "nan", "NaN")
# The text to which Dask converts a column of booleans that has gaps.
_BOOLEAN_WORDS = {"False": False, "True": True}
# The types of cell that `Reader.read_few` takes as they are: floats, other numbers, and labels.
_PLAIN_FLOATS = frozenset([float, type(None)])
_PLAIN_NUMBERS = frozenset(
    [float, int, bool, np.bool_, *(np.dtype(c).type for c in "dfbhilqBHILQ")]
)
_PLAIN_LABELS = frozenset([str, int, np.int64, type(None)])
# The policy for unseen labels when the first label has no output, so that they look like it.
WARN_AS_FIRST = "warn_as_first"


T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class GraphInput(Protocol[T_co]):
    """One column of an exported graph's input, and the ways in which a `Reader` can have it read.

    `_onnx/reading.py` implements this. Each method adds nodes, and returns their result.
    """

    @property
    def is_text(self) -> bool:
        """Whether the graph receives the column as strings."""

    def numbers(self, ties_for: Callable[[DType], "Ties | None"]) -> T_co:
        """Read the column as numbers, and restore the ties that `ties_for` gives for its dtype."""

    def codes(self, index: LabelIndex, accepts_unknown: bool) -> T_co:
        """Read labels as their codes. With `accepts_unknown`, a new label is never an error."""

    def gaps_of_text(self) -> T_co:
        """Read a text column only to tell which of its cells are gaps."""

    def seconds(self, measure: str, origin: float) -> T_co:
        """Read times as seconds since `origin`."""

    def wall_clock(self, zone: Zone | None, offsets: tuple[float, float]) -> T_co:
        """Read times as seconds in local time. The arguments are those of `TimeReader`."""


class Reader(ABC):
    """A conversion of one input to the numbers or codes that `fit` decided on."""

    # Whether the column's numbers need no conversion. Its dtype then affects that of the features.
    holds_numbers = False
    ties: "Ties | None" = None  # the tied values that are restored in numbers of another precision

    @abstractmethod
    def read(self, column: RawColumn, name: str, unknown: str) -> Vector:
        """Return the column's vector.

        `unknown` is a value of `handle_unknown`, `WARN_AS_FIRST`, or "quiet" during `fit`.
        """

    @abstractmethod
    def export(self, source: GraphInput[T]) -> T:
        """Do in an exported graph what `read` does in Python."""

    def read_few(self, cells: Array | list[Any]) -> Array | list[Any] | None:
        """Return the numbers of a column of `FewRows`, or None unless every cell is plain.

        A plain cell needs no conversion, error or warning. A gap may be returned as None.
        """
        if not self.holds_numbers:
            return None
        if isinstance(cells, np.ndarray) or (types := set(map(type, cells))) <= _PLAIN_FLOATS:
            return cells
        if types == {int}:
            return cells if min(cells) > -INEXACT and max(cells) < INEXACT else None
        numbers = [None if is_gap(cell) else cell for cell in cells]
        is_plain = all(
            cell is None or (type(cell) in _PLAIN_NUMBERS and -INEXACT < cell < INEXACT)
            for cell in numbers
        )
        return numbers if is_plain else None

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


class Ties(NamedTuple):
    """Tied values at which a column's features jump.

    A value that has been rounded to or from float32 could land on the wrong side of such a jump.
    """

    values: Array  # the tied values, which increase and are distinct in float32
    is_single: bool  # whether `fit` saw float32

    def restore(self, x: Array) -> Array:
        """Return `x`, with each value that equals a tie in float32 replaced by that tie."""
        with np.errstate(over="ignore", under="ignore"):
            single, ties = x.astype(np.float32), self.values.astype(np.float32)
        places = np.minimum(np.searchsorted(ties, single), len(ties) - 1)
        return np.where(ties[places] == single, self.values[places], x)


class NumberReader(Reader):
    """The reader for a numeric column. It restores `ties` if the precision differs from `fit`'s."""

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
    """Convert labels to numbers, and raise if any label that occurs is not a number or boolean."""
    values = column.values
    if not all(map(is_number, values)):
        used = zip(values, column.in_use(), strict=True)
        values = [
            _BOOLEAN_WORDS.get(value, value) if is_used else np.nan for value, is_used in used
        ]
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
    # Large integers stay coded, so that `fit` can tell whether float64 merged distinct ones.
    return numbers if (abs(numbers.values) >= INEXACT).any() else np.asarray(numbers)


class BlankReader(Reader):
    """The reader for a column that had only gaps in `fit`.

    It accepts a column of any type, and treats text as unseen categories.
    """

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
    """The reader for a categorical column, which gives each label its code and new ones `UNSEEN`.

    `is_partial` says that `fit` saw more labels than it kept, so a label without a code is not
    treated as unknown. `has_gaps` says whether `fit` saw gaps, and is None until that is known.
    """

    def __init__(
        self, codes: Mapping[Any, float], is_partial: bool = False, has_gaps: bool | None = None
    ) -> None:
        self.index, self.is_partial = LabelIndex(codes), is_partial
        # CSV cannot tell a gap from an empty string, and CSV readers take words like "NA" for gaps.
        self._empty_is_gap = bool(has_gaps) and not is_partial
        self._gap_like_labels = [w for w in _GAP_WORDS if w in codes] if has_gaps is False else []

    def read(self, column: RawColumn, name: str, unknown: str) -> Vector:
        labels, known = as_labels(column), self.index.codes
        find = known.get
        codes = np.array([*(find(value, UNSEEN) for value in labels.values), np.nan])
        if unknown == "quiet" and self.is_partial:
            return Coded(labels.codes, codes)
        if self._gap_like_labels and gaps_of(labels).any():
            warnings.warn(
                f"Column {name!r} has gaps, where fit saw none but the label "
                f"{self._gap_like_labels[0]!r}. If they are that label, read the file with "
                "keep_default_na=False.",
                stacklevel=2,
            )
        if float in set(map(type, labels.values)):  # a float may be a large integer, rounded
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
                self._report_unknown(
                    unmatched, labels, name, "ignore" if self.is_partial else unknown
                )
        return Coded(labels.codes, codes)

    def export(self, source: GraphInput[T]) -> T:
        return source.codes(self.index, self.is_partial)

    def read_few(self, cells: Array | list[Any]) -> list[Any] | None:
        labels = cells.tolist() if isinstance(cells, np.ndarray) else cells
        if not _PLAIN_LABELS.issuperset(map(type, labels)):
            labels = [None if is_gap(label) else label for label in labels]
            if not _PLAIN_LABELS.issuperset(map(type, labels)):
                return None
        codes = list(map(self.index.codes.get, labels))
        n_gaps = 0 if self._gap_like_labels else labels.count(None)
        return codes if codes.count(None) == n_gaps else None

    def _report_unknown(
        self, unmatched: list[Any], labels: Labels, name: str, unknown: str
    ) -> None:
        """Raise or warn about values that match no label, as the policy `unknown` asks.

        A value that looks like a mistake causes a warning even if the policy is "ignore".
        """
        value, hint = self._diagnose_unknown(unmatched, labels)
        cell = shown_cell(value)
        cell = f"the value {cell}" if cell == repr(value) else cell
        message = f"Column {name!r} has {cell}, which fit did not see{hint}."
        if unknown == "error":
            raise ValueError(f"{message} Use handle_unknown='ignore' to give it zeros.")
        if unknown == WARN_AS_FIRST:
            warnings.warn(
                f"{message} Its one-hot features are zeros, which with drop='first' are those of "
                "the first label.",
                stacklevel=2,
            )
        elif hint or unknown == "warn":
            warnings.warn(f"{message} Its features are zeros.", stacklevel=2)

    def _diagnose_unknown(self, unmatched: list[Any], labels: Labels) -> tuple[Any, str]:
        """Return an unmatched value to report, and a clause on why it may be a mistake.

        The clause is empty if the values all look like new categories.
        """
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
        types_now, types_in_fit = (" and ".join(sorted(each)) for each in (sorts, index.sorts))
        example = next(iter(index.codes))
        return unmatched[0], f": it holds {types_now}, but held {types_in_fit} such as {example!r}"


def as_times(column: RawColumn, name: str) -> Times | None:
    """Return a raw column as `Times`, parsing any labels, or None if it holds only gaps."""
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
    """The reader for a time column, which gives seconds since `origin`.

    Cycles follow the local time of `zone`. If `zone` is None they follow each date's own UTC
    offset, and `offsets` holds the least and the greatest offset that `fit` saw.
    """

    def __init__(
        self, measure: str, origin: float, zone: Zone | None, offsets: tuple[float, float]
    ) -> None:
        self.measure, self.origin, self.zone, self.offsets = measure, origin, zone, offsets

    def convert(self, column: RawColumn, name: str) -> Times:
        """Return a raw column as `Times`, and raise unless it has the measure that `fit` saw."""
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
        """Return the seconds in local time, from which the column's cycles are computed.

        If `fit` saw UTC offsets but no zone, raise or warn when `times` do not seem to be local.
        """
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
