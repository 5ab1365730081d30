"""The decorator that marks a class or function as public."""

from typing import TypeVar

T = TypeVar("T")


def public(definition: T) -> T:
    """Set the ``__module__`` of a class or function to "orthofeat".

    Pickles then refer to it by its public path, so private modules are free to move.
    """
    definition.__module__ = "orthofeat"
    return definition
