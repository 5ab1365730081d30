"""Which columns are categories, what their categories are, and encoding a table by them."""

import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from orthofeat._core.arrays import FLOAT32, FLOAT64, Array, DType, result_dtype
from orthofeat._features.frames import Labels, is_gap, is_number, read_column
from orthofeat._features.table import UNSEEN, Table
from orthofeat._rows import Part, Rows

# Text with more distinct values than this, or than half its rows, is not taken for categories.
_MOST_TEXT_CATEGORIES = 10_000
_FEWEST_IDENTIFIERS = 20
# Fewer amounts than this, such as "36 months" and "60 months", do well as categories.
_FEWEST_AMOUNTS = 10

_NUMBER = re.compile(
    r"[(+\-\u2212]?[$£€¥]? ?[+-]?(\d[\d,.'_ \u00a0\u202f]*|\.\d+)([eE][+-]?\d+)? ?[%$£€¥]?[)-]?"
    r"|[+-]?(inf|Inf|Infinity)"
)
_NUMBER_WITH_UNIT = re.compile(r"[+-]?\d[\d,.]* ?(?P<unit>[^\d\s+-]+)")
_MONTH = (
    r"(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|nov(ember)?|dec(ember)?)\.?"
)
_WEEKDAY = r"(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?[.,]? "
_DATE = re.compile(
    rf"({_WEEKDAY})?(\d{{1,4}}(?P<mark>[-/.])\d{{1,2}}(?P=mark)\d{{1,4}}|\d{{1,2}}:\d\d"
    r"|(19|20)\d\d([-/]\d\d|[- ]?(Q[1-4]|W\d\d)|\d{4}T\d+Z?)|(\d\d?/|Q[1-4][- ])(19|20)\d\d"
    rf"|(\d{{1,4}}(st|nd|rd|th|\.)?[-/ ]?)?{_MONTH}[-/ ]?\d{{1,4}}(st|nd|rd|th)?)(\b|T).*",
    re.IGNORECASE,
)


class _Seen(NamedTuple):
    """What the parts so far have shown of one column."""

    counts: Counter[Any]  # rows for each label, in the dtype's order if `ordered`
    categorical: bool
    ordered: bool


def _as_labels(column: Array | Labels) -> Labels:
    if isinstance(column, Labels):
        return column
    values, codes = np.unique(column, return_inverse=True)
    present = int(np.count_nonzero(values == values))
    return Labels(np.where(codes < present, codes, -1), values[:present].tolist())


def _survey(
    names: Sequence[str], declared: Collection[int], from_dtype: bool, part: Part
) -> dict[int, _Seen]:
    found = {}
    for j in range(len(names)) if from_dtype else declared:
        column = read_column(part.X, j, names[j])
        if j not in declared and not (
            isinstance(column, Labels)
            and (column.categorical or not all(map(is_number, column.values)))
        ):
            continue
        codes, values, categorical, ordered = _as_labels(column)
        counted = codes >= 0 if part.weights is None else (codes >= 0) & (part.weights > 0)
        counts = np.bincount(codes[counted], minlength=len(values)).tolist()
        seen = Counter(dict(zip(values, counts, strict=True)))
        found[j] = _Seen(seen, categorical or j in declared, ordered)
    return _bounded(names, found)


def _merge(names: Sequence[str], a: dict[int, _Seen], b: dict[int, _Seen]) -> dict[int, _Seen]:
    merged = a | b
    for j in a.keys() & b.keys():
        counts = a[j].counts.copy()
        counts.update(b[j].counts)
        ordered = a[j].ordered and b[j].ordered and list(a[j].counts) == list(b[j].counts)
        merged[j] = _Seen(counts, a[j].categorical or b[j].categorical, ordered)
    return _bounded(names, merged)


def _bounded(names: Sequence[str], found: dict[int, _Seen]) -> dict[int, _Seen]:
    for j, seen in found.items():
        if not seen.categorical and len(seen.counts) > _MOST_TEXT_CATEGORIES:
            _check_text(names[j], seen.counts)
    return found


def _check_text(name: str, counts: Counter[Any]) -> None:
    """Speak up about text that was probably not meant as categories."""
    texts = [str(label).strip() for label in counts]
    dates = [text for text in texts if _DATE.fullmatch(text)]
    numbers = [text for text in texts if _NUMBER.fullmatch(text)]
    mostly_distinct = len(texts) > min(
        max(counts.total() / 2, _FEWEST_IDENTIFIERS - 1), _MOST_TEXT_CATEGORIES
    )
    otherwise = "If it does hold categories, give it a categorical dtype or name it in "
    otherwise += "categorical_features."
    if 2 * len(dates) > len(texts):
        message = (
            f"Column {name!r} holds text that looks like dates, such as {dates[0]!r}. Convert it "
            f"to numbers, such as days since a start, or drop it. {otherwise}"
        )
        if mostly_distinct or counts.total() == len(texts):
            raise ValueError(message)
        warnings.warn(f"{message} It is one-hot encoded, in {len(texts)} columns.", stacklevel=2)
    elif 2 * len(numbers) > len(texts):
        raise ValueError(
            f"Column {name!r} holds text that looks like numbers, such as {numbers[0]!r}. Convert "
            "it to numbers, for instance with read_csv's thousands, decimal and na_values. "
            + otherwise
        )
    elif mostly_distinct:
        raise ValueError(
            f"Column {name!r} looks like an identifier or free text: too many of its values, "
            f"such as {texts[0]!r}, are distinct. Drop it. {otherwise}"
        )
    elif doubt := _doubt(texts):
        warnings.warn(f"Column {name!r} is one-hot encoded, but {doubt} {otherwise}", stacklevel=2)


