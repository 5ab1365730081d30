"""Reading a graph's inputs into rows of numbers and codes, as `Encoder` does in Python."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto

from orthofeat._core.arrays import FLOAT32, FLOAT64, Array, DType
from orthofeat._data.labels import LabelIndex, category_name, label_text, number_in
from orthofeat._data.readers import Ties
from orthofeat._data.table import UNSEEN
from orthofeat._data.zones import Zone
from orthofeat._onnx import steps
from orthofeat._onnx.description import InputDescription
from orthofeat._onnx.graph import Flow, Graph, Row

# ONNX strings cannot be missing. These words stand for a gap, unless they are labels of the column:
# the empty string, and the strings that onnxruntime makes of Python's missing values.
_GAP_WORDS = ("", "nan", "None", "<NA>")
# The integer that marks a gap in a LabelEncoder's output, until it is replaced by NaN.
_GAP_CODE = -2
_FLOATS: dict[int, DType] = {TensorProto.FLOAT: FLOAT32, TensorProto.DOUBLE: FLOAT64}


class Source(NamedTuple):
    """One of the graph's inputs."""

    name: str  # the input's name as the user gave it
    tensor: str  # the input's name inside the graph
    kind: int  # the ONNX number of the element type
    width: int  # the number of columns

    def matrix(self, graph: Graph) -> str:
        """Return the input reshaped to a matrix of `width` columns."""
        return graph("Reshape", self.tensor, [-1, self.width])


def _points(mapping: dict[float, float]) -> Array:
    """Return the items of `mapping` as a table of points (x, y), sorted by x."""
    return np.array(sorted(mapping.items()), np.float64)


class GraphInputs:
    """The graph's inputs, read as numbers and codes.

    `columns` has a row for each input and added column, and `constants` has a row of zeros and a
    row of ones. A graph cannot raise an error, so each row of `faults` is NaN where Python would
    raise one, and 0 elsewhere. Inputs are matched by name only if `fit` saw real names, rather than
    inventing x0, x1 and so on.
    """

    def __init__(
        self,
        graph: Graph,
        flow: Flow,
        sources: Sequence[Source],
        inputs: InputDescription,
        has_names: bool,
    ) -> None:
        self.graph, self.flow, self.description = graph, flow, inputs
        index = inputs.index
        length = graph("Gather", graph("Shape", sources[0].tensor), [0])
        shape = graph("Concat", [2], length, axis=0)
        self.constants = flow.rows_of(graph("Expand", [[0.0], [1.0]], shape), 2)
        self.faults: list[Row] = []
        self._numbers: dict[str, list[Row]] = {}

        places = [(source, k) for source in sources for k in range(source.width)]
        by_name = {source.name: (source, k) for source, k in places}
        names = index.names[: index.n_inputs]
        goes_by_name = has_names and len(by_name) == len(places)
        if goes_by_name and by_name.keys() == set(names):
            places = [by_name[name] for name in names]
        elif goes_by_name:
            for given, name in zip(by_name, names, strict=True):
                if given != name and given in names:
                    raise ValueError(
                        f"The ONNX input {given!r} stands where fit had column {name!r}. Give the "
                        "inputs all the names of fit, or their order."
                    )
        self.columns = [self.constants[0]] * len(index.names)
        read = {j: _InputColumn(self, names[j], *places[j]) for j in map(index.source, inputs.used)}
        for j in sorted(read):
            self.columns[j] = x = inputs.readers[j].export(read[j])
            if inputs.refuses_gaps:
                self.faults.append(self.within(x, -np.inf, np.inf, 0.0, np.nan))
        for x, (low, high) in zip(self.columns, inputs.ranges, strict=False):
            below, above = np.nextafter([low, high], [-np.inf, np.inf])
            self.faults.append(self.within(x, -np.inf, below, np.nan, 0.0))
            self.faults.append(self.within(x, above, np.inf, np.nan, 0.0))
        for j in (j for j in inputs.used if j >= index.n_inputs):
            i = index.source(j)
            is_cycle = index.is_cycle(j)
            self.columns[j] = (
                inputs.readers[i].export_clock(read[i]) if is_cycle else self.columns[i]
            )

    def numbers_of(self, source: Source) -> list[Row]:
        """Return a row of float64 for each column of one input of the graph."""
        if source.tensor not in self._numbers:
            tensor = self.graph("Transpose", self.graph.to_double(source.matrix(self.graph)))
            self._numbers[source.tensor] = self.flow.rows_of(tensor, source.width)
        return self._numbers[source.tensor]

    def within(self, x: Row, low: float, high: float, inside: float, outside: float) -> Row:
        """Return a row that is `inside` where ``low <= x <= high``, and `outside` elsewhere."""
        return self.flow.schedule(steps.within, (x,), low, high, inside, outside)

    def refuse_value(self, x: Row, value: float) -> None:
        """Make the graph's result NaN in the rows where `x` has this value."""
        self.faults.append(self.within(x, value, value, np.nan, 0.0))


