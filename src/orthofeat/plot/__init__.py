"""Pictures of features. They need matplotlib: ``pip install 'orthofeat[plot]'``."""

from orthofeat.plot._features import basis, correlation

__all__ = ["basis", "correlation"]
