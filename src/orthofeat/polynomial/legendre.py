"""A drop-in for ``numpy.polynomial.legendre``. A name that is not defined here is NumPy's."""

from numpy.polynomial import legendre as _numpy
from numpy.polynomial.legendre import *

from orthofeat._dropins.numpy_families import LEG as _FAMILY
from orthofeat._dropins.stand_ins import MixesWithNumpy as _MixesWithNumpy
from orthofeat._dropins.stand_ins import attributes_of as _attributes_of
from orthofeat._dropins.stand_ins import functions_of as _functions_of

__all__ = list(_numpy.__all__)
__getattr__ = _attributes_of(_numpy)
# Type checkers do not see this, and so keep NumPy's signatures.
globals().update(_functions_of(_FAMILY))


class Legendre(_MixesWithNumpy, _numpy.Legendre):
    """A Legendre series, with fast calls and a fast `fit`.

    A drop-in for ``numpy.polynomial.Legendre``, and a subclass of it.

    Examples
    --------
    >>> from orthofeat.polynomial import Legendre
    >>> line = Legendre.fit([0, 1, 2], [1, 3, 5], deg=1)
    >>> line(4.0).round(9).item()
    9.0
    """

    _val = staticmethod(legval)
    _fit = staticmethod(legfit)
