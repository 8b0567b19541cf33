"""Export to ONNX. `plan` and `model` can be imported without the onnx package."""
