"""Reading and writing the tables of the public parameter `lookups`."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from orthofeat._columns.column import Column
from orthofeat._columns.lookup_axes import (
    GAP_KEY,
    MOST_COMBINATIONS,
    MOST_LEARNT_COMBINATIONS,
    NO_KEY,
    Axis,
    middles_of,
)
from orthofeat._columns.lookups import LookupColumn
from orthofeat._core.arrays import Array
from orthofeat._core.limits import MAX_LOOKUP_COLUMNS, MAX_LOOKUP_ENTRIES
from orthofeat._data.names import ColumnIndex
from orthofeat._data.readers import LabelReader


class Learning(NamedTuple):
    """The optional items of a lookup whose entries are learnt from the target."""

    smooth: float = 10.0  # the number of rows at which an entry is shrunk by half
    loss: str = "squared_error"


def _is_learnt(given: Any) -> bool:
    return (
        isinstance(given, Mapping)
        and "columns" in given
        and given.keys() <= {"columns", *Learning._fields}
    )


def learnt_lookups(lookups: Any) -> dict[str, Learning]:
    """Return the checked options of each lookup in the parameter `lookups` that has no entries."""
    learnt = {}
    for name, given in lookups.items() if isinstance(lookups, Mapping) else ():
        if _is_learnt(given):
            smooth, loss = learnt[name] = Learning(
                **{k: v for k, v in given.items() if k != "columns"}
            )
            if not (
                isinstance(smooth, Real) and 0 < float(smooth) < np.inf and isinstance(loss, str)
            ):
                raise ValueError(
                    f"lookups[{name!r}] needs a positive number for 'smooth' and a name for "
                    f"'loss', got {smooth!r} and {loss!r}."
                )
    return learnt


def _read_labels(source: int, labels: Sequence[Any], column: Column) -> Axis:
    """Return the axis on which ``labels[k]`` has the key k.

    A label that the column lacks, or pools with other rare labels, matches no rows.
    """
    assert column.labels is not None
    assert isinstance(column.reader, LabelReader)
    index, keys = column.reader.index, np.full(len(column.labels), NO_KEY)
    n_own = len(column.own_labels or ())
    for key, label in enumerate(labels):
        for code in (int(index.codes[known]) for known in index.candidates(label)):
            if code < n_own and keys[code] != NO_KEY:
                raise ValueError(f"it lists the label {label!r} twice")
            keys[code] = key if code < n_own else NO_KEY
    return Axis.of_labels(source, keys)


def _read_axis(source: int, given: Any, column: Column) -> tuple[Axis, int]:
    """Return the axis for one column's "edges", "values" or "labels", and its number of keys.

    The number counts the keys that `given` defines, without `GAP_KEY` and `NO_KEY`.
    """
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
    numbers -= column.value_offset
    if form == "edges":
        return Axis.of_bins(source, column, numbers), len(numbers) + 1
    return Axis.of_values(source, column, numbers), len(numbers)


def _read_table(given: Mapping[str, Any], counts: Sequence[int]) -> tuple[Array, Array]:
    """Return a lookup's checked entries and values. `counts` holds each column's number of keys."""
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


def _all_keys(form: str, column: Column, distinct_values: Callable[[], Array]) -> dict[str, Any]:
    """Return the description that lists all "labels" or all "values" of the training rows."""
    if form == "values" and column.labels is None:
        return {form: distinct_values() + column.value_offset}
    return {form: column.own_labels or []}


def read_lookup(
    name: Any,
    given: Any,
    index: ColumnIndex,
    columns: Sequence[Column],
    distinct_values: Callable[[int], Array],
) -> LookupColumn:
    """Return the column that one entry of the parameter `lookups` describes.

    `index` names the columns that a lookup may use: the inputs and their cycles. `distinct_values`
    gives a numeric column's values in the training rows. A lookup that is to be learnt is empty.
    """
    where = f"lookups[{name!r}]"
    is_learnt = _is_learnt(given)
    if not is_learnt and (
        not isinstance(given, Mapping) or given.keys() != {"columns", "entries", "values"}
    ):
        raise ValueError(
            f"{where} must be a dict with the keys 'columns', 'entries' and 'values'. To learn the "
            "entries from y, give 'columns' alone, or with 'smooth' and 'loss'."
        )
    described = given["columns"]
    if not isinstance(described, Mapping) or not 1 <= len(described) <= MAX_LOOKUP_COLUMNS:
        raise ValueError(f"{where}['columns'] must be a dict of 1 to {MAX_LOOKUP_COLUMNS} columns.")
    axes, counts = [], []
    for j, description in index.by_position(described, "lookups").items():
        try:
            if index.is_gap_indicator(j):
                raise ValueError(f"a gap is the key {GAP_KEY} of the column itself")
            if is_learnt and isinstance(description, str):
                listed = _all_keys(description, columns[j], partial(distinct_values, j))
                axis, count = _read_axis(j, listed, columns[j])
            else:
                axis, count = _read_axis(j, description, columns[j])
        except (TypeError, ValueError) as error:
            raise ValueError(f"{where} cannot use column {index.names[j]!r}: {error}.") from None
        axes.append(axis)
        counts.append(count)
    try:
        most = MOST_LEARNT_COMBINATIONS if is_learnt else MOST_COMBINATIONS
        if math.prod(count - NO_KEY for count in counts) > most:
            raise ValueError(f"its keys have more than 2**{math.log2(most):.0f} combinations")
        entries, values = _read_table({"entries": [], "values": []} if is_learnt else given, counts)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{where} is not a valid table: {error}.") from None
    # Drop entries whose key is beyond its axis, as happens for a label that the training rows lack.
    is_kept = (entries - NO_KEY < [axis.size for axis in axes]).all(axis=1)
    return LookupColumn.of(axes, entries[is_kept], values[is_kept])


def write_keys(
    axes: Sequence[Axis], index: ColumnIndex, columns: Sequence[Column]
) -> dict[Any, Any]:
    """Return the "columns" of a learnt lookup on these axes, which take any labels and values."""
    described: dict[Any, Any] = {}
    for source, _, edges, keys in axes:
        column = columns[source]
        is_binned = keys[0] != NO_KEY
        form = "values" if column.labels is None else "labels"
        described[index.key(source)] = {"edges": edges + column.value_offset} if is_binned else form
    return described


def write_lookup(
    lookup: LookupColumn, index: ColumnIndex, columns: Sequence[Column]
) -> dict[str, Any]:
    """Return the fixed table from which `read_lookup` gives a column with the same outputs."""
    described = write_keys(lookup.key_axes, index, columns)
    entries, is_reached = lookup.entries.copy(), np.ones(len(lookup.entries), bool)
    for (source, _, edges, keys), of_entries in zip(lookup.key_axes, entries.T, strict=True):
        column = columns[source]
        if column.labels is not None:
            described[index.key(source)] = {"labels": list(column.labels)}
            codes = np.full(
                keys.max() + 1 - NO_KEY, NO_KEY
            )  # the last two are for no key and a gap
            codes[keys[1:]], codes[GAP_KEY] = np.arange(len(keys) - 1), GAP_KEY
            of_entries[:] = codes[of_entries]
            is_reached &= of_entries != NO_KEY
        elif keys[0] == NO_KEY:
            described[index.key(source)] = {"values": middles_of(edges) + column.value_offset}
    values = lookup.values[is_reached]
    values = values[:, 0] if values.shape[1] == 1 else values
    return {"columns": described, "entries": entries[is_reached], "values": values}
