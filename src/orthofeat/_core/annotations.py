"""The types in public signatures.

Frames and lazy collections are described by a member that they have, since naming their classes
would need optional libraries to be installed wherever a user's program is type-checked.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

FloatArray: TypeAlias = NDArray[np.floating[Any]]
Float64Array: TypeAlias = NDArray[np.float64]
Integer: TypeAlias = int | np.integer[Any]
Number: TypeAlias = float | np.integer[Any] | np.floating[Any]
# In quotes, since naming `np.random` would load it whenever orthofeat is imported.
RandomState: TypeAlias = "Integer | np.random.RandomState | None"


class Frame(Protocol):
    """A data frame or an Arrow table that is in memory."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def columns(self) -> Any: ...


class LazyFrame(Protocol):
    """A polars LazyFrame."""

    def sink_parquet(self, *args: Any, **kwargs: Any) -> Any: ...


class Expression(Protocol):
    """A polars expression."""

    def over(self, *args: Any, **kwargs: Any) -> Any: ...


class DaskCollection(Protocol):
    """A Dask array, frame or series."""

    def __dask_graph__(self) -> Any: ...


class ArrowDataset(Protocol):
    """A ``pyarrow.dataset.Dataset``."""

    def scanner(self, *args: Any, **kwargs: Any) -> Any: ...


class ArrowReader(Protocol):
    """A ``pyarrow.RecordBatchReader``, which can be read only once."""

    def read_next_batch(self) -> Any: ...


class SparseMatrix(Protocol):
    """A sparse matrix or array of SciPy."""

    def tocsr(self) -> Any: ...


class Splitter(Protocol):
    """One of scikit-learn's cross-validators, such as ``KFold``."""

    def split(self, *args: Any, **kwargs: Any) -> Any: ...


class Distribution(Protocol):
    """A frozen distribution or a random variable of ``scipy.stats``."""

    def cdf(self, *args: Any, **kwargs: Any) -> Any: ...


LazyFrameT = TypeVar("LazyFrameT", bound=LazyFrame)
# A row-wise method of a fitted estimator returns the type of these that it is given.
QueryT = TypeVar("QueryT", bound=LazyFrame | Expression)

TableInMemory: TypeAlias = ArrayLike | Frame | Sequence[Sequence[object]]
# A table that is read in parts. Methods return a Dask collection or a RecordBatchReader for it.
TableInParts: TypeAlias = DaskCollection | ArrowDataset | ArrowReader
AnyTable: TypeAlias = TableInMemory | TableInParts | LazyFrame
# A drop-in for a scikit-learn class takes the same tables as that class, and Dask collections.
DropInTable: TypeAlias = TableInMemory | SparseMatrix | DaskCollection
# An argument with a value for each row. With a LazyFrame or a dataset, it is a column's name.
PerRow: TypeAlias = ArrayLike | DaskCollection | Sequence[object]
# What is added to a model's linear predictor: one number, or values for each row.
Offset: TypeAlias = PerRow | Expression | float | None

# A column's name or position, or a pair such as ("time", "day").
ColumnKey: TypeAlias = str | int | tuple[str | int, str]
T = TypeVar("T")
# One value for all columns, or a dict from column keys to values.
ByColumn: TypeAlias = T | Mapping[Any, T]

Periods: TypeAlias = Mapping[Any, float | str | Sequence[str]]
Extrapolation: TypeAlias = str | Mapping[Any, str | float]
CategoricalFeatures: TypeAlias = Iterable[str | int] | NDArray[Any] | None

Degrees: TypeAlias = Integer | Sequence[Integer] | NDArray[np.integer[Any]] | None
Alphas: TypeAlias = Literal["auto"] | Number | Sequence[Number] | NDArray[np.number[Any]]
CrossValidation: TypeAlias = Integer | Splitter | Iterable[tuple[ArrayLike, ArrayLike]]
MonotonicConstraints: TypeAlias = Sequence[int] | NDArray[Any] | Mapping[Any, int] | None
InteractionConstraints: TypeAlias = str | Sequence[Iterable[str | int]] | None
