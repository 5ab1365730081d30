"""The tuned numbers of the search, each with what it trades. Guards against 0 / 0 are not here."""

from dataclasses import dataclass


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
    additive_fits: int = 8
    # they stop once one leaves this share of the loss.
    settled_loss: float = 0.99
    # Updates of the variances on one Hessian, at a factorisation each.
    additive_updates: int = 2
    growth_updates: int = 3
    # Newton steps for each update, where one is not exact. Each is a pass over the sample.
    newton_steps: int = 2

    # Each variance is pulled towards the typical one of its kind, as if by this many weights.
    # Less lets small groups switch themselves off; more shrinks strong ones too far.
    pooling: float = 0.5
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
    least_gain: float = 5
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
    extending_columns: int = 12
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
    group_price: float = 0.3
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

    def degree_for(self, n_columns: int) -> int:
        return min(max(self.total_degree // n_columns, self.wide_degree), self.highest_degree)

    def rows_for(self, n_columns: int) -> int:
        return min(max(self.most_values // n_columns, self.fewest_rows), self.most_rows)


SETTINGS = Settings()
