"""Rows in a stream. A pass reads one part after another, and all threads work on each."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, TypeVar, cast

import numpy as np
from sklearn.utils import check_array

from orthofeat._core.arrays import Array
from orthofeat._data.cells import Labels
from orthofeat._data.frames import read_columns
from orthofeat._data.rows import VECTORS, Part, Raw, Rows, Step, X_co, run_steps
from orthofeat._data.streams.passes import Passes
from orthofeat._data.streams.stream import Stream, rows_per_part, select

R = TypeVar("R")


def read_vector(frame: Raw, name: str | list[str]) -> Array:
    """Return the column `name` of a part as an array, or several columns as a matrix.

    Text without gaps gets a string dtype, since an array of objects is slow to check.
    """
    if not isinstance(name, str):
        return np.column_stack([read_vector(frame, each) for each in name])
    (column,) = read_columns(select(frame, [name]), [name])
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
    inputs: list[str]  # the names of the stream's columns that hold the inputs
    vectors: dict[str, str | list[str]]  # the columns that fill each field of `Part`, by name
    steps: tuple[Step, ...] = ()

    def __post_init__(self) -> None:
        self.n_rows, self.weighted = self.passes.n_rows, "weights" in self.vectors

    def map(self, function: Callable[[Part[X_co]], Part[R]]) -> Rows[R]:
        return cast(Rows[R], replace(self, steps=(*self.steps, function)))

    def reduce(self, function: Callable[[Part[X_co]], R], merge: Callable[[R, R], R]) -> R:
        def visit(start: int, frame: Raw) -> Any:
            vectors = {key: read_vector(frame, name) for key, name in self.vectors.items()}
            part = Part(select(frame, self.inputs), start=start, **vectors)
            return run_steps((*self.steps, function), part)

        others = self.passes.stream.named_by(self.vectors)
        # An error's traceback must not keep the library's reader running.
        with closing(self.passes.read(self.inputs + others)) as parts:
            result: R = reduce(merge, (visit(start, frame) for start, frame in parts))
        return result

    def without_inputs(self) -> Rows[Any]:
        return replace(self, inputs=[])


def rows_of(
    stream: Stream, vectors: Mapping[str, Any], fitted: Sequence[str] | None = None
) -> StreamRows[Raw]:
    """Return the rows of a stream. `vectors` maps fields of `Part` to column names or None.

    The inputs are the columns named `fitted`, or if that is None, all the other columns.
    """
    vectors = {key: name for key, name in vectors.items() if name is not None}
    others = stream.named_by(vectors)
    inputs = stream.inputs(fitted, others)
    if not inputs:
        given = " and ".join(VECTORS[key] for key in vectors)
        raise ValueError(f"X has no columns besides {given}; it has {stream.names}.")
    passes = Passes(stream, rows_per_part(len(inputs)), [*others, *inputs][0])
    if not passes.n_rows:
        check_array(np.empty((0, len(inputs))))
    return StreamRows(passes, select(stream.template, inputs), inputs, vectors)
