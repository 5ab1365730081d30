"""Learning the entries of lookups from a target, and cross-fitting them for the training rows.

A ridge on all other outputs is fitted first, so that the entries hold only what those outputs miss.
An output that has seen a row's target would look far too good to a model of the same rows. So each
training row gets the entries that were learnt without its fold.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from orthofeat._columns.lookup_axes import Axis, entries_of
from orthofeat._columns.lookup_parameter import Learning
from orthofeat._columns.lookups import LookupColumn
from orthofeat._core.arrays import Array
from orthofeat._core.limits import N_CROSS_FITS
from orthofeat._data.rows import Part, Raw, Rows
from orthofeat._data.table import Table
from orthofeat._features.effects import Effects, fitted_to_all_rows, with_model_as_offset
from orthofeat._features.fitting import FittedTable
from orthofeat._features.plan import Plan
from orthofeat._features.problems import problem_of
from orthofeat._glm.folds import Folds, make_folds, seed_from
from orthofeat._glm.losses import LogLoss, Loss, SquaredError, log_loss, regression_losses
from orthofeat._glm.solver import SolverOptions
from orthofeat._glm.solver_choice import choose_solver
from orthofeat._glm.targets import Target, class_target, numeric_target

# The ridge only clears the way for the entries, so it need not be exact.
_ROUGHLY = SolverOptions(max_iter=50, tol=1e-4)


class Goal(NamedTuple):
    """What the entries are learnt for."""

    target: Target
    loss: Loss
    has_groups: bool = False  # whether the rows have groups, which the folds then keep whole


def read_goal(rows: Rows[Raw], learnt: Mapping[str, Learning]) -> tuple[Rows[Raw], Goal]:
    """Return the rows with y encoded for the loss that the lookups name, and that goal."""
    name, *others = {learning.loss for learning in learnt.values()}
    if others:
        raise ValueError(
            f"lookups are learnt together, so they need one loss, got {sorted([name, *others])}."
        )
    if name == LogLoss.name:
        rows, target, _ = class_target(rows)
        return rows, Goal(
            target, log_loss(target.n_classes) if target.n_classes > 1 else SquaredError()
        )
    rows, target = numeric_target(rows)
    known = {
        key: loss
        for key, loss in regression_losses(target.low, target.high).items()
        if not loss.has_scale
    }
    if name not in known:
        raise ValueError(f"A lookup's loss must be one of {[*known, LogLoss.name]}, got {name!r}.")
    known[name].check_target(target)
    return rows, Goal(target, known[name])


def _with_fold_numbers(folds: Folds, place: int, part: Part[Table]) -> Part[Table]:
    """Return the part with each row's fold in the vector at the negative position `place`."""
    numbers, arrays = np.zeros(len(part.X)), list(part.X.arrays)
    for fold, rows in enumerate(folds.held_out_rows(part)):
        numbers[rows] = fold
    arrays[place] = numbers
    return part._replace(X=Table(tuple(arrays), part.X.dtype))


class Learner:
    """A table's rows with a ridge's predictions as their offset, from which entries are learnt."""

    def __init__(
        self, table: FittedTable, plan: Plan, learnt: Mapping[str, Learning], goal: Goal
    ) -> None:
        """Fit the ridge. `plan` has the outputs of `table`, whose `learnt` lookups are empty."""
        self._table, self._has_groups = table, goal.has_groups
        self._loss = loss = SquaredError() if goal.loss.has_scale else goal.loss
        self._numbers = [table.index.names.index(name) for name in learnt]
        plan = plan.select(np.flatnonzero(~np.isin(plan.terms.columns[:, 0], self._numbers)))
        problem, n_rows = problem_of(plan, table.rows, loss, goal.target), table.rows.n_rows
        coef = problem.null_coefficients()
        first, second = problem.curvature_moments(coef)
        # Under this penalty, the outputs together are expected to explain as much as the noise.
        alpha = float((second - first**2 / first[-1]).mean(axis=1).sum()) / n_rows
        if alpha > 0:
            coef = choose_solver(problem, None, _ROUGHLY).solve(np.arange(plan.size), alpha).coef
        self._rows = table.rows.map(partial(with_model_as_offset, plan, coef))
        null = problem.null_loss()
        self._unit = 1.0 if loss.has_link else (2 * null.loss / null.weight) ** 0.5 or 1.0
        row_curvature, nothing = float(first[-1].mean()) / n_rows, np.empty((0, loss.n_outputs))
        self._empty = [
            Effects(
                self._lookup(j).key_axes, np.empty(0), nothing, nothing, each.smooth * row_curvature
            )
            for j, each in zip(self._numbers, learnt.values(), strict=True)
        ]

    def _lookup(self, j: int) -> LookupColumn:
        column = self._table.columns[j]
        assert isinstance(column, LookupColumn)
        return column

    def _effects(self, rows: Rows[Table]) -> list[Effects]:
        each = fitted_to_all_rows(self._empty, replace(self._table, rows=rows), self._loss)
        return [effects._replace(values=effects.values / self._unit) for effects in each]

    def _with_lookups(self, lookups: list[LookupColumn]) -> FittedTable:
        columns = list(self._table.columns)
        for j, lookup in zip(self._numbers, lookups, strict=True):
            columns[j] = lookup
        return replace(self._table, columns=columns)

    def table(self) -> FittedTable:
        """Return the table with the entries that all rows give, for new rows."""
        table, lookups = self._table, [e.column(e.values) for e in self._effects(self._rows)]
        for j, spec in enumerate(table.specs[: table.index.n_inputs]):
            knots = table.columns[j].basis.quantile_knots()
            if not isinstance(spec.extrapolation, str) and knots is not None:
                lookups = [
                    each.with_mean_extrapolation_of_input(j, knots, spec.extrapolation)
                    for each in lookups
                ]
        return self._with_lookups(lookups)

    def cross_fitted_table(self, random_state: Any) -> FittedTable:
        """Return the table for the training rows, whose lookups have the row's fold as a last key.

        A lookup's own vector in the rows is unused, so that of the first one holds the folds.
        """
        folds, j = (
            make_folds(N_CROSS_FITS, self._rows, self._has_groups, seed_from(random_state)),
            self._numbers[0],
        )
        by_fold = [
            self._effects(self._rows.map(partial(folds.restrict, k, False)))
            for k in range(folds.count)
        ]
        lookups = []
        for each in zip(*by_fold, strict=True):
            entries: list[Array] = [
                np.insert(entries_of(e.axes, e.numbers), len(e.axes), fold, axis=1)
                for fold, e in enumerate(each)
            ]
            axes = [*each[0].axes, Axis.of_labels(j, np.arange(folds.count))]
            lookups.append(
                LookupColumn.of(axes, np.vstack(entries), np.vstack([e.values for e in each]))
            )
        rows = self._table.rows.map(
            partial(_with_fold_numbers, folds, j - len(self._table.columns))
        )
        return replace(self._with_lookups(lookups), rows=rows)
