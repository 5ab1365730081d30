"""A drop-in for ``numpy.polynomial``, with its six classes and its six modules.

Evaluation, fitting and Vandermonde matrices run in orthofeat's kernel. Every other name is NumPy's
own object.

Examples
--------
>>> from orthofeat.polynomial import legendre as L
>>> L.legval(0.5, L.legder([1, 2, 3])).item()
6.5
"""

from numpy import polynomial as _numpy
from numpy.polynomial import set_default_printstyle

from orthofeat._dropins.stand_ins import attributes_of as _attributes_of
from orthofeat.polynomial import chebyshev, hermite, hermite_e, laguerre, legendre, polynomial
from orthofeat.polynomial import polyutils as polyutils
from orthofeat.polynomial.chebyshev import Chebyshev
from orthofeat.polynomial.hermite import Hermite
from orthofeat.polynomial.hermite_e import HermiteE
from orthofeat.polynomial.laguerre import Laguerre
from orthofeat.polynomial.legendre import Legendre
from orthofeat.polynomial.polynomial import Polynomial

__all__ = [
    "Chebyshev",
    "Hermite",
    "HermiteE",
    "Laguerre",
    "Legendre",
    "Polynomial",
    "chebyshev",
    "hermite",
    "hermite_e",
    "laguerre",
    "legendre",
    "polynomial",
    "set_default_printstyle",
]
__getattr__ = _attributes_of(_numpy)
