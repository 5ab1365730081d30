"""Faithful copies of SciPy's newer distributions, such as ``stats.Normal(mu=100, sigma=15)``.

Left to themselves they fail in three ways. ``Normal.__new__`` makes a standard normal unless it
is given parameters, and ``copy`` and ``pickle`` give it none. ``make_distribution``, ``exp`` and
their kin hold local classes and lambdas, which ``pickle`` refuses. And a class gets attributes
for its parameters only when ``__init__`` runs, which in a new process it may never have.
"""

import copyreg
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

# Marks a distribution that is stored with its code. The value is what `_pack` made.
_PACKED = "_orthofeat_distribution"
_PYTHON = f"{sys.implementation.name} {sys.version_info.major}.{sys.version_info.minor}"
# Of a state's dicts and lists. It reaches a column's mapping, and ends a walk in circles.
_DEPTH = 8


def _is_random_variable(value: Any) -> bool:
    """The classes share no public base."""
    return hasattr(type(value), "icdf")


def _reduce_normal(normal: Any) -> tuple[Any, ...]:
    """What pickle's first protocol does: make the object without its class's ``__new__``."""
    rebuild = copyreg._reconstructor  # type: ignore[attr-defined]
    return rebuild, (type(normal), object, None), normal.__getstate__()


def keep_normals() -> None:
    """Have ``copy`` and ``pickle`` keep the class of a ``Normal``, in the whole process.

    Nothing narrower reaches one inside a mixture or a closure, or in the grid of a search, which
    scikit-learn copies before an estimator sees it. Loading needs no such step.
    """
    normal = getattr(sys.modules.get("scipy.stats"), "Normal", None)
    classes = [] if normal is None else [normal]
    for cls in classes:
        classes += cls.__subclasses__()
        has_own_way = (cls.__reduce__, cls.__reduce_ex__) != (
            object.__reduce__,
            object.__reduce_ex__,
        )
        if not has_own_way and cls not in copyreg.dispatch_table:
            copyreg.pickle(cls, _reduce_normal)


def _parts(value: Any) -> Iterator[Any]:
    """A distribution, and those that it transforms or mixes."""
    if _is_random_variable(value):
        yield value
        for inner in (getattr(value, "_dist", None), *getattr(value, "_components", ())):
            yield from _parts(inner)


def is_spoilt(value: Any) -> bool:
    """Whether it is, or is made of, a ``Normal`` that was copied without `keep_normals`."""
    standard = (part for part in _parts(value) if type(part).__name__ == "StandardNormal")
    given = (getattr(part, "_original_parameters", {}) for part in standard)
    return any(asked.get("mu", 0) != 0 or asked.get("sigma", 1) != 1 for asked in given)


def _parameter(name: str, variable: Any) -> Any:
    return variable._parameters[name].copy()[()]


def _add_parameter_attributes(variable: Any) -> None:
    """As SciPy's ``__init__`` does. Without them even ``repr`` fails."""
    for part in _parts(variable):
        for name in getattr(part, "_parameters", ()):
            if type(part).__module__.startswith("scipy.") and not hasattr(type(part), name):
                setattr(type(part), name, property(partial(_parameter, name)))


def _pack(variable: Any) -> Any:
    """`variable` itself if pickle can store it, or if nothing can: then pickle will say why."""
    from joblib import wrap_non_picklable_objects

    with suppress(pickle.PicklingError, AttributeError, TypeError):
        pickle.dumps(variable)
        return variable
    with suppress(pickle.PicklingError, AttributeError, TypeError):
        stored = pickle.dumps(wrap_non_picklable_objects(variable, keep_wrapper=False))
        return {_PACKED: (_PYTHON, stored)}
    return variable


def _unpack(value: Any) -> Any:
    if type(value) is dict:
        python, stored = value[_PACKED]
        if python != _PYTHON:
            raise ValueError(
                f"This estimator's mapping holds functions that were pickled as code for {python}, "
                f"which {_PYTHON} cannot run. Load it there, or fit it again with a frozen "
                "distribution such as scipy.stats.lognorm(1), which loads anywhere."
            )
        value = pickle.loads(stored)
    _add_parameter_attributes(value)
    return value


def _replaced(
    value: Any, convert: Callable[[Any], Any], done: dict[int, Any], depth: int = _DEPTH
) -> Any:
    """`value` with each distribution converted, once however often it appears.

    A dict or list in which nothing changes is returned itself.
    """
    kind = type(value)
    if _is_random_variable(value) or (kind is dict and _PACKED in value):
        if id(value) not in done:
            done[id(value)] = convert(value)
        return done[id(value)]
    if not depth or (kind is not dict and kind is not list):
        return value
    old = value.values() if kind is dict else value
    new = [_replaced(item, convert, done, depth - 1) for item in old]
    if all(a is b for a, b in zip(old, new, strict=True)):
        return value
    return dict(zip(value, new, strict=True)) if kind is dict else new


def pack_variables(state: Any) -> Any:
    """An estimator's state, in which ``pickle`` can store every distribution."""
    keep_normals()
    return _replaced(state, _pack, {})


def unpack_variables(state: Any) -> Any:
    return _replaced(state, _unpack, {})
