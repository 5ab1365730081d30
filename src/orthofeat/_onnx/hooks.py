"""The methods that let skl2onnx convert our estimators without their being registered."""

from collections.abc import Callable
from functools import partial
from typing import Any

from sklearn.utils.validation import check_is_fitted

from orthofeat._onnx.description import Description


class Exportable:
    """A mixin that makes an estimator convertible by ``skl2onnx.to_onnx``."""

    def _describe_export(self, n_columns: int) -> Description:
        """Return the description from which the estimator's graph is written.

        `n_columns` is the width of the graph's input, which an estimator that needs no fit cannot
        otherwise know.
        """
        raise NotImplementedError

    def onnx_parser(self) -> Callable[..., Any]:
        """Return the function with which ``skl2onnx.to_onnx`` declares the graph's outputs.

        Returns
        -------
        parser : callable
            A function for skl2onnx to call. You do not need to call it yourself.
        """
        from orthofeat._onnx.convert import declare_outputs

        check_is_fitted(self)
        return partial(declare_outputs, self._describe_export, self)

    def onnx_shape_calculator(self) -> Callable[..., Any]:
        """Return the function with which ``skl2onnx.to_onnx`` sets the outputs' types and shapes.

        Returns
        -------
        shape_calculator : callable
            A function for skl2onnx to call. You do not need to call it yourself.
        """
        from orthofeat._onnx.convert import shape_outputs

        return partial(shape_outputs, self._describe_export)

    def onnx_converter(self) -> Callable[..., Any]:
        """Return the function with which ``skl2onnx.to_onnx`` writes the graph's nodes.

        Returns
        -------
        converter : callable
            A function for skl2onnx to call. You do not need to call it yourself.
        """
        from orthofeat._onnx.convert import write_nodes

        return partial(write_nodes, self._describe_export)
