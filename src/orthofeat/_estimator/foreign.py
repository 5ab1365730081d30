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

# The attribute in which ``set_fit_request`` and similar methods keep their metadata requests, as
# an object whose fields change between versions of scikit-learn.
ROUTING_ATTRIBUTE = "_metadata_request"

# Metadata requests as plain data: ``requests[method][parameter]`` is what the user asked for.
PlainRequests: TypeAlias = dict[str, dict[str, bool | str | None]]


def plain_requests(request: Any) -> PlainRequests:
    """Return the user's metadata requests as plain dicts.

    `request` is scikit-learn's object for them, and may have been pickled by any of its versions.
    """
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
    """Set the metadata requests from `plain_requests` on an estimator that has none yet."""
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
    """Return the output container, such as "pandas", set by ``set_output`` or ``set_config``."""
    return str(_get_output_config("transform", transformer)["dense"])
