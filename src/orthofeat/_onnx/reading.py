"""From a graph's inputs to rows of numbers and codes, as the `Encoder` makes a table."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto

from orthofeat._core.arrays import FLOAT32, FLOAT64, Array, DType
from orthofeat._data.labels import category_name, label_text, number_in
from orthofeat._data.readers import BlankReader, LabelReader, NumberReader, TimeReader
from orthofeat._data.table import UNSEEN
from orthofeat._onnx import steps
from orthofeat._onnx.description import Inputs
from orthofeat._onnx.graph import Flow, Graph, Row

# ONNX's text has no gaps. These stand for one, unless they are labels: the empty text, and what
# onnxruntime makes of Python's gaps.
_GAP_WORDS = ("", "nan", "None", "<NA>")
_GAP_CODE = -2
_FLOATS: dict[int, DType] = {TensorProto.FLOAT: FLOAT32, TensorProto.DOUBLE: FLOAT64}


class Source(NamedTuple):
    """One of the graph's inputs."""

    name: str  # as the user gave it
    tensor: str
    kind: int  # ONNX's number for its type
    width: int


def _points(mapping: dict[float, float]) -> Array:
    return np.array(sorted(mapping.items()), np.float64)


class Reading:
    """`columns` has a row for each input and aspect.

    Each of `faults` is NaN where Python would raise an error, and 0 elsewhere. Inputs are
    matched by name only if `fit` saw names, and did not invent x0, x1 and so on.
    """

    def __init__(
        self, graph: Graph, flow: Flow, sources: Sequence[Source], inputs: Inputs, has_names: bool
    ) -> None:
        self._graph, self._flow, self._inputs = graph, flow, inputs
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
        for j in sorted({index.source(j) for j in inputs.used}):
            self.columns[j] = self._read(j, *places[j])
        for j in (j for j in inputs.used if j >= index.n_inputs):
            source = index.source(j)
            is_cycle = index.is_cycle(j)
            self.columns[j] = (
                self._clock(source, *places[source]) if is_cycle else self.columns[source]
            )

    def _matrix(self, source: Source) -> str:
        return self._graph("Reshape", source.tensor, [-1, source.width])

    def _number(self, source: Source, k: int) -> Row:
        if source.tensor not in self._numbers:
            tensor = self._graph("Transpose", self._graph.to_double(self._matrix(source)))
            self._numbers[source.tensor] = self._flow.rows_of(tensor, source.width)
        return self._numbers[source.tensor][k]

    def _within(self, x: Row, low: float, high: float, inside: float, outside: float) -> Row:
        return self._flow.take(steps.within, (x,), low, high, inside, outside)

    def _plus(self, x: Row, onto: Row, origin: float = 0.0) -> Row:
        return self._flow.take(steps.add, (x, onto), float(origin), 1.0)

    def _read(self, j: int, source: Source, k: int) -> Row:
        reader, name = self._inputs.readers[j], self._inputs.index.names[j]
        if isinstance(reader, LabelReader):
            x = self._codes(reader, name, source, k)
            if self._inputs.refuses_unknown and not reader.is_partial:
                self.faults.append(self._within(x, UNSEEN, UNSEEN, np.nan, 0.0))
        elif source.kind == TensorProto.STRING and isinstance(reader, BlankReader):
            x = self._encoded(source, k, dict.fromkeys(_GAP_WORDS, _GAP_CODE))
        else:
            x = self._value(reader, name, source, k)
            self.faults += [self._within(x, end, end, np.nan, 0.0) for end in (-np.inf, np.inf)]
        if self._inputs.refuses_gaps:
            self.faults.append(self._within(x, -np.inf, np.inf, 0.0, np.nan))
        return x

    def _value(self, reader: Any, name: str, source: Source, k: int) -> Row:
        if isinstance(reader, TimeReader):
            if source.kind not in (TensorProto.DOUBLE, TensorProto.INT64):
                raise ValueError(
                    f"Column {name!r} holds {reader.measure}, which ONNX takes as seconds in "
                    "float64 or int64; for dates, since 1970 in UTC. Give its input that type."
                )
            return self._plus(self._number(source, k), self.constants[0], reader.origin)
        if source.kind == TensorProto.STRING:
            raise ValueError(f"Column {name!r} holds numbers, but its ONNX input is text.")
        x = self._number(source, k)
        is_float = source.kind in _FLOATS and isinstance(reader, NumberReader)
        if not (is_float and reader.mends(_FLOATS[source.kind])):
            return x
        ties = np.column_stack([reader.ties.values.astype(FLOAT32), reader.ties.values])
        return self._flow.take(steps.match, (self._flow.take(steps.to_single, (x,)), x), ties)

    def _clock(self, j: int, source: Source, k: int) -> Row:
        reader, seconds = self._inputs.readers[j], self._number(source, k)
        assert isinstance(reader, TimeReader)
        if reader.zone is not None:
            points = np.column_stack([np.append(-np.inf, reader.zone.changes), reader.zone.offsets])
            return self._plus(seconds, self._flow.take(steps.staircase, (seconds,), points))
        if reader.offsets[0] < reader.offsets[1]:
            raise ValueError(
                f"The cycles of column {self._inputs.index.names[j]!r} follow each date's own UTC "
                "offset, which ONNX's seconds lack. Fit on dates that name a time zone."
            )
        return self._plus(seconds, self.constants[0], -reader.offsets[0])

    def _encoded(self, source: Source, k: int, codes: dict[Any, float]) -> Row:
        g, is_text = self._graph, source.kind == TensorProto.STRING
        column = g("Gather", self._matrix(source), [k], axis=1)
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

    def _codes(self, reader: LabelReader, name: str, source: Source, k: int) -> Row:
        known = reader.index.codes

        def unambiguous(keys: Any) -> dict[Any, float]:
            meant = {key: {known[label] for label in reader.index.candidates(key)} for key in keys}
            return {key: codes.pop() for key, codes in meant.items() if len(codes) == 1}

        if source.kind == TensorProto.STRING:
            texts = [spell(label) for label in known for spell in (label_text, category_name)]
            return self._encoded(
                source, k, dict.fromkeys(_GAP_WORDS, _GAP_CODE) | unambiguous(texts)
            )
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
            return self._encoded(source, k, integers)
        x = self._number(source, k)
        unseen = self._within(x, -np.inf, np.inf, UNSEEN, np.nan)
        with np.errstate(over="ignore"):
            singles = np.array(numbers, FLOAT32).tolist()
        if not (codes := unambiguous([*map(float, numbers), *singles])):
            return unseen
        fractions = {
            n: codes[n]
            for n, single in zip(numbers, singles, strict=True)
            if n % 1 and n == single and n in codes
        }
        if fractions:  # which fit may have seen in float32
            single = self._flow.take(steps.to_single, (x,))
            unseen = self._flow.take(steps.match, (single, unseen), _points(fractions))
        return self._flow.take(steps.match, (x, unseen), _points(codes))
