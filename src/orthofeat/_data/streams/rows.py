"""Rows in a stream. A pass reads one part after another, and all threads work on each."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, TypeVar, cast

import numpy as np
from sklearn.utils import check_array

from orthofeat._core.arrays import Array
from orthofeat._data.cells import Labels
from orthofeat._data.frames import read_columns
from orthofeat._data.rows import Part, Raw, Rows, Step, X_co, run_steps
from orthofeat._data.streams.passes import Passes
from orthofeat._data.streams.stream import Stream, rows_per_part

R = TypeVar("R")


def _read_vector(frame: Raw, name: str | None) -> Array | None:
    """Return the column `name` of targets or weights as an array, or None if `name` is None.

    Text without gaps gets a string dtype, since an array of objects is slow to check.
    """
    if name is None:
        return None
    (column,) = read_columns(frame.select([name]), [name])
    if not isinstance(column, Labels):
        return np.asarray(frame[name].to_numpy())
    has_gaps = (column.codes < 0).any()
    return np.array([*column.values, None] if has_gaps else column.values).take(column.codes)


@dataclass
class StreamRows(Rows[X_co]):
    """Rows in a stream, which is read again in every pass. `steps` are applied to each part."""

    has_one_schema = True

    passes: Passes
    template: Raw
    # The names of the stream's columns that hold the inputs, the target and the weights.
    inputs: list[str]
    y: str | None
    weights: str | None
    steps: tuple[Step, ...] = ()

    def __post_init__(self) -> None:
        self.n_rows, self.weighted = self.passes.n_rows, self.weights is not None

    def map(self, function: Callable[[Part[X_co]], Part[R]]) -> Rows[R]:
        return cast(Rows[R], replace(self, steps=(*self.steps, function)))

    def reduce(self, function: Callable[[Part[X_co]], R], merge: Callable[[R, R], R]) -> R:
        def visit(start: int, frame: Raw) -> Any:
            y, weights = _read_vector(frame, self.y), _read_vector(frame, self.weights)
            part = Part(frame.select(self.inputs), y, weights, start)
            return run_steps((*self.steps, function), part)

        others = [name for name in (self.y, self.weights) if name is not None]
        # An error's traceback must not keep the library's reader running.
        with closing(self.passes.read(self.inputs + others)) as parts:
            result: R = reduce(merge, (visit(start, frame) for start, frame in parts))
        return result

    def without_inputs(self) -> Rows[Any]:
        return replace(self, inputs=[])


def rows_of(
    stream: Stream, y: Any, weights: Any, fitted: Sequence[str] | None = None
) -> StreamRows[Raw]:
    """Return the rows of a stream, in which `y` and `weights` are column names or None.

    The inputs are the columns named `fitted`, or if that is None, all the other columns.
    """
    stream.check_name(y, "y")
    stream.check_name(weights, "sample_weight")
    inputs = stream.inputs(fitted, [y, weights])
    if not inputs:
        raise ValueError(f"X has no columns besides y and sample_weight; it has {stream.names}.")
    passes = Passes(stream, rows_per_part(len(inputs)))
    if not passes.n_rows:
        check_array(np.empty((0, len(inputs))))
    return StreamRows(passes, stream.template.select(inputs), inputs, y, weights)
