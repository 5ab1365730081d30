"""What the six modules of `orthofeat.polynomial` share."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from orthofeat._dropins import fit, val, vander
from orthofeat._dropins.numpy_families import NumpyFamily
from orthofeat._dropins.val_nd import define_several_variables


def functions_of(family: NumpyFamily) -> dict[str, Callable[..., Any]]:
    """Our drop-ins for a family's functions, by name."""
    homes = {"val": val, "fit": fit, "vander": vander, "vander2d": vander, "vander3d": vander}
    functions = [getattr(module, family.prefix + suffix) for suffix, module in homes.items()]
    functions += define_several_variables(family, functions[0])
    return {function.__name__: function for function in functions}


class MixesWithNumpy:
    """Put it before a class of ``numpy.polynomial``, to make a subclass that stands in for it.

    NumPy's arithmetic and comparisons ask that the other series be an instance of one's own
    class. So NumPy's instances count as instances of the stand-in, as they did for a script
    before it changed its import.
    """

    @classmethod
    def __subclasshook__(cls, other: type) -> Any:
        if cls.__bases__[0] is MixesWithNumpy and cls.__bases__[1] in other.__mro__:
            return True
        return NotImplemented


def attributes_of(module: ModuleType) -> Callable[[str], Any]:
    """A module's ``__getattr__`` that gives NumPy's own object for any name that it lacks."""

    def get(name: str) -> Any:
        if name.startswith("__") or not hasattr(module, name):
            ours = module.__name__.replace("numpy", "orthofeat", 1)
            raise AttributeError(f"module {ours!r} has no attribute {name!r}")
        return getattr(module, name)

    return get
