"""Lookups: tables with an entry for each combination of the keys of one to four columns."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from orthofeat._columns.bases import ZeroBasis
from orthofeat._columns.column import Column
from orthofeat._columns.cycles import write_phase
from orthofeat._columns.outputs import CODE, LOOKUP, OwnTerms, Run, Writer
from orthofeat._core.arrays import Array
from orthofeat._core.limits import MAX_LOOKUP_COLUMNS, MAX_LOOKUP_ENTRIES
from orthofeat._core.program import ONES, ZEROS
from orthofeat._data.cells import INEXACT
from orthofeat._data.names import ColumnIndex
from orthofeat._data.readers import LabelReader
from orthofeat._kernels import Constants, KeyIndex, Piecewise

GAP_KEY, NO_KEY = -1, -2  # the keys of a gap, and of a value that has no entry
# The combinations of a lookup's keys are numbered in float64, which is exact up to here.
MOST_COMBINATIONS = 2**53
# A distinct value matches within this share of its size, so that float32 may have rounded it.
_ROUNDING = 2.0**-23
_LARGEST = float(np.finfo(np.float64).max)


class Axis(NamedTuple):
    """How a lookup turns one column into keys: by the interval that a value or label code is in."""

    source: int
    period: float | str | None  # of a column that wraps around, whose phase is then the value
    edges: Array  # each begins an interval
    keys: Array  # of the values below the first edge, and then of each interval

    @classmethod
    def of_bins(cls, source: int, column: Column, edges: Array) -> "Axis":
        return cls(source, getattr(column, "period", None), edges, np.arange(len(edges) + 1))

    @classmethod
    def of_values(cls, source: int, column: Column, values: Array) -> "Axis":
        """An axis with a key for each of some increasing values, and none for any other."""
        room = np.diff(values / 4, prepend=-np.inf, append=np.inf)
        margins = np.minimum(np.minimum(room[:-1], room[1:]), _ROUNDING * np.abs(values))
        is_count = (values == np.round(values)) & (np.abs(values) < INEXACT)
        margins[is_count] = np.minimum(margins[is_count], 0.25)  # the next one is another value
        with np.errstate(over="ignore"):
            edges = np.column_stack([values - margins, np.nextafter(values + margins, np.inf)])
        keys = np.full(edges.size + 1, NO_KEY)
        keys[1::2] = np.arange(len(values))
        return cls(source, getattr(column, "period", None), edges.ravel(), keys)

    @classmethod
    def of_labels(cls, source: int, keys: Array) -> "Axis":
        """An axis on which the label with code k has the key ``keys[k]``."""
        return cls(source, None, np.arange(len(keys)) - 0.5, np.append(NO_KEY, keys))

    @property
    def size(self) -> int:
        """The number of its keys, with `GAP_KEY` and `NO_KEY`."""
        return max(int(self.keys.max()), GAP_KEY) + 1 - NO_KEY

    def keys_of(self, values: Array) -> Array:
        keys = self.keys.take(np.searchsorted(self.edges, values, side="right"))
        keys[np.isnan(values)] = GAP_KEY
        return np.asarray(keys)


class _Keyer:
    """Writes an axis as instructions. Lookups with equal axes share one result."""

    def __init__(self, axis: Axis) -> None:
        self._axis = axis
        self._identity = axis.source, axis.period, axis.edges.tobytes(), axis.keys.tobytes()

    @cached_property
    def _staircase(self) -> Piecewise:
        """The function from a value to its key less `GAP_KEY`. Each riser is one float wide."""
        edges = self._axis.edges
        with np.errstate(over="ignore"):
            knots = np.concatenate([edges, np.nextafter(edges, -np.inf), [0.0]])
        knots = np.unique(knots.clip(-_LARGEST, _LARGEST))
        return Piecewise(knots, self._axis.keys_of(knots) - float(GAP_KEY))

    def write(self, writer: Writer) -> int:
        """Return the slot that holds each row's key less `GAP_KEY`."""
        if self._identity not in writer.kept:
            builder, axis, x, present = writer.builder, self._axis, writer.t, writer.spare
            builder.within(builder.load(axis.source, to=x), (-np.inf, np.inf), to=present)
            if axis.period is not None:
                write_phase(builder, x, axis.period)
            builder.apply(self._staircase, x, to=x)
            writer.kept[self._identity] = builder.mask(x, present, to=builder.slots())
        return writer.kept[self._identity]


def combination_numbers(axes: Sequence[Axis], entries: Array) -> Array:
    """One whole number for each row of keys."""
    numbers = np.zeros(len(entries))
    for axis, keys in zip(axes, entries.T, strict=True):
        numbers = numbers * axis.size + (keys - NO_KEY)
    return numbers


