"""The kinds of output, and the part of a kernel program that a column writes them into."""

from collections.abc import Hashable
from typing import NamedTuple

from orthofeat._core.arrays import Array
from orthofeat._core.program import ProgramBuilder

# The numbers are pickled.
KINDS = ("bias", "polynomial", "linear", "missing", "category", "lookup")
BIAS, POLYNOMIAL, LINEAR, MISSING, CATEGORY, LOOKUP = range(len(KINDS))
# The code of a row's category, or the number of its entry in a lookup. It is never a feature or
# pickled.
CODE = -1


class OwnTerms(NamedTuple):
    """Outputs of one kind that a column has by itself. A category's degree is its code."""

    kind: int
    degrees: Array


class Run(NamedTuple):
    """Outputs from number `output` on that differ only in their last degree, which rises by 1."""

    kind: int
    columns: list[int]
    degrees: list[int]  # of the first output
    scale: float
    output: int
    length: int


class Writer(NamedTuple):
    """What column number `j` writes its instructions with. All columns reuse the slots."""

    builder: ProgramBuilder
    j: int
    name: str
    normalize: bool
    smoothness: float
    x: int  # the slot of its values
    present: int  # that of 1 where it has a value, and 0 elsewhere
    t: int  # two for passing use
    spare: int
    # The slots of values that several columns need, by what they hold. None is ever overwritten.
    kept: dict[Hashable, int]
