"""Reading the columns of arrays and data frames, as numbers or as labels."""

import datetime
import itertools
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import check_array

from orthofeat._core.arrays import Array, is_numeric_matrix
from orthofeat._core.thread_limits import at_most_threads
from orthofeat._core.threads import parallel_map, row_slices
from orthofeat._data.dask import is_dask
from orthofeat._data.rows import Raw

_TIME_TYPES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
# Distinct integers from here on can be the same float, which would merge their categories.
INEXACT = 2.0**53
# A library's own codes are wide, and so is its hash table. Both take memory for this many rows.
_FACTORIZED_ROWS = 1 << 17
_READING_THREADS = 8
_READ_WORK = 20
_ARROW_TEXT = ("str", "string", "string[pyarrow]", "large_string[pyarrow]")


class Labels(NamedTuple):
    """A column of ``values[code]``, with a gap where the code is negative."""

    codes: Array
    values: list[Any]
    categorical: bool = False  # the dtype says that these are categories
    ordered: bool = False  # and gives their order


# A table as it was read, before any text has been judged.
Columns: TypeAlias = list[Array | Labels]


def is_pandas(X: Any) -> bool:
    return "pandas" in sys.modules and isinstance(X, sys.modules["pandas"].DataFrame)


def is_frame(X: Any) -> bool:
    return is_pandas(X) or (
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


def read_columns(X: Raw, names: Sequence[str]) -> Columns:
    """Of what `as_table_like` returned. Gaps among numbers are NaN."""
    read: Callable[[Any, str], Array | Labels]
    if isinstance(X, np.ndarray):
        read, columns = _from_numpy, list(X.T)
    elif is_pandas(X):
        read, columns = _from_pandas, [series for _, series in X.items()]
    else:
        read, columns = _from_narwhals, list(nw.from_native(X, eager_only=True).iter_columns())
    work = len(columns[0]) * _READ_WORK  # Arrow and polars release the GIL
    with at_most_threads(_READING_THREADS):
        return parallel_map(lambda j: read(columns[j], names[j]), range(len(names)), work)


def as_labels(column: Array | Labels) -> Labels:
    if isinstance(column, Labels):
        return column
    values, codes = np.unique(column, return_inverse=True)
    present = int(np.count_nonzero(values == values))
    return Labels(
        _compact(np.where(codes < present, codes, -1), present), values[:present].tolist()
    )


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
    return _labels(_factorize_numpy, column, name)


def _factorize_numpy(column: Array) -> tuple[Array, list[Any]]:
    index: dict[Any, int] = defaultdict(itertools.count().__next__)  # a new value gets a new code
    codes = np.fromiter(map(index.__getitem__, column.tolist()), np.int32)
    is_value = np.array([not is_gap(value) for value in index], bool)
    renumbered = np.where(is_value, np.cumsum(is_value) - 1, -1)
    return renumbered[codes], list(itertools.compress(index, is_value))


def _factorize_pandas(array: Any) -> tuple[Array, list[Any]]:
    codes, values = sys.modules["pandas"].factorize(array)
    # pandas 2.2 lists the gap of an Arrow column of nulls as a value, though no code names it.
    return codes, values.tolist()[: codes.max(initial=-1) + 1]


def _labels(factorize: Callable[[Any], tuple[Array, list[Any]]], column: Any, name: str) -> Labels:
    """`factorize` gives the codes and values of a block of rows, by the column's own library."""
    index: dict[Any, int] = {}
    blocks = [np.empty(0, np.int8)]
    for rows in row_slices(len(column), _FACTORIZED_ROWS):
        try:
            codes, values = factorize(column[rows])
            renumbered = np.array([*(index.setdefault(v, len(index)) for v in values), -1])
        except (TypeError, NotImplementedError) as error:
            raise _unhashable(name, error) from None
        blocks.append(_compact(renumbered, len(index)).take(codes))
    return _from_objects(np.concatenate(blocks), list(index), name)


def _compact(codes: Array, count: int) -> Array:
    """In the smallest type for `count` labels and a gap."""
    return codes.astype(np.min_scalar_type(-count - 1), copy=False)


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
        if dtype.kind == "f" or not (abs(numbers) >= INEXACT).any():
            return numbers
    if dtype.kind in "Mmc" or isinstance(dtype, pandas.PeriodDtype):
        raise _unusable(name, dtype, dtype.kind != "c")
    if str(dtype).startswith("dictionary"):  # Arrow's categories
        categories = sys.modules["pyarrow"].array(series).to_pandas()
        labels = Labels(categories.cat.codes.to_numpy(), categories.cat.categories.tolist(), True)
        # Unless it is declared ordered, a dictionary is in order of first appearance.
        return labels._replace(ordered=dtype.pyarrow_dtype.ordered)
    if getattr(dtype, "storage", None) == "pyarrow" and dtype.name in _ARROW_TEXT:
        return _labels(_factorize_arrow, series.array.__arrow_array__(), name)
    return _labels(
        _factorize_pandas, series.to_numpy() if dtype == np.dtype(object) else series.array, name
    )


def _factorize_arrow(text: Any) -> tuple[Array, list[Any]]:
    encoded = text.dictionary_encode().combine_chunks()
    return encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary.to_pylist()


def _to_float(series: Any) -> Any:
    if series.implementation.is_pyarrow():  # whose default cast refuses to round large integers
        return series.to_native().cast("float64", safe=False)
    return series.cast(nw.Float64)


def _factorize_polars(series: Any) -> tuple[Array, list[Any]]:
    polars = sys.modules["polars"]
    if series.dtype != polars.Enum:
        series = series.cast(polars.Enum(series.unique().drop_nulls().cast(polars.String)))
    codes = series.to_physical().cast(polars.Int32).fill_null(-1).to_numpy()
    return codes, series.dtype.categories.to_list()


def _from_narwhals(series: Any, name: str) -> Array | Labels:
    dtype = series.dtype
    gaps = series.null_count()
    if dtype == nw.Float32 or (dtype in (nw.Int64, nw.UInt64) and not gaps):
        return np.asarray(series.to_numpy())
    if dtype.is_numeric() or dtype == nw.Boolean:
        numbers = np.asarray(_to_float(series).to_numpy())
        if dtype.is_integer() and (abs(numbers) >= INEXACT).any():
            return _from_numpy(np.array(series.to_list(), dtype=object), name)
        return _from_booleans(numbers) if dtype == nw.Boolean else numbers
    if gaps == len(series):
        return Labels(np.full(gaps, -1), [], dtype in (nw.Categorical, nw.Enum))
    if dtype == nw.Object:
        return _from_numpy(series.to_numpy(), name)
    if dtype not in (nw.String, nw.Categorical, nw.Enum):
        raise _unusable(name, dtype, dtype.is_temporal())
    if dtype == nw.String and series.implementation.is_pyarrow():
        return _labels(_factorize_arrow, series.to_native(), name)
    if series.implementation.is_polars():
        labels = _labels(_factorize_polars, series.to_native(), name)
        return labels._replace(categorical=dtype != nw.String, ordered=dtype == nw.Enum)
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
