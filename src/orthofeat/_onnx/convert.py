"""The three stages of a conversion by skl2onnx, for any of our estimators.

`declare_outputs` is the parser, `shape_outputs` the shape calculator and `write_nodes` the
converter. All arithmetic in the graph is in float64.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from onnx import TensorProto, helper
from skl2onnx.common import data_types

from orthofeat._core.arrays import FLOAT32, Array, DType
from orthofeat._data.labels import label_text
from orthofeat._onnx.description import Description, Link
from orthofeat._onnx.graph import Flow, Graph
from orthofeat._onnx.programs import Translation
from orthofeat._onnx.reading import GraphInputs, Source

Describe: TypeAlias = Callable[[int], Description]

_OLDEST_OPSET = 13


def _kind(variable: Any) -> int:
    """Return the ONNX number of a variable's element type."""
    return int(variable.type.to_onnx_type().tensor_type.elem_type)


def _number_kinds(variables: Iterable[Any]) -> set[int]:
    """Return the numeric element types among the variables, leaving out text and booleans."""
    typed = (variable for variable in variables if variable.type is not None)
    return set(map(_kind, typed)) - {TensorProto.STRING, TensorProto.BOOL}


def _float_type(scope: Any, inputs: Sequence[Any], asked: DType | None) -> Any:
    """Return the tensor type of the results, which has the dtype `asked` if that is given.

    Otherwise it is float32 only if all numeric inputs are. A pipeline step that sees only text or
    booleans follows the numeric inputs of the whole graph.
    """
    kinds = _number_kinds(inputs) or _number_kinds(v for v in scope.variables.values() if v.is_root)
    is_single = kinds == {TensorProto.FLOAT} if asked is None else asked == FLOAT32
    return data_types.FloatTensorType if is_single else data_types.DoubleTensorType


def _labels(classes: Array) -> Array:
    """Return a classifier's classes as ONNX labels, which are int64 or strings."""
    if classes.dtype.kind in "biuf":
        return classes.astype(np.int64)
    return np.array(list(map(label_text, classes)))


def _inputs(operator: Any) -> list[Any]:
    """Return the operator's inputs as they were before any ColumnTransformer joined them.

    Joining would cast all of them to one type.
    """
    for other in operator.scope_inst.operators.values():
        if other.type == "SklearnConcat" and list(other.outputs) == list(operator.inputs):
            return list(other.inputs)
    return list(operator.inputs)


def _sources(operator: Any) -> list[Source]:
    """Return the operator's inputs with their widths, checked against the estimator's."""
    estimator, inputs = operator.raw_operator, _inputs(operator)
    expected = getattr(estimator, "n_features_in_", None)
    widths = [(*variable.type.shape[1:], 1)[0] for variable in inputs]
    if len(inputs) == 1 and not (inputs[0].type.shape and widths[0]):
        widths = [expected]
    if not all(widths) or expected not in (None, sum(widths)):
        raise ValueError(
            f"The ONNX inputs have {widths} columns, but {type(estimator).__name__} takes "
            f"{expected or 'a known number'} in all."
        )
    each = zip(inputs, widths, strict=True)
    return [Source(v.raw_name, v.full_name, _kind(v), width) for v, width in each]


def declare_outputs(
    describe: Describe, estimator: Any, scope: Any = None, inputs: Any = None
) -> list[Any]:
    """Declare the estimator's output variables, and return them.

    The next step of a pipeline copies the type that is declared here, so it must already be right.
    """
    names = ["label", "probabilities"] if hasattr(estimator, "classes_") else ["variable"]
    dtype = None
    if hasattr(estimator, "transform") and hasattr(estimator, "n_features_in_"):
        dtype = describe(estimator.n_features_in_).dtype
    float_type = _float_type(scope, inputs, dtype)
    return [scope.declare_local_variable(name, float_type()) for name in names]


