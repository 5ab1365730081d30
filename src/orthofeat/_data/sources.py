"""Opening a user's table as `Rows`, whether it is in memory, a long memmap, Dask or a stream."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from orthofeat._data.dask import is_dask
from orthofeat._data.frames import as_table_like
from orthofeat._data.rows import MEMMAP_PART_ROWS, VECTORS, MemmapRows, MemoryRows, Part, Raw, Rows
from orthofeat._data.streams import is_stream, open_stream
from orthofeat._data.streams.rows import StreamRows, rows_of
from orthofeat._data.vectors import as_vector

if TYPE_CHECKING:
    from orthofeat._data.dask.lazy import LazyTable
    from orthofeat._data.dask.rows import DaskRows


def _is_long_memmap(X: Any) -> bool:
    return isinstance(X, np.memmap) and X.ndim == 2 and len(X) > MEMMAP_PART_ROWS


def is_in_parts(X: Any) -> bool:
    """Return whether `X` is a Dask collection or a long memmap, which must be read in parts.

    The result is False for a stream, since the drop-in estimators do not accept streams.
    """
    return is_dask(X) or _is_long_memmap(X)


def _mask_as_gaps(X: Raw) -> Raw:
    return as_table_like(X, None) if np.ma.isMaskedArray(X) else X


def _with_constant_offset(offset: Any, part: Part[Raw]) -> Part[Raw]:
    return part._replace(offset=offset)


def open_rows(
    X: Any,
    y: Any = None,
    weights: Any = None,
    *,
    offset: Any = None,
    groups: Any = None,
    fitted: Sequence[str] | None = None,
    keep_masks: bool = False,
) -> Rows[Raw]:
    """Return the `Rows` of an array, frame, Dask collection or stream.

    The lengths of the vectors are checked, but not their values. A scalar `offset` stays a scalar
    in every part. A stream's inputs are the columns named `fitted`, or by default all that no
    vector names. A Dask partition may turn out to be a masked array once it is computed. Its masked
    cells then become gaps, unless `keep_masks`.
    """
    if isinstance(offset, Real):
        rows = open_rows(X, y, weights, groups=groups, fitted=fitted, keep_masks=keep_masks)
        return rows.map(partial(_with_constant_offset, offset))
    given = zip(VECTORS, (y, weights, offset, groups), strict=True)
    vectors = {key: values for key, values in given if values is not None}
    if is_stream(X):
        return rows_of(open_stream(X), vectors, fitted)
    if is_dask(X):
        from orthofeat._data.dask.rows import DaskRows

        rows = DaskRows.open(X, vectors)
        return rows if keep_masks else rows.convert(_mask_as_gaps)
    n_rows = X.shape[0]
    checked = {key: as_vector(values, VECTORS[key], n_rows) for key, values in vectors.items()}
    part = Part(X, start=0, **checked)
    return MemmapRows(part) if _is_long_memmap(X) else MemoryRows(part, n_rows, X)


def open_inputs(X: Any, y: Any, weights: Any) -> Rows[Raw]:
    """Return `Rows` without a target. If `y` names a stream's column, that column is left out."""
    if is_stream(X):
        rows = rows_of(open_stream(X), {"y": y, "weights": weights})
        return replace(rows, vectors={k: name for k, name in rows.vectors.items() if k != "y"})
    return open_rows(X, None, weights)


def vector_in_memory(rows: Rows[Raw], key: str, given: Any) -> Any:
    """Return the field `key` of all parts in memory. It was `given` to `open_rows` for `rows`.

    A lazy vector is read through `rows`, since on its own it could come in another order.
    """
    if not (is_dask(given) or isinstance(rows, StreamRows)):
        return given
    pieces = rows.without_inputs().reduce(lambda part: [getattr(part, key)], operator.add)
    return np.concatenate(pieces)


def open_lazy(X: Any, fitted: Sequence[str] | None = None) -> "LazyTable | None":
    """Return a `LazyTable` if `X` is a Dask collection, and otherwise None.

    If `fitted` is given, a frame loses any stored index that is not among those names.
    """
    if type(X) is np.ndarray or not is_dask(X):
        return None
    from orthofeat._data.dask.lazy import LazyTable

    return LazyTable(X if fitted is None else as_table_like(X, None, fitted))


def table_for_splitter(rows: Rows[Raw], X: Any) -> Any:
    """Return `X`, from which `rows` were opened, in their order and with support for ``len``.

    For a Dask array of unknown chunk sizes, this takes a pass over the data.
    """
    if not is_dask(X):
        return X
    if hasattr(type(X), "compute_chunk_sizes") and np.isnan(X.shape).any():
        return X.copy().compute_chunk_sizes()
    return cast("DaskRows[Raw]", rows).in_same_order(X)


def require_in_memory(X: Any) -> None:
    """Raise a TypeError if `X` is a Dask collection or a stream, and so not in memory."""
    if is_dask(X):
        raise TypeError(
            "This method needs X in memory. Use transform on a Dask collection, or call "
            "the method on each partition."
        )
    if is_stream(X):
        raise TypeError(
            f"This method needs X in memory, but X is a {type(X).__name__}. Load the rows that you "
            "need first, as with collect() or to_table(), or call the method on each batch."
        )
