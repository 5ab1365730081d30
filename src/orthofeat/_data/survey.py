"""The first pass over a user's table, which decides how each of its columns is read.

Each part reports the label counts or the range of times in each column. `survey` merges those
summaries, and then classifies each column as categories, times or numbers.
"""

import datetime as dt
import warnings
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._core.counting import count_codes
from orthofeat._core.threads import parallel_map
from orthofeat._data.categories import (
    IDENTIFIER_ROWS,
    Categories,
    Pooling,
    in_default_order,
    in_given_order,
)
from orthofeat._data.cells import (
    Columns,
    Labels,
    RawColumn,
    as_labels,
    gaps_of,
    has_offset,
    is_number,
    length_of,
)
from orthofeat._data.frames import read_columns
from orthofeat._data.readers import TimeReader, as_times, mixed_measures_error
from orthofeat._data.rows import Part, Raw, Rows
from orthofeat._data.text import TextKind, judge_text, looks_like_time
from orthofeat._data.times import DATE, ZONED_DATE, Times, is_blank
from orthofeat._data.weights import Weighting
from orthofeat._data.zones import Zone, ZoneOrName

# Dates that span fewer seconds than this are counted from their first second, which preserves
# nanoseconds. Others are counted from 1970, which float64 resolves to a quarter of a microsecond.
_BRIEF_SPAN = 3600


class Declarations(NamedTuple):
    """What the estimator's parameters say about the inputs, which are identified by position."""

    categorical: Collection[int] = ()  # the inputs that are declared categorical
    from_dtype: bool = True  # whether text and categorical dtypes are categories too
    orders: Mapping[int, Sequence[Any]] = {}  # the orders of labels from `category_order`
    pooling: Pooling = Pooling()
    numeric: Collection[int] = ()  # the inputs whose period is a number
    temporal: Collection[int] = ()  # the inputs whose period is a word such as "day"
    repeats_are_dates: bool = False  # whether ISO text that repeats is times, not categories


class _LabelCounts(NamedTuple):
    """The weighted count of each label of a column, as found in some rows."""

    counts: Counter[Any]  # the weight of each label, in the dtype's order if `ordered`
    categorical: bool
    ordered: bool


class TimeSpan(NamedTuple):
    """The range and the zone of a time column, as found in some rows."""

    measure: str
    low: float  # the least value, in whole seconds
    high: float  # the greatest value, in whole seconds
    zone: ZoneOrName | None  # the common zone; None if there is none, or only offsets per date
    offsets: tuple[float, float]  # the least and the greatest of the dates' own UTC offsets

    def reader(self, has_cycles: bool) -> TimeReader:
        """Return the column's reader. The zone's offsets are tabulated only if `has_cycles`."""
        is_brief = self.measure in (DATE, ZONED_DATE) and self.high - self.low < _BRIEF_SPAN
        zone = Zone.of(self.zone) if has_cycles and self.zone is not None else None
        return TimeReader(self.measure, self.low if is_brief else 0.0, zone, self.offsets)


class Blank:
    """The finding that a column has no value in any row of positive weight."""


_Summaries: TypeAlias = dict[int, _LabelCounts | TimeSpan | Blank]
# The survey's result for each input, by position. An input with no entry has only numbers or gaps.
Findings: TypeAlias = dict[int, Categories | TimeSpan | Blank]


def _time_span(column: RawColumn, name: str, weights: Array | None) -> TimeSpan | None:
    """Return the span of a time column, or None if it holds only gaps.

    Rows of zero weight do not count.
    """
    times = as_times(column, name)
    if times is None:
        return None
    counted = slice(None) if weights is None else weights > 0
    seconds = times.seconds[counted]
    low, high = np.fmin.reduce(seconds, initial=np.inf), np.fmax.reduce(seconds, initial=-np.inf)
    if low > high:
        return None
    offsets = np.zeros(1) if times.offsets is None else times.offsets[counted][~np.isnan(seconds)]
    zone = dt.UTC if times.offsets is not None and not offsets.any() else times.zone
    ends = float(offsets.min()), float(offsets.max())
    return TimeSpan(times.measure, float(low), float(high), zone, ends)


