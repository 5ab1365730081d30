"""Writing ONNX nodes, and batching equal steps so that they share their nodes.

A `Row` holds one number for each row of the input, like a slot of a kernel program. A tensor stacks
several `Row`s along its first axis. A step is a function that writes the nodes of one operation.
All `Row`s that the same step makes at the same depth are computed together, so the number of nodes
hardly grows with the number of columns or features.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from orthofeat._core.arrays import Array

Row: TypeAlias = int


class Graph:
    """A writer of nodes into skl2onnx's scope and container. Tensors are known by their names."""

    def __init__(self, scope: Any, container: Any) -> None:
        self._scope, self._container = scope, container
        self._constants: dict[Hashable, str] = {}

    def name(self) -> str:
        """Return a new, unique name for a tensor."""
        return str(self._scope.get_unique_variable_name(f"of{len(self._container.nodes)}"))

    def _constant(self, value: Any) -> str:
        """Return the name of an initializer that holds `value`. Equal constants are stored once."""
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
        """Add a node with the given outputs. An input that is not a string becomes a constant."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        self._container.add_node(operator, names, outputs, name=f"{outputs[0]}_node", **options)

    def __call__(self, operator: str, *inputs: Any, **options: Any) -> str:
        """Add a node with one output, and return the name of that output."""
        output = self.name()
        self.add(operator, inputs, [output], **options)
        return output

    def to_double(self, x: str) -> str:
        return self("Cast", x, to=TensorProto.DOUBLE)


class _Call(NamedTuple):
    """One scheduled use of a step: the row that it makes, its input rows and its parameters."""

    row: Row
    inputs: tuple[Row, ...]
    parameters: tuple[Any, ...]


class Batch:
    """The calls of one step that are computed together, by the same nodes."""

    def __init__(self, flow: "Flow", calls: list[_Call]) -> None:
        self._flow, self._calls = flow, calls

    def input(self, k: int, subset: Sequence[int] | None = None) -> str:
        """Return a tensor that stacks input `k` of every call, or of the calls in `subset`."""
        calls = self._calls if subset is None else [self._calls[i] for i in subset]
        return self._flow.tensor([call.inputs[k] for call in calls])

    def parameters(self, k: int) -> list[Any]:
        """Return parameter `k` of every call."""
        return [call.parameters[k] for call in self._calls]

    def numbers(self, k: int) -> Array:
        """Return parameter `k` of every call as a column, or as one number if all are the same."""
        values = np.array(self.parameters(k))
        return (
            values[:1]
            if values.tobytes() == values[:1].tobytes() * len(values)
            else values[:, None]
        )


Step: TypeAlias = Callable[[Graph, Batch], str]


class Flow:
    """A scheduler of steps on rows. It writes no nodes until `run`, when it knows every batch.

    A row's depth is the length of the longest chain of steps that leads to it.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._depths: list[int] = []
        self._locations: dict[Row, tuple[str, int]] = {}  # each row's tensor and index in it
        self._sizes: dict[str, int] = {}  # the number of rows in each tensor
        self._pending: dict[tuple[int, Step, Hashable], list[_Call]] = defaultdict(list)

    def _place(self, tensor: str, rows: Sequence[Row]) -> None:
        """Record that `tensor` holds these rows, in this order."""
        self._locations |= {row: (tensor, place) for place, row in enumerate(rows)}
        self._sizes[tensor] = len(rows)

    def rows_of(self, tensor: str, count: int) -> list[Row]:
        """Register an existing tensor of `count` rows, and return those rows."""
        rows = list(range(len(self._depths), len(self._depths) + count))
        self._depths += [0] * count
        self._place(tensor, rows)
        return rows

    def schedule(
        self, step: Step, inputs: tuple[Row, ...], *parameters: Any, key: Hashable = 0
    ) -> Row:
        """Schedule `step` on the rows `inputs`, and return the row that it will make.

        Calls share a batch only if they have the same step, depth and `key`.
        """
        row = len(self._depths)
        self._depths.append(1 + max(self._depths[each] for each in inputs))
        self._pending[self._depths[row], step, key].append(_Call(row, inputs, parameters))
        return row

    def run(self) -> None:
        """Write the nodes of all scheduled steps, in order of depth."""
        for (_, step, _), calls in sorted(self._pending.items(), key=lambda item: item[0][0]):
            self._place(step(self._graph, Batch(self, calls)), [call.row for call in calls])
        self._pending.clear()

    def tensor(self, rows: Sequence[Row]) -> str:
        """Return a tensor that stacks `rows`, which must have been computed already."""
        wanted: dict[str, dict[int, Row]] = defaultdict(dict)
        for row in rows:
            tensor, place = self._locations[row]
            wanted[tensor][place] = row
        if len(wanted) == 1:
            return self._gathered(
                tensor, [self._locations[row][1] for row in rows], self._sizes[tensor]
            )
        parts = [
            self._gathered(name, list(held), self._sizes[name]) for name, held in wanted.items()
        ]
        order = {
            row: k for k, row in enumerate(r for held in wanted.values() for r in held.values())
        }
        joined = self._graph("Concat", *parts, axis=0)
        return self._gathered(joined, [order[row] for row in rows], len(order))

    def _gathered(self, tensor: str, places: list[int], size: int) -> str:
        """Return the rows at `places` of a tensor of `size` rows, adding a node only if needed."""
        return tensor if places == list(range(size)) else self._graph("Gather", tensor, places)
