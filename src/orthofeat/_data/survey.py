"""A first pass over a raw table, which decides how each of its columns is read."""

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

# Dates that span less than this are counted from their first second, which keeps nanoseconds.
# Seconds since 1970 are good to a quarter of a microsecond.
_BRIEF_SPAN = 3600


class Declarations(NamedTuple):
    """What the parameters say of columns, by position."""

    categorical: Collection[int] = ()
    from_dtype: bool = True  # whether text and categorical dtypes are categories too
    orders: Mapping[int, Sequence[Any]] = {}
    pooling: Pooling = Pooling()
    numeric: Collection[int] = ()
    temporal: Collection[int] = ()
    repeats_are_dates: bool = False  # or else dates as text are categories if they repeat


class _Counted(NamedTuple):
    """What the parts so far have shown of a column of labels."""

    counts: Counter[Any]  # the weight of each label, in the dtype's order if `ordered`
    categorical: bool
    ordered: bool


class TimeSpan(NamedTuple):
    """The same, of a column of times."""

    measure: str
    low: float
    high: float
    zone: ZoneOrName | None  # None if dates have offsets of their own, or none
    offsets: tuple[float, float]  # the least and the greatest of those

    def reader(self, has_cycles: bool) -> TimeReader:
        is_brief = self.measure in (DATE, ZONED_DATE) and self.high - self.low < _BRIEF_SPAN
        zone = Zone.of(self.zone) if has_cycles and self.zone is not None else None
        return TimeReader(self.measure, self.low if is_brief else 0.0, zone, self.offsets)


_Seen: TypeAlias = dict[int, _Counted | TimeSpan]
# A column that has none holds numbers, or only gaps.
Findings: TypeAlias = dict[int, Categories | TimeSpan]


def _span(column: RawColumn, name: str, weights: Array | None) -> TimeSpan | None:
    times = as_times(column, name)
    if times is None:
        return None
    seconds = times.seconds if weights is None else times.seconds[weights > 0]
    low, high = np.fmin.reduce(seconds, initial=np.inf), np.fmax.reduce(seconds, initial=-np.inf)
    offsets = np.zeros(1) if times.offsets is None else times.offsets[~np.isnan(times.seconds)]
    zone = dt.UTC if times.offsets is not None and not offsets.any() else times.zone
    ends = float(offsets.min()), float(offsets.max())
    return TimeSpan(times.measure, float(low), float(high), zone, ends)


def _joined(name: str, a: TimeSpan, b: TimeSpan) -> TimeSpan:
    if a.measure != b.measure:
        raise mixed_measures_error(name, {a.measure, b.measure})
    zone, offsets = a.zone if str(a.zone) == str(b.zone) else None, a.offsets + b.offsets
    return TimeSpan(
        a.measure, min(a.low, b.low), max(a.high, b.high), zone, (min(offsets), max(offsets))
    )


def _survey_column(
    j: int, name: str, declared: Declarations, part: Part[Columns]
) -> _Counted | TimeSpan | None:
    column = part.X[j]
    if j in declared.numeric:
        if isinstance(column, Times):
            raise ValueError(
                f"Column {name!r} holds {column.measure}, so its period must be a word such as "
                "'day', and not a number."
            )
        return None
    if j in declared.temporal or isinstance(column, Times):
        return _span(column, name, part.weights)
    if not isinstance(column, Labels):
        return None
    codes, values, categorical, ordered = column
    categorical = j in declared.categorical or (categorical and declared.from_dtype)
    if not categorical and all(map(is_number, values)):
        return None
    if not categorical and any(map(has_offset, values)):  # counting would merge equal instants
        return _span(column, name, part.weights)
    counts, each = Counter[Any](), count_codes(codes, len(values), part.weights)[:-1].tolist()
    for label, count in zip(as_labels(column).values, each, strict=True):
        counts[label] += count
    return _Counted(counts, categorical, ordered)


