"""A re-export of ``numpy.polynomial.polyutils``, so that a script's imports keep working."""

from numpy.polynomial import polyutils as _numpy
from numpy.polynomial.polyutils import *

from orthofeat._dropins.stand_ins import attributes_of as _attributes_of

__all__ = list(_numpy.__all__)
__getattr__ = _attributes_of(_numpy)
