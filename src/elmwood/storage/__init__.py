"""Model files, and export to ONNX."""
