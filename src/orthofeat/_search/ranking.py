"""Ordering a column's categories by their effects, so that polynomials of the rank are useful."""

from dataclasses import replace

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._search.hessians import Hessians
from orthofeat._search.proposers.proposal import price
from orthofeat._search.state import Fit


def _evidence_for(effective: float, size: int) -> float:
    """Return a group's gain in log marginal likelihood, in nats.

    The group has `size` coefficients, which are assumed to be equally well determined, and
    `effective` is their effective number.
    """
    ratio = effective / max(size - effective, 1e-9)
    return float(size * (ratio - np.log1p(ratio)) / 2)


def rank_categories(fit: Fit) -> dict[int, Array]:
    """Return the codes of each one-hot column in order of effect, where effects are significant.

    Ordering by chance effects would make the products of such columns look significant too.
    """
    orders = {}
    for group, fitted in fit.groups.items():
        (j,) = group.columns
        column = fit.sample.columns[j]
        # The parameters cannot state the order of an identifier's labels, so a clone would lack it.
        count = 0 if column.has_dropped_labels else len(column.labels or ())
        size = (count - 1) * max(fit.loss.n_outputs - 1, 1)
        if count > 2 and _evidence_for(fitted.effective, size) > price(
            fit.settings, len(fit.groups)
        ):
            effects = fitted.coef[:count]
            direction = np.linalg.svd(effects, full_matrices=False)[2][0]
            direction *= np.sign(direction[np.abs(direction).argmax()])
            orders[j] = np.argsort(effects @ direction, kind="stable")
    return orders


def reranked(fit: Fit, orders: dict[int, Array]) -> Fit:
    """Return an additive fit with some columns' categories, and their coefficients, reordered."""
    groups = dict(fit.groups)
    for j, order in orders.items():
        fitted = groups[fit.outermost[j,]]
        coef = np.vstack([fitted.coef[order], fitted.coef[len(order) :]])
        groups[fit.outermost[j,]] = fitted._replace(coef=coef)
    return replace(
        fit, sample=fit.sample.reranked(orders), groups=groups, hessians=Hessians.empty()
    )
