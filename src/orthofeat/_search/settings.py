"""Every number that affects the model that a search finds, each with what it trades.

Numbers that only size a block of work, or keep arithmetic in range, stand beside their code.
"""

from dataclasses import dataclass

import numpy as np

# Candidates are screened at each of these prior variances, which are multiples of `State.unit`.
TRIAL_VARIANCES = 10.0 ** np.arange(-8, 1.25, 0.5)
# Lookups are screened at each of these penalties, which are multiples of a row's mean curvature.
TRIAL_PENALTIES = 2.0 ** np.arange(-4, 15)
# Gains and strengths are compared to this many digits, so that rounding errors reorder nothing.
DIGITS = 3


@dataclass(frozen=True)
class SearchSettings:
    """The limits, priors and thresholds of a search. `SETTINGS` holds the values in use."""

    # Rows

    # The sample holds at most this many rows and cells. A larger sample reveals weaker terms, and
    # costs time and memory in proportion. The coefficients and the lookups' entries are fitted to
    # all rows afterwards.
    sample_rows: int = 400_000
    sample_values: int = 10_000_000
    # A numeric input's range is cut into this many strata, and a numeric target's into its square.
    strata: int = 32
    # Leverages are computed for at most this many rows. More rows give a steadier estimate of the
    # test loss, and take longer. The sample of a wide table has at least as many.
    leverage_rows: int = 2000
    # Identical rows are not merged as copies if at least this fraction of the repeated inputs have
    # targets that differ. A higher value merges more rows that are really independent.
    disagreement: float = 0.1
    # Nor is a row merged with its copies if this many other rows would have its values by chance.
    crowded_grid: float = 0.02
    # A cap on the weights is at least this multiple of their mean, so that small tables keep
    # theirs.
    least_cap: float = 10
    # Caps are raised if that heavier rows are more precise gains this many nats. A lower value lets
    # one heavy row with a small error by chance pass for precise.
    precision_nats: float = 5

    # Size

    # A model has at most this many features besides its lookups, and fewer if the loss has several
    # outputs. Time grows with the square of the number of features.
    max_features: int = 2000
    # The initial additive model may use this fraction of the limit on features. The rest is left
    # for the terms that the search adds.
    additive_fraction: float = 0.7
    # Columns start at this degree, and directions stay at it. A lower degree hides curves from the
    # initial model.
    first_degree: int = 6
    # No column goes above this degree. Higher degrees follow finer detail, and cost time in fitting
    # the columns.
    max_degree: int = 48
    # A column with more labels than this gets no one-hot outputs. A lookup then holds the labels'
    # effects.
    max_one_hot: int = 256
    # A table too wide for the additive model starts with at most one column for this many rows. A
    # higher value loses more weak columns. A GLM with fewer rows for each term has few rows.
    rows_per_column: float = 20
    # Only this many of the strongest columns interact. Screening time grows with the square of this
    # number.
    interacting_columns: int = 32
    # Only this many of the strongest columns are screened for higher degrees and for lookups.
    screened_columns: int = 128

    # Priors

    # The prior variance of degree k falls as k ** -smoothness. A higher value blurs steps, and a
    # lower one fits noise.
    smoothness: float = 2.0
    # The marginal likelihood moves the smoothness within this range.
    smoothness_range: tuple[float, float] = (0.75, 3)
    # The smoothness is pulled towards its first value as if by this many coefficients.
    smoothness_pull: float = 4
    # The GLM is fitted this many times, and then for as long as a fit saves `settling_gain` of the
    # loss or of a lookup's penalty. More fits take columns without effect further out.
    glm_fits: int = 3
    settling_gain: float = 0.15
    # A GLM with few rows for each term is also fitted from a penalty of this fraction of a row. It
    # goes before the judge if it leaves less than `slight_loss` of the first fit's loss.
    slight_penalty: float = 1e-3
    slight_loss: float = 0.25
    # The columns' prior variances start at this fraction of what would explain all errors so far. A
    # low start keeps noise out of the model; after a high start, noise is slow to leave.
    first_variance: float = 0.03
    # A prior variance stays between these multiples of `State.unit`, and a penalty is at least the
    # fraction `least_penalty` of the total curvature. Both keep the Hessians well conditioned.
    variance_range: tuple[float, float] = (1e-12, 100)
    least_penalty: float = 1e-8
    # The prior variance of a column's own terms is pulled towards the typical variance, as if by
    # this many coefficients. A lower value lets columns enter by chance, and a higher one shrinks
    # strong columns too far.
    pooling: float = 0.5
    # The prior variance of a tensor is pulled towards the typical variance of tensors, as if by
    # this many coefficients. The trade is that of `pooling`.
    tensor_pooling: float = 1.5
    # Pooling rises with the logarithm of the number of columns, times the unexplained fraction of
    # the loss to this power. A higher power confines that caution to targets that are all noise.
    chance_power: float = 4
    # A column with a kurtosis above this depends on few rows, so its typical prior variance is
    # reduced in proportion.
    usual_kurtosis: float = 5
    # Under a log or logit link, an effect on m rows has a prior variance of at most this times the
    # square of m. A higher value lets a value that was seen once move a prediction further.
    link_variance: float = 0.5
    # A tensor is dropped if its effective number of coefficients is below this. A higher value
    # loses weak terms.
    min_effective: float = 0.5

    # Noise

    # Penalties rise by up to this value divided by the effective number of errors. A higher value
    # is safer for rare events and heavy tails, and shrinks weak signals further.
    noise_margin: float = 12
    # In a wide table, penalties also rise by up to this value times log(the number of columns / the
    # number that the GLM was given).
    selection_margin: float = 1

    # The noise is at least this fraction of that with no features, which limits an exact fit.
    least_noise: float = 1e-9

    # The judge

    # A change is kept if the estimated loss on new rows falls by this many standard errors.
    standard_errors: float = 0.5
    # New lookups must lower that loss by this many standard errors, since a few rows that share an
    # entry by chance can make a lookup look good.
    lookup_standard_errors: float = 2
    # A term is charged for having been the best of many, unless it gains this many times its price.
    sure_gain: float = 4
    # A row's leverage is capped at this, so that one interpolated row cannot dominate the estimate.
    most_leverage: float = 0.99
    # For a quantile's level, this fraction of the held-out errors counts as usual, and so does
    # anything up to twice as large. A higher value lets a far row move the level more.
    usual_errors: float = 0.95
    # Real folds replace leave-one-out if over this fraction of its loss rests on long steps. A
    # lower value is safer, and takes longer.
    doubtful_loss: float = 0.25
    # The judge uses this many folds of its own, and at most `most_folds` of the user's.
    own_folds: int = 5
    most_folds: int = 10
    # Design effects are estimated from at most this many sets of clusters, each at a pass's cost.
    cluster_sets: int = 20
    # A fold's refit stops when it could gain less than this many nats.
    fold_nats: float = 0.01
    # No fold's refit, line search or other iteration to an optimum takes more steps than this.
    most_steps: int = 50
    # Real folds try the penalties times and divided by this factor, and go on while that helps.
    penalty_step: float = 2
    # So does leave-one-out if classes leave less than this fraction of the loss unexplained, since
    # the marginal likelihood then penalises too much.
    separable_loss: float = 0.25

    # The loop

    # A loop has at most this many rounds. A search takes about ten.
    most_rounds: int = 30
    # The k-th best of m candidates must have a predicted gain of base_price + log(m / k) nats. A
    # lower value admits weaker terms, and more that are due to chance.
    base_price: float = 2
    # Each term of a tensor must gain this many nats. A lower value gives tensors higher degrees.
    term_price: float = 0.03
    # A proposer is paused after a change that gained less than this fraction of the loss. A lower
    # value gains a little, in many more rounds. Dropping the lookups' smallest entries may cost
    # half of this fraction.
    min_gain: float = 0.002
    # In a model of `max_features`, a change that adds features must gain this much more for its
    # proposer to go on. The amount falls with the square of the model's size.
    factorisation_cost: float = 0.032
    # In a model of `max_features`, each new feature must gain this fraction of the loss to be worth
    # the time that it takes.
    feature_cost: float = 4e-5
    # A proposal is refitted if screening predicts this fraction of the required gain, since a refit
    # often gains several times what was predicted.
    screened_fraction: float = 0.125
    # A paused proposer is resumed once the others have lowered the loss by this fraction. A lower
    # value costs more screening.
    resume_gain: float = 0.15
    # A round may double the number of features, or add this many if that is more. Larger batches
    # need fewer refits.
    min_batch: int = 200
    # A Hessian is reused until the rows' curvatures have changed by this fraction. A higher value
    # saves Gram matrices, and misjudges the effective number of coefficients.
    curvature_drift: float = 0.2
    # A float32 Hessian skips the rows with less than this fraction of the mean curvature. For any
    # one class of a classifier, most rows are below it.
    least_curvature: float = 0.01
    # A step is doubled while it gains this fraction of what its first slope promised. A Newton step
    # on a parabola gains half.
    linear_gain: float = 0.75
    # One refit takes at most this many steps of conjugate gradients, or sweeps of backfitting. The
    # last state gets as many updates of its priors, and steps of its penalties.
    solver_steps: int = 4

    # Dates

    # A monthly or yearly cycle is used if its repetitions would agree so well by this chance.
    season_chance: float = 0.01
    # The windows that are tried are all dates, their last half, quarter and so on, to this number.
    n_windows: int = 6
    # A window is judged on this many rows and dates. More are steadier, and take longer.
    forecast_points: int = 128
    # A recent shift must have lasted for this many of the dates that are examined.
    shift_dates: int = 3
    # Differences between forecasts hardly matter below this fraction of the loss.
    negligible_loss: float = 0.01
    # Beyond the training dates, a trend takes its mean over all dates, unless a shorter window cuts
    # the forecasts' excess loss to this fraction. A lower value extrapolates fewer temporary
    # excursions, but also fewer small shifts.
    window_margin: float = 0.67
    # To widen a quantile beyond the training dates, the rows are cut into this many stretches, and
    # each is forecast. More stretches mean shorter forecasts, and more refits.
    n_stretches: int = 6
    # At most this many dates get a margin, each at the cost of those refits.
    most_margins: int = 3

    # Links

    # Other links are tried if a cubic in the additive fit's prediction explains more than this
    # fraction of its squared error. A lower value spends time on more trials.
    min_nonlinearity: float = 0.1
    # Each link gets this many rounds before one is chosen. The rounds spent on the other are lost.
    trial_rounds: int = 2
    # Another link must save this fraction of the squared error. A log link, which can blow up on
    # unusual rows, must save twice as much.
    link_margin: float = 0.05

    # Variables

    # Polynomials in the columns' values are tried once under this fraction of the loss is
    # unexplained, and again whenever that has fallen to `quiet_step` of itself. Higher values spend
    # time on noisy tables, where the variable hardly matters.
    quiet_loss: float = 0.03
    quiet_step: float = 0.1
    # A column is even if its values and ranks are correlated above this, as normal values are and
    # exponential ones are not.
    even_correlation: float = 0.95
    # An uneven column stays in its smooth CDF if two neighbouring values are further apart than
    # this fraction of its range. No held-out row could show what a polynomial does between them.
    widest_gap: float = 1 / 3

    # Proposers

    # New tensors of 2, 3 and 4 columns are screened at these degrees. Higher degrees see more
    # detail, and take longer.
    screening_degrees: tuple[int, ...] = (8, 4, 2)
    # Screening gives a column this many bins for each polynomial, up to `fine_bins`, and a set of
    # columns at most `grid_bins` together. More follow the polynomials closely, and take longer.
    bins_per_degree: int = 4
    grid_bins: int = 16_384
    # Thresholds are tried at the edges of this many bins, which also serve other fine screening.
    fine_bins: int = 256
    # A column's curve is tabulated at this many bins, for a direction and for its kurtosis.
    curve_bins: int = 32
    # A column needs this many distinct values to get a step.
    step_values: int = 5
    # Thresholds within one of this many bins of a column are much alike. They count as one
    # candidate and share one level of noise, and a step can move by half of such a bin at a time.
    step_bins: int = 32
    # A step can always move past this many rows at a time.
    moved_rows: int = 500
    # This many of the best tensors or lookups of each size are tried with one more column.
    beam_width: int = 6
    # This many of the model's tensors are screened for higher degrees, up to at least
    # `tensor_growth` times their present ones.
    regrown_tensors: int = 16
    tensor_growth: float = 1.5
    # A tensor's degrees are doubled without screening if the data determine at least this fraction
    # of the coefficients of its outermost bundle.
    saturation: float = 0.2
    # A direction sums at least this many columns. Tensors serve for fewer.
    direction_columns: int = 4
    # The curves in a direction may have this many effective coefficients per row, times the square
    # of the explained fraction of the loss. A higher value lets a direction mistake the curves'
    # noise for signal.
    direction_leak: float = 0.2
    # A numeric column's keys in lookups are its quantile bins, at each of these bin counts. Counts
    # that do not divide each other have different edges, so their lookups add up more smoothly.
    lookup_bins: tuple[int, ...] = (5, 13, 40, 256)
    # Exact values are keys too, if there are at most this many and this fraction of the rows.
    most_values: int = 65_536
    distinct_values: float = 0.99
    # The lookups' penalties are tuned on about this many residuals at most.
    tuning_values: int = 100_000
    # Only this many of the strongest columns are combined in lookups. Screening time grows with the
    # square of this number.
    lookup_columns: int = 12
    # Lookups can imitate smooth terms, badly, and then keep those terms out. So their predicted
    # gain is multiplied by the sample's size as a fraction of `sample_rows`, but by at least this.
    lookup_priority: float = 0.1
    # The search adds at most this many lookups. More gain a little, and each costs time in every
    # pass over the rows and in `predict`.
    max_lookups: int = 32

    # `without` is not tuned. It names the mechanisms that are switched off, so that `make accuracy`
    # can measure what each is worth.
    without: tuple[str, ...] = ()
    # `keeps_curves` is not tuned either. It is set if the user has fixed the degree.
    keeps_curves: bool = False


SETTINGS = SearchSettings()
