"""A model's `monotonic_cst` and `interaction_cst`: how they are read, and the terms they permit."""

from collections.abc import Collection, Iterable, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from orthofeat._data.names import ColumnIndex

# Each string value of `interaction_cst` allows at most this many columns in one term.
MOST_COLUMNS = {"pairwise": 2, "no_interactions": 1}


class Constraints(NamedTuple):
    """The monotonicity and interaction constraints of a model, by input number."""

    signs: Mapping[int, int]  # 1 for each increasing input, and -1 for each decreasing one
    sets: list[frozenset[int]]  # the sets of inputs that may interact with each other
    most_columns: float  # the largest number of columns in one term

    @classmethod
    def read(cls, monotonic: Any, interactions: Any, index: ColumnIndex) -> "Constraints":
        """Parse the two parameters. Inputs that `interactions` does not list form one more set."""
        everything = frozenset(range(index.n_inputs))
        if interactions is None or isinstance(interactions, str):
            sets, most = [everything], MOST_COLUMNS.get(interactions or "", np.inf)
        else:
            sets, most = [_read_set(entry, index) for entry in interactions], np.inf
            sets.append(everything.difference(*sets))
        return cls({} if monotonic is None else _read_signs(monotonic, index), sets, most)

    @property
    def are_absent(self) -> bool:
        return not self.signs and len(self.sets) == 1 and self.most_columns == np.inf

    def monotone_among(self, index: ColumnIndex, columns: Iterable[int]) -> set[int]:
        """Return the monotone inputs that any of these columns is made of."""
        return self.signs.keys() & {i for j in columns for i in index.sources(j)}

    def permits(self, index: ColumnIndex, columns: Collection[int]) -> bool:
        """Return whether a term may be made of these columns. A monotone input never interacts."""
        inputs = {i for j in columns for i in index.sources(j)}
        size = max(len(columns), len(inputs))
        return size <= 1 or (
            size <= self.most_columns
            and any(inputs <= each for each in self.sets)
            and not self.monotone_among(index, columns)
        )


def _read_set(entry: Any, index: ColumnIndex) -> frozenset[int]:
    """Return the input numbers that one entry of `interaction_cst` names."""
    if isinstance(entry, str) or not isinstance(entry, Iterable):
        raise ValueError(f"interaction_cst must hold lists of columns, but has {entry!r}.")
    return frozenset(index.find_input(key, "interaction_cst") for key in entry)


def _read_signs(given: Any, index: ColumnIndex) -> dict[int, int]:
    """Validate `monotonic_cst`, and return its non-zero signs by input number."""
    if isinstance(given, Mapping):
        signs = index.by_position(given, "monotonic_cst")
    elif np.shape(given) == (index.n_inputs,):
        signs = dict(enumerate(np.asarray(given).tolist()))
    else:
        raise ValueError(
            f"monotonic_cst has shape {np.shape(given)}, but X has {index.n_inputs} columns. "
            "Give an entry for each, or a dict."
        )
    for j, sign in signs.items():
        if not isinstance(sign, Real) or sign not in (-1, 0, 1):
            raise ValueError(
                f"monotonic_cst must be -1, 0 or 1, but is {sign!r} for column {index.names[j]!r}."
            )
    return {j: int(sign) for j, sign in sorted(signs.items()) if sign}
