"""Folds, duplicates and leak checks."""
