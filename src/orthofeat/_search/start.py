"""The start of the search: the plain GLM, and the first proposal of a curve for every column."""

from dataclasses import replace

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._features.terms import concatenate_terms
from orthofeat._glm.losses import Loss
from orthofeat._search.backfitting import refit_lookups
from orthofeat._search.judge.verdicts import Judge
from orthofeat._search.priors import with_updated_priors
from orthofeat._search.proposers.lookups import codings_of, new_lookup
from orthofeat._search.refit import refit, refit_at_penalties, refit_bundles, refit_coefficients
from orthofeat._search.sample import Bundle, Sample
from orthofeat._search.state import State


def max_features(sample: Sample, loss: Loss) -> int:
    """Return the limit on the number of features for this sample and loss.

    The limit grows with the rows, since features beyond about one per row would only fit noise.
    """
    settings = sample.settings
    for_one_output = min(settings.max_features, 2 * settings.min_batch + sample.count)
    return int(for_one_output / loss.n_outputs**0.5)  # each output of the loss has a Hessian


def _room(state: State) -> int:
    """Return the number of features that the columns' own terms may have at the start."""
    return int(max_features(state.sample, state.loss) * state.settings.additive_fraction)


def _curve(sample: Sample, j: int, degree: int) -> list[Bundle]:
    """Return the bundle of column `j`'s polynomials up to a degree, in a list that may be empty."""
    box = sample.box([j], degree)
    # The only polynomial of a column with two values is its linear term.
    is_flag = sample.polynomial_limits[j] == 1 and sample.columns[j].value_range is not None
    has_curve = box[0] and sample.columns[j].labels is None and not is_flag
    return [Bundle((j,), box, (0,))] if has_curve else []


def _sizes(sample: Sample, columns: list[int], degree: int) -> Array:
    """Return the number of each column's own terms at this degree."""
    each = ([Bundle.plain(j), *_curve(sample, j, degree)] for j in columns)
    return np.array([sum(sample.terms(b).size for b in bundles) for bundles in each], np.intp)


def _most_related(state: State, columns: list[int]) -> list[int]:
    """Return the columns of a wide table whose own terms correlate most with the target."""
    sample, settings, degree = state.sample, state.settings, state.settings.first_degree
    bundles = [b for j in columns for b in (Bundle.plain(j), *_curve(sample, j, degree))]
    matrix = sample.matrix(concatenate_terms(list(map(sample.terms, bundles))))
    scores = np.square(matrix.transposed_dot(state.slopes / state.noise**0.5)).sum(axis=1)
    owners = np.arange(len(columns)).repeat(_sizes(sample, columns, degree))
    order = np.argsort(-np.bincount(owners, scores, len(columns)))
    affordable = np.searchsorted(np.cumsum(_sizes(sample, columns, 1)[order]), _room(state))
    most = min(float(affordable), sample.count / settings.rows_per_column)
    return sorted(columns[k] for k in order[: max(int(most), 1)])


def _with_bundles(state: State, bundles: list[Bundle], total_variance: float) -> State:
    """Return the state with new bundles, which share a total prior variance."""
    bundles = [bundle for bundle in bundles if state.sample.terms(bundle).size]
    for bundle in bundles:
        variance = total_variance / len(bundles) * state.sample.variance_factor(bundle)
        # The price of selecting a column is charged once, to its plain terms if it has any.
        is_paid = Bundle.plain(*bundle.columns) in state.bundles
        state = state.with_bundle(bundle, variance, 0.0 if is_paid else state.log_column_ratio)
    return state


def settled(state: State) -> State:
    """Return a fitted state, refitted while that lowers its loss or a lookup's penalty by much.

    A penalty follows the noise, and the noise includes what the penalty holds back. So a target
    with little noise takes several rounds.
    """
    settings, earlier = state.settings, np.array(np.inf)
    for _ in range(settings.most_steps):
        now = np.array([state.mean_loss, *(lookup.penalty for lookup in state.lookups)])
        is_exact = state.mean_loss <= settings.least_noise * state.null_loss
        if is_exact or np.all(now >= (1 - settings.settling_gain) * earlier):
            break
        earlier, state = now, refit(with_updated_priors(state), 1)
    return state


def fit_glm(sample: Sample, loss: Loss, judge: Judge) -> State:
    """Fit the plain GLM: a linear term or one-hot outputs for each column, and gap indicators.

    If the table is too wide for its columns' own terms, only the columns most related to the target
    are used.
    """
    state, settings, index = State.constant(sample, loss), sample.settings, sample.table.index
    # Any ripple in a cycle would break a date's monotonicity, so the cycles of a monotone date are
    # left out here. A proposer may add them later.
    columns = [
        j
        for j in range(len(sample.columns))
        if not sample.has_many_labels(j)
        and not (index.is_cycle(j) and index.source(j) in sample.constraints.signs)
    ]
    if _sizes(sample, columns, 1).sum() > _room(state):
        kept = _most_related(state, columns)
        state = replace(state, log_column_ratio=float(np.log(len(columns) / len(kept))))
        columns = kept
    state = replace(state, first_columns=tuple(columns))
    variance = state.unit * settings.first_variance
    state = _with_bundles(state, list(map(Bundle.plain, columns)), variance)
    state = refit_bundles(state, settings.glm_fits)
    if not loss.has_dispersion:  # further fits would only steepen a line where a step may belong
        return state
    state = settled(state)
    if state.log_column_ratio or state.size * settings.rows_per_column < sample.effective_count:
        return state
    # With few rows for each term, the marginal likelihood can have a second peak at little noise.
    # Columns that were selected by the target would have that peak by chance.
    slight = np.full(len(state.bundles), settings.slight_penalty * state.row_curvature)
    second = settled(refit_at_penalties(state, slight))
    is_quiet = second.mean_loss < settings.slight_loss * state.mean_loss
    return judge.better(state, second) if is_quiet else state


def with_curves(glm: State) -> State:
    """Return the refit of the plain GLM with a curve of low degree for each of its columns."""
    sample, settings, columns = glm.sample, glm.settings, list(glm.first_columns)
    degree = settings.first_degree
    while degree > 1 and _sizes(sample, columns, degree).sum() > _room(glm):
        degree -= 1
    curves = [bundle for j in columns for bundle in _curve(sample, j, degree)]
    variance = glm.unit * settings.first_variance * glm.unexplained
    return refit_bundles(_with_bundles(with_updated_priors(glm), curves, variance), 2)


def with_many_labels(state: State) -> State:
    """Return the refit of a state with a lookup for each column that has too many labels.

    Each entry starts with the penalty of one row.
    """
    sample, penalty = state.sample, state.row_curvature
    columns = filter(sample.has_many_labels, range(len(sample.columns)))
    codings = [coding for j in columns for coding in codings_of(sample, j)]
    codings = codings[: state.settings.max_lookups]
    if not codings or "lookups" in state.settings.without:
        return state
    lookups = tuple(new_lookup(state, [c], c.partition, penalty, 0.0) for c in codings)
    return settled(refit_coefficients(refit_lookups(replace(state, lookups=lookups))))
