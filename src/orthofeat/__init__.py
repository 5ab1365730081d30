"""Fast, well-conditioned polynomial features of high degree for large tables."""

from importlib import import_module as _import_module

from orthofeat._basis.families import Gegenbauer, GeneralizedLaguerre, Jacobi
from orthofeat._basis.vander import orthovander
from orthofeat._core import config as _config
from orthofeat._core.config import show_config
from orthofeat._core.version import __version__ as __version__
from orthofeat._dropins.legendre import LegendreScalarPolynomialFeatures
from orthofeat._dropins.polynomial import PolynomialFeatures
from orthofeat._dropins.quantile import QuantileTransformer, quantile_transform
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
from orthofeat._features.interactions import Hyperbolic, Tensor, TotalDegree
from orthofeat._features.transformer import OrthogonalFeatures
from orthofeat._models.classifier import OrthogonalClassifier
from orthofeat._models.regressor import OrthogonalRegressor
from orthofeat._quantiles.cdf import interp_cdf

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
    "Tensor",
    "TotalDegree",
    "chebvander",
    "chebvander2d",
    "chebvander3d",
    "hermevander",
    "hermevander2d",
    "hermevander3d",
    "hermvander",
    "hermvander2d",
    "hermvander3d",
    "interp_cdf",
    "lagvander",
    "lagvander2d",
    "lagvander3d",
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

# Pickles name these by their public path, so that private modules are free to move.
for _name in __all__:
    globals()[_name].__module__ = __name__

_config.choose_instruction_set()


def __getattr__(name: str) -> object:
    """Import `orthofeat.plot` on first use, since matplotlib is optional."""
    if name == "plot":
        return _import_module("orthofeat.plot")
    raise AttributeError(f"module 'orthofeat' has no attribute {name!r}")
