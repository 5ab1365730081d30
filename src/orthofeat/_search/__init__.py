"""The search behind ``features="auto"``, which chooses terms and their penalties on a sample.

`recipe.find_recipe` is the entry point. It draws a `Sample` of bounded size, fits an additive model
(`start.py`), and grows that model in a loop (`loop.py`) with the changes that `proposers` suggest.
The state of the search is a `Fit` (`state.py`).

The modules share these words:

    group       The terms that share one prior variance, and so one ridge penalty.
    own terms   The terms that are made of a single column.
    tensor      The products of the polynomials of two to four columns.
    step        A derived column that jumps between 0 and 1 at a threshold of one input.
    direction   A derived column that sums the fitted curves of several inputs.
    lookup      A table with an entry for each combination of some columns' bins or labels.
    slope       The first derivative of a row's loss in its linear predictor `eta`.
    curvature   The second derivative of a row's loss in `eta`.
    gain        A rise in log likelihood, in nats: a fall in the summed loss divided by the noise.
    price       A multiple-testing penalty, in nats, that a candidate's gain must exceed.
"""
