"""Lazy results of `transform`, `predict` and their kin."""

import copy
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from orthofeat._core.arrays import DType
from orthofeat._dask.partitions import Task, in_whole_rows, is_array, template_of


def _on_array(estimator: Any, method: str, tail: tuple[int, ...], dtype: DType, X: Any) -> Any:
    if not len(X):
        return np.empty((0, *tail), dtype)
    return np.asarray(getattr(estimator, method)(X), dtype)


def _like_frame(values: Any, X: Any, names: Any) -> Any:
    import pandas as pd

    if names is None:
        # Dask cannot tell what an object column holds, so could not write it to Parquet.
        return pd.Series(values, X.index, dtype="string" if values.dtype.kind in "OUT" else None)
    return pd.DataFrame(values, X.index, names, copy=False)


def _on_frame(compute: Any, names: Any, X: Any) -> Any:
    return _like_frame(compute(X), X, names)


def apply_lazily(estimator: Any, method: str, X: Any) -> Any:
    """An array for an array; for a frame, a frame or series with the same index."""
    X = in_whole_rows(X)
    template = template_of(X)
    # A later fit must not change this result, and a partition must not be overwritten.
    estimator = copy.deepcopy(estimator)
    if hasattr(estimator, "copy"):
        estimator.copy = True
    if method != "inverse_transform":
        validate_data(estimator, template, reset=False, skip_check_array=True)
    names, dtype = estimator._describe_output(method, template)
    tail = () if names is None else (len(names),)
    compute = partial(_on_array, estimator, method, tail, dtype)
    if is_array(X):
        return X.map_blocks(
            Task(compute),
            chunks=(X.chunks[0], *((size,) for size in tail)),
            drop_axis=[] if tail else 1,
            meta=compute(template),
        )
    on_frame = partial(_on_frame, compute, names)
    return X.map_partitions(Task(on_frame), meta=on_frame(template), enforce_metadata=False)
