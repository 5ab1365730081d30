"""Export to ONNX through skl2onnx. Only `hooks` and `description` import without it."""
