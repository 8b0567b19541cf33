"""Files in and out: tables, models and ONNX graphs."""
