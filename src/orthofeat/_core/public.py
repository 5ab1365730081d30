"""The mark of a public class or function."""

from typing import TypeVar

T = TypeVar("T")


def public(definition: T) -> T:
    """Pickles then name it by its public path, so that private modules are free to move."""
    definition.__module__ = "orthofeat"
    return definition
