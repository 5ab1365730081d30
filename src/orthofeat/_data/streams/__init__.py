"""Streams as input: polars LazyFrames, and Arrow's datasets and readers.

The submodule for a library is imported only when one of that library's streams is passed.
"""

import sys
from typing import Any

from orthofeat._data.streams.stream import Stream


def _is_a(X: Any, module: str, name: str) -> bool:
    """Return whether `X` is an instance of the class `module.name`, without importing `module`."""
    return isinstance(X, getattr(sys.modules.get(module), name, ()))


def is_stream(X: Any) -> bool:
    return (
        _is_a(X, "polars", "LazyFrame")
        or _is_a(X, "pyarrow.dataset", "Dataset")
        or _is_a(X, "pyarrow", "RecordBatchReader")
    )


def is_expression(X: Any) -> bool:
    return _is_a(X, "polars", "Expr")


def open_stream(X: Any) -> Stream:
    """Return the `Stream` for an `X` that satisfies `is_stream`, without reading any row."""
    if _is_a(X, "polars", "LazyFrame"):
        from orthofeat._data.streams.polars import PolarsStream

        return PolarsStream(X)
    from orthofeat._data.streams.arrow import DatasetStream, ReaderStream

    return ReaderStream(X) if _is_a(X, "pyarrow", "RecordBatchReader") else DatasetStream(X)
