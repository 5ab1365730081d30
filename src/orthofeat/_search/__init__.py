"""The search behind ``features="auto"``, which chooses terms and their penalties on a sample.

`course.find_recipe` is the entry point. It draws a `Sample` of bounded size and fits the plain GLM
(`start.py`). Everything else is a proposal, which the loop (`loop.py`) keeps only if the `judge`
finds that it predicts new rows better. The model so far is a `State` (`state.py`).

The modules share these words:

    bundle      The terms that share one prior variance, and so one ridge penalty.
    plain terms A column's linear term or one-hot outputs, and its gap indicator.
    curve       The polynomials of a single column.
    own terms   A column's curve and its plain terms.
    tensor      The products of the polynomials of two to four columns.
    step        A derived column that jumps between 0 and 1 at a threshold of one input.
    direction   A derived column that sums the fitted own terms of several inputs.
    lookup      A table with an entry for each combination of some columns' bins or labels.
    slope       The first derivative of a row's loss in its linear predictor `eta`.
    curvature   The second derivative of a row's loss in `eta`.
    nats        A rise in log likelihood: a fall in the summed loss divided by the noise.
    price       A multiple-testing penalty, in nats, that a candidate's gain must exceed.
"""
