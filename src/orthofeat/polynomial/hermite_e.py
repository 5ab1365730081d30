"""A drop-in for ``numpy.polynomial.hermite_e``.

The functions that evaluate series, fit them and build Vandermonde matrices run in orthofeat's
kernel, and `HermiteE` evaluates and fits through them. Every other name is NumPy's own object.
"""

from numpy.polynomial import hermite_e as _numpy
from numpy.polynomial.hermite_e import *

from orthofeat._dropins.numpy_families import HERME as _FAMILY
from orthofeat._dropins.stand_ins import MixesWithNumpy as _MixesWithNumpy
from orthofeat._dropins.stand_ins import attributes_of as _attributes_of
from orthofeat._dropins.stand_ins import functions_of as _functions_of

__all__ = list(_numpy.__all__)
__getattr__ = _attributes_of(_numpy)
# The drop-ins replace NumPy's functions at run time, so type checkers keep NumPy's signatures.
globals().update(_functions_of(_FAMILY))


class HermiteE(_MixesWithNumpy, _numpy.HermiteE):
    """A series of the probabilists' Hermite polynomials He, with fast evaluation and a fast `fit`.

    A drop-in for ``numpy.polynomial.HermiteE``, and a subclass of it.

    Parameters
    ----------
    coef : array_like
        The coefficients of the series, by increasing degree.
    domain : array_like of shape (2,), optional
        The interval of x that is mapped linearly onto `window` before the series is evaluated. The
        default is [-1, 1].
    window : array_like of shape (2,), optional
        The interval onto which `domain` is mapped. The default is [-1, 1].
    symbol : str, default="x"
        The name of the variable when the series is printed.

    Examples
    --------
    >>> from orthofeat.polynomial import HermiteE
    >>> line = HermiteE.fit([0, 1, 2], [1, 3, 5], deg=1)
    >>> line(4.0).round(9).item()
    9.0
    """

    # NumPy's base class evaluates and fits through these two hooks.
    _val = staticmethod(hermeval)
    _fit = staticmethod(hermefit)
