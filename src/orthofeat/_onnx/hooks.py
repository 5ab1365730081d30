"""The methods by which skl2onnx converts an estimator that nobody has registered."""

from collections.abc import Callable
from functools import partial
from typing import Any

from sklearn.utils.validation import check_is_fitted

from orthofeat._onnx.description import Description


class Exportable:
    def _describe_export(self, n_columns: int) -> Description:
        """`n_columns` is the width of the graph's input, for an estimator that needs no fit."""
        raise NotImplementedError

    def onnx_parser(self) -> Callable[..., Any]:
        """For ``skl2onnx.to_onnx``: declares the outputs."""
        from orthofeat._onnx.convert import declare_outputs

        check_is_fitted(self)
        return partial(declare_outputs, self._describe_export, self)

    def onnx_shape_calculator(self) -> Callable[..., Any]:
        """For ``skl2onnx.to_onnx``: gives the outputs their types and shapes."""
        from orthofeat._onnx.convert import shape_outputs

        return partial(shape_outputs, self._describe_export)

    def onnx_converter(self) -> Callable[..., Any]:
        """For ``skl2onnx.to_onnx``: writes the nodes."""
        from orthofeat._onnx.convert import write_nodes

        return partial(write_nodes, self._describe_export)
