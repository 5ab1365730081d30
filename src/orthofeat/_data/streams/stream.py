"""What a library must provide for a table that is read from front to back, a part at a time."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from typing import Any, TypeAlias

from orthofeat._core.arrays import Array
from orthofeat._data.rows import Raw

# From a part of the inputs to a vector for each column of the result, by name.
PartFunction: TypeAlias = Callable[[Raw], dict[str, Array]]

# Larger parts spread the fixed costs of a part over more rows, and take more memory.
_PART_VALUES = 1 << 22
_FEWEST_PART_ROWS, _MOST_PART_ROWS = 1 << 10, 1 << 19
# pandas stores a frame's index under such a name. Row numbers often give the target away.
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")


def rows_per_part(n_columns: int) -> int:
    return min(max(_PART_VALUES // n_columns, _FEWEST_PART_ROWS), _MOST_PART_ROWS)


class Stream(ABC):
    """A table of named columns. Its parts are frames in memory, of the stream's own library."""

    # A frame with all the columns and no rows.
    template: Raw
    names: list[str]

    @abstractmethod
    def count_rows(self) -> int:
        """From metadata where there is any. Whoever asks will go on to read the rows."""

    @abstractmethod
    def parts(self, names: list[str], size: int) -> Generator[Raw, None, None]:
        """One pass over these columns, `size` rows at a time. No part is empty."""

    @abstractmethod
    def cells(self, column: Any, first: int, step: int) -> list[Any]:
        """Evenly spaced cells of a part's column, as objects whose repr tells them apart."""

    @abstractmethod
    def map(
        self, function: PartFunction, names: list[str], size: int, empty: dict[str, Array]
    ) -> Any:
        """The library's lazy table of `function` of each of `parts`.

        `empty` is the result for no rows, which gives the columns' names and dtypes.
        """

    def inputs(self, fitted: Sequence[str] | None, others: Sequence[str] = ()) -> list[str]:
        """The columns that were `fitted`, if those have names; or else all but the `others`."""
        if fitted is None:
            return [n for n in self.names if n not in others and not _PANDAS_INDEX.fullmatch(n)]
        present = set(self.names)
        if missing := [name for name in fitted if name not in present]:
            raise ValueError(
                f"X is missing the columns {missing[:20]}, which fit saw; X has {self.names[:20]}."
            )
        return list(fitted)

    def check_name(self, name: Any, parameter: str) -> None:
        """Check that `y` or `sample_weight` is None or names a column."""
        if name is not None and not isinstance(name, str):
            raise TypeError(
                f"X is read in batches, so {parameter} must be the name of one of its columns, "
                f"but it is of type {type(name).__name__}. Add it to X as a column, or load X "
                "into memory."
            )
        if name is not None and name not in self.names:
            raise ValueError(
                f"{parameter} names an unknown column {name!r}; X has {self.names[:20]}. If a "
                "Pipeline's transformer has dropped it, give that to the model as its features."
            )
