"""Reading the columns of arrays and data frames, as numbers or as labels."""

import datetime
import sys
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import check_array

from orthofeat._core.arrays import Array, is_numeric_matrix
from orthofeat._core.threads import row_slices
from orthofeat._data.dask import is_dask

_TIME_TYPES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
# Distinct integers from here on can be the same float, which would merge their categories.
_INEXACT = 2.0**53


class Labels(NamedTuple):
    """A column of ``values[code]``, with a gap where the code is negative."""

    codes: Array
    values: list[Any]
    categorical: bool = False  # the dtype says that these are categories
    ordered: bool = False  # and gives their order


# A table as it was read, before any text has been judged.
Columns: TypeAlias = list[Array | Labels]


def _is_pandas(X: Any) -> bool:
    return "pandas" in sys.modules and isinstance(X, sys.modules["pandas"].DataFrame)


def is_frame(X: Any) -> bool:
    return _is_pandas(X) or (
        not isinstance(X, np.ndarray)
        and isinstance(nw.from_native(X, eager_only=True, pass_through=True), nw.DataFrame)
    )


def as_table_like(X: Any, estimator: Any) -> Any:
    """A frame, a Dask collection or a 2-D array, with scikit-learn's errors for the rest."""
    if is_numeric_matrix(X) or is_dask(X):
        return X
    if nw.dependencies.is_polars_lazyframe(X):
        raise TypeError("X is a polars LazyFrame; call its collect() first.")
    if is_frame(X):
        if 0 in X.shape:
            check_array(np.empty(X.shape), estimator=estimator)
        return X
    if np.ma.isMaskedArray(X) and X.dtype.kind in "biuf":
        X = np.ma.filled(X.astype(X.dtype if X.dtype.kind == "f" else float), np.nan)
    array = check_array(X, dtype=None, ensure_all_finite=False, estimator=estimator)
    if array.dtype.kind == "U" and isinstance(X, list | tuple):
        return np.array(X, dtype=object)  # keep the numbers beside the text as numbers
    return array


def read_column(X: Any, j: int, name: str) -> Array | Labels:
    """Column `j` of what `as_table_like` returned. Gaps among numbers are NaN."""
    if isinstance(X, np.ndarray):
        return _from_numpy(X[:, j], name)
    if _is_pandas(X):
        return _from_pandas(X.iloc[:, j], name)
    return _from_narwhals(nw.from_native(X, eager_only=True)[:, j], name)


def as_labels(column: Array | Labels) -> Labels:
    if isinstance(column, Labels):
        return column
    values, codes = np.unique(column, return_inverse=True)
    present = int(np.count_nonzero(values == values))
    return Labels(np.where(codes < present, codes, -1), values[:present].tolist())


def _unusable(name: str, dtype: Any, temporal: bool) -> ValueError:
    if temporal:
        return ValueError(
            f"Column {name!r} holds dates or times ({dtype}). Convert it to numbers, such as "
            "days since a start, or the month and the hour; or drop it."
        )
    return ValueError(
        f"Column {name!r} has dtype {dtype}, which is not real numbers, text or categories. "
        "Convert it or drop it."
    )


def _from_numpy(column: Array, name: str) -> Array | Labels:
    if column.dtype.kind in "biuf":
        return column
    if column.dtype.kind not in "OSUT":
        raise _unusable(name, column.dtype, column.dtype.kind in "Mm")
    index: dict[Any, int] = {}
    try:
        codes = [
            -1 if is_gap(value) else index.setdefault(value, len(index))
            for value in column.tolist()
        ]
    except TypeError as error:
        raise _unhashable(name, error) from None
    return _from_objects(np.array(codes, dtype=np.intp), list(index), name)


def _unhashable(name: str, error: Exception) -> TypeError:
    return TypeError(
        f"Column {name!r} holds containers ({error}); each argument must be a string or a number."
    )


def is_gap(value: Any) -> bool:
    if value is None or (isinstance(value, float | np.floating | Decimal) and value != value):
        return True
    pandas = sys.modules.get("pandas")
    return pandas is not None and (value is pandas.NA or value is pandas.NaT)


def is_number(value: Any) -> bool:
    return isinstance(value, Real | Decimal | np.bool_)


