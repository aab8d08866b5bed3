"""Evaluations as tensors, and the ways in which users' tables become such."""