def _doubt(texts: list[str]) -> str | None:
    """What is odd about stripped labels that could still be categories."""
    units = Counter(match["unit"] for match in map(_NUMBER_WITH_UNIT.fullmatch, texts) if match)
    for unit, count in units.most_common(1):
        if count >= _FEWEST_AMOUNTS and 2 * count > len(texts):
            return f"looks like numbers followed by {unit!r}. Convert it to numbers."
    for text, count in Counter(texts).most_common(1):
        if count > 1:
            return f"has several forms of {text!r} that differ only in spaces or type. Strip it."
    return None


def _in_order(name: str, seen: _Seen, given: Sequence[Any] | None) -> list[Any]:
    labels = [label for label, count in seen.counts.items() if count]
    if given is not None:
        if isinstance(given, str | set | frozenset) or not isinstance(given, Iterable):
            raise ValueError(f"category_order for column {name!r} must be a list, got {given!r}.")
        order = [label.item() if isinstance(label, np.generic) else label for label in given]
        order = [label for label in order if not is_gap(label)]  # as in a column's unique()
        listed = set(order)
        if len(listed) != len(order):
            raise ValueError(f"category_order lists a category of column {name!r} twice.")
        if omitted := [label for label in labels if label not in listed]:
            raise ValueError(f"category_order for column {name!r} lacks {omitted[:5]}.")
        return order
    if seen.ordered:
        return labels
    try:
        return sorted(labels)
    except TypeError:
        return sorted(labels, key=str)


def learn_categories(
    rows: Rows,
    names: Sequence[str],
    declared: Collection[int],
    from_dtype: bool,
    orders: dict[int, Sequence[Any]],
) -> dict[int, list[Any]]:
    """The categories, in order, of each column that has them."""
    declared = {*declared, *orders}
    from_dtype = from_dtype and not isinstance(rows.template, np.ndarray)
    if not (declared or from_dtype):
        return {}
    found = rows.reduce(partial(_survey, names, declared, from_dtype), partial(_merge, names))
    for j, seen in sorted(found.items()):
        if not seen.categorical:
            _check_text(names[j], +seen.counts)
    return {j: _in_order(names[j], found[j], orders.get(j)) for j in sorted(found)}


def category_name(category: Any) -> str:
    whole = isinstance(category, float) and category.is_integer()
    return str(int(category) if whole else category)


def _codes_of(categories: list[Any]) -> dict[Any, float]:
    """By value and by name, since a CSV reader may take "1" for text in only some batches."""
    by_name = {category_name(label): float(code) for code, label in enumerate(categories)}
    return by_name | {label: float(code) for code, label in enumerate(categories)}


class Encoder:
    """Turns input like that of `fit` into a `Table`.

    Columns outside `needed` are not converted, and read as zeros.
    """

    def __init__(
        self,
        names: Sequence[str],
        categories: dict[int, list[Any]],
        needed: Collection[int] | None = None,
    ) -> None:
        self._names, self._needed = names, needed
        self._codes = {j: _codes_of(labels) for j, labels in categories.items()}

    def __call__(self, X: Any) -> Table:
        if not self._codes and isinstance(X, np.ndarray) and X.dtype.kind in "biuf":
            return Table((np.asarray(X),), result_dtype(X.dtype))
        arrays, dtypes = [], []
        for j, name in enumerate(self._names):
            column = read_column(X, j, name)
            if j not in self._codes:
                dtypes.append(_dtype_of(column))
            if self._needed is not None and j not in self._needed:
                arrays.append(np.broadcast_to(0.0, X.shape[0]))
            elif j in self._codes:
                codes, values, *_ = _as_labels(column)
                find = self._codes[j].get
                known = [find(value, find(category_name(value), UNSEEN)) for value in values]
                arrays.append(np.array([*known, np.nan])[codes])
            else:
                arrays.append(_as_numbers(column, name))
        single = dtypes and np.result_type(*set(dtypes)).char == "f"
        return Table(tuple(arrays), FLOAT32 if single else FLOAT64)

    def part(self, part: Part) -> Part:
        return part._replace(X=self(part.X))


def _dtype_of(column: Array | Labels) -> DType:
    if not isinstance(column, Labels):
        return column.dtype
    return np.dtype(bool) if all(isinstance(value, bool) for value in column.values) else FLOAT64


def _as_numbers(column: Array | Labels, name: str) -> Array:
    if not isinstance(column, Labels):
        return column
    for value in column.values:
        if not is_number(value):
            raise ValueError(
                f"Column {name!r} must hold numbers, but has text or objects such as {value!r}, "
                "which could not convert to float. Convert it, or fit with it named in "
                "categorical_features."
            )
    try:
        numbers: Array = np.array([*column.values, np.nan], dtype=np.float64)[column.codes]
    except OverflowError:
        raise ValueError(
            f"Column {name!r} has a value too large for float64. Rescale it."
        ) from None
    return numbers
