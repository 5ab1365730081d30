"""Migrations that convert an estimator's pickled state from each format to the next.

A migration works on plain data and imports no class of the package, so it stays valid when the
classes change.
"""

import math
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeAlias

import numpy as np

from orthofeat._estimator.foreign import ROUTING_ATTRIBUTE, plain_requests

State: TypeAlias = dict[str, Any]

# The `max_degree` of a zero basis that stands for a family, which can supply any allowed degree.
_ANY_DEGREE = 1_000_000

# The parameters that format 1 lacked, with the values that keep its behaviour.
_COLUMNS_SINCE_1: State = {"period": None, "extrapolation": "constant"}
_MODELS_SINCE_1: State = {
    **_COLUMNS_SINCE_1,
    "categorical_features": "from_dtype",
    "monotonic_cst": None,
    "interaction_cst": None,
}
_PARAMETERS_SINCE_1: dict[str, State] = {
    "OrthogonalFeatures": {
        **_COLUMNS_SINCE_1,
        "handle_unknown": "ignore",
        "min_frequency": None,
        "max_categories": None,
        "derived": None,
    },
    "OrthogonalRegressor": {**_MODELS_SINCE_1, "power": 1.5},
    "OrthogonalClassifier": {**_MODELS_SINCE_1, "class_weight": None},
}


def _with_parameters(state: State, classes: Collection[str], added: dict[str, State]) -> State:
    """Return `state` with any missing parameters filled in from `added`, for each of `classes`."""
    for name in added.keys() & classes:
        state = added[name] | state
    return state


def _mapping_from_1(column: State) -> State:
    knots, levels = column["knots"], column["levels"]
    if column["distribution"] is not None:
        fields = {"distribution": column["distribution"], "knots": knots, "levels": levels}
        return {"kind": "distribution", **fields}
    if knots is None:
        return {"kind": "identity"}
    if column["is_cdf"]:
        return {"kind": "quantile", "knots": knots}
    return {"kind": "minmax", "knots": knots}


def _basis_from_1(column: State) -> State:
    table, categories = column["table"], column["categories"]
    if column["low"] > column["high"]:
        return {"kind": "zero", "max_degree": _ANY_DEGREE if table is None else 0}
    if column["knots"] is None and categories is not None:  # it is in no interaction
        return {"kind": "zero", "max_degree": 0}
    if table is None:
        return {"kind": "family", "family": column["family"], "mapping": _mapping_from_1(column)}
    fields = {"knots": column["knots"], "table": table, "distribution": column["distribution"]}
    return {"kind": "empirical", **fields}


def _column_from_1(column: State) -> State:
    """Convert a column from format 1, whose one record told kinds apart by its None fields."""
    shared = {"has_gaps": column["has_gaps"], "basis": _basis_from_1(column)}
    if column["categories"] is not None:
        added: State = {"masses": None, "rare": [], "is_partial": False}
        return {"kind": "category", **shared, "categories": column["categories"], **added}
    if column["low"] > column["high"]:
        return {"kind": "empty", **shared, "divisor": column["divisor"]}
    fields = {name: column[name] for name in ("divisor", "low", "high", "linear")}
    return {"kind": "number", **shared, **fields, "trend_shares": None, "is_single": False}


def _from_1(state: State, classes: Collection[str]) -> State:
    if ROUTING_ATTRIBUTE in state:
        state[ROUTING_ATTRIBUTE] = plain_requests(state[ROUTING_ATTRIBUTE])
    if "OrthogonalFeatures" in classes and "_plan" in state:
        plan = state["_plan"]
        columns = list(map(_column_from_1, plan["columns"]))
        state["_plan"] = {**plan, "columns": columns, "aspects": [], "handle_unknown": "ignore"}
    if "OrthogonalRegressor" in classes and "coef_" in state:
        state["_floor"] = -math.inf
    if "term_importances_" in state:
        state["_summary"] = None
    return _with_parameters(state, classes, _PARAMETERS_SINCE_1)


# The parameters that format 2 lacked, with the values that keep its behaviour.
_PARAMETERS_SINCE_2: dict[str, State] = {
    "OrthogonalFeatures": {"dtype": None, "sparse_output": False, "lookups": None},
    "OrthogonalRegressor": {"quantile": 0.5},
}


def _from_2(state: State, classes: Collection[str]) -> State:
    return _with_parameters(state, classes, _PARAMETERS_SINCE_2)


# The parameters that format 3 lacked, with the values that keep its behaviour.
_PARAMETERS_SINCE_3: dict[str, State] = {
    "OrthogonalFeatures": {"drop": None, "linear_penalty": None}
}


def _learnt(table: State, loss: str) -> State:
    """Return a lookup that a search wrote out as one that a new fit learns from its own target."""
    columns = {
        key: keys if "edges" in keys else next(iter(keys)) for key, keys in table["columns"].items()
    }
    return {"columns": columns, "loss": loss}


def _from_3(state: State, classes: Collection[str]) -> State:
    if "OrthogonalFeatures" in classes and isinstance(state["family"], Mapping):
        # The columns that a dict left out were Legendre's, and would now be "auto".
        state["family"] = {**state["family"], None: state["family"].get(None, "legendre")}
    if "bsplines_" in state:  # the quantile knots of an empty column were NaN
        splines = state["bsplines_"]
        state["bsplines_"] = [(np.where(np.isnan(t), 0.0, t), *rest) for t, *rest in splines]
    if "coef_" in state:
        state["_has_offset"] = False
    if "features_" in state and isinstance(state["features"], str) and state["features_"].lookups:
        features, loss = state["features_"], state["loss_"].replace("quantile", "squared_error")
        features.lookups = {name: _learnt(table, loss) for name, table in features.lookups.items()}
    return _with_parameters(state, classes, _PARAMETERS_SINCE_3)


# The migration from each format to the next. It takes the state, and the names of the public
# orthofeat classes that the estimator is an instance of.
MIGRATIONS: dict[int, Callable[[State, Collection[str]], State]] = {
    1: _from_1,
    2: _from_2,
    3: _from_3,
}
