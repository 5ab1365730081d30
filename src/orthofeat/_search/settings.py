"""The tuned numbers of the search, each with what it trades. Guards against 0 / 0 are not here."""

from dataclasses import dataclass

import numpy as np

from orthofeat._core.arrays import Array


@dataclass(frozen=True)
class Settings:
    # The sample. More rows show weaker terms, and time grows in proportion.
    most_rows: int = 100_000
    # Wide tables get fewer rows, to bound the memory of the screening bases,
    most_values: int = 10_000_000
    # but not so few that nothing can be learnt.
    fewest_rows: int = 2000

    # A column's degrees. Higher ones follow finer detail, and cost screening time and memory.
    highest_degree: int = 48
    # Of a wide table, the degrees of all columns together stay near this,
    total_degree: int = 4800
    # unless that would leave a column less than this.
    wide_degree: int = 16
    # Where every column starts. Higher wastes budget on straight lines; lower hides curves.
    first_degree: int = 6
    # The prior variance of degree k falls as k ** -smoothness. More blurs steps; less fits noise.
    smoothness: float = 2.0
    # The evidence moves it within this range, by this much at a time, against a pull of this many
    # weights. A weaker pull follows the table sooner, and its noise too.
    smoothness_range: tuple[float, float] = (1.25, 3)
    smoothness_step: float = 0.5
    smoothness_pull: float = 4
    # A column's rarer categories get no output: they would spend the budget on few rows.
    most_categories: int = 256
    # Categories are ranked by their effects if those have this evidence, in nats.
    ranking_evidence: float = 4
    # A monotone date keeps a cycle only if it gains this many nats, and one for each weight.
    cycle_price: float = 4

    # The number of features. Time grows with its square; large tables still gain from more.
    budget: int = 2300
    # The same where the final fit iterates, at twice the cost.
    iterated_budget: int = 1300
    # Small tables get this many and one for each row: beyond that, terms only share noise.
    spare_budget: int = 400
    # Each class has a Hessian of its own, so the budget falls as their number to this power.
    class_exponent: float = 0.4
    # The budget's share for the additive model; the rest is kept for interactions.
    additive_share: float = 0.8
    # That share's share for polynomials; the rest is for categories and gaps.
    polynomial_share: float = 2 / 3
    # Of a table too wide for the budget, one column is kept for this many rows. Of many
    # columns some fit by chance, which the evidence cannot tell; fewer lose weak ones.
    rows_per_column: float = 20

    # Hessians for the additive model, before and after categories are ranked. More settle the
    # variances, at a Gram matrix each;
    ranking_fits: int = 2
    additive_fits: int = 4
    # they stop once one leaves this share of the loss.
    settled_loss: float = 0.99
    # Updates of the variances on one Hessian, at a factorisation each.
    updates: int = 2
    # Newton steps for each update, where one is not exact. Each is a pass over the sample.
    newton_steps: int = 2
    # With fewer features, the noise is measured after each update, at one more pass.
    often_size: int = 200
    # A sample's features are stored up to this many values. More would leave the cache.
    stored_values: int = 6_000_000

    # A Hessian is kept until this share of the curvature has moved. More saves Gram matrices,
    # and misjudges how many weights the data determine.
    curvature_drift: float = 0.2
    # It is made in float32, at twice the speed, beyond this many multiplications,
    precise_work: float = 3e8
    # unless the noise is below this share of the target's, where its rounding would show.
    precise_noise: float = 1e-4
    # It then skips rows with less than this share of the mean curvature, as most are for a class.
    least_curvature: float = 0.01
    # From this many features the final fit iterates with it, and makes no Gram matrix of its own.
    handed_size: int = 400

    # Identical rows are no copies if this share of repeated X have targets that differ,
    disagreement: float = 0.1
    # or if distinct rows fill this share of the grid of their values. Lower trusts more copies.
    crowded_grid: float = 0.02
    # The largest errors are cut back to the next: this many, but at most one for so many rows,
    tempered_rows: int = 3
    rows_per_tempered: int = 30
    # while more than this share of the loss is left. Below that, they are often real.
    tempered_unexplained: float = 0.4
    # If they hold this share of the squared errors there is no blanket, which would fit them.
    outlier_share: float = 0.5
    # Penalties rise by (few_events / events + sifting_caution * log(columns / those kept)), times
    # unexplained ** caution_exponent. More is safer on noise, and shrinks weak signals further.
    few_events: float = 8
    sifting_caution: float = 0.5
    caution_exponent: float = 2
    # That sum also has this times log(the weight of a typical row / that of a misfitted one).
    light_caution: float = 1

    # The columns' variances start at this share of what would explain the whole target. From
    # below, noise stays off; from above it is slow to leave.
    first_variance: float = 0.03
    # Each variance is pulled towards the typical one of its kind, as if by this many weights:
    # of interactions, of single columns, and for each nat of luck. Less lets groups switch
    # themselves off, and on by chance; more shrinks strong ones too far.
    pooling: float = 1.5
    own_pooling: float = 0.5
    luck_pooling: float = 0.5
    # A column of higher kurtosis rests on few rows, and its typical variance is that much less.
    usual_kurtosis: float = 5
    # Under a log or logit link, an effect on m rows has a variance of at most this times m ** 2.
    row_variance: float = 0.5
    # Bounds on a variance, in the unit that would explain the whole target. Wider ones cost
    # conditioning, and narrower ones bias.
    least_variance: float = 1e-12
    most_variance: float = 100
    # Floors that keep an exact fit solvable, and bound its digits: of the noise, as a share of
    # the loss with no features, and of a penalty, as a share of the total curvature.
    least_noise: float = 1e-9
    least_penalty: float = 1e-8

    # Terms of pairs that each candidate loss gets before one is chosen. More judge the links
    # more fairly, but all of the loser's work is lost.
    trial_room: int = 200
    # Other links are tried only if a cubic of eta explains this share of the additive error.
    least_bend: float = 0.03
    # One must leave this share of the default's leave-one-out error;
    link_margin: float = 0.95
    # a log link less, as it can blow up on unusual rows.
    log_margin: float = 0.8
    # A row's leverage is held below this, so that one interpolated row cannot decide.
    most_leverage: float = 0.99
    # Multiplications for leverages. More leave out more rows, for a steadier estimate.
    left_out_work: float = 2e9
    # Choosing is reckoned to gain, in nats: this for a variance that is tuned, and for a chosen
    # group its price, up to this for each weight. More makes the estimated test loss higher.
    tuning_price: float = 0.5
    chosen_weights: float = 2

    # Steps are sought in this many of the strongest columns, if they have this many breaks,
    stepping_columns: int = 16
    fewest_breaks: int = 4
    # among this many bins, against a curve of this degree. Time grows with each.
    step_bins: int = 200
    step_degree: int = 24
    # So many are added at once, so many times. More follow longer rules, at a fit each time.
    steps_at_once: int = 4
    step_rounds: int = 3
    # A step costs these nats, the logarithm of its breaks up to this many, and this share of the
    # loss. Lower turns the wiggles of a smooth curve into steps.
    step_price: float = 3
    distinct_breaks: int = 50
    step_share: float = 0.005
    # For classes the first two are scaled by this times the unexplained share, if that is less.
    separable_steps: float = 2
    # Under squared error, steps are taken back if they multiply the curves' spread by this, from at
    # least this. Huge curves that cancel fail on the odd new row.
    cancelling_growth: float = 1.5
    cancelling_spread: float = 3
    # A step moves for this many nats. Each move costs a fit.
    moving_gain: float = 0.5

    # A direction sums from so many to so many columns, each at this many knots. More cost time in
    # `predict`.
    direction_columns: tuple[int, int] = (4, 40)
    direction_knots: int = 33
    # Higher degrees follow its top few rows, and so lose its bound.
    direction_degree: int = 6
    # Its curves may hold this many weights for a row, times the explained share squared. More
    # lets it pass their noise off as signal.
    direction_leak: float = 0.2
    # Its bend must gain these nats and this share of the loss;
    direction_price: float = 8
    direction_share: float = 0.01
    # or this many columns must each have this many weights, and leave at most this share.
    diffuse_columns: int = 12
    sharing_weights: float = 2
    diffuse_unexplained: float = 0.15
    # Their own variances then start again from this share. More leaves them their wild sum.
    handover: float = 0.03

    # Rounds of growth. Each may double the features, and costs a Gram matrix.
    rounds: int = 6
    least_room: int = 200
    # A round is not worth its Gram matrix with less than this share of the budget left,
    last_room_share: float = 1 / 12
    # nor after one that lowered the expected loss by less than this share, and this for each term.
    least_gain: float = 0.005
    gain_per_term: float = 2e-5
    # But a first round is forgiven if less than this share of the loss is left.
    patient_unexplained: float = 0.5
    # Factors in a term. More find deeper interactions among many more candidates.
    first_round_factors: int = 3
    most_factors: int = 4
    # Only the strongest columns interact: screening grows with the square of their number.
    interacting_columns: int = 32
    # Of two whose ranks are this correlated, only the stronger does.
    twin_correlation: float = 0.9999
    # A column's gaps count as this share of its strength. More crowds out weaker columns.
    gap_strength: float = 0.5
    # How many of the strongest sets of each size are tried with one more column, and with how
    # many of the strongest columns. Screening grows with their product.
    extended_sets: int = 8
    extending_columns: int = 10
    # Only this many new pairs, and this many sets of the model, are screened in full. More find
    # little, and screening is a quarter of the time.
    screened_pairs: int = 48
    regrown_sets: int = 24
    # A round's blanket has this many terms, of these degrees for 2, 3 and 4 columns. More gain a
    # little on small tables, at the cost of their Hessian.
    blanket_terms: int = 350
    blanket_degrees: tuple[int, ...] = (4, 2, 2)
    # Each further column divides a set's claim by at least this. More prefers pairs.
    blanket_discount: float = 1.5
    # There is none below this ratio of signal to noise, where it would only fit noise.
    blanket_signal: float = 0.3
    # An interaction goes if the data determine fewer of its weights. More frees budget sooner,
    # but loses weak terms.
    least_effective: float = 0.5

    # The degree at which a new set of 1, 2, 3 or 4 columns is screened. Higher sees finer
    # structure, at the cost of the box's size.
    first_look: tuple[int, ...] = (48, 8, 3, 2)
    # A set in the model is screened to this many times its degrees, within this many terms.
    look_ahead: float = 2.5
    largest_box: int = 1700
    # Variances tried for a new group, as powers of ten: the first, the last and the step.
    # A finer grid saves an update or so, and costs screening time.
    trial_variances: tuple[float, float, float] = (-8, 1, 0.5)
    # Evidence, in nats, that a new interaction must promise, and that each term must add.
    # Lower admits weak terms, and noise with them.
    group_price: float = 2
    term_price: float = 0.03
    # An interaction's price rises by luck_price * log(columns) * unexplained ** luck_exponent.
    # That guards a target that is mostly noise, and hides weak interactions in it.
    luck_price: float = 2
    luck_exponent: float = 4
    # A proposal is taken if it still has this share of the next one's last known gain. Nearer
    # to 1 is a truer greedy order, for more screening.
    staleness: float = 0.8
    # Gains are ranked to this many digits, so that twins keep their order whatever the
    # rounding errors. Fewer would tie sets that do differ.
    gain_digits: int = 3

    # A group is busy if the data determine one of its weights for this many rows, within this
    # range; this share of its weights; and this share of the busiest group's. Lower spreads the
    # budget over more tensors, which only small tables can afford.
    busy_rows: float = 400
    busy_weights: tuple[float, float] = (8, 20)
    busy_share: float = 0.2
    busy_rival: float = 0.4
    # A busy group's degrees grow by the first of these factors that fits
    busy_factors: tuple[float, ...] = (2, 1.8, 1.6, 1.4, 1.25)
    # in this share of a round's room; the rest is kept for new sets.
    busy_room: float = 0.9

    # Classes count as separable below this share of the loss with no features. There the
    # Laplace approximation penalises too much, so folds choose among shares of its penalty,
    # at a fit for each share and fold.
    separable_loss: float = 0.25
    separable_shares: tuple[float, ...] = (1, 0.3, 0.1, 0.03)
    # The shares that folds compare when the user asks for folds anyway.
    nearby_shares: tuple[float, ...] = (30, 10, 3, 1, 0.3)

    # Beyond this many features, those folds cost more than they gain.
    separable_size: int = 300

    def variances_to_try(self) -> Array:
        first, last, step = self.trial_variances
        return 10.0 ** np.arange(first, last + step / 2, step)

    def degree_for(self, n_columns: int) -> int:
        return min(max(self.total_degree // n_columns, self.wide_degree), self.highest_degree)

    def rows_for(self, n_columns: int) -> int:
        return min(max(self.most_values // n_columns, self.fewest_rows), self.most_rows)


SETTINGS = Settings()
