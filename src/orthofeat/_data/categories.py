"""Which columns are categories, and what their categories are."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from orthofeat._data.frames import Columns, Labels, count_codes, is_gap, is_number
from orthofeat._data.rows import Part, Rows
from orthofeat._data.text import MOST_TEXT_CATEGORIES, check_text


class _Seen(NamedTuple):
    """What the parts so far have shown of one column."""

    counts: Counter[Any]  # rows for each label, in the dtype's order if `ordered`
    categorical: bool
    ordered: bool


def _survey(
    names: Sequence[str], declared: Collection[int], from_dtype: bool, part: Part[Columns]
) -> dict[int, _Seen]:
    found, counted = {}, None if part.weights is None else part.weights > 0
    for j, column in enumerate(part.X):
        if not isinstance(column, Labels):
            continue
        codes, values, categorical, ordered = column
        if j in declared or (from_dtype and (categorical or not all(map(is_number, values)))):
            counts = count_codes(codes, len(values), counted)[:-1].astype(np.int64).tolist()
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
        if not seen.categorical and len(seen.counts) > MOST_TEXT_CATEGORIES:
            check_text(names[j], seen.counts)
    return found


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
    rows: Rows[Columns],
    names: Sequence[str],
    declared: Collection[int],
    from_dtype: bool,
    orders: dict[int, Sequence[Any]],
) -> dict[int, list[Any]]:
    """The categories, in order, of each column that has them."""
    found = rows.reduce(partial(_survey, names, declared, from_dtype), partial(_merge, names))
    for j, seen in sorted(found.items()):
        if not seen.categorical:
            check_text(names[j], +seen.counts)
    return {j: _in_order(names[j], found[j], orders.get(j)) for j in sorted(found)}


def category_name(category: Any) -> str:
    whole = isinstance(category, float) and category.is_integer()
    return str(int(category) if whole else category)
