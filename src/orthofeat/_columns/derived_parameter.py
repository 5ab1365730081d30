"""Reading and writing the entries of the public parameter `derived`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from orthofeat._columns.column import Column
from orthofeat._columns.curves import InputCurve
from orthofeat._data.names import ColumnIndex
from orthofeat._data.readers import LabelReader


def _read_curve(source: int, given: Any, column: Column) -> InputCurve:
    """Return one input's curve, from a pair (values, scores) or a dict from label to score."""
    if column.labels is None:
        if isinstance(given, Mapping):
            raise ValueError("it does not hold categories")
        knots, values = np.array(given, np.float64, ndmin=2)
        if len(knots) < 2 or not (np.diff(knots) > 0).all():
            raise ValueError("it needs two or more increasing values")
        return InputCurve(source, knots - column.value_offset, values)
    if not isinstance(given, Mapping):
        raise ValueError("it holds categories")
    assert isinstance(column.reader, LabelReader)
    index, values = column.reader.index, np.zeros(max(len(column.labels), 1))
    for label, value in given.items():
        values[[int(index.codes[known]) for known in index.candidates(label)]] = float(value)
    return InputCurve.of_codes(source, values)


def read_derived(
    name: Any, given: Any, index: ColumnIndex, inputs: Sequence[Column]
) -> list[InputCurve]:
    """Return the curves that one entry of the parameter `derived` describes."""
    if not isinstance(given, Mapping) or not given:
        raise ValueError(f"derived[{name!r}] must be a dict from columns to scores, got {given!r}.")
    curves = []
    for key, entry in given.items():
        j = index.find_input(key, "derived")
        try:
            curves.append(_read_curve(j, entry, inputs[j]))
            if (
                not np.isfinite(curves[-1].knots).all()
                or not (abs(curves[-1].values) < 1e150).all()
            ):
                raise ValueError("all numbers must be finite")
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"derived[{name!r}] cannot score column {index.names[j]!r}: {error}. Give numbers "
                "a pair (values, scores), and categories a dict from label to score."
            ) from None
    if len({curve.source for curve in curves}) < len(curves):
        raise ValueError(f"derived[{name!r}] names a column twice.")
    return curves


def write_derived(
    curves: Sequence[InputCurve], index: ColumnIndex, inputs: Sequence[Column]
) -> dict[Any, Any]:
    """Return the entry of the parameter `derived` from which `read_derived` gives these curves."""
    entry: dict[Any, Any] = {}
    for source, knots, values in curves:
        key, column = index.key(source), inputs[source]
        if column.own_labels is None:
            entry[key] = (knots + column.value_offset).tolist(), values.tolist()
        else:
            entry[key] = dict(zip(column.own_labels, values[1:].tolist(), strict=True))
    return entry
