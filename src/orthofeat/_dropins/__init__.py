"""Replacements for functions and classes of NumPy and scikit-learn."""
