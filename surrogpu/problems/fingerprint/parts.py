"""A fingerprint: hashes of the named parts that decide a function's results. No value is stored."""

import hashlib
from collections.abc import Collection

# Each part's hash on one or more bases, the most exact first. A basis names the versions that the
# hash depends on, so a newer Python or library only moves the comparison on to the next.
type Fingerprint = dict[str, dict[str, str]]

# The bases of what only the user changes, and of what the function may change by itself.
SOURCE, VALUE = "source", "value"


def hashed(content: object) -> str:
    """Of bytes, or of a value whose `repr` says all of it."""
    data = content if isinstance(content, bytes | memoryview) else ascii(content).encode()
    return hashlib.sha256(data).hexdigest()[:16]


def changes(before: Fingerprint, now: Fingerprint) -> list[str]:
    """The parts that differ. One that only one side has shows in the code or container that holds it."""
    changed = []
    for name, old in before.items():
        common = [basis for basis in now.get(name, ()) if basis in old]
        if common and old[common[0]] != now[name][common[0]]:
            changed.append(name)
    return changed


def without_state(fingerprint: Fingerprint, changed: Collection[str]) -> Fingerprint:
    """Without the values that changed while the function ran: counters, caches, logs, scratch files."""
    return {
        name: hashes
        for name, hashes in fingerprint.items()
        if name not in changed or not any(basis.startswith(VALUE) for basis in hashes)
    }
