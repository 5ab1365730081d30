"""Fitted columns: a class for each kind, which fits, lists its terms, compiles and describes."""