def _merge_spans(name: str, a: TimeSpan, b: TimeSpan) -> TimeSpan:
    if a.measure != b.measure:
        raise mixed_measures_error(name, {a.measure, b.measure})
    zone, offsets = a.zone if str(a.zone) == str(b.zone) else None, a.offsets + b.offsets
    return TimeSpan(
        a.measure, min(a.low, b.low), max(a.high, b.high), zone, (min(offsets), max(offsets))
    )


def _survey_column(
    j: int, name: str, declared: Declarations, part: Part[Columns]
) -> _LabelCounts | TimeSpan | Blank | None:
    """Return the summary of input `j` in a part, or None if it has only numbers or gaps."""
    column = part.X[j]
    has_period = j in declared.numeric or j in declared.temporal
    categorical = j in declared.categorical or (
        isinstance(column, Labels) and column.categorical and declared.from_dtype and not has_period
    )
    if part.weights is not None and not categorical and gaps_of(column)[part.weights > 0].all():
        return Blank()
    if j in declared.numeric:
        if isinstance(column, Times):
            raise ValueError(
                f"Column {name!r} holds {column.measure}, so its period must be a word such as "
                "'day', and not a number."
            )
        return None
    if j in declared.temporal or isinstance(column, Times):
        return _time_span(column, name, part.weights)
    if not isinstance(column, Labels):
        return None
    codes, values, _, ordered = column
    if not categorical and all(map(is_number, values)):
        return None
    if not categorical and any(map(has_offset, values)):  # counting would merge equal instants
        return _time_span(column, name, part.weights)
    counts, each = Counter[Any](), count_codes(codes, len(values), part.weights)[:-1].tolist()
    for label, count in zip(as_labels(column).values, each, strict=True):
        counts[label] += count
    return _LabelCounts(counts, categorical, ordered)


def _survey_part(names: Sequence[str], declared: Declarations, part: Part[Columns]) -> _Summaries:
    work = sum(length_of(column) for column in part.X if not isinstance(column, np.ndarray))
    found = parallel_map(
        lambda j: _survey_column(j, names[j], declared, part), range(len(names)), work
    )
    return {j: entry for j, entry in enumerate(found) if entry is not None}


def _merge(
    names: Sequence[str], has_one_schema: bool, first: _Summaries, second: _Summaries
) -> _Summaries:
    """Merge the summaries of two sets of rows, column by column."""
    blanks = [{j for j in each if isinstance(each[j], Blank)} for each in (first, second)]
    first = {j: entry for j, entry in first.items() if j not in blanks[0]}
    second = {j: entry for j, entry in second.items() if j not in blanks[1]}
    merged = first | second | dict.fromkeys(blanks[0] & blanks[1], Blank())
    for j in first.keys() & second.keys():
        a, b = first[j], second[j]
        if isinstance(a, TimeSpan) and isinstance(b, TimeSpan):
            merged[j] = _merge_spans(names[j], a, b)
        elif isinstance(a, _LabelCounts) and isinstance(b, _LabelCounts):
            counts = a.counts.copy()
            counts.update(b.counts)
            if has_one_schema:  # a part may list only some of the labels, or none
                ordered = a.ordered or b.ordered
            else:
                ordered = a.ordered and b.ordered and list(a.counts) == list(b.counts)
            merged[j] = _LabelCounts(counts, a.categorical or b.categorical, ordered)
        else:
            raise ValueError(f"Column {names[j]!r} mixes times and text. Give it one dtype.")
    return merged


