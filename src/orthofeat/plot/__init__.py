"""Plots of features and models. They need matplotlib, which the ``plot`` extra installs."""

from orthofeat._core.imports import IMPORT_LOCK as _IMPORT_LOCK

with _IMPORT_LOCK:
    from orthofeat.plot._basis import basis
    from orthofeat.plot._correlation import correlation
    from orthofeat.plot._effects import effects
    from orthofeat.plot._models import degree_curve, interaction, weights
    from orthofeat.plot._reasons import reasons

__all__ = ["basis", "correlation", "degree_curve", "effects", "interaction", "reasons", "weights"]
