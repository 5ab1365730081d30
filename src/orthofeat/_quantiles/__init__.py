"""Exact order statistics, and the CDF through them."""
