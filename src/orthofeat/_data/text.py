"""Text that was probably not meant as categories: numbers, dates and identifiers."""

import re
import warnings
from collections import Counter
from typing import Any

# Text with more distinct values than this, or than half its rows, is not taken for categories.
MOST_TEXT_CATEGORIES = 10_000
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


def check_text(name: str, counts: Counter[Any]) -> None:
    """Speak up about text that was probably not meant as categories."""
    texts = [str(label).strip() for label in counts]
    dates = [text for text in texts if _DATE.fullmatch(text)]
    numbers = [text for text in texts if _NUMBER.fullmatch(text)]
    mostly_distinct = len(texts) > min(
        max(counts.total() / 2, _FEWEST_IDENTIFIERS - 1), MOST_TEXT_CATEGORIES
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
    if units:
        unit, count = units.most_common(1)[0]
        if count >= _FEWEST_AMOUNTS and 2 * count > len(texts):
            return f"looks like numbers followed by {unit!r}. Convert it to numbers."
    if len(set(texts)) < len(texts):
        text, _ = Counter(texts).most_common(1)[0]
        return f"has several forms of {text!r} that differ only in spaces or type. Strip it."
    return None