def _classify_labels(
    name: str, j: int, seen: _LabelCounts, declared: Declarations, weighting: Weighting
) -> Categories | TimeSpan | None:
    """Decide from its counts whether a column of labels holds categories or times.

    Return None if it holds neither, in which case it is read as numbers.
    """
    counts = {label: weight * weighting.scale for label, weight in seen.counts.items() if weight}
    labels, text_kind = list(counts), TextKind.CATEGORIES
    if not seen.categorical and declared.from_dtype:
        text_kind = judge_text(name, counts, declared.repeats_are_dates)
    elif not seen.categorical:
        if not all(is_blank(label) or looks_like_time(label) for label in labels):
            return None
        text_kind = TextKind.TIMES
    if text_kind is TextKind.TIMES:
        return _time_span(Labels(np.arange(len(labels)), labels), name, None)
    if not (labels or seen.categorical):
        return None

    drops_rare = text_kind is TextKind.IDENTIFIER and declared.pooling == Pooling()
    if drops_rare:
        labels = [label for label in labels if counts[label] >= IDENTIFIER_ROWS - 1e-9]
        warnings.warn(
            f"Column {name!r} looks like an identifier or free text, with {len(counts):,} labels "
            f"such as {next(iter(counts))!r}. Only the {len(labels):,} seen {IDENTIFIER_ROWS} "
            "times or more get features. Drop it, or to keep all, name it in "
            "categorical_features.",
            stacklevel=2,
        )
    elif text_kind is TextKind.IDENTIFIER and max(counts.values()) < 2:
        warnings.warn(
            f"Column {name!r} looks like an identifier: no label repeats, so none is more frequent "
            "than another. Drop it. Or was a file read with the wrong separator?",
            stacklevel=2,
        )
    labels = labels if seen.ordered else in_default_order(labels)
    if j in declared.orders:
        labels = in_given_order(name, labels, declared.orders[j])
    categories = declared.pooling.split(labels, counts, weighting.count)
    return categories._replace(is_partial=drops_rare and len(labels) < len(counts))


def _as_categorical(column: RawColumn, name: str) -> Labels:
    """Return a column that is declared categorical as `Labels`. Times keep only microseconds."""
    labels = as_labels(column)
    if isinstance(column, Times) and np.any(column.fraction):
        exact = (column.seconds + 1j * column.fraction)[labels.codes >= 0]
        if len(np.unique(exact)) > len(set(labels.values)):
            warnings.warn(
                f"Column {name!r} has times less than a microsecond apart, which become one "
                "category. To keep them apart, give the column a categorical dtype.",
                stacklevel=2,
            )
    return labels


def _read(names: Sequence[str], labelled: Collection[int], X: Raw) -> Columns:
    """Return the raw columns of `X`, with those at the positions `labelled` as `Labels`."""
    columns = read_columns(X, names)
    return [_as_categorical(c, names[j]) if j in labelled else c for j, c in enumerate(columns)]


def _holds_only_numbers(rows: Rows[Raw], names: Sequence[str]) -> bool:
    """Return whether the dtypes alone show that a pass would find no labels and no times."""
    return rows.has_one_schema and all(
        isinstance(column, np.ndarray) for column in read_columns(rows.template, names)
    )


def survey(
    rows: Rows[Raw], names: Sequence[str], declared: Declarations, weighting: Weighting
) -> tuple[Rows[Columns] | None, Findings]:
    """Find the inputs that hold categories or times, in at most one pass over the rows.

    Return the rows as raw columns, and the findings. The caller can encode those columns, so that a
    table in memory is read only once. They are None for a numeric matrix that needs no conversion.
    """
    is_declared = declared.categorical or declared.temporal
    if isinstance(rows.template, np.ndarray):
        if rows.template.dtype.kind in "biuf" and not is_declared:
            return None, {}
        declared = declared._replace(from_dtype=False)
    columns = rows.convert(partial(_read, names, declared.categorical))
    if not is_declared and _holds_only_numbers(rows, names):
        return columns, {}
    found: Findings = {}
    merge = partial(_merge, names, rows.has_one_schema)
    seen = columns.reduce(partial(_survey_part, names, declared), merge)
    for j, entry in sorted(seen.items()):
        finding = (
            _classify_labels(names[j], j, entry, declared, weighting)
            if isinstance(entry, _LabelCounts)
            else entry
        )
        if finding is not None:
            found[j] = finding
    return columns, found
