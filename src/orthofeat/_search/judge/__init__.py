"""The judge, which decides whether one model predicts new rows better than another.

`verdicts.Judge` compares two states. It holds rows out one at a time (`left_out.py`) where that
approximation can be trusted, and otherwise refits the model on real folds (`refitted.py`).

A row can also be new by its date. `turns.py` says whether a cycle predicts another month or year,
and `later_dates.py` which level predicts the dates after the training rows.
"""
