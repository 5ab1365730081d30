"""A polars LazyFrame as a stream."""

from collections.abc import Generator, Iterator
from typing import Any

import polars as pl
from polars.io.plugins import register_io_source

from orthofeat._core.arrays import Array
from orthofeat._data.rows import Raw
from orthofeat._data.streams.stream import PartFunction, Stream

# The oldest release of polars that can stream. In earlier ones `collect_batches` is absent, or
# hangs if it is not read to the end.
_OLDEST_POLARS = (1, 37)


def _require_recent_polars() -> None:
    if tuple(map(int, pl.__version__.split(".")[:2])) < _OLDEST_POLARS:
        raise ImportError(
            f"Reading a LazyFrame in batches needs polars {'.'.join(map(str, _OLDEST_POLARS))} or "
            f"later, but {pl.__version__} is installed. Upgrade polars, or call collect() first."
        )


class PolarsStream(Stream):
    """A polars LazyFrame, whose query is run anew for each pass."""

    def __init__(self, query: pl.LazyFrame) -> None:
        _require_recent_polars()
        self._query = query
        self.template = pl.DataFrame(schema=query.collect_schema())
        self.names = self.template.columns

    def count_rows(self) -> int:
        return int(self._query.select(pl.len()).collect(engine="streaming").item())

    def parts(self, names: list[str], size: int) -> Generator[Raw, None, None]:
        batches = self._query.select(names).collect_batches(chunk_size=size, engine="streaming")
        yield from filter(len, batches)

    def cells(self, column: pl.Series, first: int, step: int) -> list[Any]:
        picked = column.gather_every(step, first)
        return (picked.to_physical() if picked.dtype.is_temporal() else picked).to_list()

    def map(
        self, function: PartFunction, names: list[str], size: int, empty: dict[str, Array]
    ) -> pl.LazyFrame:
        # `map_batches` would let polars choose the batch size, regardless of the result's width.
        def scan(
            columns: list[str] | None, predicate: pl.Expr | None, n_rows: int | None, _: int | None
        ) -> Iterator[pl.DataFrame]:
            """Yield the results. As polars requires, apply the row limit, filter, then select."""
            source = self if n_rows is None else PolarsStream(self._query.head(n_rows))
            for part in source.parts(names, size):
                result = pl.DataFrame(function(part))
                if predicate is not None:
                    result = result.filter(predicate)
                yield result if columns is None else result[columns]

        return register_io_source(scan, schema=pl.DataFrame(empty).schema)
