"""Ordering a column's categories by their effects, so that polynomials of the rank are useful."""

from dataclasses import replace

import numpy as np

from orthofeat._core.arrays import EPSILON, Array
from orthofeat._search.proposers.proposal import price
from orthofeat._search.refit import refit_bundles
from orthofeat._search.sample import Bundle, Sample
from orthofeat._search.state import State


def _evidence_for(effective: float, size: int) -> float:
    """Return a bundle's gain in log marginal likelihood, in nats.

    The bundle has `size` coefficients, which are assumed to be equally well determined, and
    `effective` is their effective number.
    """
    ratio = effective / max(size - effective, EPSILON)
    return float(size * (ratio - np.log1p(ratio)) / 2)


def rank_categories(state: State) -> dict[int, Array]:
    """Return the codes of each one-hot column in order of effect, where effects are significant.

    Ordering by chance effects would make the products of such columns look significant too.
    """
    orders = {}
    plain = {
        bundle.columns[0]: fitted for bundle, fitted in state.bundles.items() if bundle.is_plain
    }
    for j, fitted in plain.items():
        column = state.sample.columns[j]
        # The parameters cannot state the order of an identifier's labels, so a clone would lack it.
        count = 0 if column.has_dropped_labels else len(column.labels or ())
        size = (count - 1) * max(state.loss.n_outputs - 1, 1)
        if count > 2 and _evidence_for(fitted.effective, size) > price(
            state.settings, len(state.first_columns)
        ):
            effects = fitted.coef[:count]
            direction = np.linalg.svd(effects, full_matrices=False)[2][0]
            direction *= np.sign(direction[np.abs(direction).argmax()])
            orders[j] = np.argsort(effects @ direction, kind="stable")
    return orders


def reranked(state: State, sample: Sample, orders: dict[int, Array]) -> State:
    """Return the refit of an additive state to `sample`, whose categories are in these `orders`."""
    bundles = dict(state.bundles)
    for j, order in orders.items():
        fitted = bundles[Bundle.plain(j)]
        coef = np.vstack([fitted.coef[order], fitted.coef[len(order) :]])
        bundles[Bundle.plain(j)] = fitted._replace(coef=coef)
    hessians = state.hessians.with_labels_reordered(orders)
    return refit_bundles(replace(state, sample=sample, bundles=bundles, hessians=hessians), 1)
