"""A short frame as rows of scalars, which skips the fixed cost of reading each column."""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from orthofeat._data.frames import is_pandas

# From here on, reading by column is quicker.
_FEW_ROWS = 16


class FewRows(NamedTuple):
    names: list[Any]
    rows: Sequence[Sequence[Any]]
    is_wide: list[bool]  # for each column, whether it holds numbers of 64 bits


def few_rows(X: Any) -> FewRows | None:
    """None unless `X` is a short pandas or polars frame, with no dtype that its rows would hide."""
    if is_pandas(X):
        return _from_pandas(X) if 0 < len(X) <= _FEW_ROWS else None
    polars = sys.modules.get("polars")
    if polars is not None and type(X) is polars.DataFrame and 0 < X.height <= _FEW_ROWS:
        dtypes = X.dtypes
        if not any(dtype.is_temporal() or dtype.is_nested() for dtype in dtypes):
            return FewRows(
                X.columns, X.rows(), [dtype in (polars.Float64, polars.Int64) for dtype in dtypes]
            )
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
    wide = [dtype.kind in "iuf" and getattr(dtype, "itemsize", 0) == 8 for dtype in dtypes]
    return FewRows(X.columns.tolist(), rows, wide)
