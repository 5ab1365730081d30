"""OrthogonalFeatures' parameters, checked and resolved for each column."""

from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from orthofeat._core.limits import check_degree
from orthofeat._families import resolve_family
from orthofeat._features.distributions import check_distribution
from orthofeat._features.divisors import check_divisor

DEFAULT_DEGREE = 8
_NAMED_MAPPINGS = ("quantile", "minmax", "best_fit")


class Setting(NamedTuple):
    name: str
    degree: int
    family: Any
    mapping: Any
    divisor: Any
    penalty: float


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


def check_penalty(penalty: Any) -> float:
    if not isinstance(penalty, Real) or not 0 < float(penalty) < np.inf:
        raise ValueError(f"penalty must be a positive, finite number, got {penalty!r}.")
    return float(penalty)


def is_empirical(family: Any) -> bool:
    return isinstance(family, str) and family == "empirical"


def _check(setting: Setting) -> Setting:
    name, degree, family, mapping, divisor, penalty = setting
    bounded = is_empirical(family) or resolve_family(family, also="'empirical', ")._bounded
    if isinstance(mapping, str) and mapping not in _NAMED_MAPPINGS:
        raise ValueError(
            f"Unknown mapping {mapping!r}. Use 'quantile', 'minmax', 'best_fit', None or a "
            "frozen scipy.stats distribution."
        )
    if not (mapping is None or isinstance(mapping, str)):
        check_distribution(mapping)
    if mapping == "minmax" and not bounded:
        raise ValueError(
            f"mapping='minmax' maps column {name!r} to [-1, 1], but family={family!r} lives on "
            "an unbounded domain. Use mapping='quantile'."
        )
    check_divisor(divisor)
    return setting._replace(degree=check_degree(degree), penalty=check_penalty(penalty))


def column_settings(features: Any, index: ColumnIndex) -> list[Setting]:
    defaults = {
        "degree": DEFAULT_DEGREE,
        "family": "legendre",
        "mapping": "quantile",
        "divisor": None,
        "penalty": 1.0,
    }
    spread = [index.spread(getattr(features, key), defaults[key], key) for key in defaults]
    return [_check(Setting(*values)) for values in zip(index.names, *spread, strict=True)]


def declared_categories(categorical_features: Any, index: ColumnIndex) -> list[int]:
    """The columns that `categorical_features` lists, by name, position or mask."""
    if categorical_features is None or isinstance(categorical_features, str):
        return []
    keys = list(categorical_features)
    if keys and all(isinstance(key, bool | np.bool_) for key in keys):
        if len(keys) != len(index.names):
            raise ValueError(
                f"categorical_features is a mask of {len(keys)} entries, but X has "
                f"{len(index.names)} columns."
            )
        return [j for j, chosen in enumerate(keys) if chosen]
    return index.find_all(keys, "categorical_features")
