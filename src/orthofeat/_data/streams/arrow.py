"""A pyarrow dataset, or a ``RecordBatchReader``, as a stream."""

import copy
from abc import abstractmethod
from collections import Counter
from collections.abc import Generator, Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from orthofeat._core.arrays import Array
from orthofeat._core.thread_limits import at_most_threads, thread_count
from orthofeat._data.rows import Raw
from orthofeat._data.streams.stream import PartFunction, Stream


class _ArrowStream(Stream):
    """The base of the Arrow streams, which regroups record batches into parts of a fixed size."""

    def __init__(self, source: Any) -> None:
        self._source = source
        self.template = pa.Table.from_batches([], source.schema)
        self.names = source.schema.names
        if twice := [name for name, count in Counter(self.names).items() if count > 1]:
            raise ValueError(f"X has several columns named {twice[0]!r}. Rename them.")

    @abstractmethod
    def _batches(self, names: list[str], size: int) -> Iterable[Any]:
        """Return record batches of the columns `names`. Their length may differ from `size`."""

    def parts(self, names: list[str], size: int) -> Generator[Raw, None, None]:
        pieces, rows_needed = [], size
        for batch in self._batches(names, size):
            while len(batch):
                piece, batch = batch[:rows_needed], batch[rows_needed:]
                pieces.append(piece)
                rows_needed -= len(piece)
                if not rows_needed:
                    yield pa.Table.from_batches(pieces)
                    pieces, rows_needed = [], size
        if pieces:
            yield pa.Table.from_batches(pieces)

    def cells(self, column: Any, first: int, step: int) -> Array | list[Any]:
        if pa.types.is_floating(column.type):
            return np.array(column.to_numpy()[first::step])
        if isinstance(column.type, pa.BaseExtensionType):
            column = column.cast(column.type.storage_type)
        # Arrow's `take` would join the column's chunks first.
        picked = (column[row] for row in range(first, len(column), step))
        is_temporal = pa.types.is_temporal(column.type)
        return [cell.value if is_temporal else cell.as_py() for cell in picked]

    def map(
        self, function: PartFunction, names: list[str], size: int, empty: dict[str, Array]
    ) -> Any:
        schema = pa.table(empty).schema
        # Arrow may read the result on a thread of its own, which threadpoolctl's limit would miss.
        limited = at_most_threads(thread_count())(function)
        tables = (pa.table(limited(part), schema) for part in self.parts(names, size))
        batches = (batch for table in tables for batch in table.to_batches())
        return pa.RecordBatchReader.from_batches(schema, batches)


class ReaderStream(_ArrowStream):
    """A ``RecordBatchReader``, which can be read only once, and so not by `fit` or `score`."""

    def require_repeatable(self) -> None:
        raise TypeError(
            "X is a RecordBatchReader, which can be read only once, but fit and score need "
            "several passes. Pass a pyarrow dataset, or the table from its read_all()."
        )

    def _batches(self, names: list[str], size: int) -> Iterable[Any]:
        return (batch.select(names) for batch in self._source)


def _parquet_options(dataset: Any) -> Any:
    """Return scan options that read Parquet a page at a time, or None for any other format.

    By default Arrow reads whole row groups, and older releases keep them until the file ends.
    """
    if children := getattr(dataset, "children", None):
        each = list(map(_parquet_options, children))
        return each[0] if all(options is not None for options in each) else None
    if getattr(getattr(dataset, "format", None), "default_extname", None) != "parquet":
        return None
    options = copy.copy(dataset.format.default_fragment_scan_options)
    options.pre_buffer, options.use_buffered_stream = False, True
    return options


class DatasetStream(_ArrowStream):
    """A pyarrow dataset, which is scanned anew for each pass."""

    def _scanner(self, **options: Any) -> Any:
        # With threads, a scan runs ahead of a slow consumer by as much as a gigabyte.
        return self._source.scanner(
            use_threads=False,
            batch_readahead=1,
            fragment_readahead=1,
            fragment_scan_options=_parquet_options(self._source),
            **options,
        )

    def _batches(self, names: list[str], size: int) -> Iterable[Any]:
        batches: Iterable[Any] = self._scanner(columns=names, batch_size=size).to_batches()
        return batches
