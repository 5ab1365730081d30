"""The tuned constants of the search, each with what it trades.

Constants that only keep arithmetic in range, or size a block of work, are defined beside the code
that uses them.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class SearchSettings:
    # Rows

    """The limits, priors and thresholds of a search. `SETTINGS` holds the values in use."""

    # The sample holds at most this many rows and cells. A larger sample reveals weaker terms, and
    # costs time and memory in proportion. The coefficients and the lookups' entries are fitted to
    # all rows afterwards.
    sample_rows: int = 400_000
    sample_values: int = 10_000_000
    # Leverages are computed for at most this many rows. More rows give a steadier estimate of the
    # test loss, and take longer.
    leverage_rows: int = 2000
    # Identical rows are not merged as copies if at least this fraction of the repeated inputs have
    # targets that differ. A higher value merges more rows that are really independent.
    disagreement: float = 0.1
    # Identical rows are not merged as copies if the distinct rows fill more than this fraction of
    # the grid of their values, since rows then coincide by chance.
    crowded_grid: float = 0.02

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
    # higher value loses more weak columns.
    rows_per_column: float = 20
    # Only this many of the strongest columns interact. Screening time grows with the square of this
    # number.
    interacting_columns: int = 32

    # Priors

    # The prior variance of degree k falls as k ** -smoothness. A higher value blurs steps, and a
    # lower one fits noise.
    smoothness: float = 2.0
    # The marginal likelihood moves the smoothness within this range.
    smoothness_range: tuple[float, float] = (0.75, 3)
    # The columns' prior variances start at this fraction of what would explain the whole target. A
    # low start keeps noise out of the model; after a high start, noise is slow to leave.
    first_variance: float = 0.03
    # The prior variance of a column's own terms is pulled towards the typical variance, as if by
    # this many coefficients. A lower value lets columns enter by chance, and a higher one shrinks
    # strong columns too far.
    pooling: float = 0.5
    # The prior variance of a tensor is pulled towards the typical variance of tensors, as if by
    # this many coefficients. The trade is that of `pooling`.
    tensor_pooling: float = 1.5
    # A column with a kurtosis above this depends on few rows, so its typical prior variance is
    # reduced in proportion.
    usual_kurtosis: float = 5
    # Under a log or logit link, an effect on m rows has a prior variance of at most this times m **
    # 2.
    link_variance: float = 0.5
    # A tensor is dropped if its effective number of coefficients is below this. A higher value
    # loses weak terms.
    min_effective: float = 0.5

    # Noise

    # This many of the largest errors are clipped to the next largest, so that outliers are not
    # mistaken for signal.
    winsorised_rows: int = 3
    # No error is clipped once less than this fraction of the loss is unexplained, since a large
    # error is then often real.
    winsorised_above: float = 0.4
    # Penalties rise by up to this value divided by the effective number of errors. A higher value
    # is safer for rare events and heavy tails, and shrinks weak signals further.
    noise_margin: float = 12
    # In a wide table, penalties also rise by up to this value times log(the number of columns / the
    # number that the additive model kept).
    selection_margin: float = 0.5

    # The loop

    # The k-th best of m candidates must have a predicted gain of base_price + log(m / k) nats. A
    # lower value admits weaker terms, and more that are due to chance.
    base_price: float = 2
    # Each term of a tensor must gain this many nats. A lower value gives tensors higher degrees.
    term_price: float = 0.03
    # A change is kept if the estimated test loss falls by this many standard errors.
    standard_errors: float = 0.5
    # New lookups must lower the estimated test loss by this many standard errors, since a few rows
    # that share an entry by chance can make a lookup look good.
    lookup_standard_errors: float = 2
    # A proposer is paused after a change that gained less than this fraction of the loss, or a
    # larger fraction in a large model. A lower value gains a little, in many more rounds. Dropping
    # the lookups' smallest entries may cost half of this fraction.
    min_gain: float = 0.002
    # In a model of 1,000 features, a new feature must gain this fraction of the loss to be worth
    # the time that it takes.
    feature_cost: float = 2e-5
    # A paused proposer is resumed once the others have lowered the loss by this fraction. A lower
    # value costs more screening.
    resume_gain: float = 0.15
    # A round may double the number of features, or add this many if that is more. Larger batches
    # need fewer refits.
    min_batch: int = 200
    # A Hessian is reused until the rows' curvatures have changed by this fraction. A higher value
    # saves Gram matrices, and misjudges the effective number of coefficients.
    curvature_drift: float = 0.2
    # One refit takes at most this many steps of conjugate gradients, or sweeps of backfitting.
    solver_steps: int = 4

    # A monthly or yearly cycle is used if its repetitions agree by this many standard deviations.
    # Chance agreement has an exponential tail, so about 1 false cycle in 400 passes.
    season_evidence: float = 5
    # Beyond the training dates, a trend takes its mean over all dates, unless a shorter window cuts
    # the forecasts' excess loss to this fraction. A lower value extrapolates fewer temporary
    # excursions, but also fewer small shifts.
    window_margin: float = 0.67

    # Links

    # Other links are tried if a cubic in the additive fit's prediction explains more than this
    # fraction of its squared error. A lower value spends time on more trials.
    min_nonlinearity: float = 0.1
    # Each link gets this many rounds before one is chosen. The rounds spent on the other are lost.
    trial_rounds: int = 2
    # Another link must cut the squared error to this fraction. A log link, which can blow up on
    # unusual rows, must cut it to the square of this fraction.
    link_margin: float = 0.95
    # Classes count as separable if the loss is below this fraction of the loss with no features.
    # The Laplace approximation then penalises too much, so cross-validation chooses the penalty.
    separable_loss: float = 0.25

    # Proposers

    # New tensors of 2, 3 and 4 columns are screened at these degrees. Higher degrees see more
    # detail, and take longer.
    screening_degrees: tuple[int, ...] = (8, 4, 2)
    # This many of the best tensors or lookups of each size are tried with one more column.
    beam_width: int = 6
    # A tensor's degrees are doubled without screening if the data determine at least this fraction
    # of the coefficients of its outermost group.
    saturation: float = 0.2
    # The products of all pairs are tried together only if at most this fraction of the loss is
    # unexplained. In a noisier target, a few rows can make them all look real.
    products_below: float = 0.75
    # The curves in a direction may have this many effective coefficients per row, times the square
    # of the explained fraction of the loss. A higher value lets a direction mistake the curves'
    # noise for signal.
    direction_leak: float = 0.2
    # A numeric column's keys in lookups are its quantile bins, at each of these bin counts. Counts
    # that do not divide each other have different edges, so their lookups add up more smoothly.
    lookup_bins: tuple[int, ...] = (5, 13, 40, 256)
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


SETTINGS = SearchSettings()
