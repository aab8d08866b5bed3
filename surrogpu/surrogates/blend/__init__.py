"""Kriging with additive splines beside its correlation, on warped outputs: the model of `auto`."""
