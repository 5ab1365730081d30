"""Dask collections as input. The submodules are imported only when a collection is passed."""

import sys
from typing import Any


def collection_in(X: Any) -> Any:
    """Return the Dask collection that `X` is or wraps, or None, without importing Dask."""
    kind = type(X)
    if "dask" not in sys.modules or not hasattr(kind, "__dask_graph__"):
        return None
    if kind.__module__.startswith("dask"):  # asking for its graph could build it
        return X
    # A wrapper such as xarray's has `__dask_graph__` even if it holds no Dask collection.
    if X.__dask_graph__() is None:
        return None
    return collection_in(X.data) if hasattr(kind, "data") else X


def is_dask(X: Any) -> bool:
    return collection_in(X) is not None
