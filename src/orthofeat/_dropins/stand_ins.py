"""The helpers from which the modules of `orthofeat.polynomial` are built."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from orthofeat._dropins import fit, val, vander
from orthofeat._dropins.numpy_families import NumpyFamily
from orthofeat._dropins.val_nd import define_several_variables


def functions_of(family: NumpyFamily) -> dict[str, Callable[..., Any]]:
    """Return our drop-ins for a family's functions, by name."""
    modules = {"val": val, "fit": fit, "vander": vander, "vander2d": vander, "vander3d": vander}
    functions = [getattr(module, family.prefix + suffix) for suffix, module in modules.items()]
    functions += define_several_variables(family, functions[0])
    return {function.__name__: function for function in functions}


class MixesWithNumpy:
    """A mixin that lets a subclass of a ``numpy.polynomial`` class work with NumPy's instances.

    It must be the first base, and NumPy's class the second. NumPy's arithmetic and comparisons
    require the other series to be an instance of one's own class. This mixin makes NumPy's
    instances count as instances of the subclass, as they did for a script before it changed its
    import.
    """

    @classmethod
    def __subclasshook__(cls, other: type) -> Any:
        if cls.__bases__[0] is MixesWithNumpy and cls.__bases__[1] in other.__mro__:
            return True
        return NotImplemented


def attributes_of(module: ModuleType) -> Callable[[str], Any]:
    """Return a module-level ``__getattr__`` that looks missing names up in NumPy's `module`."""

    def get(name: str) -> Any:
        if name.startswith("__") or not hasattr(module, name):
            ours = module.__name__.replace("numpy", "orthofeat", 1)
            raise AttributeError(f"module {ours!r} has no attribute {name!r}")
        return getattr(module, name)

    return get
