"""Kriging: `fitting` finds the hyperparameters, and `model` is the result."""
