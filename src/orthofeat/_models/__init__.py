"""Linear models on features that are never stored."""
