"""Reading a short frame as rows of scalars, which avoids the fixed cost of reading each column."""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from orthofeat._core.arrays import FLOAT32, FLOAT64, DType
from orthofeat._data.frames import is_pandas

# The most rows that are read as scalars. A longer frame is quicker to read by column.
_FEW_ROWS = 16
# The entry of `FewRows.dtypes` for a pandas dtype's kind and item size.
_PLAIN_DTYPES = {("i", 8): FLOAT64, ("u", 8): FLOAT64, ("f", 8): FLOAT64, ("f", 4): FLOAT32}


class FewRows(NamedTuple):
    """The column names, cells and dtypes of a short frame."""

    names: list[Any]
    rows: Sequence[Sequence[Any]]
    dtypes: list[DType | None]  # per column: FLOAT64 for 64-bit numbers, FLOAT32, or else None


def few_rows(X: Any) -> FewRows | None:
    """Return the rows of a short pandas or polars frame, or None for any other `X`.

    The result is also None if a column has a dtype, such as a date, that scalars would not
    preserve.
    """
    if is_pandas(X):
        return _from_pandas(X) if 0 < len(X) <= _FEW_ROWS else None
    polars = sys.modules.get("polars")
    if polars is not None and type(X) is polars.DataFrame and 0 < X.height <= _FEW_ROWS:
        dtypes = X.dtypes
        if not any(dtype.is_temporal() or dtype.is_nested() for dtype in dtypes):
            plain = {polars.Float64: FLOAT64, polars.Int64: FLOAT64, polars.Float32: FLOAT32}
            return FewRows(X.columns, X.rows(), [plain.get(type(dtype)) for dtype in dtypes])
    return None


def _from_pandas(X: Any) -> FewRows | None:
    dtypes = X.dtypes.tolist()
    kinds = {dtype.kind for dtype in dtypes}
    if not kinds <= set("biufOU"):
        return None
    # iloc is quicker, but it rounds integers to floats unless the frame also has a text column.
    has_text = any(
        dtype.name in ("object", "str", "string") for dtype in dtypes if dtype.kind == "O"
    )
    rows = [X.iloc[0].tolist()] if len(X) == 1 and has_text else X.to_numpy(object).tolist()
    plain = [
        _PLAIN_DTYPES.get((dtype.kind, getattr(dtype, "itemsize", 0) if dtype.kind in "iuf" else 0))
        for dtype in dtypes
    ]
    return FewRows(X.columns.tolist(), rows, plain)
