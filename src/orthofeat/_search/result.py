"""The conversion of a search's last state to a plan, with starting coefficients and Hessians."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from orthofeat._columns.lookups import LookupColumn
from orthofeat._columns.outputs import LOOKUP, POLYNOMIAL
from orthofeat._core.arrays import Array
from orthofeat._core.bordered import Bordered
from orthofeat._features.effects import Effects
from orthofeat._features.fitting import FittedTable
from orthofeat._features.plan import Plan, TransformOptions
from orthofeat._features.terms import Terms, concatenate_terms, make_terms
from orthofeat._search.entries import as_outputs
from orthofeat._search.heavy_rows import capped
from orthofeat._search.judge.later_dates import lasting_window
from orthofeat._search.parameters import names_for
from orthofeat._search.sample import Bundle, Sample
from orthofeat._search.state import State


def _with_columns_of(table: FittedTable, state: State, caps: Array) -> FittedTable:
    """Return the table with the state's variables, steps and directions, fitted to all its rows."""
    known, is_sampled = state.sample.table, len(state.sample) < table.rows.n_rows
    derived = known.columns[len(table.columns) :]
    table = table.with_columns(derived, names_for(derived, table))
    mappings = {
        j: new.mapping
        for j, (old, new) in enumerate(zip(table.specs, known.specs, strict=True))
        if new.mapping != old.mapping or (is_sampled and known.columns[j].summed_curves)
    }
    limited = replace(table, rows=capped(table.rows, caps))
    return replace(limited.remapped(mappings), rows=table.rows)


class Result(NamedTuple):
    """The model that a search found, with its terms in the order of `OrthogonalFeatures`."""

    table: FittedTable  # the fitted columns, over all rows
    terms: Terms  # the terms, scaled so that one ridge penalty serves them all
    smoothness: float
    alpha: float  # the ridge penalty on the scaled terms
    penalties: dict[Bundle, float]  # each bundle's penalty, as a multiple of `alpha`
    coef: Array  # the coefficients, with a last row of intercepts
    lookups: dict[int, Effects]  # the lookups' effects, by column number

    @classmethod
    def of_bundles(cls, state: State, table: FittedTable, caps: Array) -> "Result":
        """Return the result for a state's bundles, without its lookups."""
        table = _with_columns_of(table, state, caps)
        own = [bundle for bundle in state.bundles if not bundle.interacts]
        own.sort(key=lambda bundle: (table.index.output_order(*bundle.columns), bundle.is_plain))
        order = [*own, *(bundle for bundle in state.bundles if bundle.interacts)]
        ordered = replace(state, bundles={bundle: state.bundles[bundle] for bundle in order})
        fitted_at = dict(zip(state.bundles, state.penalties.tolist(), strict=True))
        least = min(fitted_at.values(), default=float(state.penalty(state.unit)))
        penalties = {bundle: fitted_at[bundle] / least for bundle in order}
        scales = np.array([penalty**-0.5 for penalty in penalties.values()]).repeat(ordered.sizes)
        coef = (
            ordered.coefficients / np.append(scales * ordered.smoothness_factors**-0.5, 1)[:, None]
        )
        terms, alpha = ordered.terms._replace(scales=scales), least * state.weight_scale
        return cls(table, terms, state.smoothness, alpha, penalties, coef, {})

    def with_lookups(self, each: Sequence[Effects]) -> "Result":
        """Return the result with lookups added, which stay shrunk under its ridge."""
        if not each:
            return self
        columns, coefs = zip(*(as_outputs(effects, self.alpha) for effects in each), strict=True)
        lookups = dict(enumerate(each, len(self.table.columns)))
        return self.with_tables(columns, np.vstack(coefs))._replace(lookups=self.lookups | lookups)

    def with_tables(self, columns: Sequence[LookupColumn], coef: Array) -> "Result":
        """Return the result with lookup columns, whose outputs go just before the interactions."""
        numbers = range(len(self.table.columns), len(self.table.columns) + len(columns))
        added = [make_terms(LOOKUP, j, np.arange(self.coef.shape[1]) + 1, 1.0) for j in numbers]
        is_own = self.terms.n_factors == 1
        return self._replace(
            table=self.table.with_columns(columns, names_for(columns, self.table)),
            terms=concatenate_terms([self.terms.take(is_own), *added, self.terms.take(~is_own)]),
            coef=np.insert(self.coef, [is_own.sum()], coef, axis=0),
        )

    def with_lasting_levels(self, state: State) -> "Result":
        """Return the result with a level chosen for beyond the range of each date input.

        Only dates with constant extrapolation and no monotonic constraint are changed.
        """
        table, signs = self.table, state.sample.constraints.signs
        columns, specs, plan = list(table.columns), list(table.specs), cache(self.plan)
        for j, date in enumerate(columns[: table.index.n_inputs]):
            knots = date.basis.quantile_knots()
            if (
                not date.is_date
                or specs[j].extrapolation != "constant"
                or j in signs
                or knots is None
            ):
                continue
            if fraction := lasting_window(state, plan(), self.coef, j, knots):
                columns = [c.with_mean_extrapolation_of_input(j, knots, fraction) for c in columns]
                columns[j] = date.with_mean_extrapolation(fraction)
                specs[j] = specs[j]._replace(extrapolation=fraction)
        return self._replace(table=replace(table, columns=columns, specs=specs))

    def plan(self) -> Plan:
        """Return the plan, whose columns keep only the polynomials that its terms use."""
        columns, polynomials = self.table.columns, self.terms.take(self.terms.kinds == POLYNOMIAL)
        degrees = np.zeros(len(columns) + 1, int)  # the last element takes absent factors
        np.maximum.at(degrees, polynomials.columns, polynomials.true_degrees(columns))
        columns = [column.up_to(k) for column, k in zip(columns, degrees.tolist(), strict=False)]
        options = TransformOptions(False, self.smoothness, allow_gaps=True, handle_unknown="ignore")
        return Plan(columns, self.terms, self.table.index, options)

    def sample_of(self, state: State) -> Sample:
        """Return the state's sample, with the result's lookups appended."""
        return state.sample.with_columns(self.table.columns[len(state.sample.columns) :])

    def mean_loss(self, state: State) -> float:
        """Return the result's mean loss on the state's sample."""
        eta = self.sample_of(state).predictor(self.plan(), self.coef)
        return replace(state, smooth=eta, lookup_sum=np.zeros_like(eta)).mean_loss

    def hessians(self, state: State) -> list[Bordered]:
        """Return the state's Hessians, rescaled to the result's outputs and to all rows' weight."""
        sample, terms = self.sample_of(state), self.terms
        unscaled = terms._replace(scales=np.ones(terms.size))
        known = state.hessians.of(sample, unscaled, state.curvature, is_precise=False)
        degrees = np.maximum(terms.true_degrees(sample.columns), 1).prod(axis=1, dtype=np.float64)
        damping = degrees ** ((state.settings.smoothness - self.smoothness) / 2)
        scales, hessians = np.append(terms.scales * damping, 1), known.matrices.astype(np.float64)
        hessians *= scales * (known.unit * sample.counted.total_weight / sample.count)
        hessians *= scales[:, None]
        return list(map(Bordered.of, hessians))