class _InputColumn:
    """Column `k` of one input of the graph, as the `GraphInput` that a `Reader` exports to."""

    def __init__(self, inputs: GraphInputs, name: str, source: Source, k: int) -> None:
        self._inputs, self._graph, self._flow = inputs, inputs.graph, inputs.flow
        self._name, self._source, self._k = name, source, k
        self.is_text = source.kind == TensorProto.STRING

    def numbers(self, ties_for: Callable[[DType], Ties | None]) -> Row:
        """Return the column as numbers, with tied values restored and infinity refused."""
        if self.is_text:
            raise ValueError(f"Column {self._name!r} holds numbers, but its ONNX input is text.")
        x, kind = self._number(), self._source.kind
        if kind in _FLOATS and (ties := ties_for(_FLOATS[kind])):
            points = np.column_stack([ties.values.astype(FLOAT32), ties.values])
            x = self._flow.schedule(
                steps.match, (self._flow.schedule(steps.to_single, (x,)), x), points
            )
        return self._refusing_infinity(x)

    def codes(self, index: LabelIndex, accepts_unknown: bool) -> Row:
        """Return the codes of the column's labels, refusing unseen ones if the estimator does."""
        x = self._codes(index)
        if self._inputs.description.refuses_unknown and not accepts_unknown:
            self._inputs.refuse_value(x, UNSEEN)
        return x

    def gaps_of_text(self) -> Row:
        """Return a row that is NaN where the text stands for a gap, and `UNSEEN` elsewhere."""
        return self._encoded(dict.fromkeys(_GAP_WORDS, _GAP_CODE))

    def seconds(self, measure: str, origin: float) -> Row:
        """Return a column of times as seconds since `origin`, with infinity refused."""
        if self._source.kind not in (TensorProto.DOUBLE, TensorProto.INT64):
            raise ValueError(
                f"Column {self._name!r} holds {measure}, which ONNX takes as seconds in "
                "float64 or int64; for dates, since 1970 in UTC. Give its input that type."
            )
        return self._refusing_infinity(self._plus(self._inputs.constants[0], origin))

    def wall_clock(self, zone: Zone | None, offsets: tuple[float, float]) -> Row:
        """Return a column of dates as seconds on the local clock.

        The clock is that of `zone`. Without a zone, `offsets`, the lowest and highest UTC offset
        that `fit` saw, must be equal.
        """
        if zone is not None:
            points = np.column_stack([np.append(-np.inf, zone.changes), zone.offsets])
            return self._plus(self._flow.schedule(steps.staircase, (self._number(),), points))
        if offsets[0] < offsets[1]:
            raise ValueError(
                f"The cycles of column {self._name!r} follow each date's own UTC "
                "offset, which ONNX's seconds lack. Fit on dates that name a time zone."
            )
        return self._plus(self._inputs.constants[0], -offsets[0])

    def _number(self) -> Row:
        return self._inputs.numbers_of(self._source)[self._k]

    def _plus(self, addend: Row, origin: float = 0.0) -> Row:
        """Return the column's numbers minus `origin`, plus `addend`."""
        return self._flow.schedule(steps.add, (self._number(), addend), float(origin), 1.0)

    def _refusing_infinity(self, x: Row) -> Row:
        for end in (-np.inf, np.inf):
            self._inputs.refuse_value(x, end)
        return x

    def _encoded(self, codes: dict[Any, float]) -> Row:
        """Map the column's strings or integers through `codes`, with `UNSEEN` for all others."""
        g, is_text = self._graph, self.is_text
        column = g("Gather", self._source.matrix(g), [self._k], axis=1)
        found = g(
            "LabelEncoder",
            column if is_text else g("Cast", column, to=TensorProto.INT64),
            op_domain="ai.onnx.ml",
            op_version=2,
            values_int64s=list(map(int, codes.values())),
            default_int64=int(UNSEEN),
            **{"keys_strings" if is_text else "keys_int64s": list(codes)},
        )
        coded = g("Where", g("Equal", found, _GAP_CODE), np.nan, g.to_double(found))
        return self._flow.rows_of(g("Transpose", coded), 1)[0]

    def _codes(self, index: LabelIndex) -> Row:
        """Return the codes of the labels, whether the graph gets text, integers or floats."""
        known, name, source = index.codes, self._name, self._source

        def unambiguous(keys: Any) -> dict[Any, float]:
            """Return the code of each of `keys` that can mean only one category."""
            meant = {key: {known[label] for label in index.candidates(key)} for key in keys}
            return {key: codes.pop() for key, codes in meant.items() if len(codes) == 1}

        if self.is_text:
            texts = [spell(label) for label in known for spell in (label_text, category_name)]
            return self._encoded(dict.fromkeys(_GAP_WORDS, _GAP_CODE) | unambiguous(texts))
        numbers = [n for n in map(number_in, known) if n is not None and n == n]
        if known and not numbers:
            raise ValueError(
                f"Column {name!r} holds labels such as {next(iter(known))!r}, but its ONNX input "
                "is a number. Give to_onnx a row in which it is text, or a StringTensorType."
            )
        if source.kind not in _FLOATS and any(n % 1 for n in numbers):
            raise ValueError(
                f"Column {name!r} has fractions among its labels, but its ONNX input is an "
                "integer, as for any pandas categorical. Give to_onnx that column as floats."
            )
        integers = unambiguous(int(n) for n in numbers if abs(n) < 2**63 and not n % 1)
        if integers and source.kind not in _FLOATS:
            return self._encoded(integers)
        x = self._number()
        unseen = self._inputs.within(x, -np.inf, np.inf, UNSEEN, np.nan)
        with np.errstate(over="ignore"):
            singles = np.array(numbers, FLOAT32).tolist()
        if not (codes := unambiguous([*map(float, numbers), *singles])):
            return unseen
        fractions = {
            n: codes[n]
            for n, single in zip(numbers, singles, strict=True)
            if n % 1 and n == single and n in codes
        }
        if fractions:  # `fit` may have seen these labels in float32, so match them after rounding.
            single = self._flow.schedule(steps.to_single, (x,))
            unseen = self._flow.schedule(steps.match, (single, unseen), _points(fractions))
        return self._flow.schedule(steps.match, (x, unseen), _points(codes))
