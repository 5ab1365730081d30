"""Writing nodes, and gathering like steps on many rows into one.

A row is one number for each row of the input, as in a kernel program. A tensor holds several, along
its first axis. All rows that take the same step at the same depth take it together, so the number
of nodes hardly grows with the number of columns or features.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from orthofeat._core.arrays import Array

Row: TypeAlias = int


class Graph:
    """skl2onnx's scope and container."""

    def __init__(self, scope: Any, container: Any) -> None:
        self._scope, self._container = scope, container
        self._constants: dict[Hashable, str] = {}

    def name(self) -> str:
        return str(self._scope.get_unique_variable_name(f"of{len(self._container.nodes)}"))

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        key = array.dtype.str, array.shape, array.tobytes()
        if key not in self._constants:
            name = self._constants[key] = self.name()
            if array.dtype.kind == "U":
                content = [text.encode() for text in array.tolist()]
                self._container.add_initializer(name, TensorProto.STRING, array.shape, content)
            else:
                array = array.astype(np.int64) if array.dtype.kind == "i" else array
                kind = helper.np_dtype_to_tensor_dtype(array.dtype)
                self._container.add_initializer(name, kind, None, numpy_helper.from_array(array))
        return self._constants[key]

    def add(self, operator: str, inputs: Sequence[Any], outputs: list[str], **options: Any) -> None:
        """An input that is no name becomes a constant."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        self._container.add_node(operator, names, outputs, name=f"{outputs[0]}_node", **options)

    def __call__(self, operator: str, *inputs: Any, **options: Any) -> str:
        output = self.name()
        self.add(operator, inputs, [output], **options)
        return output

    def to_double(self, x: str) -> str:
        return self("Cast", x, to=TensorProto.DOUBLE)


class _Call(NamedTuple):
    row: Row
    inputs: tuple[Row, ...]
    parameters: tuple[Any, ...]


class Batch:
    """The rows that take one step together."""

    def __init__(self, flow: "Flow", calls: list[_Call]) -> None:
        self._flow, self._calls = flow, calls

    def input(self, k: int, some: Sequence[int] | None = None) -> str:
        calls = self._calls if some is None else [self._calls[i] for i in some]
        return self._flow.tensor([call.inputs[k] for call in calls])

    def each(self, k: int) -> list[Any]:
        return [call.parameters[k] for call in self._calls]

    def numbers(self, k: int) -> Array:
        """A parameter as a column; or as one number, if it is the same for all."""
        values = np.array(self.each(k))
        return (
            values[:1]
            if values.tobytes() == values[:1].tobytes() * len(values)
            else values[:, None]
        )


Step: TypeAlias = Callable[[Graph, Batch], str]


class Flow:
    """Steps wait until `run`, when all that can go together are known."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._depths: list[int] = []
        self._homes: dict[Row, tuple[str, int]] = {}
        self._sizes: dict[str, int] = {}
        self._waiting: dict[tuple[int, Step, Hashable], list[_Call]] = defaultdict(list)

    def _place(self, tensor: str, rows: Sequence[Row]) -> None:
        self._homes |= {row: (tensor, place) for place, row in enumerate(rows)}
        self._sizes[tensor] = len(rows)

    def rows_of(self, tensor: str, count: int) -> list[Row]:
        rows = list(range(len(self._depths), len(self._depths) + count))
        self._depths += [0] * count
        self._place(tensor, rows)
        return rows

    def take(self, step: Step, inputs: tuple[Row, ...], *parameters: Any, key: Hashable = 0) -> Row:
        """Only rows with the same `key` go together."""
        row = len(self._depths)
        self._depths.append(1 + max(self._depths[each] for each in inputs))
        self._waiting[self._depths[row], step, key].append(_Call(row, inputs, parameters))
        return row

    def run(self) -> None:
        for (_, step, _), calls in sorted(self._waiting.items(), key=lambda item: item[0][0]):
            self._place(step(self._graph, Batch(self, calls)), [call.row for call in calls])
        self._waiting.clear()

    def tensor(self, rows: Sequence[Row]) -> str:
        """Of rows that have been computed."""
        wanted: dict[str, dict[int, Row]] = defaultdict(dict)
        for row in rows:
            tensor, place = self._homes[row]
            wanted[tensor][place] = row
        if len(wanted) == 1:
            return self._picked(tensor, [self._homes[row][1] for row in rows], self._sizes[tensor])
        parts = [self._picked(name, list(some), self._sizes[name]) for name, some in wanted.items()]
        order = {
            row: k for k, row in enumerate(r for some in wanted.values() for r in some.values())
        }
        joined = self._graph("Concat", *parts, axis=0)
        return self._picked(joined, [order[row] for row in rows], len(order))

    def _picked(self, tensor: str, places: list[int], size: int) -> str:
        return tensor if places == list(range(size)) else self._graph("Gather", tensor, places)
