"""Streams as input: polars LazyFrames, and Arrow's datasets and readers.

A library's module here is imported only when one of its streams is passed.
"""

import sys
from typing import Any

from orthofeat._data.streams.stream import Stream


def _is_a(X: Any, module: str, name: str) -> bool:
    """Whether `X` is of a library's class. The library is not imported."""
    return isinstance(X, getattr(sys.modules.get(module), name, ()))


def is_stream(X: Any) -> bool:
    return (
        _is_a(X, "polars", "LazyFrame")
        or _is_a(X, "pyarrow.dataset", "Dataset")
        or _is_a(X, "pyarrow", "RecordBatchReader")
    )


def open_stream(X: Any) -> Stream:
    """`X` must satisfy `is_stream`. No row is read."""
    if _is_a(X, "polars", "LazyFrame"):
        from orthofeat._data.streams.polars import PolarsStream

        return PolarsStream(X)
    from orthofeat._data.streams.arrow import DatasetStream, ReaderStream

    return ReaderStream(X) if _is_a(X, "pyarrow", "RecordBatchReader") else DatasetStream(X)
