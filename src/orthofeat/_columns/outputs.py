"""The kinds of output, and the types through which a column lists and compiles its outputs."""

from collections.abc import Hashable
from typing import NamedTuple

from orthofeat._core.arrays import Array
from orthofeat._core.program import ProgramBuilder

# The kinds of output. Pickles store a kind's index, so the order must not change.
KINDS = ("bias", "polynomial", "linear", "missing", "category", "lookup")
BIAS, POLYNOMIAL, LINEAR, MISSING, CATEGORY, LOOKUP = range(len(KINDS))
# An internal kind of output: the code of a row's category, or the number of its entry in a lookup.
# It is never a feature, and is never pickled.
CODE = -1


class OwnTerms(NamedTuple):
    """A column's outputs of one kind that involve no other column.

    `degrees` has one entry for each output. For a category it holds the code.
    """

    kind: int
    degrees: Array


class Run(NamedTuple):
    """Consecutive outputs that differ only in their last factor's degree, which rises by 1."""

    kind: int
    columns: list[int]  # the number of each factor's column
    degrees: list[int]  # the degree of each factor in the first output
    scale: float
    output: int  # the number of the first output
    length: int


class Writer(NamedTuple):
    """The program builder, options and slots with which column `j` writes its instructions.

    All columns reuse the same four slots.
    """

    builder: ProgramBuilder
    j: int
    name: str
    normalize: bool
    smoothness: float
    x: int  # the slot of the column's values
    present: int  # the slot that is 1 where the column has a value, and 0 elsewhere
    t: int  # a slot for temporary values
    spare: int  # a second slot for temporary values
    # Slots that several columns read, keyed by what they hold. Only `scratch` is overwritten.
    kept: dict[Hashable, int]

    def scratch(self, purpose: str) -> int:
        """Return a further slot for temporary values, which all columns reuse for one `purpose`."""
        if purpose not in self.kept:
            self.kept[purpose] = self.builder.slots()
        return self.kept[purpose]
