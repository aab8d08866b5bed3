"""Numbers as solvers print them: 1.0D+03, .5, 5., 1.5-102, or stars for one that did not fit."""

import json
import re
from typing import Any

_FORTRAN = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+))[dq]([+-]?\d+)", re.IGNORECASE)
# An exponent of three digits takes the place of its letter.
_LONG_EXPONENT = re.compile(r"([+-]?\d*\.\d*)([+-]\d{3})")
# A string, a bare word, or the comma that a loop leaves after its last item.
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|([^\s"\[\]{},:]+)|(,)(?=\s*+[\]}])')
_WORDS = {"true": True, "t": True, "false": False, "f": False, "null": None}


def number_in(text: str) -> float:
    """As `float`, for Fortran's forms too."""
    text = text.strip()
    if match := _FORTRAN.fullmatch(text) or _LONG_EXPONENT.fullmatch(text):
        return float(f"{match[1]}e{match[2]}")
    return float("nan" if set(text) == {"*"} else text)


def _as_json(match: re.Match[str]) -> str:
    if not (word := match[1]):
        return "" if match[2] else match[0]
    if word.lower().strip(".") in _WORDS:
        return json.dumps(_WORDS[word.lower().strip(".")])
    try:
        return json.dumps(int(word) if word.lstrip("+-").isdecimal() else number_in(word))
    except ValueError:
        return json.dumps(word)


def solver_json(data: bytes) -> Any:
    """JSON that a program wrote with print statements."""
    text = data.decode(json.detect_encoding(data), errors="replace")
    return json.loads(_TOKEN.sub(_as_json, text), strict=False)
