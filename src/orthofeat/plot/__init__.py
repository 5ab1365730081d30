"""Plots of features and models. They need matplotlib, which the ``plot`` extra installs."""

# Another thread may still be importing orthofeat, and the first import here waits for it. Without
# that, Python 3.11 goes on, and this thread can hold a module that the other one needs.
import orthofeat as _orthofeat  # noqa: F401
from orthofeat._core.imports import IMPORT_LOCK as _IMPORT_LOCK

with _IMPORT_LOCK:
    from orthofeat.plot._basis import basis
    from orthofeat.plot._correlation import correlation
    from orthofeat.plot._effects import effects
    from orthofeat.plot._models import degree_curve, interaction, weights
    from orthofeat.plot._reasons import reasons

__all__ = ["basis", "correlation", "degree_curve", "effects", "interaction", "reasons", "weights"]
