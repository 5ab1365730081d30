"""A polars LazyFrame as a stream."""

from collections.abc import Generator
from typing import Any

import polars as pl

from orthofeat._core.arrays import Array
from orthofeat._core.thread_limits import serial
from orthofeat._data.rows import Raw
from orthofeat._data.streams.stream import PartFunction, Stream

# The oldest release of polars that can stream. In earlier ones `collect_batches` is absent, or
# hangs if it is not read to the end.
_OLDEST_POLARS = (1, 37)


def require_recent_polars() -> None:
    if tuple(map(int, pl.__version__.split(".")[:2])) < _OLDEST_POLARS:
        raise ImportError(
            f"Reading a LazyFrame in batches needs polars {'.'.join(map(str, _OLDEST_POLARS))} or "
            f"later, but {pl.__version__} is installed. Upgrade polars, or call collect() first."
        )


def mapped(rows: pl.Expr, function: PartFunction, empty: dict[str, Array]) -> pl.Expr:
    """Return a struct of the columns that `function` makes of each batch of the struct `rows`.

    `empty` is the result for no rows. polars chooses the batches, and runs several at once. Each
    keeps to its own thread, since a thread of ours that called polars could wait for it for ever.
    """
    if not empty:
        raise ValueError("The result has no columns, so a polars query would lose its rows.")

    def of_batch(batch: pl.Series) -> pl.Series:
        with serial():
            columns = function(batch.struct.unnest()) if len(batch) else empty
        return pl.DataFrame(columns).to_struct()

    dtype = pl.Struct(pl.DataFrame(empty).schema)
    return rows.map_batches(of_batch, dtype, is_elementwise=True)


class PolarsStream(Stream):
    """A polars LazyFrame, whose query is run anew for each pass."""

    def __init__(self, query: pl.LazyFrame) -> None:
        require_recent_polars()
        self._query = query
        self.template = pl.DataFrame(schema=query.collect_schema())
        self.names = self.template.columns

    def _columns(self, names: list[str]) -> pl.Expr:
        """Return the columns `names` by position, since polars reads some names as patterns."""
        places = {name: k for k, name in enumerate(self.names)}
        return pl.nth([places[name] for name in names])

    def parts(self, names: list[str], size: int) -> Generator[Raw, None, None]:
        query = self._query.select(self._columns(names))
        batches = query.collect_batches(chunk_size=size, engine="streaming")
        yield from filter(len, batches)

    def cells(self, column: pl.Series, first: int, step: int) -> Array | list[Any]:
        picked = column.alias("").gather_every(step, first)
        if picked.dtype.is_float():
            return picked.to_numpy().copy()
        return (picked.to_physical() if picked.dtype.is_temporal() else picked).to_list()

    def map(
        self, function: PartFunction, names: list[str], size: int, empty: dict[str, Array]
    ) -> pl.LazyFrame:
        result = mapped(pl.struct(self._columns(names)), function, empty)
        return self._query.select(result=result).unnest("result")
