"""The tuned numbers of the search, each with what it trades. Guards against 0 / 0 are not here."""

from dataclasses import dataclass

import numpy as np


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
    # A column's rarer categories get no output: they would spend the budget on few rows.
    most_categories: int = 256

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
    additive_updates: int = 2
    growth_updates: int = 2
    # Newton steps for each update, where one is not exact. Each is a pass over the sample.
    newton_steps: int = 2

    # Each variance is pulled towards the typical one of its kind, as if by this many weights.
    # Less lets small groups switch themselves off; more shrinks strong ones too far.
    pooling: float = 1.5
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
    # Another link must leave this share of the default's leave-one-out error. A log link can
    # blow up on unusual rows, so a near tie is not worth it.
    link_margin: float = 0.95
    # A row's leverage is held below this, so that one interpolated row cannot decide.
    most_leverage: float = 0.99

    # Rounds of growth. Each may double the features, and costs a Gram matrix.
    rounds: int = 6
    least_room: int = 200
    # A round is not worth its Gram matrix with less than this share of the budget left,
    last_room_share: float = 1 / 12
    # nor after one that promised less evidence than this, in all and for each row.
    least_gain: float = 0.005
    gain_per_term: float = 2e-5
    least_gain_per_row: float = 1 / 300
    # Factors in a term. More find deeper interactions among many more candidates.
    first_round_factors: int = 3
    most_factors: int = 4
    # Only the strongest columns interact: screening grows with the square of their number.
    interacting_columns: int = 32
    # A column's gaps count as this share of its strength. More crowds out weaker columns.
    gap_strength: float = 0.5
    # How many of the strongest sets of each size are tried with one more column, and with how
    # many of the strongest columns. Screening grows with their product.
    extended_sets: int = 8
    extending_columns: int = 10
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

    # A group is busy if the data determine this many of its weights, this share of them, and
    # this share of the busiest group's. Lower spreads the budget over more tensors.
    busy_weights: float = 20
    busy_share: float = 0.2
    busy_rival: float = 0.5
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

    handed_size: int = 400
    fewest_label_rows: float = 0
    diffuse: int = 12
    blanket_rounds: int = 4
    blanket_terms: int = 350
    few_events: float = 8
    sifting_caution: float = 0.5
    caution_exponent: float = 2
    tuning_price: float = 0.25
    chosen_weights: float = 2
    row_variance: float = 0.5
    blanket_signal: float = 0.3
    blanket_discount: float = 1.5
    blanket_degrees: tuple[int, ...] = (4, 2, 2)
    regrown_sets: int = 24
    screened_pairs: int = 48
    least_bend: float = 0.03
    patient_unexplained: float = 0.5
    often_size: int = 200
    stepping_columns: int = 16
    own_pooling: float = 0.5
    smoothness_pull: float = 4
    smoothness_range: tuple[float, float] = (1.25, 3)
    separable_steps: float = 2
    early_steps: int = 1
    separable_size: int = 300
    novelty_floor: float = 1
    novelty_pool: float = 0.25
    blanket: float = 1
    heredity: float = 0
    blanket_power: float = 1
    blanket_variance: float = 1
    blanket_boxes: tuple = (0, 4, 2, 2)
    least_novelty: float = 1e-3
    share: float = 1
    step_rows: float = 0
    linear: bool = True
    crowded_grid: float = 0.02
    disagreement: float = 0.1
    usual_kurtosis: float = 5
    curvature_drift: float = 0.2
    precise_work: float = 3e8
    precise_noise: float = 1e-4
    least_curvature: float = 0.01
    tempered_rows: int = 3
    rows_per_tempered: int = 30
    luck_pooling: float = 0.5
    joint: float = 1
    left_out_work: float = 2e9
    first_variance: float = 0.03
    ranking_evidence: float = 4
    fewest_breaks: int = 4
    step_bins: int = 200
    step_degree: int = 24
    step_price: float = 3
    steps_at_once: int = 4
    step_rounds: int = 3
    late_steps: int = 1
    moving_gain: float = 0.5
    direction_columns: tuple[int, int] = (4, 40)
    direction_knots: int = 33
    direction_degree: int = 6
    direction_variance: float = 0.03
    direction_price: float = 8
    direction_share: float = 0.01
    log_margin: float = 0.8
    worthwhile_loss: float = 0.99
    step_share: float = 0.005
    tempered_unexplained: float = 0.4

    @property
    def step_variances(self):
        return 10.0 ** np.arange(-7, 2, 0.5)

    def degree_for(self, n_columns: int) -> int:
        return min(max(self.total_degree // n_columns, self.wide_degree), self.highest_degree)

    def rows_for(self, n_columns: int) -> int:
        return min(max(self.most_values // n_columns, self.fewest_rows), self.most_rows)


SETTINGS = Settings()
