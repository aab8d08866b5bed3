"""Acquisition functions, their maximisers, and the mechanism that joins them to a model."""
