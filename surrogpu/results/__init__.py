"""Results: what was evaluated, how it is stored, and how it is scored and shown."""

from surrogpu.results import indicators, statistics

__all__ = ["indicators", "statistics"]
