"""The `Stream` interface, for a table that is read from front to back, a part at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any, TypeAlias

from orthofeat._core.arrays import Array
from orthofeat._data.rows import VECTORS, Raw
from orthofeat._data.stored_index import is_stored_index

# A function that takes a part's inputs, and returns a vector for each result column, by name.
PartFunction: TypeAlias = Callable[[Raw], dict[str, Array]]

# The number of cells that a part should hold, and the limits on its rows. Larger parts spread the
# fixed costs of a part over more rows, but take more memory.
_PART_VALUES = 1 << 22
_FEWEST_PART_ROWS, _MOST_PART_ROWS = 1 << 10, 1 << 19


def rows_per_part(n_columns: int) -> int:
    return min(max(_PART_VALUES // n_columns, _FEWEST_PART_ROWS), _MOST_PART_ROWS)


def select(frame: Raw, names: Sequence[str]) -> Raw:
    """Return some columns of a polars or Arrow frame. No name is read as a pattern."""
    if hasattr(frame, "get_column"):
        return type(frame)([frame.get_column(name) for name in names])
    return frame.select(names)


class Stream(ABC):
    """A table of named columns. Its parts are frames in memory, of the stream's own library."""

    # A frame with all the columns and no rows.
    template: Raw
    names: list[str]

    def require_repeatable(self) -> None:  # noqa: B027
        """Raise if the stream can be read only once."""

    @abstractmethod
    def parts(self, names: list[str], size: int) -> Generator[Raw, None, None]:
        """Yield the columns `names` in one pass, `size` rows at a time. No part is empty."""

    @abstractmethod
    def cells(self, column: Any, first: int, step: int) -> Array | list[Any]:
        """Return ``column[first::step]`` of a part: an array of floats, or objects for `repr`."""

    @abstractmethod
    def map(
        self, function: PartFunction, names: list[str], size: int, empty: dict[str, Array]
    ) -> Any:
        """Return the library's lazy table of `function` on parts of the columns `names`.

        `size` is the wanted length of a part, if the library leaves a choice.
        `empty` is the result for no rows, which gives the columns' names and dtypes.
        """

    def inputs(self, fitted: Sequence[str] | None, others: Sequence[str] = ()) -> list[str]:
        """Return the names of the input columns, which are `fitted` unless that is None.

        Otherwise they are all the columns except `others` and any stored index.
        """
        if fitted is None:
            return [n for n in self.names if n not in others and not is_stored_index(n)]
        present = set(self.names)
        if missing := [name for name in fitted if name not in present]:
            raise ValueError(
                f"X is missing the columns {missing[:20]}, which fit saw; X has {self.names[:20]}."
            )
        return list(fitted)

    def named_by(self, vectors: Mapping[str, Any]) -> list[str]:
        """Return the checked names of the columns that are to fill these fields of `Part`.

        The offset and y may be lists of names, with one for each class or target.
        """
        names = []
        for key, given in vectors.items():
            is_list = key in ("offset", "y") and isinstance(given, list) and bool(given)
            for name in given if is_list else [given]:
                self._check_name(name, VECTORS[key])
                names.append(name)
        return names

    def _check_name(self, name: Any, parameter: str) -> None:
        if not isinstance(name, str):
            raise TypeError(
                f"X is read in batches, so {parameter} must be the name of one of its columns, "
                f"or a list of names if it has several, but it is of type {type(name).__name__}. "
                "Add it to X as a column, or load X into memory."
            )
        if name not in self.names:
            raise ValueError(
                f"{parameter} names an unknown column {name!r}; X has {self.names[:20]}. If a "
                "Pipeline's transformer has dropped it, give that to the model as its features."
            )
