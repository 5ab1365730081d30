"""A column as it was read: numbers, labels or times, whichever library held it."""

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

# Distinct integers from here on can be the same float.
INEXACT = 2.0**53
# A library's own codes are wide, and so is its hash table. Both take memory for this many rows.
_FACTORIZED_ROWS = 1 << 17


class Labels(NamedTuple):
    """A column of ``values[code]``, with a gap where the code is negative."""

    codes: Array
    values: list[Any]
    categorical: bool = False  # the dtype says that these are categories
    ordered: bool = False  # and gives their order

    def in_use(self) -> Array:
        """For each value, whether a row has it. A dtype may list categories that none has."""
        return count_codes(self.codes, len(self.values))[:-1] > 0


RawColumn: TypeAlias = Array | Labels | Times
# A table as it was read, before any text has been judged.
Columns: TypeAlias = list[RawColumn]


def length_of(column: RawColumn) -> int:
    if isinstance(column, Labels):
        return len(column.codes)
    return len(column.seconds if isinstance(column, Times) else column)


def gaps_of(column: RawColumn) -> Array:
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
    """A cell as an error or a warning names it."""
    return "a blank cell" if is_blank_text(value) else repr(value)


def unusable_error(name: str, dtype: Any) -> ValueError:
    return ValueError(
        f"Column {name!r} has dtype {dtype}, which is not real numbers, times, text or "
        "categories. Convert it or drop it."
    )


def from_numpy(column: Array, name: str) -> RawColumn:
    if column.dtype.kind in "biuf":
        return column
    if column.dtype.kind in "Mm":
        return Times.of_array(column)
    if column.dtype.kind not in "OSUT":
        raise unusable_error(name, column.dtype)
    return factorized(_factorize_numpy, column, name)


def from_booleans(numbers: Array) -> Labels:
    """Booleans stay booleans beside gaps, so that a gap changes no name and no output dtype."""
    return Labels(np.nan_to_num(numbers, nan=-1).astype(np.int8), [False, True])


def has_offset(value: Any) -> bool:
    """Whether it is a date or a time with a zone, which can equal one that shows another hour."""
    return isinstance(value, dt.datetime | dt.time) and value.tzinfo is not None


def _may_have_offsets(values: Iterable[Any]) -> bool:
    return any(issubclass(kind, dt.datetime | dt.time) for kind in set(map(type, values)))


class Numbering:
    """Gives each new value the next code. Equal times whose UTC offsets differ are kept apart.

    Python takes noon in London to equal 7:00 in New York, and the two halves of the hour that a
    zone repeats in autumn to equal each other.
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
        """The code of each value, or -1 for a gap; and a last -1, for a gap's code to index."""
        return np.array([*map(self._code, values), -1], np.int32)


def _factorize_numpy(column: Array) -> tuple[Array, list[Any]]:
    """By a dict, since pandas 2 takes text to end at a NUL or at an undecodable byte."""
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
    """`factorize` gives the codes and values of a block of rows, by the column's own library."""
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
    """Without NumPy's scalar types; but its times can be finer than Python's."""
    is_plain = not isinstance(value, np.generic) or isinstance(
        value, np.datetime64 | np.timedelta64
    )
    return value if is_plain else value.item()


def _compact(codes: Array, count: int) -> Array:
    """In the smallest type for `count` labels and a gap."""
    return codes.astype(np.min_scalar_type(-count - 1), copy=False)


def as_instant(label: Any) -> Any:
    """A date in the hour that its zone repeats, in UTC, where it equals only the same instant."""
    is_date = isinstance(label, dt.datetime) and has_offset(label)
    is_repeated = is_date and label.replace(fold=1 - label.fold).utcoffset() != label.utcoffset()
    return label.astimezone(dt.UTC) if is_repeated else label


def as_labels(column: RawColumn) -> Labels:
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
