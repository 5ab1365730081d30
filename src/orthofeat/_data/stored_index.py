"""The columns in which pandas and Dask store an unnamed index, as other libraries then see it.

Such a column is no input, since row numbers leak the target of a table that is sorted by it.
"""

import re
from collections.abc import Collection

import narwhals.stable.v2 as nw

from orthofeat._data.rows import Raw

_STORED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


def is_stored_index(name: object) -> bool:
    return isinstance(name, str) and _STORED_INDEX.fullmatch(name) is not None


def without_stored_index(frame: Raw, kept: Collection[str]) -> Raw:
    """Return a frame without its stored index, unless that is among the names `kept`."""
    names = frame.column_names if hasattr(type(frame), "column_names") else frame.columns
    dropped = [name for name in names if is_stored_index(name) and name not in kept]
    if not dropped:
        return frame
    if hasattr(type(frame), "iloc"):  # pandas or Dask
        return frame.drop(columns=dropped)
    return nw.from_native(frame, eager_only=True).drop(dropped).to_native()