def entries_of(axes: Sequence[Axis], numbers: Array) -> Array:
    """The inverse of `combination_numbers`."""
    keys = np.unravel_index(numbers.astype(np.int64), [axis.size for axis in axes])
    return (np.column_stack(keys) + NO_KEY).astype(np.int32)


@dataclass(frozen=True, eq=False)
class LookupColumn(Column, kind="lookup"):
    """Its outputs are the values of the entry that a row's keys name, or zeros if there is none."""

    axes: list[tuple[int, Any, Array, Array]]  # each an `Axis`, as a plain tuple for pickles
    entries: Array  # a row of keys for each entry
    values: Array  # a row for each entry, and a column for each output

    @classmethod
    def of(cls, axes: Sequence[Axis], entries: Array, values: Array) -> "LookupColumn":
        plain = [(source, period, edges, keys) for source, period, edges, keys in axes]
        return cls(False, ZeroBasis(0), plain, entries, values)

    @cached_property
    def _axes(self) -> list[Axis]:
        return [Axis(*axis) for axis in self.axes]

    @property
    def made_of(self) -> tuple[int, ...]:
        return tuple(axis.source for axis in self._axes)

    @cached_property
    def _keyers(self) -> list[_Keyer]:
        return list(map(_Keyer, self._axes))

    @cached_property
    def _index(self) -> KeyIndex:
        return KeyIndex(combination_numbers(self._axes, self.entries))

    @cached_property
    def _table(self) -> Constants:
        return Constants(np.vstack([np.zeros(self.values.shape[1]), self.values]))

    def own_terms(self, degree: int, include_linear: bool) -> list[OwnTerms]:
        return [OwnTerms(LOOKUP, np.arange(1, self.values.shape[1] + 1))]

    def write_value(self, writer: Writer) -> None:
        """Leave the number of each row's combination of keys in the slot `writer.x`."""
        origin, stride = NO_KEY - GAP_KEY, math.prod(axis.size for axis in self._axes)
        for k, (axis, keyer) in enumerate(zip(self._axes, self._keyers, strict=True)):
            stride //= axis.size
            onto = writer.x if k else ZEROS
            writer.builder.add(keyer.write(writer), stride, onto, origin, to=writer.x)

    def write_run(self, writer: Writer, run: Run) -> None:
        """A run of the kind `CODE` is the number of each row's entry, from 1, or else 0."""
        builder = writer.builder
        if run.kind == CODE:
            builder.match(self._index, writer.x, output=run.output)
            return
        place = builder.match(self._index, writer.x, to=writer.t)
        scale = ONES if run.scale == 1 else builder.multiply(ONES, to=writer.spare, scale=run.scale)
        outputs = range(run.degrees[0], run.degrees[0] + run.length)
        builder.lookup(self._table, place, scale, outputs, output=run.output)

    def term_name(self, kind: int, degree: int, name: str) -> str:
        return name if self.values.shape[1] == 1 else f"{name}[{degree - 1}]"

    def grid(self, size: int) -> Array:
        return np.empty(0)

    def source_grid(self, size: int) -> Array:
        _, _, edges, keys = self._axes[0]
        values = _middles(edges) if keys[0] == NO_KEY else edges[:-1] / 2 + edges[1:] / 2
        return values[:: len(values) // size + 1]

    def as_parameter(self, index: ColumnIndex, columns: Sequence[Column]) -> dict[str, Any]:
        """What `read_lookup` takes for it. Labels must have their codes as keys."""
        described: dict[Any, Any] = {}
        for source, _, edges, keys in self._axes:
            column, origin = columns[source], getattr(columns[source], "origin", 0.0)
            if column.labels is not None:
                described[index.key(source)] = {"labels": column.labels}
            elif keys[0] == NO_KEY:
                described[index.key(source)] = {"values": _middles(edges) + origin}
            else:
                described[index.key(source)] = {"edges": edges + origin}
        values = self.values[:, 0] if self.values.shape[1] == 1 else self.values
        return {"columns": described, "entries": self.entries, "values": values}


def _middles(edges: Array) -> Array:
    """The values that `Axis.of_values` put these edges around."""
    lows, highs = edges[::2], np.nextafter(edges[1::2], -np.inf)
    return np.asarray(lows + (highs - lows) / 2)


def _read_labels(source: int, labels: Sequence[Any], column: Column) -> Axis:
    """Labels that the column lacks, or pools with others, get no rows."""
    assert column.labels is not None
    assert isinstance(column.reader, LabelReader)
    index, keys = column.reader.index, np.full(len(column.labels), NO_KEY)
    n_own = len(getattr(column, "categories", ()))
    for key, label in enumerate(labels):
        for code in (int(index.codes[known]) for known in index.candidates(label)):
            if code < n_own and keys[code] != NO_KEY:
                raise ValueError(f"it lists the label {label!r} twice")
            keys[code] = key if code < n_own else NO_KEY
    return Axis.of_labels(source, keys)


def _read_axis(source: int, given: Any, column: Column) -> tuple[Axis, int]:
    """The axis, and the number of keys that `given` lists."""
    forms = ["edges", "values"] if column.labels is None else ["labels"]
    if not isinstance(given, Mapping) or len(given) != 1 or next(iter(given)) not in forms:
        raise ValueError(f"it needs a dict with the one key {' or '.join(map(repr, forms))}")
    ((form, listed),) = given.items()
    if np.isscalar(listed):
        raise ValueError(f"its {form} must be a list")
    if form == "labels":
        return _read_labels(source, listed, column), len(listed)
    numbers = np.array(listed, np.float64)
    if numbers.ndim != 1 or not np.isfinite(numbers).all() or (numbers[1:] <= numbers[:-1]).any():
        raise ValueError(f"its {form} must be a list of finite numbers in increasing order")
    numbers -= getattr(column, "origin", 0.0)
    if form == "edges":
        return Axis.of_bins(source, column, numbers), len(numbers) + 1
    return Axis.of_values(source, column, numbers), len(numbers)


def _read_table(given: Mapping[str, Any], counts: Sequence[int]) -> tuple[Array, Array]:
    """The entries and their values. `counts` holds the number of keys of each column."""
    if len(given["values"]) > MAX_LOOKUP_ENTRIES:
        raise ValueError(f"it has more entries than the limit of {MAX_LOOKUP_ENTRIES}")
    entries, values = np.array(given["entries"]), np.array(given["values"], np.float64)
    if not entries.size or (entries.ndim == 1 and len(counts) == 1):
        entries = entries.reshape(-1, len(counts))
    values = values[:, None] if values.ndim == 1 else values
    if values.ndim != 2 or not values.shape[1] or not (np.abs(values) < 1e300).all():
        raise ValueError("'values' must hold a finite number, or a row of them, for each entry")
    is_whole = entries.dtype.kind in "iu" or not entries.size
    if entries.shape != (len(values), len(counts)) or not is_whole:
        raise ValueError(
            f"'entries' must hold {len(values)} rows, one for each value, of {len(counts)} integers"
        )
    if len(wrong := np.flatnonzero(((entries < GAP_KEY) | (entries >= counts)).any(axis=1))):
        raise ValueError(
            f"the entry {entries[wrong[0]].tolist()} is out of range, since its columns have "
            f"{list(counts)} keys, and {GAP_KEY} for a gap"
        )
    if len(np.unique(entries, axis=0)) < len(entries):
        raise ValueError("it lists an entry twice")
    return entries.astype(np.int32), values


def read_lookup(
    name: Any, given: Any, index: ColumnIndex, columns: Sequence[Column]
) -> LookupColumn:
    """The column for an entry of the parameter `lookups`. `index` has the inputs and cycles."""
    where = f"lookups[{name!r}]"
    if not isinstance(given, Mapping) or given.keys() != {"columns", "entries", "values"}:
        raise ValueError(f"{where} must be a dict with the keys 'columns', 'entries' and 'values'.")
    described = given["columns"]
    if not isinstance(described, Mapping) or not 1 <= len(described) <= MAX_LOOKUP_COLUMNS:
        raise ValueError(f"{where}['columns'] must be a dict of 1 to {MAX_LOOKUP_COLUMNS} columns.")
    axes, counts = [], []
    for j, description in index.by_position(described, "lookups").items():
        try:
            if index.is_gaps(j):
                raise ValueError(f"a gap is the key {GAP_KEY} of the column itself")
            axis, count = _read_axis(j, description, columns[j])
        except (TypeError, ValueError) as error:
            raise ValueError(f"{where} cannot use column {index.names[j]!r}: {error}.") from None
        axes.append(axis)
        counts.append(count)
    try:
        if math.prod(count - NO_KEY for count in counts) > MOST_COMBINATIONS:
            raise ValueError("its keys have more than 2**53 combinations")
        entries, values = _read_table(given, counts)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{where} is not a valid table: {error}.") from None
    # A label that these rows lack can lie beyond the last key of its axis.
    is_kept = (entries - NO_KEY < [axis.size for axis in axes]).all(axis=1)
    return LookupColumn.of(axes, entries[is_kept], values[is_kept])
