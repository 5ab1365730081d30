"""Detection of text that was probably not meant as categories: numbers, dates and identifiers."""

import re
import warnings
from collections import Counter
from collections.abc import Mapping
from enum import Enum, auto
from typing import Any

from orthofeat._data.cells import shown_cell
from orthofeat._data.labels import folded, label_text
from orthofeat._data.times import is_blank, moment_of, parsing_advice

# A text column with more labels than this, or than half its rows, is not taken for categories.
# A higher limit would let an identifier make more one-hot features.
MOST_TEXT_CATEGORIES = 10_000
# The fewest labels of an identifier. The limit spares short tables, where few labels can repeat.
_FEWEST_IDENTIFIERS = 20
# The fewest numbers with a common unit that cause a warning. Fewer labels than this, such as
# "36 months" and "60 months", do well as categories.
_FEWEST_AMOUNTS = 10
# Text that is mostly numbers, such as grades, is accepted as categories if it has at most this many
# labels, and on average at least this many rows for each. Otherwise it is an error.
_MOST_NUMERIC_LABELS, _ROWS_PER_NUMERIC_LABEL = 20, 5

_PLAIN_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_DURATION = re.compile(r"-?P.*T|-?\d+ days \+?\d")
# A number as people write it, with any currency sign, percent sign or thousands separators.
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
# A date or a time of day in any common spelling, whether or not it can be parsed.
_DATE = re.compile(
    rf"({_WEEKDAY})?(\d{{1,2}}:\d\d"
    r"|(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){1,2})(?![.]\d)"
    r"|(19|20)\d\d([-/]\d\d|[- ]?(Q[1-4]|W\d\d)|\d{4}T\d+Z?)|(\d\d?/|Q[1-4][- ])(19|20)\d\d"
    rf"|(\d{{1,4}}(st|nd|rd|th|\.)?[-/ ]?)?{_MONTH}[-/ ]?\d{{1,4}}(st|nd|rd|th)?)(\b|[TZ]|[AP]M).*",
    re.IGNORECASE,
)


class TextKind(Enum):
    """The ways in which `judge_text` can classify a text column."""

    CATEGORIES = auto()
    TIMES = auto()
    IDENTIFIER = auto()


_CATEGORICAL_ADVICE = (
    "If it does hold categories, give it a categorical dtype or name it in categorical_features."
)


def looks_like_time(label: Any) -> bool:
    """Return whether `label` is a time, or ISO 8601 text that cannot be a number or an amount."""
    if not isinstance(label, str | bytes):
        return moment_of(label) is not None
    text = label_text(label).strip()
    return bool(_DATE.fullmatch(text) or _DURATION.match(text)) and moment_of(text) is not None


def judge_text(name: str, counts: Mapping[Any, float], repeats_are_dates: bool) -> TextKind:
    """Classify a column of labels that neither its dtype nor a parameter declares categorical.

    Warn or raise if the text looks like a mistake, such as numbers or dates that were not parsed.
    `counts` holds the number of rows that each label stands for. Dates in ISO 8601 that repeat like
    categories are read as times only if `repeats_are_dates`.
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
        suspect = next((label for label in filled if not looks_like_time(label)), dates[0])
        advice = "Name it in period to read it so." if are_times else parsing_advice(name)
        message = f"Column {name!r} holds text that looks like dates, and has {suspect!r}. {advice}"
        if not repeats:
            raise ValueError(f"{message} {_CATEGORICAL_ADVICE}")
        _warn(f"{message} As it is, it is one-hot encoded, in {len(texts)} columns.")
    elif 2 * (n_numbers := sum(1 for text in texts if _NUMBER.fullmatch(text))) > len(texts):
        if len(texts) > _MOST_NUMERIC_LABELS or total < _ROWS_PER_NUMERIC_LABEL * len(texts):
            raise _numbers_error(name, texts)
        if n_numbers == len(texts):
            _warn(
                f"Column {name!r} is one-hot encoded, but all its text looks like numbers, such "
                f"as {texts[0]!r}. If they are amounts, convert it to numbers."
            )
        elif (marker := _find_gap_marker(texts)) is not None:
            _warn(
                f"Column {name!r} is one-hot encoded, since it has {shown_cell(marker)} among text "
                "that looks like numbers. If that marks a gap, convert the column to numbers, for "
                "instance with read_csv's na_values."
            )
    elif mostly_distinct:
        return TextKind.IDENTIFIER
    elif problem := _describe_suspect_labels(texts):
        _warn(f"Column {name!r} is one-hot encoded, but {problem}")
    return TextKind.CATEGORIES


def _find_gap_marker(texts: list[str]) -> str | None:
    """Return a label that may mark a gap among numbers, such as "?", or None.

    A label with a digit, such as the grade "3+", is no marker. If any label has a leading zero, as
    "01" does, the labels are not taken for amounts and none is a marker.
    """
    if any(re.match(r"0\d", text) for text in texts):
        return None
    others = (text for text in texts if not _NUMBER.fullmatch(text))
    return next((text for text in others if not re.search(r"\d", text)), None)


def _warn(message: str) -> None:
    warnings.warn(f"{message} {_CATEGORICAL_ADVICE}", stacklevel=3)


def _numbers_error(name: str, texts: list[str]) -> ValueError:
    suspect = [text for text in texts if not _PLAIN_NUMBER.fullmatch(text)]
    suspect.sort(key=lambda text: bool(_NUMBER.fullmatch(text)))  # non-numbers sort first
    shown = f"but {suspect[0]!r} is not a plain number" if suspect else f"such as {texts[0]!r}"
    if suspect and not suspect[0]:
        shown = "but has a blank cell"
    return ValueError(
        f"Column {name!r} holds text that looks like numbers, {shown}. Convert it to numbers, "
        f"for instance with read_csv's thousands, decimal and na_values. {_CATEGORICAL_ADVICE}"
    )


def _describe_suspect_labels(texts: list[str]) -> str | None:
    """Return the end of a warning about labels that may not be categories, or None.

    Stripped `texts` are suspect if most are numbers with one unit, or if some differ only in form.
    """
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
