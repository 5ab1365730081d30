"""Fitting a `Plan` to rows, from OrthogonalFeatures' parameters."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from orthofeat._core.limits import MAX_DEGREE, MAX_TERMS
from orthofeat._features.categories import Encoder, learn_categories
from orthofeat._features.columns import Job, fit_column
from orthofeat._features.interactions import Interaction, check_interactions
from orthofeat._features.plan import Plan
from orthofeat._features.queries import Values, inquire_all
from orthofeat._features.settings import (
    ColumnIndex,
    Setting,
    column_settings,
    declared_categories,
    is_empirical,
)
from orthofeat._features.terms import check_size, list_terms
from orthofeat._percentiles import subsample_rows
from orthofeat._rows import Rows, sample_rows
from orthofeat._weights import Weighting


def find_categories(features: Any, rows: Rows, index: ColumnIndex) -> dict[int, list[Any]]:
    return learn_categories(
        rows,
        index.names,
        declared_categories(features.categorical_features, index),
        isinstance(features.categorical_features, str),
        index.by_position(features.category_order or {}, "category_order"),
    )


def _refuse_if_too_large(
    rows: Rows,
    settings: list[Setting],
    categories: dict[int, list[Any]],
    interactions: list[Interaction],
    index: ColumnIndex,
) -> None:
    """Count terms before any column is fitted, from degrees that each is sure to reach."""
    most = sum(s.degree for s in settings) + sum(entry._count(index) for entry in interactions)
    if most <= MAX_TERMS:
        return
    caps = np.full(len(settings), MAX_DEGREE)
    empirical = [j for j, setting in enumerate(settings) if is_empirical(setting.family)]
    for j, labels in categories.items():
        caps[j] = max(len(labels) - 1, 0)
    if empirical:
        sample = sample_rows(rows, 4096, seed=0)
        for j in empirical:
            caps[j] = max(len(np.unique(Values.of(sample, j, index.names[j]).unsorted)) - 1, 0)
    own = (min(s.degree, int(caps[j])) for j, s in enumerate(settings) if j not in categories)
    check_size(sum(own), interactions, index, caps)


def fit_plan(
    features: Any, rows: Rows, weighting: Weighting, index: ColumnIndex
) -> tuple[Plan, Rows]:
    """The plan for `features`, and the rows with their X encoded as a `Table`."""
    settings = column_settings(features, index)
    interactions = check_interactions(features.interactions)
    asked = [entry._degrees(index) for entry in interactions]
    categories = find_categories(features, rows, index)
    rows = rows.map(Encoder(index.names, categories).part)
    _refuse_if_too_large(rows, settings, categories, interactions, index)

    degrees = [0 if j in categories else setting.degree for j, setting in enumerate(settings)]
    for entry in asked:
        for j, degree in entry.items():
            degrees[j] = max(degrees[j], degree)
    sample = None
    if features.subsample is not None and features.subsample < rows.n_rows:
        rng = check_random_state(features.random_state)
        sample = rows.take(subsample_rows(rows.n_rows, features.subsample, rng))
    job = Job(
        int(features.n_quantiles),
        weighting.count,
        weighting.scale,
        features.include_linear,
        features.handle_missing != "error",
        rows.whole is None,
        features.subsample,
    )
    inquiries = [
        fit_column(
            setting,
            categories.get(j),
            degrees[j],
            job,
            None if sample is None else Values.of(sample, j, setting.name),
        )
        for j, setting in enumerate(settings)
    ]
    # SciPy's fits hold the GIL, and silencing their warnings is not thread-safe.
    threads = all(setting.mapping != "best_fit" for setting in settings)
    with np.errstate(under="ignore"):
        columns = inquire_all(rows, inquiries, index.names, threads)

    terms = list_terms(
        columns,
        settings,
        interactions,
        index,
        features.include_bias,
        features.include_linear,
        features.handle_missing == "indicator",
    )
    scaling = (bool(features.normalize), float(features.smoothness))
    return Plan(columns, terms, index.names, *scaling, job.allow_gaps), rows
