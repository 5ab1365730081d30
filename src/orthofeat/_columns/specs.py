"""OrthogonalFeatures' parameters, checked and resolved for each column."""

from collections.abc import Hashable, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from orthofeat._basis.cdf_tables import CdfTable
from orthofeat._basis.families import is_bounded, resolve_family
from orthofeat._columns.distributions import check_distribution
from orthofeat._columns.divisors import check_divisor
from orthofeat._core.limits import check_degree
from orthofeat._data.added import CYCLES
from orthofeat._data.cells import is_number
from orthofeat._data.names import ColumnIndex
from orthofeat._data.weights import Weighting

DEFAULT_DEGREE = 8
_NAMED_MAPPINGS = ("quantile", "smooth", "minmax", "best_fit")


class FitContext(NamedTuple):
    """The settings that all columns of a fit have in common."""

    n_quantiles: int
    weighting: Weighting
    include_linear: bool
    normalize: bool
    allow_gaps: bool
    # The CDFs that have been tabulated so far, by their distribution's id or name and parameters.
    cdf_tables: dict[Hashable, CdfTable | None]


class ColumnSpec(NamedTuple):
    """The name of one column, and the values that the per-column parameters have for it."""

    name: str
    degree: int
    family: Any
    mapping: Any
    divisor: Any
    penalty: float | None  # None leaves out the column's own outputs
    extrapolation: str | float
    linear_penalty: float | None  # None follows `penalty`

    def of_ranks(self) -> "ColumnSpec":
        """Return the spec for values that the package computes, such as ranks or derived sums.

        A user's distribution or divisor does not apply to such values, so the mapping becomes
        "quantile" unless it is "minmax" or "smooth", and the divisor is dropped.
        """
        mapping = self.mapping if self.mapping in ("minmax", "smooth") else "quantile"
        return self._replace(mapping=mapping, divisor=None)

    @property
    def chooses_family(self) -> bool:
        """Whether the column's ties decide between the Legendre and the empirical polynomials."""
        return _is_auto(self.family) and self.mapping == "quantile"

    @property
    def classical_family(self) -> Any:
        """The family that the column gets unless it gets the empirical polynomials."""
        return "legendre" if _is_auto(self.family) else self.family


def check_penalty(penalty: Any, name: str = "penalty") -> float:
    if not isinstance(penalty, Real) or not 0 < float(penalty) < np.inf:
        raise ValueError(f"{name} must be a positive, finite number, got {penalty!r}.")
    return float(penalty)


def is_empirical(family: Any) -> bool:
    return isinstance(family, str) and family == "empirical"


def _is_auto(family: Any) -> bool:
    return isinstance(family, str) and family == "auto"


def _check(spec: ColumnSpec) -> ColumnSpec:
    """Validate `spec`, and return it with its degree as an int and any penalty as a float."""
    name, degree, family, mapping, divisor, penalty, extrapolation, linear_penalty = spec
    is_fraction = is_number(extrapolation) and not isinstance(extrapolation, bool)
    if is_fraction and 0 < float(extrapolation) <= 1:
        if not is_empirical(family) or divisor is not None:
            raise ValueError(
                f"extrapolation={extrapolation!r} needs family='empirical' and no divisor for "
                f"column {name!r}."
            )
    elif not isinstance(extrapolation, str) or extrapolation not in ("constant", "linear"):
        raise ValueError(
            f"Unknown extrapolation {extrapolation!r}. Use 'constant', 'linear', or a share of "
            "the column's knots above 0 and up to 1."
        )
    bounded = is_empirical(family) or is_bounded(
        resolve_family(spec.classical_family, also="'auto', 'empirical', ")
    )
    if isinstance(mapping, str) and mapping not in _NAMED_MAPPINGS:
        raise ValueError(
            f"Unknown mapping {mapping!r}. Use 'quantile', 'smooth', 'minmax', 'best_fit', None "
            "or a frozen scipy.stats distribution."
        )
    if not (mapping is None or isinstance(mapping, str)):
        check_distribution(mapping)
    if mapping == "minmax" and not bounded:
        raise ValueError(
            f"mapping='minmax' maps column {name!r} to [-1, 1], but family={family!r} lives on "
            "an unbounded domain. Use mapping='quantile'."
        )
    check_divisor(divisor)
    penalty = None if penalty is None else check_penalty(penalty)
    linear = None if linear_penalty is None else check_penalty(linear_penalty, "linear_penalty")
    return spec._replace(degree=check_degree(degree), penalty=penalty, linear_penalty=linear)


def column_specs(features: Any, index: ColumnIndex) -> list[ColumnSpec]:
    """Return a checked spec for each column, from the parameters of the transformer `features`."""
    defaults = {
        "degree": DEFAULT_DEGREE,
        "family": "auto",
        "mapping": "quantile",
        "divisor": None,
        "penalty": 1.0,
        "extrapolation": "constant",
        "linear_penalty": None,
    }
    given = [getattr(features, key) for key in defaults]
    if not any(isinstance(value, Mapping) for value in given):  # one check serves all columns
        checked = _check(ColumnSpec(index.names[0], *given))[1:]
        return [ColumnSpec(name, *checked) for name in index.names]
    spread = map(index.per_column, given, defaults.values(), defaults)
    return [_check(ColumnSpec(*values)) for values in zip(index.names, *spread, strict=True)]


def declared_categories(categorical_features: Any, index: ColumnIndex) -> list[int]:
    """Return the numbers of the columns in `categorical_features`: names, positions or a mask."""
    if categorical_features is None or isinstance(categorical_features, str):
        return []
    keys = list(categorical_features)
    if keys and all(isinstance(key, bool | np.bool_) for key in keys):
        if len(keys) != index.n_inputs:
            raise ValueError(
                f"categorical_features is a mask of {len(keys)} entries, but X has "
                f"{index.n_inputs} columns."
            )
        return [j for j, chosen in enumerate(keys) if chosen]
    return index.find_all(keys, "categorical_features")


def declared_periods(period: Any, index: ColumnIndex) -> dict[int, float | list[str]]:
    """Return, by column number, the numeric period or the list of date cycles in `period`."""
    declared: dict[int, float | list[str]] = {}
    for j, value in index.by_position(period or {}, "period").items():
        cycles = [value] if isinstance(value, str) else value
        if isinstance(cycles, list | tuple) and all(
            isinstance(c, str) and c in CYCLES for c in cycles
        ):
            declared[j] = list(dict.fromkeys(cycles))
        elif is_number(value) and not isinstance(value, bool) and 1e-280 < value < 1e280:
            declared[j] = float(value)
        else:
            raise ValueError(
                f"period for column {index.names[j]!r} must be a positive number; or for dates "
                f"'day', 'week', 'month', 'year' or a list of these. Got {value!r}."
            )
    return declared
