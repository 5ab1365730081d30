"""Predictions for the held-out rows of each fold, from a refit to the fold's training rows.

A refit keeps the state's terms and penalties. Its coefficients and its lookups' entries are new.
"""

from dataclasses import replace

import numpy as np

from orthofeat._core.arrays import FLOAT64, Array
from orthofeat._core.bordered import Bordered
from orthofeat._data.rows import MemoryRows, Part
from orthofeat._data.table import Table
from orthofeat._features.matrix import FeatureMatrix
from orthofeat._glm.newton import Newton
from orthofeat._glm.problem import Problem, linear_predictor
from orthofeat._glm.solver import SolverOptions, Start
from orthofeat._search.backfitting import with_lookups_from
from orthofeat._search.hessians import Hessians
from orthofeat._search.judge.left_out import HeldOut
from orthofeat._search.sample import Sample
from orthofeat._search.state import State


def _within_range(sample: Sample, rows: Array, is_training: Array) -> Table:
    """Return some rows with each numeric input clipped to the range of a fold's training rows.

    The columns were fitted to all rows. Had they seen only the training rows, they would be level
    beyond that range.
    """
    table, n_inputs = sample.part.X[rows], sample.table.index.n_inputs
    vectors = list(map(table.stored_column, range(len(sample.columns))))
    for j, column in enumerate(sample.columns[:n_inputs]):
        if column.value_range is not None and not column.extrapolates_linearly:
            seen = sample.part.X.column(j)[is_training]
            values = table.column(j).astype(np.float64)
            vectors[j] = values.clip(np.fmin.reduce(seen), np.fmax.reduce(seen))
    return Table(tuple(vectors), FLOAT64)


class FoldRefitter:
    """A source of predictions by real folds, which keeps each fold's Hessians between states."""

    def __init__(self) -> None:
        self._hessians: dict[int, tuple[Sample, Hessians]] = {}

    def _fold_hessians(self, state: State, fold: int, counts: Array) -> list[Bordered]:
        sample = state.sample
        earlier, known = self._hessians.get(fold, (sample, Hessians.empty()))
        for j, column in enumerate(earlier.columns):
            if j >= len(sample.columns) or sample.columns[j] is not column:
                known = known.without_column(j)
        known = known.of(sample, state.terms, state.curvature * counts[:, None], state.is_precise)
        self._hessians[fold] = sample, known
        return [Bordered.of(matrix.astype(np.float64) * known.unit) for matrix in known.matrices]

    def _coefficients(self, state: State, fold: int, counts: Array) -> Array:
        """Return the coefficients that fit the rows, of which each counts `counts` times."""
        sample, posterior, settings = state.sample, state.posterior, state.settings
        assert posterior is not None
        matrix, offset = FeatureMatrix(posterior.plan, sample.part.X), state.lookup_sum
        part = Part(
            matrix, state.sample.y, sample.weights * counts, 0, sample.part.with_offset(offset)
        )
        problem = Problem(
            MemoryRows(part, len(counts), None), state.size, state.loss, sample.target
        )
        # The start has seen the held-out rows, so the solver must get within a fraction of a nat.
        null_nats = state.null_loss * sample.count / state.noise
        options = SolverOptions(
            0.0, settings.most_steps, (settings.fold_nats / (null_nats + 1)) ** 0.5
        )
        start = Start(state.coefficients, self._fold_hessians(state, fold, counts))
        return Newton(problem, options, start).minimise(posterior.penalty).coef

    def predict(
        self, state: State, fold: int, training: Array, rows: Array
    ) -> tuple[Array, Array, State]:
        """Return the linear predictor of `rows` from a refit, its coefficients and its state.

        Each row of the sample counts `training` times, and `fold` names that choice of rows. Only
        the lookups of the returned state are those of the refit.
        """
        sample, coef = state.sample, self._coefficients(state, fold, training)
        assert state.posterior is not None
        plan = state.posterior.plan
        eta = linear_predictor(FeatureMatrix(plan, _within_range(sample, rows, training > 0)), coef)
        if sample.part.offset is not None:
            eta += sample.part.offset[rows]
        if state.lookups:
            state = with_lookups_from(replace(state, smooth=sample.predictor(plan, coef)), training)
            eta += state.lookup_sum[rows]
        return eta, coef, state

    def held_out(self, state: State) -> HeldOut:
        """Return the predictions for the held-out rows of all folds."""
        sample, each = state.sample, []
        for fold, (training, held_out) in enumerate(sample.splits.folds):
            rows = np.flatnonzero(held_out)
            eta = self.predict(state, fold, training, rows)[0]
            each.append((rows, eta, (sample.weights * held_out)[rows], np.full(len(rows), fold)))
        return HeldOut(*map(np.concatenate, zip(*each, strict=True)))