def _from_objects(codes: Array, values: list[Any], name: str) -> Labels:
    periods = (sys.modules["pandas"].Period,) if "pandas" in sys.modules else ()
    for kind in set(map(type, values)):
        if issubclass(kind, (*_TIME_TYPES, *periods)):
            raise _unusable(name, kind.__name__, temporal=True)
        if issubclass(kind, complex | np.complexfloating):
            raise _unusable(name, kind.__name__, temporal=False)
    return Labels(codes, [v.item() if isinstance(v, np.generic) else v for v in values])


def _from_booleans(numbers: Array) -> Labels:
    """Booleans stay booleans beside gaps, so that a gap changes no name and no output dtype."""
    return Labels(np.nan_to_num(numbers, nan=-1).astype(np.int8), [False, True])


def _from_pandas(series: Any, name: str) -> Array | Labels:
    pandas = sys.modules["pandas"]
    dtype = series.dtype
    if isinstance(dtype, pandas.CategoricalDtype):
        return Labels(series.cat.codes.to_numpy(), dtype.categories.tolist(), True, True)
    if dtype.kind in "biuf":
        if isinstance(dtype, np.dtype):
            return np.asarray(series)
        wanted = np.float32 if getattr(dtype, "numpy_dtype", None) == np.float32 else np.float64
        numbers = np.asarray(series.to_numpy(wanted, na_value=np.nan))
        if dtype.kind == "b":
            return _from_booleans(numbers)
        if dtype.kind == "f" or not (abs(numbers) >= _INEXACT).any():
            return numbers
    if dtype.kind in "Mmc" or isinstance(dtype, pandas.PeriodDtype):
        raise _unusable(name, dtype, dtype.kind != "c")
    if str(dtype).startswith("dictionary"):  # Arrow's categories
        categories = sys.modules["pyarrow"].array(series).to_pandas()
        labels = Labels(categories.cat.codes.to_numpy(), categories.cat.categories.tolist(), True)
        # Unless it is declared ordered, a dictionary is in order of first appearance.
        return labels._replace(ordered=dtype.pyarrow_dtype.ordered)
    try:
        codes, values = pandas.factorize(series)
    except (TypeError, NotImplementedError) as error:
        raise _unhashable(name, error) from None
    # pandas 2.2 lists the gap of an Arrow column of nulls as a value, though no code names it.
    return _from_objects(codes, values.tolist()[: codes.max(initial=-1) + 1], name)


def _to_float(series: Any) -> Any:
    if series.implementation.is_pyarrow():  # whose default cast refuses to round large integers
        return series.to_native().cast("float64", safe=False)
    return series.cast(nw.Float64)


def _from_narwhals(series: Any, name: str) -> Array | Labels:
    dtype = series.dtype
    gaps = series.null_count()
    if dtype == nw.Float32 or (dtype in (nw.Int64, nw.UInt64) and not gaps):
        return np.asarray(series.to_numpy())
    if dtype.is_numeric() or dtype == nw.Boolean:
        numbers = np.asarray(_to_float(series).to_numpy())
        if dtype.is_integer() and (abs(numbers) >= _INEXACT).any():
            return _from_numpy(np.array(series.to_list(), dtype=object), name)
        return _from_booleans(numbers) if dtype == nw.Boolean else numbers
    if gaps == len(series):
        return Labels(np.full(gaps, -1), [], dtype in (nw.Categorical, nw.Enum))
    if dtype == nw.Object:
        return _from_numpy(series.to_numpy(), name)
    if dtype not in (nw.String, nw.Categorical, nw.Enum):
        raise _unusable(name, dtype, dtype.is_temporal())
    text = series.cast(nw.String)
    values = list(dtype.categories) if dtype == nw.Enum else text.drop_nulls().unique().to_list()
    codes = text.replace_strict(values, list(range(len(values))), return_dtype=nw.Int64)
    return Labels(codes.fill_null(-1).to_numpy(), values, dtype != nw.String, dtype == nw.Enum)


def count_codes(codes: Array, count: int, weights: Array | None = None) -> Array:
    """The weight of each of `count` codes, and last that of the gaps, whose code is -1."""
    totals = np.zeros(count + 1)
    for rows in row_slices(len(codes), max(1 << 16, count)):  # bincount widens its input
        some = None if weights is None else weights[rows]
        totals += np.bincount(np.add(codes[rows], 1, dtype=np.intp), some, count + 1)
    return np.roll(totals, -1)
