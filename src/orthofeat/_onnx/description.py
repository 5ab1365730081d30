"""What an estimator says of itself, for a graph to be written."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from orthofeat._core.arrays import Array, DType
from orthofeat._core.routine import Routine
from orthofeat._data.names import ColumnIndex
from orthofeat._data.readers import NumberReader, Reader


class InputDescription(NamedTuple):
    index: ColumnIndex  # type: ignore[assignment]
    readers: Sequence[Reader]
    used: Sequence[int]  # the inputs and added columns that the program loads
    refuses_gaps: bool = False
    refuses_unknown: bool = False

    @classmethod
    def of_numbers(cls, names: Sequence[str], refuses_gaps: bool) -> "InputDescription":
        readers = [NumberReader()] * len(names)
        return cls(ColumnIndex(names, False), readers, range(len(names)), refuses_gaps)


class Link(NamedTuple):
    """A prediction is ``offset + scale * operator(eta)``, held within `low` and `high`."""

    operator: str | None = None  # ONNX's name
    offset: float = 0.0
    scale: float = 1.0
    low: float = -np.inf
    high: float = np.inf


class Description(NamedTuple):
    """A transformer's outputs are the routine's. A model has weights, an intercept and a link."""

    inputs: InputDescription
    routine: Routine
    weights: Array | None = None  # the routine's, with a row for each output
    intercept: Array | None = None
    link: Link = Link()
    dtype: DType | None = None  # of a transformer's output, if it does not follow the input
