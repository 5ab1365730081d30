"""Reading the columns of NumPy arrays and of pandas, polars and Arrow frames as raw columns."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import check_array

from orthofeat._core.arrays import Array, is_numeric_matrix
from orthofeat._core.thread_limits import at_most_threads
from orthofeat._core.threads import parallel_map
from orthofeat._data.cells import (
    INEXACT,
    Columns,
    Labels,
    RawColumn,
    factorized,
    from_booleans,
    from_numpy,
    unusable_error,
)
from orthofeat._data.dask import is_dask
from orthofeat._data.pandas_types import (
    INTERVAL_EXTENSION,
    NO_PERIOD,
    PERIOD_EXTENSION,
    intervals,
    period_starts,
)
from orthofeat._data.rows import Raw
from orthofeat._data.stored_index import without_stored_index
from orthofeat._data.streams import is_expression, is_stream
from orthofeat._data.times import TIME, Times
from orthofeat._data.zones import named_zone

# The most columns that are read at once. Each thread needs temporary memory for its column.
_READING_THREADS = 8
# The estimated work of reading one row, by which `parallel_map` decides whether to use threads.
_READ_WORK = 20


def is_pandas(X: Any) -> bool:
    return isinstance(X, getattr(sys.modules.get("pandas"), "DataFrame", ()))


def is_frame(X: Any) -> bool:
    """Return whether `X` is a data frame in memory, of any library that Narwhals supports."""
    return is_pandas(X) or (
        not isinstance(X, np.ndarray)
        and isinstance(nw.from_native(X, eager_only=True, pass_through=True), nw.DataFrame)
    )


def with_gaps_for_mask(X: Any) -> Array:
    """Return a masked array as a plain one, with NaN, NaT or None in the masked cells."""
    kind = X.dtype.kind
    if kind in "Mm":
        gap: Any = X.dtype.type("NaT")
    elif kind in "biuf":
        X, gap = X.astype(X.dtype if kind == "f" else float), np.nan
    else:
        X, gap = X.astype(object), None
    return np.asarray(np.where(np.ma.getmaskarray(X), gap, X.data))


def as_table_like(X: Any, estimator: Any, fitted: Sequence[str] | None = None) -> Any:
    """Return `X` as a frame, Dask collection, stream or 2-D array.

    Input that cannot be a table raises scikit-learn's usual errors, which name `estimator`. A
    frame loses any stored index that is not among the `fitted` inputs.
    """
    if is_numeric_matrix(X) or is_stream(X):
        return X
    if is_dask(X):
        return (
            without_stored_index(X, fitted or ())
            if hasattr(type(X), "columns") and X.ndim == 2
            else X
        )
    if isinstance(X, getattr(sys.modules.get("pyarrow"), "RecordBatch", ())):
        X = sys.modules["pyarrow"].Table.from_batches([X])
    if is_frame(X):
        X = without_stored_index(X, fitted or ())
        if 0 in X.shape:
            check_array(np.empty(X.shape), estimator=estimator)
        return X
    if is_expression(X):
        raise TypeError(
            "X is a polars expression, which only a fitted estimator's row-wise methods take, such "
            "as predict and transform. Pass the LazyFrame or the frame instead."
        )
    if type(X).__module__.startswith("pyarrow") and not hasattr(X, "__len__"):
        raise TypeError(
            f"X is a {type(X).__name__}, which cannot be read. Pass a pyarrow Table, or open the "
            "files with pyarrow.dataset.dataset."
        )
    if np.ma.isMaskedArray(X) and X.dtype.kind != "c":
        X = with_gaps_for_mask(X)
    array = check_array(X, dtype=None, ensure_all_finite=False, estimator=estimator)
    if array.dtype.kind in "US" and isinstance(X, list | tuple):
        return np.array(X, dtype=object)  # keep the numbers beside the text as numbers
    return array


def read_columns(X: Raw, names: Sequence[str]) -> Columns:
    """Return the raw columns of an array or frame that `as_table_like` has accepted.

    Gaps among numbers become NaN. `names` are for error messages.
    """
    read: Callable[[Any, str], RawColumn]
    if isinstance(X, np.ndarray):
        read, columns = from_numpy, list(X.T)
    elif is_pandas(X):
        read, columns = _from_pandas, [series for _, series in X.items()]
    elif nw.dependencies.is_polars_dataframe(X):
        read, columns = _from_polars, X.get_columns()
    else:
        from orthofeat._data.arrow import columns_of  # pyarrow is optional

        read, columns = _from_arrow, columns_of(nw.from_native(X, eager_only=True).to_arrow())
    work = len(columns[0]) * _READ_WORK  # Arrow and polars release the GIL
    with at_most_threads(_READING_THREADS):
        return parallel_map(lambda j: read(columns[j], names[j]), range(len(names)), work)


def _from_arrow(column: Any, name: str) -> RawColumn:
    from orthofeat._data.arrow import from_arrow  # pyarrow is optional

    return from_numpy(column, name) if isinstance(column, np.ndarray) else from_arrow(column, name)


def _from_pandas(series: Any, name: str) -> RawColumn:
    pandas, dtype = sys.modules["pandas"], series.dtype
    if isinstance(dtype, np.dtype):
        return from_numpy(np.asarray(series), name)
    if isinstance(dtype, pandas.CategoricalDtype):
        return Labels(series.cat.codes.to_numpy(), dtype.categories.tolist(), True, True)
    if isinstance(series.array, pandas.arrays.ArrowExtensionArray):
        return _from_arrow(series.array.__arrow_array__(), name)
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return Times.of_array(series.dt.tz_convert(None).to_numpy(), dtype.tz)
    if isinstance(dtype, pandas.PeriodDtype):
        return Times.of_array(series.dt.start_time.to_numpy())
    if dtype.kind in "biuf":
        wanted = np.float32 if getattr(dtype, "numpy_dtype", None) == np.float32 else np.float64
        numbers = np.asarray(series.to_numpy(wanted, na_value=np.nan))
        if dtype.kind == "b":
            return from_booleans(numbers)
        if dtype.kind == "f" or not (abs(numbers) >= INEXACT).any():
            return numbers
    return from_numpy(series.to_numpy(object), name)


def _factorize_polars(series: Any) -> tuple[Array, list[Any]]:
    polars = sys.modules["polars"]
    if series.dtype != polars.Enum:
        series = series.cast(polars.Enum(series.unique().drop_nulls().cast(polars.String)))
    codes = series.to_physical().cast(polars.Int32).fill_null(-1).to_numpy()
    return codes, series.dtype.categories.to_list()


def _from_polars(series: Any, name: str) -> RawColumn:
    series = series.alias("")  # its methods would read a name such as "^x$" as a pattern
    polars, dtype, gaps = sys.modules["polars"], series.dtype, series.null_count()
    extension = dtype.ext_name() if hasattr(dtype, "ext_name") else None
    if extension == INTERVAL_EXTENSION:
        return from_numpy(intervals(series.ext.storage().to_list(), dtype.ext_metadata()), name)
    if extension == PERIOD_EXTENSION:
        ordinals = series.ext.storage().fill_null(NO_PERIOD).to_numpy()
        return Times.of_array(period_starts(ordinals, dtype.ext_metadata()))
    if dtype == polars.Float32 or (dtype in (polars.Int64, polars.UInt64) and not gaps):
        return np.asarray(series.to_numpy())
    if dtype == polars.Decimal:  # a direct cast does not round to the nearest float
        return np.asarray(series.cast(polars.String).cast(polars.Float64).to_numpy())
    if dtype.is_numeric() or dtype == polars.Boolean:
        numbers = np.asarray(series.cast(polars.Float64).to_numpy())
        if dtype.is_integer() and (abs(numbers) >= INEXACT).any():
            return from_numpy(np.array(series.to_list(), dtype=object), name)
        return from_booleans(numbers) if dtype == polars.Boolean else numbers
    if gaps == len(series):
        return Labels(np.full(gaps, -1), [], dtype in (polars.Categorical, polars.Enum))
    if dtype == polars.Time:
        elapsed = series.to_physical().cast(polars.Duration("ns"))
        return Times.of_array(elapsed.to_numpy())._replace(measure=TIME)
    if dtype.is_temporal():
        return Times.of_array(series.to_numpy(), named_zone(getattr(dtype, "time_zone", None)))
    if dtype in (polars.Object, polars.Binary):
        return from_numpy(series.to_numpy(), name)
    if dtype not in (polars.String, polars.Categorical, polars.Enum):
        raise unusable_error(name, dtype)
    labels = factorized(_factorize_polars, series, name)
    return labels._replace(categorical=dtype != polars.String, ordered=dtype == polars.Enum)