def shape_outputs(describe: Describe, operator: Any) -> None:
    """Set the types and shapes of the operator's outputs."""
    estimator, n_rows = operator.raw_operator, operator.inputs[0].get_first_dimension()
    dtype = None
    if hasattr(estimator, "classes_"):
        is_text, width = _labels(estimator.classes_).dtype.kind == "U", len(estimator.classes_)
        label_type = data_types.StringTensorType if is_text else data_types.Int64TensorType
        operator.outputs[0].type = label_type([n_rows])
    elif hasattr(estimator, "predict"):
        width = np.size(estimator.intercept_)
    else:
        description = describe(sum(source.width for source in _sources(operator)))
        width, dtype = description.routine.n_outputs, description.dtype
    float_type = _float_type(operator.scope_inst, _inputs(operator), dtype)
    operator.outputs[-1].type = float_type([n_rows, width])


def _values(g: Graph, sources: list[Source], description: Description, has_names: bool) -> str:
    """Return a tensor of the features or the linear predictor, with a row for each input row.

    The result is NaN in the rows for which Python would raise an error.
    """
    flow, (inputs, routine, weights, intercept, *_) = Flow(g), description
    reading = GraphInputs(g, flow, sources, inputs, has_names)
    program = Translation(flow, routine, reading.columns, reading.constants, weights)
    flow.run()
    outputs = sorted(program.outputs)
    rows, faults = [program.outputs[k] for k in outputs], [reading.constants[0], *reading.faults]
    if weights is None or intercept is None:
        values = flow.tensor(rows) if rows else g("Slice", flow.tensor(faults), [0], [0])
    else:
        rows += [reading.constants[1], *(row for sums in program.sums for row in sums)]
        ones = [np.eye(len(weights))] * len(program.sums)
        values = g(
            "MatMul", np.hstack([weights[:, outputs], intercept[:, None], *ones]), flow.tensor(rows)
        )
    return g("Transpose", g("Add", values, g("ReduceSum", flow.tensor(faults), [0])))


def _linked(g: Graph, eta: str, link: Link) -> str:
    """Return a regressor's prediction, by applying `link` to the linear predictor `eta`."""
    mean = eta if link.operator is None else g(link.operator, eta)
    mean = g("Add", g("Mul", mean, link.scale), link.offset)
    mean = g("Where", g("Less", mean, link.low), link.low, mean)
    return g("Where", g("Greater", mean, link.high), link.high, mean)


def _offset_input(g: Graph, scope: Any, operator: Any, container: Any, width: int) -> str:
    """Add the input "offset" to the graph, in the type of the results, and return it in float64."""
    float_type = type(operator.outputs[-1].type)
    name = scope.get_unique_variable_name("offset")
    shape = float_type([operator.inputs[0].get_first_dimension(), width]).to_onnx_type()
    container.inputs.append(helper.make_value_info(name, shape))
    return g.to_double(name)


def write_nodes(describe: Describe, scope: Any, operator: Any, container: Any) -> None:
    """Write the nodes that compute the operator's outputs from its inputs."""
    estimator, g, sources = operator.raw_operator, Graph(scope, container), _sources(operator)
    if container.target_opset < _OLDEST_OPSET:
        raise ValueError(f"{type(estimator).__name__} needs target_opset={_OLDEST_OPSET} or later.")
    for option, value in container.get_options(estimator).items():
        if value and (option, value) != ("zipmap", True):
            raise ValueError(f"{type(estimator).__name__} does not take {option}={value!r}.")
    description = describe(sum(source.width for source in sources))
    values = _values(g, sources, description, hasattr(estimator, "feature_names_in_"))
    if description.has_offset and description.weights is not None:
        offset = _offset_input(g, scope, operator, container, len(description.weights))
        values = g("Add", values, offset)
    if hasattr(estimator, "classes_"):
        if len(estimator.classes_) == 2:
            values = g("Mul", values, [-0.5, 0.5])
        best = g("ArgMax", values, axis=1, keepdims=0)
        g.add("Gather", [_labels(estimator.classes_), best], [operator.outputs[0].full_name])
        values = g("Softmax", values, axis=1)
    elif description.weights is not None:
        values = _linked(g, values, description.link)
    g.add("Cast", [values], [operator.outputs[-1].full_name], to=_kind(operator.outputs[-1]))
