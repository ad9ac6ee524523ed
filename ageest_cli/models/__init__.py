"""Backbones, heads, checkpoints and their conversion to ONNX."""
