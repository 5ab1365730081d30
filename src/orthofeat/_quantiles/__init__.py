"""Exact order statistics and quantiles of columns, and the empirical CDF that they define."""
