"""The raw form of a column, whichever library held it, and tests of single cells.

A `RawColumn` is an array of numbers, a `Labels` or a `Times`. `frames.py` reads raw columns from a
user's table, and `readers.py` converts them to the vectors that the kernel reads.
"""

import datetime as dt
import itertools
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._core.counting import count_codes
from orthofeat._core.threads import row_slices
from orthofeat._data.times import Times

# The magnitude from which distinct integers can round to the same float64.
INEXACT = 2.0**53
# The rows that are factorized in one call. Larger blocks need fewer calls, but more memory for the
# library's wide codes and its hash table.
_FACTORIZED_ROWS = 1 << 17


class Labels(NamedTuple):
    """A column whose row i is ``values[codes[i]]``, or a gap if that code is negative."""

    codes: Array
    values: list[Any]
    categorical: bool = False  # whether the column had a categorical dtype
    ordered: bool = False  # whether that dtype gives the order of the categories

    def in_use(self) -> Array:
        """Return a mask of the `values` that occur in a row. A dtype may list unused categories."""
        return count_codes(self.codes, len(self.values))[:-1] > 0


RawColumn: TypeAlias = Array | Labels | Times
# A table of raw columns, in which text has not yet been classified as categories or times.
Columns: TypeAlias = list[RawColumn]


def length_of(column: RawColumn) -> int:
    if isinstance(column, Labels):
        return len(column.codes)
    return len(column.seconds if isinstance(column, Times) else column)


def gaps_of(column: RawColumn) -> Array:
    """Return a mask of the rows that have a missing value."""
    if isinstance(column, Labels):
        return column.codes < 0
    numbers = column.seconds if isinstance(column, Times) else column
    gaps: Array = numbers != numbers
    return gaps


def is_gap(value: Any) -> bool:
    if value is None:
        return True
    if isinstance(value, float | np.floating | Decimal | np.datetime64 | np.timedelta64):
        return bool(value != value)
    pandas = sys.modules.get("pandas")
    return pandas is not None and (value is pandas.NA or value is pandas.NaT)


def is_number(value: Any) -> bool:
    return isinstance(value, Real | Decimal | np.bool_) and not isinstance(value, np.timedelta64)


def is_blank_text(value: Any) -> bool:
    return isinstance(value, str | bytes) and not value.strip()


def shown_cell(value: Any) -> str:
    """Return the text that stands for a cell in an error or a warning."""
    return "a blank cell" if is_blank_text(value) else repr(value)


def unusable_error(name: str, dtype: Any) -> ValueError:
    return ValueError(
        f"Column {name!r} has dtype {dtype}, which is not real numbers, times, text or "
        "categories. Convert it or drop it."
    )


def from_numpy(column: Array, name: str) -> RawColumn:
    """Return a 1-D NumPy array as a raw column. `name` is for error messages."""
    if column.dtype.kind in "biuf":
        return column
    if column.dtype.kind in "Mm":
        return Times.of_array(column)
    if column.dtype.kind not in "OSUT":
        raise unusable_error(name, column.dtype)
    return factorized(_factorize_numpy, column, name)


def from_booleans(numbers: Array) -> Labels:
    """Return a column of 0, 1 and NaN as the labels False and True, with gaps.

    Booleans are kept as booleans so that a gap changes neither feature names nor the output dtype.
    """
    return Labels(np.nan_to_num(numbers, nan=-1).astype(np.int8), [False, True])


def has_offset(value: Any) -> bool:
    """Return whether `value` is a date or time with a zone.

    Two such values can be equal although their clocks show different hours.
    """
    return isinstance(value, dt.datetime | dt.time) and value.tzinfo is not None


def _may_have_offsets(values: Iterable[Any]) -> bool:
    return any(issubclass(kind, dt.datetime | dt.time) for kind in set(map(type, values)))


