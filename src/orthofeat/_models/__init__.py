"""The two estimators, and the view of a fitted model."""
