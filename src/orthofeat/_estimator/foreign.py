"""The private names of other libraries that we rely on, in one place for when they move."""

from typing import Any, TypeAlias

from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import (
    HasMethods,
    Interval,
    InvalidParameterError,
    RealNotInt,
    StrOptions,
    validate_parameter_constraints,
)
from sklearn.utils._pprint import _EstimatorPrettyPrinter
from sklearn.utils._set_output import _get_output_config

__all__ = [
    "ROUTING_ATTRIBUTE",
    "HasMethods",
    "Interval",
    "InvalidParameterError",
    "PlainRequests",
    "RealNotInt",
    "StrOptions",
    "output_container",
    "plain_requests",
    "print_like_an_estimator",
    "restore_requests",
    "validate_parameter_constraints",
]

# Where ``set_fit_request`` and its kin keep an object whose fields change between versions.
ROUTING_ATTRIBUTE = "_metadata_request"

# From a method to its parameters, and from each to what was asked for.
PlainRequests: TypeAlias = dict[str, dict[str, bool | str | None]]


def plain_requests(request: Any) -> PlainRequests:
    """What the user asked for. `request` may have been pickled by any scikit-learn."""
    plain = {}
    for method, entry in vars(request).items():
        fields = getattr(entry, "__dict__", {})
        if method == "owner" or "_requests" not in fields:
            continue
        # None is the default, and from scikit-learn 1.10 also a way to turn a default off.
        explicit = fields.get("_explicit_requests", ())
        asked = {k: v for k, v in fields["_requests"].items() if v is not None or k in explicit}
        if asked:
            plain[method] = asked
    return plain


def restore_requests(estimator: Any, plain: PlainRequests) -> None:
    """Give an estimator that has no requests yet those of `plain_requests`."""
    request = estimator._get_metadata_request()
    for method, asked in plain.items():
        for parameter, alias in asked.items():
            getattr(request, method).add_request(param=parameter, alias=alias)
    setattr(estimator, ROUTING_ATTRIBUTE, request)


def print_like_an_estimator(cls: type) -> None:
    """Let a class with a `__repr__` of its own be wrapped into lines inside a pipeline's repr."""
    printers = _EstimatorPrettyPrinter._dispatch
    printers[cls.__repr__] = printers[BaseEstimator.__repr__]


def output_container(transformer: object) -> str:
    """What ``set_output``, or else ``set_config``, asks for."""
    return str(_get_output_config("transform", transformer)["dense"])
