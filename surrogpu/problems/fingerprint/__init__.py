"""Noticing that a function has changed since its values were stored, and naming what has."""

from surrogpu.problems.fingerprint.parts import Fingerprint, changes, without_state
from surrogpu.problems.fingerprint.walk import fingerprint_of

__all__ = ["Fingerprint", "changes", "fingerprint_of", "without_state"]
