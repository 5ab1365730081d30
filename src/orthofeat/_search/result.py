"""The conversion of a search's last state to a plan, with starting coefficients and Hessians."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from orthofeat._columns.outputs import LOOKUP, POLYNOMIAL
from orthofeat._core.arrays import Array
from orthofeat._core.bordered import Bordered
from orthofeat._features.fitting import FittedTable
from orthofeat._features.plan import Plan, TransformOptions
from orthofeat._features.terms import Terms, concatenate_terms, make_terms
from orthofeat._search.entries import Effects, as_outputs
from orthofeat._search.parameters import names_for
from orthofeat._search.sample import Group
from orthofeat._search.state import Fit


def weight_scale(fit: Fit) -> float:
    """Return the ratio of the noise under the rows' original weights to that under the sample's."""
    squared_slopes = np.square(fit.slopes / (np.abs(fit.slopes).max() or 1)).sum(axis=1) + 1e-100
    return float(
        np.average(fit.sample.counted.own_weights / fit.sample.weights, weights=squared_slopes)
    )


def _with_derived(table: FittedTable, fit: Fit) -> FittedTable:
    """Return the table with the state's steps and directions, standardised on all of its rows."""
    derived = fit.sample.columns[len(table.columns) :]
    if derived and len(fit.y) < table.rows.n_rows:
        each = [column.summed_curves for column in derived]
        specs = [fit.sample.derived_spec(column.n_polynomials) for column in derived]
        derived = table.fit_derived(each, specs)
    return table.with_columns(derived, names_for(derived, table))


class Result(NamedTuple):
    """The model that a search found, with its terms in the order of `OrthogonalFeatures`."""

    table: FittedTable  # the fitted columns, over all rows
    terms: Terms  # the terms, scaled so that one ridge penalty serves them all
    smoothness: float
    alpha: float  # the ridge penalty on the scaled terms
    penalties: dict[Group, float]  # each group's penalty, as a multiple of `alpha`
    coef: Array  # the coefficients, with a last row of intercepts
    lookups: dict[int, Effects]  # the lookups' effects, by column number

    @classmethod
    def of_groups(cls, fit: Fit, table: FittedTable) -> "Result":
        """Return the result for a state's groups, without its lookups."""
        table = _with_derived(table, fit)
        own = [group for group in fit.groups if not group.interacts]
        own.sort(key=lambda group: table.index.output_order(*group.columns))
        order = [*own, *(group for group in fit.groups if group.interacts)]
        ordered = replace(fit, groups={group: fit.groups[group] for group in order})
        variances = np.array([fit.groups[group].variance for group in order])
        least = float(fit.penalty(variances.max() if order else fit.unit))
        penalties = dict(zip(order, (fit.penalty(variances) / least).tolist(), strict=True))
        scales = np.array([penalty**-0.5 for penalty in penalties.values()]).repeat(ordered.sizes)
        coef = (
            ordered.coefficients / np.append(scales * ordered.smoothness_factors**-0.5, 1)[:, None]
        )
        terms, alpha = ordered.terms._replace(scales=scales), least * weight_scale(fit)
        return cls(table, terms, fit.smoothness, alpha, penalties, coef, {})

    def with_lookups(self, each: Sequence[Effects]) -> "Result":
        """Return the result with lookups added, whose outputs go just before the interactions."""
        if not each:
            return self
        columns, coefs = zip(*(as_outputs(effects, self.alpha) for effects in each), strict=True)
        lookups = dict(enumerate(each, len(self.table.columns)))
        added = [make_terms(LOOKUP, j, np.arange(self.coef.shape[1]) + 1, 1.0) for j in lookups]
        is_own = self.terms.n_factors == 1
        return self._replace(
            table=self.table.with_columns(columns, names_for(columns, self.table)),
            terms=concatenate_terms([self.terms.take(is_own), *added, self.terms.take(~is_own)]),
            coef=np.insert(self.coef, [is_own.sum()], np.vstack(coefs), axis=0),
            lookups=self.lookups | lookups,
        )

    def plan(self) -> Plan:
        """Return the plan, whose columns keep only the polynomials that its terms use."""
        columns, polynomials = self.table.columns, self.terms.take(self.terms.kinds == POLYNOMIAL)
        degrees = np.zeros(len(columns) + 1, int)  # the last element takes absent factors
        np.maximum.at(degrees, polynomials.columns, polynomials.true_degrees(columns))
        columns = [column.up_to(k) for column, k in zip(columns, degrees.tolist(), strict=False)]
        options = TransformOptions(False, self.smoothness, allow_gaps=True, handle_unknown="ignore")
        return Plan(columns, self.terms, self.table.index, options)

    def hessians(self, fit: Fit) -> list[Bordered]:
        """Return the state's Hessians, rescaled to the result's outputs and to all rows' weight."""
        sample, terms = fit.sample, self.terms
        sample = sample.with_columns(self.table.columns[len(sample.columns) :])
        unscaled = terms._replace(scales=np.ones(terms.size))
        known = fit.hessians.of(sample, unscaled, fit.curvature, is_precise=False)
        degrees = np.maximum(terms.true_degrees(sample.columns), 1).prod(axis=1, dtype=np.float64)
        damping = degrees ** ((fit.settings.smoothness - self.smoothness) / 2)
        scales, hessians = np.append(terms.scales * damping, 1), known.matrices.astype(np.float64)
        hessians *= scales * (known.unit * sample.counted.total_weight / sample.count)
        hessians *= scales[:, None]
        return list(map(Bordered.of, hessians))
