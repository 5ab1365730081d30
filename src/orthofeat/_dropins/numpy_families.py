"""The six families of ``numpy.polynomial``, and helpers that name and document their drop-ins."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from numpy import polynomial

from orthofeat._basis.families import NAMED_FAMILIES
from orthofeat._basis.vander import Basis


class NumpyFamily(NamedTuple):
    """One family of ``numpy.polynomial``."""

    prefix: str  # the start of its functions' names, such as "leg"
    module: str  # the name of its module, such as "legendre"
    title: str  # the words for its polynomials in docstrings

    @property
    def basis(self) -> Basis:
        return (NAMED_FAMILIES[self.module], False) if self.module in NAMED_FAMILIES else "monomial"

    @property
    def home(self) -> str:
        """The public module of the family's `val` and `fit`.

        At the top level, those of the powers would be mistaken for ``np.polyval`` and
        ``np.polyfit``, whose coefficients run the other way.
        """
        return "orthofeat" if self.module in NAMED_FAMILIES else "orthofeat.polynomial.polynomial"

    def original(self, suffix: str) -> Any:
        """Return NumPy's own function of this family, such as ``legval`` for the suffix "val"."""
        return getattr(getattr(polynomial, self.module), self.prefix + suffix)


LEG = NumpyFamily("leg", "legendre", "Legendre polynomials")
CHEB = NumpyFamily("cheb", "chebyshev", "Chebyshev polynomials")
HERM = NumpyFamily("herm", "hermite", "Hermite polynomials H")
HERME = NumpyFamily("herme", "hermite_e", "Hermite polynomials He")
LAG = NumpyFamily("lag", "laguerre", "Laguerre polynomials")
POLY = NumpyFamily("poly", "polynomial", "powers")

F = TypeVar("F", bound=Callable[..., Any])

_NOT_NUMPYS_POLYFIT = """

    .. warning::
        This is not ``np.poly{suffix}``, whose coefficients run from the highest power down. Here
        they run from the lowest up, so a line is ``[intercept, slope]``."""


def warning_for(family: NumpyFamily, suffix: str) -> str:
    """Return a docstring warning if NumPy has another function of this name, or else nothing."""
    return _NOT_NUMPYS_POLYFIT.format(suffix=suffix) if family is POLY else ""


def publish(function: F, name: str, docstring: str, module: str = "orthofeat") -> F:
    """Give a function its docstring, and the public name and module by which pickles find it."""
    function.__name__ = function.__qualname__ = name
    function.__doc__, function.__module__ = docstring, module
    return function
