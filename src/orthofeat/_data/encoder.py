"""From what a user passed to a `Table`, in which labels have become codes."""

import math
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

import numpy as np

from orthofeat._core.arrays import FLOAT32, FLOAT64, Array, Coded, DType, result_dtype
from orthofeat._data.categories import category_name, learn_categories
from orthofeat._data.few_rows import FewRows
from orthofeat._data.frames import (
    INEXACT,
    Columns,
    Labels,
    as_labels,
    is_gap,
    is_number,
    read_columns,
)
from orthofeat._data.rows import Raw, Rows
from orthofeat._data.table import UNSEEN, Table

_PLAIN_NUMBERS = frozenset(
    [float, int, bool, np.bool_, *(np.dtype(c).type for c in "dfbhilqBHILQ")]
)
_PLAIN_LABELS = frozenset([str, int, np.int64])


def _codes_of(categories: list[Any]) -> dict[Any, float]:
    """By value and by name, since a CSV reader may take "1" for text in only some batches."""
    by_name = {category_name(label): float(code) for code, label in enumerate(categories)}
    return by_name | {label: float(code) for code, label in enumerate(categories)}


class Encoder:
    """Turns input like that of `fit` into a `Table`.

    Columns outside `needed` are not converted, and read as zeros.
    """

    def __init__(
        self,
        names: Sequence[str],
        categories: dict[int, list[Any]],
        needed: Collection[int] | None = None,
    ) -> None:
        self._names, self._needed = names, needed
        self._codes = {j: _codes_of(labels) for j, labels in categories.items()}

    def __call__(self, X: Raw) -> Table:
        if not self._codes and isinstance(X, np.ndarray) and X.dtype.kind in "biuf":
            return Table((np.asarray(X),), result_dtype(X.dtype))
        return self.encode(read_columns(X, self._names))

    def encode_few(self, frame: FewRows, any_dtype: bool) -> Table | None:
        """As one float64 matrix; None if anything is out of the ordinary.

        `any_dtype` says that the caller does not need the dtype of the features.
        """
        is_float64 = any(wide for j, wide in enumerate(frame.is_wide) if j not in self._codes)
        if not (any_dtype or is_float64):
            return None
        numbers = []
        for row in frame.rows:
            for j, value in enumerate(row):
                codes, kind = self._codes.get(j), type(value)
                if codes is None and kind in _PLAIN_NUMBERS and -INEXACT < value < INEXACT:
                    numbers.append(value)
                elif codes is not None and kind in _PLAIN_LABELS and value in codes:
                    numbers.append(codes[value])
                elif is_gap(value):
                    numbers.append(math.nan)
                else:
                    return None
        return Table((np.array(numbers, np.float64).reshape(len(frame.rows), -1),), FLOAT64)

    def encode(self, columns: Columns) -> Table:
        arrays: list[Array | Coded] = []
        dtypes = []
        for j, (column, name) in enumerate(zip(columns, self._names, strict=True)):
            if j not in self._codes:
                dtypes.append(_dtype_of(column))
            if self._needed is not None and j not in self._needed:
                n_rows = len(column.codes if isinstance(column, Labels) else column)
                arrays.append(np.broadcast_to(0.0, n_rows))
            elif j in self._codes:
                codes, values, *_ = as_labels(column)
                find = self._codes[j].get
                known = [find(value, find(category_name(value), UNSEEN)) for value in values]
                arrays.append(Coded(codes, np.array([*known, np.nan])))
            else:
                arrays.append(_as_numbers(column, name))
        single = dtypes and np.result_type(*set(dtypes)).char == "f"
        return Table(tuple(arrays), FLOAT32 if single else FLOAT64)


def _read(names: Sequence[str], labelled: Collection[int], X: Raw) -> Columns:
    columns = read_columns(X, names)
    return [as_labels(column) if j in labelled else column for j, column in enumerate(columns)]


def encode_rows(
    rows: Rows[Raw],
    names: Sequence[str],
    declared: Collection[int],
    from_dtype: bool,
    orders: dict[int, Sequence[Any]],
) -> tuple[Rows[Table], dict[int, list[Any]]]:
    """The rows as codes and numbers, and the categories. Rows in memory are read once."""
    declared = {*declared, *orders}
    from_dtype = from_dtype and not isinstance(rows.template, np.ndarray)
    if not (declared or from_dtype):
        return rows.convert(Encoder(names, {})), {}
    columns = rows.convert(partial(_read, names, declared))
    categories = learn_categories(columns, names, declared, from_dtype, orders)
    return columns.convert(Encoder(names, categories).encode), categories


def _dtype_of(column: Array | Labels) -> DType:
    if not isinstance(column, Labels):
        return column.dtype
    return np.dtype(bool) if all(isinstance(value, bool) for value in column.values) else FLOAT64


def _as_numbers(column: Array | Labels, name: str) -> Array:
    if not isinstance(column, Labels):
        return column
    for value in column.values:
        if not is_number(value):
            raise ValueError(
                f"Column {name!r} must hold numbers, but has text or objects such as {value!r}, "
                "which could not convert to float. Convert it, or fit with it named in "
                "categorical_features."
            )
    try:
        numbers: Array = np.array([*column.values, np.nan], dtype=np.float64)[column.codes]
    except OverflowError:
        raise ValueError(
            f"Column {name!r} has a value too large for float64. Rescale it."
        ) from None
    return numbers
