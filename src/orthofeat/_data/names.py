"""The numbering of columns, and the look-up of the columns that a user's parameters name."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from orthofeat._data.added import (
    CYCLES,
    GAP,
    AddedColumn,
    DateCycle,
    Derived,
    GapIndicator,
    added_column,
)


class ColumnIndex:
    """The numbers, names and keys of the inputs and of the columns added after them.

    A key is an input's name or position, a pair such as ``("time", "day")``, or the name of a
    derived column or a lookup. A method's argument `parameter` is the name of the user's parameter
    that held the key, for error messages.
    """

    def __init__(
        self, inputs: Sequence[str], named: bool, added: Sequence[AddedColumn] = ()
    ) -> None:
        self.n_inputs, self.is_named, self.added = len(inputs), named, list(added)
        self.names = [*inputs, *(column.name(inputs) for column in added)]
        numbered = enumerate(added, len(inputs))
        self._derived = {each.label: j for j, each in numbered if isinstance(each, Derived)}
        self._positions = {name: j for j, name in enumerate(inputs)} if named else {}

    def with_added(self, more: Sequence[AddedColumn]) -> "ColumnIndex":
        """Return a new index with the columns in `more` appended, unless it already has them."""
        added = list(dict.fromkeys([*self.added, *more]))
        return ColumnIndex(self.names[: self.n_inputs], self.is_named, added)

    def added_at(self, j: int) -> AddedColumn | None:
        """Return what column `j` is made of, or None if it is an input."""
        return self.added[j - self.n_inputs] if j >= self.n_inputs else None

    def source(self, j: int) -> int:
        """Return the first input that column `j` is made of, or `j` itself if it is an input."""
        return self.added[j - self.n_inputs].source if j >= self.n_inputs else j

    def loaded(self, j: int) -> tuple[int, ...]:
        """Return the columns of a `Table` that are loaded to compute column `j`.

        These are `made_of` for a derived column or a lookup, and `j` itself for any other column.
        """
        column = self.added_at(j)
        return column.made_of if isinstance(column, Derived) else (j,)

    def sources(self, j: int) -> tuple[int, ...]:
        """Return all the inputs that column `j` is made of."""
        return tuple(dict.fromkeys(map(self.source, self.loaded(j))))

    def is_derived(self, j: int) -> bool:
        """Return whether column `j` is a derived column or a lookup."""
        return isinstance(self.added_at(j), Derived)

    def is_gap_indicator(self, j: int) -> bool:
        """Return whether column `j` is a gap indicator."""
        return isinstance(self.added_at(j), GapIndicator)

    def is_cycle(self, j: int) -> bool:
        return isinstance(self.added_at(j), DateCycle)

    def output_order(self, j: int) -> tuple[int, int]:
        """Return the sort key that places column `j` among the outputs.

        Each input is followed by its cycles and gap indicator. Derived columns and lookups come
        last.
        """
        return j if self.is_derived(j) else self.source(j), j

    def key(self, j: int) -> Any:
        """Return the key for which `find` returns `j`."""
        if j >= self.n_inputs:
            return self.added[j - self.n_inputs].key(self.key)
        return self.names[j] if self.is_named else j

    def is_key(self, value: Any) -> bool:
        """Return whether `value` is the key of one column, rather than a collection of keys."""
        if not isinstance(value, tuple):
            return bool(np.isscalar(value))
        if len(value) != 2 or value[1] not in (GAP, *CYCLES):
            return False
        added = [self.key(j) for j in range(self.n_inputs, len(self.names))]
        return value in added or value[1] not in self._positions

    def find(self, key: Any, parameter: str) -> int:
        """Return the number of the input or added column that `key` names."""
        if isinstance(key, tuple) and len(key) == 2 and key[1] in (GAP, *CYCLES):
            column = added_column(self.find_input(key[0], parameter), key[1])
            if column in self.added:
                return self.n_inputs + self.added.index(column)
            remedy = "only a Tensor can name" if key[1] == GAP else "period must list"
            raise ValueError(f"{parameter} names {key!r}, which {remedy}.")
        if isinstance(key, str) and key in self._derived:
            return self._derived[key]
        return self.find_input(key, parameter)

    def find_input(self, key: Any, parameter: str) -> int:
        """Return the number of the input with this name or position, which may be negative."""
        count = self.n_inputs
        if isinstance(key, Integral) and not isinstance(key, bool):
            if -count <= int(key) < count:
                return int(key) % count
            raise ValueError(f"{parameter} names column {key}, but X has {count} columns.")
        if isinstance(key, str) and key in self._positions:
            return self._positions[key]
        known = f"X has {self.names[:count][:20]}" if self._positions else "X has no column names"
        raise ValueError(f"{parameter} names an unknown column {key!r}; {known}.")

    def find_all(self, keys: Any, parameter: str) -> list[int]:
        """Return the number of the column for each key. No column may be named twice."""
        positions = [self.find(key, parameter) for key in keys]
        if len(set(positions)) < len(positions):
            twice = next(j for j in positions if positions.count(j) > 1)
            raise ValueError(f"{parameter} names column {self.names[twice]!r} twice.")
        return positions

    def by_position(self, values: Mapping[Any, Any], parameter: str) -> dict[int, Any]:
        """Return `values` with each key replaced by its column's number."""
        return dict(zip(self.find_all(values, parameter), values.values(), strict=True))

    def per_column(self, value: Any, default: Any, parameter: str) -> list[Any]:
        """Return a parameter's value for each column, given one value for all or a dict by key.

        A cycle or gap indicator that the dict omits takes the value of its input. Other omitted
        columns take the dict's entry for None, or else `default`.
        """
        if not isinstance(value, Mapping):
            return [value] * len(self.names)
        given = self.by_position({k: v for k, v in value.items() if k is not None}, parameter)
        default = value.get(None, default)
        return [
            given.get(j, default if self.is_derived(j) else given.get(self.source(j), default))
            for j in range(len(self.names))
        ]
