"""Penalised linear models on any design matrix: losses, penalties, folds and solvers."""
