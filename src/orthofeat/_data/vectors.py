"""Checks of the arguments that have one value for each row of a table, such as the target."""

from typing import Any

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._data.dask import collection_in


def _in_memory(values: Any, name: str) -> Any:
    """Return `values`, computed first if they are a Dask collection.

    Leaving the computation to ``np.asarray`` would drop the mask of a masked array.
    """
    if (collection := collection_in(values)) is None:
        return values
    from orthofeat._data.dask.plans import computed_in_order  # Dask is optional

    return computed_in_order(collection, name)


def unmasked(values: Any, name: str) -> Array:
    """Return the argument `name` as a plain array, and raise if any value is masked."""
    if np.ma.isMaskedArray(values) and np.ma.is_masked(values):
        raise ValueError(f"Input {name} contains masked values. Drop those rows.")
    return np.asarray(values)


def as_vector(values: Any, name: str, n_rows: int) -> Array | None:
    """Return the argument `name` as an array with an entry for each row, or None for None.

    A scalar `sample_weight` or `offset` is repeated for every row.
    """
    if values is None:
        return None
    if isinstance(values, str):
        raise ValueError(
            f"{name} should be a 1d array, got {values!r} instead. It can be a column's name only "
            "if X is a LazyFrame or a pyarrow dataset. Pass the column itself, and drop it from X."
        )
    array = unmasked(_in_memory(values, name), name)
    if array.ndim == 0 and name in ("sample_weight", "offset"):
        return np.full(n_rows, array)
    if array.ndim == 0:
        raise ValueError(f"{name} should be a 1d array, got {values!r} instead.")
    check_length(name, len(array), n_rows)
    return array


def check_length(name: str, length: int, n_rows: int) -> None:
    if length != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {n_rows} rows, "
            f"but {name} has {length}."
        )
