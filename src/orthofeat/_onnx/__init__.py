"""Export to ONNX through skl2onnx.

skl2onnx calls the methods in `hooks`, and the estimator answers with a `Description`. `convert`
then builds the graph: `reading` encodes the inputs, and `programs` translates the kernel program
into the `steps` and `splines` that `graph` writes as nodes. Only `hooks` and `description` are
meant to be imported without onnx and skl2onnx.
"""
