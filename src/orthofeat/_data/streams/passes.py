"""Repeated passes over a stream, each checked to give the rows that the others gave.

Folds and samples go by row numbers, and quantiles by counts from earlier passes. A query that
gave other rows each time, or the same rows in another order, would spoil them silently.
"""

import zlib
from collections.abc import Generator
from contextlib import closing

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._data.rounding import differ_by_rounding
from orthofeat._data.rows import Raw
from orthofeat._data.streams.stream import Stream

# Passes are compared at evenly spaced rows. These are the fewest such rows, and the longest step
# between them. More rows would catch smaller changes, but a cell costs a hundred times as much to
# compare as to read.
_FEWEST_COMPARED_ROWS, _LONGEST_STEP = 100, 4099

_REMEDY = (
    "A fit reads X several times, and needs the same rows in the same order each time. Leave its "
    "files alone meanwhile. In a polars query, seed any sample, and give maintain_order to each "
    "join, group_by, unique and sort; or write the query's result to Parquet, and scan that."
)


class Passes:
    """A reader of a stream, which raises if a pass differs in its row count or sampled cells.

    The rows are counted by reading the column `counted`. A library's own count can come from a
    file's statistics, and then need not be what it scans.
    """

    def __init__(self, stream: Stream, part_rows: int, counted: str) -> None:
        stream.require_repeatable()
        self.stream, self._part_rows = stream, part_rows
        self.n_rows = sum(map(len, stream.parts([counted], part_rows)))
        self._step = min(max(self.n_rows // _FEWEST_COMPARED_ROWS, 1), _LONGEST_STEP)
        # From each column's first pass: its sampled cells if they are floats, else their checksum.
        self._floats: dict[str, Array] = {}
        self._checksums: dict[str, int] = {}

    def read(self, names: list[str]) -> Generator[tuple[int, Raw], None, None]:
        """Yield the first row number and the frame of each part, in one pass over these columns."""
        start, checksums = 0, dict.fromkeys(names, 0)
        floats: dict[str, list[Array]] = {name: [] for name in names}
        with closing(self.stream.parts(list(checksums), self._part_rows)) as parts:
            for part in parts:
                if start + len(part) > self.n_rows:
                    raise self._count_error("more")
                for name, checksum in checksums.items():
                    cells = self.stream.cells(part[name], -start % self._step, self._step)
                    if isinstance(cells, np.ndarray):
                        floats[name].append(cells)
                    else:
                        checksums[name] = zlib.crc32(repr(cells).encode(), checksum)
                yield start, part
                start += len(part)
        if start < self.n_rows:
            raise self._count_error(f"{start:,}")
        for name, checksum in checksums.items():
            sample = np.concatenate(floats[name] or [np.empty(0)])
            is_same = self._checksums.setdefault(name, checksum) == checksum
            first = self._floats.setdefault(name, sample)
            if not (is_same and differ_by_rounding(first, sample, first.dtype)):
                raise ValueError(
                    f"X changed between two passes over it: column {name!r} has other values, or "
                    f"its rows are in another order. {_REMEDY}"
                )

    def _count_error(self, found: str) -> ValueError:
        return ValueError(
            f"X changed between two passes over it: it had {self.n_rows:,} rows, and then "
            f"{found}. {_REMEDY}"
        )
