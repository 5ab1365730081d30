"""The tuned numbers of the search, each with what it trades.

Numbers that only keep arithmetic in range, or size a block of work, stand beside their code.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class SearchSettings:
    # Rows

    # The search holds at most this many rows and values. More show weaker terms, and cost time and
    # memory in proportion. The weights and the lookups' entries are fitted to all rows afterwards.
    sample_rows: int = 400_000
    sample_values: int = 10_000_000
    # Leverages are computed for this many rows. More give a steadier estimate of the test loss.
    leverage_rows: int = 2000
    # Identical rows are not copies if this share of the repeated inputs have targets that differ.
    disagreement: float = 0.1
    # Nor are they copies if the distinct rows fill this share of the grid of their values.
    crowded_grid: float = 0.02

    # Size

    # The most features besides lookups, for one output. Time grows with their square.
    max_features: int = 2000
    # The fraction of that limit which the first, additive model may use.
    additive_share: float = 0.7
    # Columns start at this degree, and directions stay at it. Lower hides curves from the start.
    first_degree: int = 6
    # Higher degrees follow finer detail, and cost time in fitting the columns.
    max_degree: int = 48
    # A column with more labels gets no one-hot outputs. A lookup then holds their effects.
    max_one_hot: int = 256
    # A table that is too wide starts with one column for this many rows. More lose weak columns.
    rows_per_column: float = 20
    # Only this many of the strongest columns interact. Screening grows with their square.
    interacting_columns: int = 32

    # Priors

    # The prior variance of degree k falls as k ** -smoothness. More blurs steps; less fits noise.
    smoothness: float = 2.0
    # The marginal likelihood moves the smoothness within this range.
    smoothness_range: tuple[float, float] = (0.75, 3)
    # The columns' variances start at this share of what would explain the whole target. From
    # below, noise stays out of the model; from above it is slow to leave.
    first_variance: float = 0.03
    # The variance of a column's own terms is pulled towards the typical one as if by this many
    # weights. Less lets columns switch themselves on by chance; more shrinks strong ones too far.
    pooling: float = 0.5
    # The variance of a tensor is pulled towards the typical one as if by this many weights.
    tensor_pooling: float = 1.5
    # A column of higher kurtosis rests on few rows, and its typical variance is that much less.
    usual_kurtosis: float = 5
    # Under a log or logit link, an effect on m rows has a variance of at most this times m ** 2.
    link_variance: float = 0.5
    # A tensor is dropped if the data determine fewer of its weights. More loses weak terms.
    min_effective: float = 0.5

    # Noise

    # This many of the largest errors are cut back to the next, so that they look like no signal.
    winsorised_rows: int = 3
    # No error is cut back once less than this share of the loss is left, since it is often real.
    winsorised_above: float = 0.4
    # Penalties rise by this over the effective number of errors. More is safer for rare events
    # and heavy tails, and shrinks weak signals further.
    noise_margin: float = 12
    # They also rise by this times log(the columns of a wide table / those that it started with).
    selection_margin: float = 0.5

    # The loop

    # The k-th best of m candidates must promise this many nats, and log(m / k) more.
    base_price: float = 2
    # Each term of a tensor must add this many nats. Less makes larger boxes.
    term_price: float = 0.03
    # A change is kept if the estimated test loss falls by this many standard errors.
    standard_errors: float = 0.5
    # New lookups need this many, since a few rows that meet by chance can make one look good.
    lookup_standard_errors: float = 2
    # A proposer rests after a change that gained less than this share of the loss, or more in a
    # large model. Lower gains a little, in many more rounds. Half of it is also what dropping the
    # lookups' smallest entries may cost.
    min_gain: float = 0.002
    # The share of the loss that a feature must gain for its time, in a model of 1,000 features.
    feature_cost: float = 2e-5
    # A resting proposer is asked again once others have taken this share off the loss.
    waking_gain: float = 0.15
    # A round may double the features, or add this many. Larger batches need fewer refits.
    min_batch: int = 200
    # A Hessian is kept until this share of the curvature has moved. More saves Gram matrices,
    # and misjudges how many weights the data determine.
    curvature_drift: float = 0.2
    # The most steps of conjugate gradients, or sweeps of backfitting, in one refit.
    solver_steps: int = 4

    # A month's or a year's cycle is used if its turns agree by this many standard deviations. By
    # chance the agreement has an exponential tail, so this is a chance of about 1 in 400.
    season_evidence: float = 5
    # The level beyond the dates is the mean of them all, unless a shorter window leaves this share
    # of the forecasts' excess loss. Lower carries on fewer excursions, and fewer small shifts.
    window_margin: float = 0.67

    # Links

    # Other links are tried if a cubic of the additive fit explains this share of its error.
    min_bend: float = 0.1
    # Each link gets this many rounds before one is chosen. All of the loser's work is lost.
    trial_rounds: int = 2
    # Another link must leave this share of the squared error. A log link, which can blow up on
    # unusual rows, must leave its square.
    link_margin: float = 0.95
    # Classes count as separable below this share of the loss with no features. There the Laplace
    # approximation penalises too much, so folds choose the penalty.
    separable_loss: float = 0.25

    # Proposers

    # The degree at which a new tensor of 2, 3 or 4 columns is screened. Higher sees more detail.
    screening_degrees: tuple[int, ...] = (8, 4, 2)
    # This many of the best tensors or lookups of each size are tried with one more column.
    beam_width: int = 6
    # A tensor's degrees double unscreened if the data determine this share of its outer weights.
    saturation: float = 0.2
    # All pairs' products are tried at once only if less than this share of the loss is left. In a
    # noisier target a few rows can make them all look real.
    products_below: float = 0.75
    # The curves in a direction may hold this many weights for each row, times the square of the
    # explained share. More lets a direction pass their noise off as signal.
    direction_leak: float = 0.2
    # A number's keys in lookups are its quantile bins, at each of these resolutions. Counts that
    # do not divide each other have different edges, so that their lookups add up more smoothly.
    lookup_bins: tuple[int, ...] = (5, 13, 40, 256)
    # Only this many of the strongest columns share lookups. Screening grows with their square.
    lookup_columns: int = 12
    # Lookups can imitate smooth terms, badly, and then keep them out. So their promise counts at
    # the sample's share of `sample_rows`, but at no less than this.
    lookup_priority: float = 0.1
    # More lookups gain a little, and each costs time in every pass and in `predict`.
    max_lookups: int = 32

    # Not a tuned number: the mechanisms that are switched off, which `make accuracy` compares.
    without: tuple[str, ...] = ()


SETTINGS = SearchSettings()
