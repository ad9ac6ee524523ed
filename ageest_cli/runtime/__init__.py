"""ONNX sessions and their cache."""
