"""Recipes, augmentation, the training loop and cross-validation."""
