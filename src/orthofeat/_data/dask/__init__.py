"""Dask collections as input. The modules here are imported only when one is passed."""

import sys
from typing import Any


def is_dask(X: Any) -> bool:
    """Whether `X` is a Dask collection, without importing Dask."""
    return "dask" in sys.modules and hasattr(type(X), "__dask_graph__")
