"""Finding the columns that parameters name."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any


class ColumnIndex:
    """Finds columns by name or position."""

    def __init__(self, names: Sequence[str], named: bool) -> None:
        self.names, self.is_named = names, named
        self._positions = {name: j for j, name in enumerate(names)} if named else {}

    def find(self, key: Any, parameter: str) -> int:
        count = len(self.names)
        if isinstance(key, Integral) and not isinstance(key, bool):
            if -count <= int(key) < count:
                return int(key) % count
            raise ValueError(f"{parameter} names column {key}, but X has {count} columns.")
        if isinstance(key, str) and key in self._positions:
            return self._positions[key]
        known = f"X has {list(self.names)[:20]}" if self._positions else "X has no column names"
        raise ValueError(f"{parameter} names an unknown column {key!r}; {known}.")

    def find_all(self, keys: Any, parameter: str) -> list[int]:
        positions = [self.find(key, parameter) for key in keys]
        if len(set(positions)) < len(positions):
            twice = next(j for j in positions if positions.count(j) > 1)
            raise ValueError(f"{parameter} names column {self.names[twice]!r} twice.")
        return positions

    def by_position(self, values: Mapping[Any, Any], parameter: str) -> dict[int, Any]:
        return dict(zip(self.find_all(values, parameter), values.values(), strict=True))

    def spread(self, value: Any, default: Any, parameter: str) -> list[Any]:
        """A value for each column, from one for all or from a dict."""
        if not isinstance(value, Mapping):
            return [value] * len(self.names)
        given = self.by_position({k: v for k, v in value.items() if k is not None}, parameter)
        return [given.get(j, value.get(None, default)) for j in range(len(self.names))]
