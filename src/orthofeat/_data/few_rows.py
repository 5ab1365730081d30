"""Reading a short frame as plain arrays and lists, without the general readers' fixed costs."""

import sys
from typing import Any, NamedTuple

import numpy as np

from orthofeat._core.arrays import FLOAT32, FLOAT64, Array, DType
from orthofeat._data.frames import is_pandas

# The most rows whose labels are looked up one by one. A longer frame is quicker to factorize.
_FEW_ROWS = 1000
# The most rows for which polars makes a list of numbers sooner than an array.
_LISTED_ROWS = 32
# The entry of `FewRows.dtypes` for a pandas dtype's kind and item size.
_PLAIN_DTYPES = {("i", 8): FLOAT64, ("u", 8): FLOAT64, ("f", 8): FLOAT64, ("f", 4): FLOAT32}


class FewRows(NamedTuple):
    """The column names, cells and dtypes of a short frame."""

    names: list[Any]
    columns: list[Array | list[Any]]  # each an array of real numbers, or a list of scalars
    dtypes: list[DType | None]  # per column: FLOAT64 for 64-bit numbers, FLOAT32, or else None


def few_rows(X: Any) -> FewRows | None:
    """Return the columns of a short pandas or polars frame, or None for any other `X`.

    The result is also None if a column has a dtype, such as a date, that scalars would not
    preserve.
    """
    if is_pandas(X):
        return _from_pandas(X) if 0 < len(X) <= _FEW_ROWS else None
    polars = sys.modules.get("polars")
    if polars is not None and type(X) is polars.DataFrame and 0 < X.height <= _FEW_ROWS:
        return _from_polars(polars, X)
    return None


def _from_polars(polars: Any, X: Any) -> FewRows | None:
    types: list[Any] = list(map(type, X.dtypes))
    if any(kind.is_temporal() or kind.is_nested() for kind in set(types)):
        return None
    known = {polars.Float64: FLOAT64, polars.Int64: FLOAT64, polars.Float32: FLOAT32}
    plain = list(map(known.get, types))
    if X.height <= _LISTED_ROWS:
        return FewRows(X.columns, list(map(list, zip(*X.rows(), strict=True))), plain)
    columns = [
        series.to_list() if dtype is None or series.null_count() else series.to_numpy()
        for series, dtype in zip(X.get_columns(), plain, strict=True)
    ]
    return FewRows(X.columns, columns, plain)


def _from_pandas(X: Any) -> FewRows | None:
    columns, plain = [], []
    # The public ways to a column make a Series, which takes longer than all the rest.
    for array in X._iter_column_arrays():
        dtype = array.dtype
        if (kind := dtype.kind) not in "biufOU":
            return None
        if isinstance(array, np.ndarray):
            columns.append(array if kind in "biuf" else array.tolist())
        elif isinstance(array, sys.modules["pandas"].arrays.ArrowExtensionArray):
            columns.append(array.__arrow_array__().to_pylist())
        else:
            columns.append(array.astype(object).tolist())
        plain.append(
            _PLAIN_DTYPES.get((kind, getattr(dtype, "itemsize", 0) if kind in "iuf" else 0))
        )
    return FewRows(X.columns.tolist(), columns, plain)
