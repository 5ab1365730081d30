"""The six families of ``numpy.polynomial``."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from numpy import polynomial

from orthofeat._basis.families import NAMED_FAMILIES
from orthofeat._basis.vander import Basis
from orthofeat._core.public import public


class NumpyFamily(NamedTuple):
    prefix: str
    module: str
    title: str

    @property
    def basis(self) -> Basis:
        return (NAMED_FAMILIES[self.module], False) if self.module in NAMED_FAMILIES else "monomial"

    def original(self, suffix: str) -> Any:
        return getattr(getattr(polynomial, self.module), self.prefix + suffix)


LEG = NumpyFamily("leg", "legendre", "Legendre polynomials")
CHEB = NumpyFamily("cheb", "chebyshev", "Chebyshev polynomials")
HERM = NumpyFamily("herm", "hermite", "Hermite polynomials H")
HERME = NumpyFamily("herme", "hermite_e", "Hermite polynomials He")
LAG = NumpyFamily("lag", "laguerre", "Laguerre polynomials")
POLY = NumpyFamily("poly", "polynomial", "powers")

F = TypeVar("F", bound=Callable[..., Any])


def publish(function: F, name: str, docstring: str) -> F:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = docstring
    return public(function)
