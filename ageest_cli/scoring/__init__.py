"""Metrics and calibration: pure functions on arrays."""
