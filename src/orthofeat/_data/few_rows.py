"""A short frame as rows of scalars, which skips the fixed cost of reading each column."""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from orthofeat._core.arrays import FLOAT32, FLOAT64, DType
from orthofeat._data.frames import is_pandas

# From here on, reading by column is quicker.
_FEW_ROWS = 16
_PLAIN_DTYPES = {("i", 8): FLOAT64, ("u", 8): FLOAT64, ("f", 8): FLOAT64, ("f", 4): FLOAT32}


class FewRows(NamedTuple):
    names: list[Any]
    rows: Sequence[Sequence[Any]]
    dtypes: list[DType | None]  # FLOAT64 for any numbers of 64 bits, FLOAT32, or None for the rest


def few_rows(X: Any) -> FewRows | None:
    """None unless `X` is a short pandas or polars frame, with no dtype that its rows would hide."""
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
    # iloc is quicker, but without text beside them it would round integers to floats.
    has_text = any(
        dtype.name in ("object", "str", "string") for dtype in dtypes if dtype.kind == "O"
    )
    rows = [X.iloc[0].tolist()] if len(X) == 1 and has_text else X.to_numpy(object).tolist()
    plain = [
        _PLAIN_DTYPES.get((dtype.kind, getattr(dtype, "itemsize", 0) if dtype.kind in "iuf" else 0))
        for dtype in dtypes
    ]
    return FewRows(X.columns.tolist(), rows, plain)
