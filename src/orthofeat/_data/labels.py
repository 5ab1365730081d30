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
    """Return a label's text for feature names, in which the float 1.0 is written "1"."""
    whole = isinstance(category, float) and category.is_integer()
    return str(int(category) if whole else category)


def label_text(label: Any) -> str:
    return label.decode(errors="replace") if isinstance(label, bytes) else str(label)


def folded(label: Any) -> str:
    """Return a label's normalized text, which ignores case, outer spaces and Unicode form."""
    return unicodedata.normalize("NFKC", label_text(label)).strip().casefold()


def sort_of(label: Any) -> str:
    """Return a word for the label's type: "booleans", "numbers", "text" or else its class name."""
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
    """Return the number or boolean that a label is or spells, or None if there is none."""
    if isinstance(label, str | bytes):
        text = label_text(label).strip()
        for parse in (int, float):
            with suppress(ValueError):
                return None if "_" in text else parse(text)
        return {"true": True, "false": False}.get(text.lower())
    if isinstance(label, Decimal):
        return int(label) if label.is_finite() and label == int(label) else float(label)
    return label if isinstance(label, int | float) else None


def _interpretations(label: Any) -> list[Hashable]:
    """Return the label as text, as a number and as a time, where possible, likeliest first.

    These are the forms that a file reader might convert the label to, or have converted it from.
    """
    interpretations: list[Hashable] = [label_text(label)]
    number, moment = number_in(label), moment_of(label)
    if number is not None:
        interpretations.append(number)
    if moment is not None:
        interpretations.append(moment[:3])
    return interpretations


def _rounded(number: Any, dtype: type[np.floating[Any]]) -> float | None:
    """Return `number` rounded to `dtype`, or None if it is too large to convert to a float."""
    with np.errstate(all="ignore"), suppress(OverflowError):
        return float(dtype(number))
    return None


class LabelIndex:
    """The code of each known label, with look-ups for values that arrive in another dtype.

    Several labels may share a code.
    """

    def __init__(self, codes: Mapping[Any, float]) -> None:
        self.codes = codes

    @cached_property
    def sorts(self) -> set[str]:
        """The types of the known labels, as `sort_of` names them."""
        return set(map(sort_of, self.codes))

    @cached_property
    def _by_interpretation(self) -> dict[Hashable, list[Any]]:
        found = defaultdict(list)
        for label in self.codes:
            for interpretation in _interpretations(label):
                found[interpretation].append(label)
        return found

    @cached_property
    def _by_rounding(self) -> dict[float | None, list[Any]]:
        """The numeric labels by rounded value: float64 for integers, and float32 for the others."""
        found = defaultdict(list)
        for label in self.codes:
            number = number_in(label)
            if number is not None:
                found[_rounded(number, np.float32 if number % 1 else np.float64)].append(label)
        return found

    @cached_property
    def _by_folded_text(self) -> dict[str, Any]:
        return {folded(label): label for label in self.codes}

    def candidates(self, value: Any) -> list[Any]:
        """Return the known labels that `value` could mean, allowing for a change of dtype."""
        if isinstance(value, float) and INEXACT <= abs(value) < np.inf:
            return self._by_rounding.get(value, [])
        if value in self.codes:
            return [value]
        sort = sort_of(value)
        if self.sorts != {sort} or sort not in ("text", "bytes"):
            # A number is not matched by its text, since 1 could mean "01" as well as "1".
            for interpretation in _interpretations(value)[1 if is_number(value) else 0 :]:
                others = self._by_interpretation.get(interpretation, [])
                if isinstance(value, str | bytes) and interpretation != label_text(value):
                    others = [label for label in others if not isinstance(label, str | bytes)]
                if others:
                    return others
        number = number_in(value)
        if number is None and (moment := moment_of(value)) is not None:  # a time, respelled
            return self._by_interpretation.get(moment[:3], [])
        if number is None or not number % 1 > 0:
            return []
        # A value matches a label only if one of them is the other rounded to float32.
        single = _rounded(number, np.float32)
        return [
            label
            for label in self._by_rounding.get(single, [])
            if single in (number, number_in(label)) and float in (type(label), type(value))
        ]

    def lookalike(self, value: Any) -> Any:
        """Return a label that differs from `value` only in case, outer spaces or Unicode form.

        Return None if there is no such label, or if `value` is not text.
        """
        return self._by_folded_text.get(folded(value)) if isinstance(value, str | bytes) else None
