"""Utilities for all other packages: arrays, limits, threads, kernel programs and progress."""
