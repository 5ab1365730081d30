"""Reading a pyarrow column as a raw column. This module is imported only if one is passed."""

from typing import Any

import numpy as np
import pyarrow as pa

from orthofeat._core.arrays import Array
from orthofeat._data.cells import (
    INEXACT,
    Labels,
    Numbering,
    RawColumn,
    factorized,
    from_booleans,
    unusable_error,
)
from orthofeat._data.pandas_types import (
    INTERVAL_EXTENSION,
    NO_PERIOD,
    PERIOD_EXTENSION,
    intervals,
    period_starts,
)
from orthofeat._data.times import TIME, Times
from orthofeat._data.zones import named_zone


def _factorize(column: Any) -> tuple[Array, list[Any]]:
    encoded = column.dictionary_encode().combine_chunks()
    return encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary.to_pylist()


def _from_dictionary(column: Any) -> Labels:
    """Return a dictionary-encoded column as `Labels`.

    Each chunk may have a dictionary of its own, which may hold nulls and repeated values.
    """
    numbering, blocks = Numbering(), [np.empty(0, np.int32)]
    for chunk in column.chunks:
        codes = chunk.indices.cast(pa.int32()).fill_null(-1).to_numpy()
        blocks.append(numbering.codes(chunk.dictionary.to_pylist()).take(codes))
    # Unless it is declared ordered, a dictionary is in order of first appearance.
    return Labels(np.concatenate(blocks), numbering.values, True, column.type.ordered)


def _from_times(column: Any) -> Times:
    if not pa.types.is_time(column.type):
        return Times.of_array(column.to_numpy(), named_zone(getattr(column.type, "tz", None)))
    elapsed = column.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.duration("ns"))
    return Times.of_array(elapsed.to_numpy())._replace(measure=TIME)


def _without_pandas_type(field: Any, column: Any) -> Any:
    """Return a column of pandas periods or intervals as a NumPy array, and any other as it is.

    Until pandas has registered its extension types, they show only in the field's metadata.
    """
    notes = field.metadata or {}
    extension = notes.get(b"ARROW:extension:name", b"").decode(errors="replace")
    extension = getattr(field.type, "extension_name", extension)
    if extension not in (PERIOD_EXTENSION, INTERVAL_EXTENSION):
        return column
    metadata = notes.get(b"ARROW:extension:metadata") or field.type.__arrow_ext_serialize__()
    stored = column.cast(getattr(field.type, "storage_type", field.type))
    if extension == INTERVAL_EXTENSION:
        return intervals(stored.to_pylist(), metadata)
    return period_starts(stored.fill_null(NO_PERIOD).to_numpy(), metadata)


def columns_of(table: Any) -> list[Any]:
    return list(map(_without_pandas_type, table.schema, table.columns))


def from_arrow(column: Any, name: str) -> RawColumn:
    """Return a ``ChunkedArray`` as a raw column. `name` is for error messages."""
    kind, types = column.type, pa.types
    if types.is_dictionary(kind):
        if types.is_nested(getattr(kind.value_type, "storage_type", kind.value_type)):
            raise unusable_error(name, kind)
        return _from_dictionary(column)
    # Narrow integers become float64 in any case, so that gaps cannot change the features' dtype.
    if types.is_floating(kind) or (kind in (pa.int64(), pa.uint64()) and not column.null_count):
        return np.asarray(column.to_numpy())
    if types.is_decimal(kind):  # a direct cast does not round to the nearest float
        return np.asarray(column.cast(pa.string()).cast(pa.float64()).to_numpy())
    if types.is_integer(kind) or types.is_boolean(kind):
        numbers = np.asarray(column.cast(pa.float64(), safe=False).to_numpy())
        if types.is_boolean(kind):
            return from_booleans(numbers)
        return factorized(_factorize, column, name) if (abs(numbers) >= INEXACT).any() else numbers
    if column.null_count == len(column):
        return Labels(np.full(len(column), -1), [])
    if types.is_temporal(kind) and not types.is_interval(kind):
        return _from_times(column)
    if "view" in str(kind) and not types.is_nested(kind):
        column = column.cast(pa.large_string() if "string" in str(kind) else pa.large_binary())
    elif types.is_nested(kind) or not ("string" in str(kind) or "binary" in str(kind)):
        raise unusable_error(name, kind)
    return factorized(_factorize, column, name)
