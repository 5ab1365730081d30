"""The public parameters with which `OrthogonalFeatures` reproduces the plan that a search found."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from orthofeat._columns.column import Column
from orthofeat._columns.derived_parameter import write_derived
from orthofeat._columns.lookup_parameter import write_keys
from orthofeat._columns.lookups import LookupColumn
from orthofeat._features.effects import Effects
from orthofeat._features.fitting import FittedTable
from orthofeat._features.interactions import Tensor
from orthofeat._glm.losses import SquaredError
from orthofeat._search.proposers.proposal import rounded
from orthofeat._search.sample import Bundle
from orthofeat._search.state import State
from orthofeat._search.variables import SMOOTH, VALUE


def _possible_names(
    column: Column, columns: Sequence[Column], names: Sequence[str]
) -> Iterator[str]:
    """Return an endless series of names for a direction, step or lookup, in order of preference."""
    if len(column.summed_curves) > 1:
        return (f"direction{k}" for k in itertools.count(1))
    name = f"lookup({':'.join(names[j] for j in column.made_of)})"
    if column.summed_curves:
        ((source, knots, values),) = column.summed_curves
        (threshold,) = columns[source].shown(np.array([knots[0] / 2 + knots[1] / 2]))
        is_date = isinstance(threshold, np.datetime64)
        text = np.datetime_as_string(threshold, "s") if is_date else f"{threshold:.6g}"
        name = f"{names[source]}{'>' if values[1] else '<'}{text}"
    return (name + "'" * k for k in itertools.count())


def names_for(columns: Sequence[Column], table: FittedTable) -> list[str]:
    """Return unique names for the steps, directions and lookups to be appended to a table."""
    names = list(table.index.names)
    for column in columns:
        possible = _possible_names(column, table.columns, names)
        names.append(next(name for name in possible if name not in names))
    return names[len(table.columns) :]


def parameters_for(
    table: FittedTable,
    state: State,
    penalties: Mapping[Bundle, float],
    learnt: Mapping[int, Effects],
    given: dict[str, Any],
) -> dict[str, Any]:
    """Return the keyword arguments of `OrthogonalFeatures` that describe a state's model.

    `penalties` holds each bundle's penalty as a multiple of alpha, `learnt` the lookups that a new
    fit should learn again, and `given` the user's parameters.
    """
    index, columns, sample = table.index, table.columns, state.sample
    own = {j: state.own_bundles(j) for j in range(len(columns))}
    listed = [
        j
        for j in range(len(columns))
        if not index.is_gap_indicator(j)
        and not isinstance(columns[j], LookupColumn)
        and j not in sample.unused
    ]
    period = index.by_position(given["period"] or {}, "period")
    for j, column in enumerate(columns):
        if column.holds_times:
            cycles = (k for k in listed if index.is_cycle(k) and index.source(k) == j)
            period[j] = [index.key(k)[1] for k in cycles]
    derived = {
        index.names[j]: write_derived(column.summed_curves, index, columns)
        for j, column in enumerate(columns)
        if column.summed_curves
    }
    row_curvature = state.row_curvature * state.weight_scale
    lookups = {
        index.names[j]: {
            "columns": write_keys(effects.axes, index, columns),
            "smooth": rounded(effects.penalty / row_curvature),
            "loss": (SquaredError if state.loss.has_scale else state.loss).name,
        }
        for j, effects in learnt.items()
    }
    extrapolation = given["extrapolation"]
    if levels := {
        j: s.extrapolation
        for j, s in enumerate(table.specs[: index.n_inputs])
        if not isinstance(s.extrapolation, str)
    }:
        rules = extrapolation if isinstance(extrapolation, dict) else {None: extrapolation}
        kept = {
            k: v
            for k, v in rules.items()
            if k is None or index.find(k, "extrapolation") not in levels
        }
        extrapolation = kept | {index.key(j): fraction for j, fraction in levels.items()}
    in_values = {index.key(j): VALUE for j, spec in enumerate(table.specs) if spec.mapping == VALUE}
    return given | {
        "extrapolation": extrapolation,
        "family": "empirical",
        "mapping": {None: SMOOTH} | in_values if in_values else SMOOTH,
        "include_linear": True,
        "smoothness": state.smoothness,
        "degree": {index.key(j): sample.degrees(own[j][0])[0] if own[j] else 0 for j in listed},
        "penalty": {index.key(j): penalties[own[j][0]] if own[j] else None for j in listed},
        "linear_penalty": {index.key(j): penalties[own[j][1]] for j in listed if len(own[j]) > 1}
        or None,
        "interactions": [
            Tensor(list(map(index.key, bundle.columns)), sample.degrees(bundle), penalty)
            for bundle, penalty in penalties.items()
            if bundle.interacts
        ],
        # An identifier gets no order, which would declare it categorical in a fit on other rows.
        "category_order": {
            index.key(j): [*column.own_labels, ...]
            for j, column in enumerate(columns)
            if column.own_labels is not None
            and sample.is_one_hot(j)
            and not column.has_dropped_labels
        },
        "period": {index.key(j): value for j, value in period.items()} or None,
        "derived": derived or None,
        "lookups": lookups or None,
    }
