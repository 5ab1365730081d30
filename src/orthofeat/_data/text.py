"""Text that was probably not meant as categories: numbers, dates and identifiers."""

import re
import warnings
from collections import Counter
from collections.abc import Mapping
from enum import Enum, auto
from typing import Any

from orthofeat._data.cells import shown_cell
from orthofeat._data.labels import folded, label_text
from orthofeat._data.times import is_blank, moment_of, parsing_advice

# Text with more distinct values than this, or than half its rows, is not taken for categories.
MOST_TEXT_CATEGORIES = 10_000
_FEWEST_IDENTIFIERS = 20
# Fewer amounts than this, such as "36 months" and "60 months", do well as categories.
_FEWEST_AMOUNTS = 10
# Text that is mostly numbers, such as grades, is categories if it has this many labels at most,
# with this many rows for each.
_MOST_NUMERALS, _NUMERAL_ROWS = 20, 5

_PLAIN_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_DURATION = re.compile(r"-?P.*T|-?\d+ days \+?\d")
_NUMBER = re.compile(
    r"[(+\-\u2212]?[$£€¥]? ?[+-]?"
    r"(\d+(,\d\d(?=,))*([,.'_ \u00a0\u202f]\d{3})*([.,]\d*)?|\.\d+)"
    r"([eE][+-]?\d+)? ?[%$£€¥]?[)-]?"
    r"|[+-]?(inf|Inf|Infinity)"
)
_NUMBER_WITH_UNIT = re.compile(r"[+-]?\d[\d,.]* ?(?P<unit>[^\d\s+-]+)")
_MONTH = (
    r"(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|nov(ember)?|dec(ember)?)\.?"
)
_WEEKDAY = r"(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?[.,]? "
_DATE = re.compile(
    rf"({_WEEKDAY})?(\d{{1,2}}:\d\d"
    r"|(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){1,2})(?![.]\d)"
    r"|(19|20)\d\d([-/]\d\d|[- ]?(Q[1-4]|W\d\d)|\d{4}T\d+Z?)|(\d\d?/|Q[1-4][- ])(19|20)\d\d"
    rf"|(\d{{1,4}}(st|nd|rd|th|\.)?[-/ ]?)?{_MONTH}[-/ ]?\d{{1,4}}(st|nd|rd|th)?)(\b|[TZ]|[AP]M).*",
    re.IGNORECASE,
)


class TextKind(Enum):
    CATEGORIES = auto()
    TIMES = auto()
    IDENTIFIER = auto()


_OTHERWISE = (
    "If it does hold categories, give it a categorical dtype or name it in categorical_features."
)


def looks_like_time(label: Any) -> bool:
    """Whether it is a time, or text in ISO 8601 that could not as well be a number or an amount."""
    if not isinstance(label, str | bytes):
        return moment_of(label) is not None
    text = label_text(label).strip()
    return bool(_DATE.fullmatch(text) or _DURATION.match(text)) and moment_of(text) is not None


def judge_text(name: str, counts: Mapping[Any, float], repeats_are_dates: bool) -> TextKind:
    """How to read labels that nothing declares; with a warning or an error if there is doubt.

    `counts` are the rows that each label stands for.
    """
    texts, total = [label_text(label).strip() for label in counts], sum(counts.values())
    mostly_distinct = len(texts) > min(
        max(total / 2, _FEWEST_IDENTIFIERS - 1), MOST_TEXT_CATEGORIES
    )
    repeats = not mostly_distinct and total > len(texts) + 0.5
    filled = [label for label in counts if not is_blank(label)]
    are_times = bool(filled) and all(map(looks_like_time, filled))
    has_objects = any(not isinstance(label, str | bytes) and moment_of(label) for label in filled)
    if has_objects or (are_times and (repeats_are_dates or not repeats)):
        return TextKind.TIMES

    dates = [text for text in texts if _DATE.fullmatch(text)]
    if 2 * len(dates) > len(texts):
        odd = next((label for label in filled if not looks_like_time(label)), dates[0])
        advice = "Name it in period to read it so." if are_times else parsing_advice(name)
        message = f"Column {name!r} holds text that looks like dates, and has {odd!r}. {advice}"
        if not repeats:
            raise ValueError(f"{message} {_OTHERWISE}")
        _warn(f"{message} As it is, it is one-hot encoded, in {len(texts)} columns.")
    elif 2 * (n_numbers := sum(1 for text in texts if _NUMBER.fullmatch(text))) > len(texts):
        if len(texts) > _MOST_NUMERALS or total < _NUMERAL_ROWS * len(texts):
            raise _numbers_error(name, texts)
        if n_numbers == len(texts):
            _warn(
                f"Column {name!r} is one-hot encoded, but all its text looks like numbers, such "
                f"as {texts[0]!r}. If they are amounts, convert it to numbers."
            )
        elif (odd := _marker_among(texts)) is not None:
            _warn(
                f"Column {name!r} is one-hot encoded, since it has {shown_cell(odd)} among text "
                "that looks like numbers. If that marks a gap, convert the column to numbers, for "
                "instance with read_csv's na_values."
            )
    elif mostly_distinct:
        return TextKind.IDENTIFIER
    elif doubt := _doubt(texts):
        _warn(f"Column {name!r} is one-hot encoded, but {doubt}")
    return TextKind.CATEGORIES


def _marker_among(texts: list[str]) -> str | None:
    """A label that may mark a gap among amounts. "3+" is a grade, and beside "01" all are codes."""
    if any(re.match(r"0\d", text) for text in texts):
        return None
    others = (text for text in texts if not _NUMBER.fullmatch(text))
    return next((text for text in others if not re.search(r"\d", text)), None)


def _warn(message: str) -> None:
    warnings.warn(f"{message} {_OTHERWISE}", stacklevel=3)


def _numbers_error(name: str, texts: list[str]) -> ValueError:
    odd = [text for text in texts if not _PLAIN_NUMBER.fullmatch(text)]
    odd.sort(key=lambda text: bool(_NUMBER.fullmatch(text)))  # the least like a number first
    shown = f"but {odd[0]!r} is not a plain number" if odd else f"such as {texts[0]!r}"
    if odd and not odd[0]:
        shown = "but has a blank cell"
    return ValueError(
        f"Column {name!r} holds text that looks like numbers, {shown}. Convert it to numbers, "
        f"for instance with read_csv's thousands, decimal and na_values. {_OTHERWISE}"
    )


def _doubt(texts: list[str]) -> str | None:
    """What is odd about stripped labels that could still be categories."""
    units = Counter(match["unit"] for match in map(_NUMBER_WITH_UNIT.fullmatch, texts) if match)
    if units:
        unit, count = units.most_common(1)[0]
        if count >= _FEWEST_AMOUNTS and 2 * count > len(texts):
            return f"looks like numbers followed by {unit!r}. Convert it to numbers."
    forms = Counter(map(folded, texts))
    if len(forms) < len(texts):
        text = next(text for text in texts if forms[folded(text)] > 1)
        return (
            f"has several forms of {shown_cell(text)} that differ only in case, spaces, Unicode "
            "form or type. Make them one."
        )
    return None