def _survey(names: Sequence[str], declared: Declarations, part: Part[Columns]) -> _Seen:
    work = sum(length_of(column) for column in part.X if not isinstance(column, np.ndarray))
    found = parallel_map(
        lambda j: _survey_column(j, names[j], declared, part), range(len(names)), work
    )
    return {j: entry for j, entry in enumerate(found) if entry is not None}


def _merge(names: Sequence[str], has_one_schema: bool, first: _Seen, second: _Seen) -> _Seen:
    merged = first | second
    for j in first.keys() & second.keys():
        a, b = first[j], second[j]
        if isinstance(a, TimeSpan) and isinstance(b, TimeSpan):
            merged[j] = _joined(names[j], a, b)
        elif isinstance(a, _Counted) and isinstance(b, _Counted):
            counts = a.counts.copy()
            counts.update(b.counts)
            if has_one_schema:  # a part may list only some of the labels, or none
                ordered = a.ordered or b.ordered
            else:
                ordered = a.ordered and b.ordered and list(a.counts) == list(b.counts)
            merged[j] = _Counted(counts, a.categorical or b.categorical, ordered)
        else:
            raise ValueError(f"Column {names[j]!r} mixes times and text. Give it one dtype.")
    return merged


def _judge(
    name: str, j: int, seen: _Counted, declared: Declarations, weighting: Weighting
) -> Categories | TimeSpan | None:
    counts = {label: weight * weighting.scale for label, weight in seen.counts.items() if weight}
    labels, reading = list(counts), TextKind.CATEGORIES
    if not seen.categorical and declared.from_dtype:
        reading = judge_text(name, counts, declared.repeats_are_dates)
    elif not seen.categorical:
        if not all(is_blank(label) or looks_like_time(label) for label in labels):
            return None
        reading = TextKind.TIMES
    if reading is TextKind.TIMES:
        return _span(Labels(np.arange(len(labels)), labels), name, None)
    if not (labels or seen.categorical):
        return None

    is_cut = reading is TextKind.IDENTIFIER and declared.pooling == Pooling()
    if is_cut:
        labels = [label for label in labels if counts[label] >= IDENTIFIER_ROWS - 1e-9]
        warnings.warn(
            f"Column {name!r} looks like an identifier or free text, with {len(counts):,} labels "
            f"such as {next(iter(counts))!r}. Only the {len(labels):,} seen {IDENTIFIER_ROWS} "
            "times or more get features. Drop it, or to keep all, name it in "
            "categorical_features.",
            stacklevel=2,
        )
    elif reading is TextKind.IDENTIFIER and max(counts.values()) < 2:
        warnings.warn(
            f"Column {name!r} looks like an identifier: no label repeats, so none is more frequent "
            "than another. Drop it. Or was a file read with the wrong separator?",
            stacklevel=2,
        )
    labels = labels if seen.ordered else in_default_order(labels)
    if j in declared.orders:
        labels = in_given_order(name, labels, declared.orders[j])
    categories = declared.pooling.split(labels, counts, weighting.count)
    return categories._replace(is_partial=is_cut and len(labels) < len(counts))


def _as_declared(column: RawColumn, name: str) -> Labels:
    """A column that the parameters call categorical, as labels. Times keep only microseconds."""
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
    columns = read_columns(X, names)
    return [_as_declared(c, names[j]) if j in labelled else c for j, c in enumerate(columns)]


def _holds_only_numbers(rows: Rows[Raw], names: Sequence[str]) -> bool:
    """Whether the dtypes alone show that a pass would find no labels and no times."""
    return rows.has_one_schema and all(
        isinstance(column, np.ndarray) for column in read_columns(rows.template, names)
    )


def survey(
    rows: Rows[Raw], names: Sequence[str], declared: Declarations, weighting: Weighting
) -> tuple[Rows[Columns] | None, Findings]:
    """The rows as columns, so that those in memory are read once; None for a numeric matrix."""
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
    seen = columns.reduce(partial(_survey, names, declared), merge)
    for j, entry in sorted(seen.items()):
        judged = (
            entry
            if isinstance(entry, TimeSpan)
            else _judge(names[j], j, entry, declared, weighting)
        )
        if judged is not None:
            found[j] = judged
    return columns, found
