"""Variation and survival, and the algorithms that need no surrogate."""
