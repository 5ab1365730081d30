"""Fast, well-conditioned polynomial features of high degree for large tables."""

import typing as _typing
from importlib import import_module as _import_module

from orthofeat._basis.families import Gegenbauer, GeneralizedLaguerre, Jacobi
from orthofeat._basis.vander import orthovander
from orthofeat._core import config as _config
from orthofeat._core.config import show_config
from orthofeat._core.imports import IMPORT_LOCK as _IMPORT_LOCK
from orthofeat._core.version import __version__ as __version__
from orthofeat._dropins.fit import chebfit, hermefit, hermfit, lagfit, legfit
from orthofeat._dropins.val import chebval, hermeval, hermval, lagval, legval
from orthofeat._dropins.vander import (
    chebvander,
    chebvander2d,
    chebvander3d,
    hermevander,
    hermevander2d,
    hermevander3d,
    hermvander,
    hermvander2d,
    hermvander3d,
    lagvander,
    lagvander2d,
    lagvander3d,
    legvander,
    legvander2d,
    legvander3d,
    polyvander,
    polyvander2d,
    polyvander3d,
)
from orthofeat._quantiles.cdf import interp_cdf

if _typing.TYPE_CHECKING:
    from orthofeat import plot as plot
    from orthofeat import polynomial as polynomial
    from orthofeat._dropins.legendre import LegendreScalarPolynomialFeatures
    from orthofeat._dropins.polynomial import PolynomialFeatures
    from orthofeat._dropins.quantile import QuantileTransformer, quantile_transform
    from orthofeat._dropins.spline import SplineTransformer
    from orthofeat._features.interactions import Hyperbolic, Tensor, TotalDegree
    from orthofeat._features.transformer import OrthogonalFeatures
    from orthofeat._models.classifier import OrthogonalClassifier
    from orthofeat._models.regressor import OrthogonalRegressor

__all__ = [
    "Gegenbauer",
    "GeneralizedLaguerre",
    "Hyperbolic",
    "Jacobi",
    "LegendreScalarPolynomialFeatures",
    "OrthogonalClassifier",
    "OrthogonalFeatures",
    "OrthogonalRegressor",
    "PolynomialFeatures",
    "QuantileTransformer",
    "SplineTransformer",
    "Tensor",
    "TotalDegree",
    "chebfit",
    "chebval",
    "chebvander",
    "chebvander2d",
    "chebvander3d",
    "hermefit",
    "hermeval",
    "hermevander",
    "hermevander2d",
    "hermevander3d",
    "hermfit",
    "hermval",
    "hermvander",
    "hermvander2d",
    "hermvander3d",
    "interp_cdf",
    "lagfit",
    "lagval",
    "lagvander",
    "lagvander2d",
    "lagvander3d",
    "legfit",
    "legval",
    "legvander",
    "legvander2d",
    "legvander3d",
    "orthovander",
    "polyvander",
    "polyvander2d",
    "polyvander3d",
    "quantile_transform",
    "show_config",
]

# These are imported on first use, since scikit-learn and SciPy take ten times as long as NumPy.
_MODULES = {
    "Hyperbolic": "_features.interactions",
    "LegendreScalarPolynomialFeatures": "_dropins.legendre",
    "OrthogonalClassifier": "_models.classifier",
    "OrthogonalFeatures": "_features.transformer",
    "OrthogonalRegressor": "_models.regressor",
    "PolynomialFeatures": "_dropins.polynomial",
    "QuantileTransformer": "_dropins.quantile",
    "SplineTransformer": "_dropins.spline",
    "Tensor": "_features.interactions",
    "TotalDegree": "_features.interactions",
    "quantile_transform": "_dropins.quantile",
}

_config.choose_instruction_set()


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if not _typing.TYPE_CHECKING:  # which would take any name for an attribute

    def __getattr__(name: str) -> object:
        if name in ("plot", "polynomial"):
            # `plot` takes the lock itself. Holding it here too could deadlock with another thread
            # that has begun to import `plot` and waits for the lock.
            return _import_module(f"orthofeat.{name}")
        if name not in _MODULES:
            raise AttributeError(f"module 'orthofeat' has no attribute {name!r}")
        with _IMPORT_LOCK:
            globals()[name] = getattr(_import_module(f"orthofeat.{_MODULES[name]}"), name)
        return globals()[name]
