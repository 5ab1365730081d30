"""The columns that a fit adds after the inputs: cycles, gap indicators and derived columns.

These types say only what an added column is made of. `_columns` holds what is fitted to it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

GAP = "missing"
CYCLES = ("day", "week", "month", "year")


@dataclass(frozen=True)
class AddedColumn(ABC):
    """A column that is computed from the inputs. `source` is the first input that it needs."""

    source: int

    @abstractmethod
    def name(self, input_names: Sequence[str]) -> str:
        """Return the column's name, as it appears in the names of features."""

    @abstractmethod
    def key(self, key_of_input: Callable[[int], Any]) -> Any:
        """Return the key by which a parameter such as `degree` refers to the column."""

    @abstractmethod
    def to_state(self) -> tuple[int, str, tuple[int, ...]]:
        """Return the tuple that stands for the column in a pickle."""


@dataclass(frozen=True)
class DateCycle(AddedColumn):
    """The position of a date within its day, week, month or year."""

    period: str

    def name(self, input_names: Sequence[str]) -> str:
        return f"{input_names[self.source]}@{self.period}"

    def key(self, key_of_input: Callable[[int], Any]) -> Any:
        return key_of_input(self.source), self.period

    def to_state(self) -> tuple[int, str, tuple[int, ...]]:
        return self.source, self.period, ()


@dataclass(frozen=True)
class GapIndicator(AddedColumn):
    """Whether an input has a gap in each row."""

    def name(self, input_names: Sequence[str]) -> str:
        return f"{GAP}({input_names[self.source]})"

    def key(self, key_of_input: Callable[[int], Any]) -> Any:
        return key_of_input(self.source), GAP

    def to_state(self) -> tuple[int, str, tuple[int, ...]]:
        return self.source, GAP, ()


@dataclass(frozen=True)
class Derived(AddedColumn):
    """An entry of the parameter `derived` or `lookups`, which has a name of its own."""

    label: str
    made_of: tuple[int, ...]  # the inputs that it reads; a lookup may read their cycles too

    def name(self, input_names: Sequence[str]) -> str:
        return self.label

    def key(self, key_of_input: Callable[[int], Any]) -> Any:
        return self.label

    def to_state(self) -> tuple[int, str, tuple[int, ...]]:
        return self.source, self.label, self.made_of


def added_column(source: int, word: str, made_of: tuple[int, ...] = ()) -> AddedColumn:
    """Return the column for a tuple of `to_state`, or for an input and a word such as "day"."""
    if made_of:
        return Derived(source, word, made_of)
    return GapIndicator(source) if word == GAP else DateCycle(source, word)