class Numbering:
    """An assignment of consecutive codes to values, in order of first appearance.

    Equal times with different UTC offsets get different codes. That takes care, because Python
    considers noon in London equal to 7:00 in New York, and also equates the two occurrences of the
    hour that a zone repeats in autumn.
    """

    def __init__(self) -> None:
        self._codes: dict[Any, int] = {}
        self.values: list[Any] = []

    def _code(self, value: Any) -> int:
        if is_gap(value):
            return -1
        key = (Numbering, value, value.utcoffset()) if has_offset(value) else value
        code = self._codes.setdefault(key, len(self.values))
        if code == len(self.values):
            self.values.append(value)
        return code

    def codes(self, values: Iterable[Any]) -> Array:
        """Return the code of each value, or -1 for a gap.

        An extra -1 is appended, so that indexing the result with a gap's code, -1, gives -1 again.
        """
        return np.array([*map(self._code, values), -1], np.int32)


def _factorize_numpy(column: Array) -> tuple[Array, list[Any]]:
    """Return a code for each cell, and the distinct values that the codes index.

    This uses a dict because pandas 2 truncates text at a NUL or at an undecodable byte.
    """
    cells = column.tolist()
    index: dict[Any, int] = defaultdict(itertools.count().__next__)  # a new value gets a new code
    codes = np.fromiter(map(index.__getitem__, cells), np.int32)
    if _may_have_offsets(index) and any(map(has_offset, index)):
        # Equal times show the same hour if they also share their zone and their fold.
        zones = map(id, map(getattr, cells, itertools.repeat("tzinfo"), itertools.repeat(None)))
        folds = map(getattr, cells, itertools.repeat("fold"), itertools.repeat(0))
        index = defaultdict(itertools.count().__next__)
        keys = zip(codes.tolist(), zones, folds, strict=True)
        codes = np.fromiter(map(index.__getitem__, keys), np.int32)
        return codes, [cells[row] for row in np.unique(codes, return_index=True)[1].tolist()]
    return codes, list(index)


def factorized(
    factorize: Callable[[Any], tuple[Array, list[Any]]], column: Any, name: str
) -> Labels:
    """Return `column` as `Labels`, factorizing it a block of rows at a time.

    `factorize` returns the codes and distinct values of one block, using the column's own library.
    """
    numbering, blocks = Numbering(), [np.empty(0, np.int8)]
    for rows in row_slices(len(column), _FACTORIZED_ROWS):
        try:
            codes, values = factorize(column[rows])
            renumbered = numbering.codes(values)
        except (TypeError, NotImplementedError) as error:
            raise TypeError(
                f"Column {name!r} holds containers ({error}); each argument must be a string or "
                "a number."
            ) from None
        blocks.append(_compact(renumbered, len(numbering.values)).take(codes))
    for kind in set(map(type, numbering.values)):
        if issubclass(kind, complex | np.complexfloating):
            raise unusable_error(name, kind.__name__)
    return Labels(np.concatenate(blocks), list(map(plain_label, numbering.values)))


def plain_label(value: Any) -> Any:
    """Convert a NumPy scalar to Python's type, except a time, which could lose precision."""
    is_plain = not isinstance(value, np.generic) or isinstance(
        value, np.datetime64 | np.timedelta64
    )
    return value if is_plain else value.item()


def _compact(codes: Array, count: int) -> Array:
    """Return `codes` in the smallest integer dtype that holds `count` codes and -1 for a gap."""
    return codes.astype(np.min_scalar_type(-count - 1), copy=False)


def as_instant(label: Any) -> Any:
    """Convert a date to UTC if it lies in an hour that its zone repeats; keep other labels.

    In UTC, the date equals only the same instant, and not the other occurrence of that hour.
    """
    is_date = isinstance(label, dt.datetime) and has_offset(label)
    is_repeated = is_date and label.replace(fold=1 - label.fold).utcoffset() != label.utcoffset()
    return label.astimezone(dt.UTC) if is_repeated else label


def as_labels(column: RawColumn) -> Labels:
    """Return any raw column as `Labels`. Each distinct number or time becomes a label."""
    if isinstance(column, Labels):
        if _may_have_offsets(column.values):
            return column._replace(values=list(map(as_instant, column.values)))
        return column
    numbers = column.since(0.0) if isinstance(column, Times) else column
    values, first, codes = np.unique(numbers, return_index=True, return_inverse=True)
    present = int(np.count_nonzero(values == values))
    codes = _compact(np.where(codes < present, codes, -1), present)
    if isinstance(column, Times):
        return Labels(codes, column.objects(first[:present]))
    return Labels(codes, values[:present].tolist())
