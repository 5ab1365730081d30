"""Finding the known label that a value stands for, whatever dtype it arrived in."""

import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np

from orthofeat._data.cells import INEXACT, is_number
from orthofeat._data.times import moment_of


def category_name(category: Any) -> str:
    whole = isinstance(category, float) and category.is_integer()
    return str(int(category) if whole else category)


def label_text(label: Any) -> str:
    return label.decode(errors="replace") if isinstance(label, bytes) else str(label)


def folded(label: Any) -> str:
    """The same for labels that differ only in case, outer spaces or Unicode form."""
    return unicodedata.normalize("NFKC", label_text(label)).strip().casefold()


def sort_of(label: Any) -> str:
    """A word for its type, which is the same for all numbers."""
    if isinstance(label, bool):
        return "booleans"
    return (
        "numbers"
        if is_number(label)
        else "text"
        if isinstance(label, str)
        else type(label).__name__
    )


def number_in(label: Any) -> int | float | None:
    if isinstance(label, str | bytes):
        text = label_text(label).strip()
        for parse in (int, float):
            with suppress(ValueError):
                return None if "_" in text else parse(text)
        return {"true": True, "false": False}.get(text.lower())
    if isinstance(label, Decimal):
        return int(label) if label.is_finite() and label == int(label) else float(label)
    return label if isinstance(label, int | float) else None


def _readings(label: Any) -> list[Hashable]:
    """What a reader of files might make of it, or have made it from; the likeliest first."""
    readings: list[Hashable] = [label_text(label)]
    number, moment = number_in(label), moment_of(label)
    if number is not None:
        readings.append(number)
    if moment is not None:
        readings.append(moment[:3])
    return readings


def _rounded(number: Any, dtype: type[np.floating[Any]]) -> float | None:
    with np.errstate(all="ignore"), suppress(OverflowError):
        return float(dtype(number))
    return None


class LabelIndex:
    """From labels to codes. Several labels may share a code."""

    def __init__(self, codes: Mapping[Any, float]) -> None:
        self.codes = codes

    @cached_property
    def sorts(self) -> set[str]:
        return set(map(sort_of, self.codes))

    @cached_property
    def _by_reading(self) -> dict[Hashable, list[Any]]:
        found = defaultdict(list)
        for label in self.codes:
            for reading in _readings(label):
                found[reading].append(label)
        return found

    @cached_property
    def _by_rounding(self) -> dict[float | None, list[Any]]:
        """Labels by the float that they become: fractions in float32, and integers in float64."""
        found = defaultdict(list)
        for label in self.codes:
            number = number_in(label)
            if number is not None:
                found[_rounded(number, np.float32 if number % 1 else np.float64)].append(label)
        return found

    @cached_property
    def _by_fold(self) -> dict[str, Any]:
        return {folded(label): label for label in self.codes}

    def candidates(self, value: Any) -> list[Any]:
        """The labels that `value` can mean."""
        if isinstance(value, float) and INEXACT <= abs(value) < np.inf:
            return self._by_rounding.get(value, [])
        if value in self.codes:
            return [value]
        sort = sort_of(value)
        if self.sorts != {sort} or sort not in ("text", "bytes"):
            # To a number, "1" is no nearer than "01".
            for reading in _readings(value)[1 if is_number(value) else 0 :]:
                others = self._by_reading.get(reading, [])
                if isinstance(value, str | bytes) and reading != label_text(value):
                    others = [label for label in others if not isinstance(label, str | bytes)]
                if others:
                    return others
        number = number_in(value)
        if number is None and (moment := moment_of(value)) is not None:  # in another spelling
            return self._by_reading.get(moment[:3], [])
        if number is None or not number % 1 > 0:
            return []
        # One of the two must be what float32 made of the other.
        single = _rounded(number, np.float32)
        return [
            label
            for label in self._by_rounding.get(single, [])
            if single in (number, number_in(label)) and float in (type(label), type(value))
        ]

    def lookalike(self, value: Any) -> Any:
        """A label that differs from `value` only in case, outer spaces or Unicode form."""
        return self._by_fold.get(folded(value)) if isinstance(value, str | bytes) else None
