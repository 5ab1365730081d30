"""Faithful copies of SciPy's newer distributions, such as ``stats.Normal(mu=100, sigma=15)``.

Copying or pickling these distributions fails in three ways, which this module works around.

- ``Normal.__new__`` makes a standard normal unless it is given parameters, and ``copy`` and
  ``pickle`` give it none.
- The results of ``make_distribution``, ``exp`` and similar functions hold local classes and
  lambdas, which ``pickle`` refuses.
- A class gets attributes for its parameters only when ``__init__`` runs, which may never happen in
  the process that loads a pickle.
"""

import copyreg
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

# The dict key that marks a distribution stored with its code. Its value is the pair that `_pack`
# makes: the Python version and the pickled bytes.
_PACKED = "_orthofeat_distribution"
_PYTHON = f"{sys.implementation.name} {sys.version_info.major}.{sys.version_info.minor}"
# How many levels of a state's dicts and lists are searched for distributions. The limit is deep
# enough to reach a column's mapping, and stops the search if the state has a reference cycle.
_MAX_DEPTH = 8


def _is_random_variable(value: Any) -> bool:
    """Return whether `value` is one of SciPy's newer distributions, which have no public base."""
    return hasattr(type(value), "icdf")


def _reduce_normal(normal: Any) -> tuple[Any, ...]:
    """Reduce a ``Normal`` as pickle's protocol 0 does, which bypasses the class's ``__new__``."""
    rebuild = copyreg._reconstructor  # type: ignore[attr-defined]
    return rebuild, (type(normal), object, None), normal.__getstate__()


def _register_normal_reducer(for_scipy: bool) -> None:
    """Make ``copy`` and ``pickle`` preserve the class of a ``Normal``, in the whole process.

    A narrower fix would miss one inside a mixture or a closure. Unless `for_scipy`, only a user's
    subclasses are affected. Loading a pickle needs no such step.
    """
    normal = getattr(sys.modules.get("scipy.stats"), "Normal", None)
    classes = [] if normal is None else [normal]
    for cls in classes:
        classes += cls.__subclasses__()
        has_own_reducer = (cls.__reduce__, cls.__reduce_ex__) != (
            object.__reduce__,
            object.__reduce_ex__,
        )
        is_wanted = for_scipy or not cls.__module__.startswith("scipy.")
        if is_wanted and not has_own_reducer and cls not in copyreg.dispatch_table:
            copyreg.pickle(cls, _reduce_normal)


def _nested_distributions(value: Any) -> Iterator[Any]:
    """Yield a distribution, and recursively the distributions that it transforms or mixes."""
    if _is_random_variable(value):
        yield value
        for inner in (getattr(value, "_dist", None), *getattr(value, "_components", ())):
            yield from _nested_distributions(inner)


def damaged_normals(value: Any) -> Iterator[Any]:
    """Yield each ``Normal`` in a distribution that was copied without our reducer.

    Such a copy is a ``StandardNormal`` that still records non-standard original parameters.
    """
    for nested in _nested_distributions(value):
        asked = getattr(nested, "_original_parameters", {})
        if type(nested).__name__ == "StandardNormal" and (
            asked.get("mu", 0) != 0 or asked.get("sigma", 1) != 1
        ):
            yield nested


def repair_normals(value: Any) -> None:
    """Give each damaged ``Normal`` in a distribution its class back, which is all that it lost."""
    for normal in damaged_normals(value):
        normal.__class__ = sys.modules["scipy.stats"].Normal
        normal.reset_cache()  # which may hold the standard normal's formulas


def _parameter(name: str, variable: Any) -> Any:
    return variable._parameters[name].copy()[()]


def _add_parameter_attributes(variable: Any) -> None:
    """Add a property for each parameter to the distribution's class, as SciPy's ``__init__`` does.

    Without these properties even ``repr`` fails.
    """
    for nested in _nested_distributions(variable):
        for name in getattr(nested, "_parameters", ()):
            if type(nested).__module__.startswith("scipy.") and not hasattr(type(nested), name):
                setattr(type(nested), name, property(partial(_parameter, name)))


def _pack(variable: Any) -> Any:
    """Return `variable` if pickle can store it, and otherwise a dict that holds it with its code.

    If storing the code fails too, return `variable`, so that pickle raises its own error.
    """
    from joblib import wrap_non_picklable_objects

    _register_normal_reducer(for_scipy=True)
    with suppress(pickle.PicklingError, AttributeError, TypeError):
        pickle.dumps(variable)
        return variable
    with suppress(pickle.PicklingError, AttributeError, TypeError):
        stored = pickle.dumps(wrap_non_picklable_objects(variable, keep_wrapper=False))
        return {_PACKED: (_PYTHON, stored)}
    return variable


def _unpack(value: Any) -> Any:
    """Undo `_pack`, and make sure that the distribution's class has its parameter attributes."""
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


def _convert_distributions(
    value: Any, convert: Callable[[Any], Any], done: dict[int, Any], depth: int = _MAX_DEPTH
) -> Any:
    """Return `value` with `convert` applied to each distribution in its nested dicts and lists.

    `done` caches the results by id, so a distribution that appears several times is converted once.
    A dict or list in which nothing changes is returned itself, not copied.
    """
    kind = type(value)
    if _is_random_variable(value) or (kind is dict and _PACKED in value):
        if id(value) not in done:
            done[id(value)] = convert(value)
        return done[id(value)]
    if not depth or (kind is not dict and kind is not list):
        return value
    old = value.values() if kind is dict else value
    new = [_convert_distributions(item, convert, done, depth - 1) for item in old]
    if all(a is b for a, b in zip(old, new, strict=True)):
        return value
    return dict(zip(value, new, strict=True)) if kind is dict else new


def prepare_for_copies(parameters: Any) -> None:
    """Make copies of the distributions in `parameters` faithful, if there are any.

    A user's subclass of ``Normal`` is prepared in any case. It may be in a parameter grid, which
    scikit-learn copies before an estimator sees it, and `repair_normals` could not restore it.
    """
    found: dict[int, Any] = {}
    _convert_distributions(parameters, lambda variable: variable, found)
    _register_normal_reducer(for_scipy=bool(found))


def pack_variables(state: Any) -> Any:
    """Return an estimator's state with each distribution in a form that ``pickle`` can store."""
    return _convert_distributions(state, _pack, {})


def unpack_variables(state: Any) -> Any:
    """Return an estimator's state with the distributions from `pack_variables` restored."""
    return _convert_distributions(state, _unpack, {})
