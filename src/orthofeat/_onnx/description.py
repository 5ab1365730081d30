"""The description that an estimator gives of itself, from which its ONNX graph is written."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from orthofeat._core.arrays import Array, DType
from orthofeat._core.routine import Routine
from orthofeat._data.names import ColumnIndex
from orthofeat._data.readers import NumberReader, Reader


class InputDescription(NamedTuple):
    """How an estimator reads its input columns, and which values it refuses."""

    index: ColumnIndex  # type: ignore[assignment]
    readers: Sequence[Reader]
    used: Sequence[int]  # the inputs and added columns that the program loads
    refuses_gaps: bool = False
    refuses_unknown: bool = False
    ranges: Sequence[tuple[float, float]] = ()  # each input's range, if values beyond are refused

    @classmethod
    def of_numbers(cls, names: Sequence[str], refuses_gaps: bool) -> "InputDescription":
        """Return the description of a table whose columns are all plain numbers."""
        readers = [NumberReader()] * len(names)
        return cls(ColumnIndex(names, False), readers, range(len(names)), refuses_gaps)


class Link(NamedTuple):
    """The map from a regressor's linear predictor `eta` to its prediction.

    A prediction is ``offset + scale * operator(eta)``, clipped to the range from `low` to `high`.
    """

    operator: str | None = None  # the name of an ONNX operator, or None for the identity
    offset: float = 0.0
    scale: float = 1.0
    low: float = -np.inf
    high: float = np.inf


class Description(NamedTuple):
    """Everything that is needed to write an estimator's graph.

    A transformer's outputs are those of `routine`. A model also has weights for those outputs, an
    intercept and a link.
    """

    inputs: InputDescription
    routine: Routine
    weights: Array | None = None  # the routine's weights, with a row for each output of the loss
    intercept: Array | None = None
    link: Link = Link()
    dtype: DType | None = None  # a transformer's output dtype, or None to follow the input
    has_offset: bool = False  # whether a model's graph has an input for its offset
