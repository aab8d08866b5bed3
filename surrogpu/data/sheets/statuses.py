"""The words by which people and their tools mark a row as failed."""

import re
from collections.abc import Sequence
from typing import Any

from surrogpu.data.sheets.cells import plain_text
from surrogpu.errors import UsageError

# Ours, with its name beside an output called status; then Ax's and Optuna's.
COLUMNS = ("status", "status_", "trial_status", "state")
_TROUBLE = (
    r"fail(s|ed|ure)?|err(or(ed)?)?|crash(ed)?|abort(ed)?|abandoned|cancell?ed|timed?[ _-]?out|killed"
    r"|diverged|invalid|exception"
)
_FAILED_OUTPUT = re.compile(rf"{_TROUBLE}|n/?a|#.+|err:\d+", re.IGNORECASE)
_BAD = re.compile(
    rf"({_TROUBLE}|bad|broken|rejected|pruned|lost|oom|nok|unsuccessful"
    r"|(un|not?[ _-]?)(ok|good|valid|converge(d|nce)))(?![a-z])",
    re.IGNORECASE,
)
_GOOD = re.compile(
    r"|ok(ay)?|good|fine|success(ful)?|succeeded|done|completed?|finished|pass(ed)?|valid|converged"
    r"|(in)?feasible|outside|measured|evaluated",
    re.IGNORECASE,
)


_SUMMARY = re.compile(r"(average|avg|mean|median|total|sum|std|stdev|s\.?d)[.:]?", re.IGNORECASE)


def is_failure(cell: Any) -> bool:
    """Whether an output's cell holds a word or a spreadsheet's error in place of a number."""
    return cell is None or bool(_FAILED_OUTPUT.fullmatch(plain_text(cell)))


def bad_status(others: dict[str, Any]) -> str:
    """The text that marks a row as failed, if any of its further cells has one."""
    texts = (plain_text(others[column]) for column in COLUMNS if column in others)
    return next(filter(_BAD.match, texts), "")


def check_statuses(rows: Sequence[tuple[str, dict[str, Any]]]) -> None:
    """Of each place and its further cells. A word that sets some results apart must be understood."""
    for place, others in rows[-5:]:
        for name, cell in others.items():
            if (
                _SUMMARY.fullmatch(plain_text(cell))
                and sum(o.get(name) == cell for _, o in rows) == 1
                and name == next(iter(others))
                and len(rows) > 2
            ):
                raise UsageError(
                    f"{place} is labelled {cell}; remove it if it is no measurement, or rename it"
                )
    texts = {
        place: plain_text(others.get("status", others.get("status_")) or "")
        for place, others in rows
    }
    if len({text.casefold() for text in texts.values()}) > 1:
        for place, text in texts.items():
            if not (_GOOD.fullmatch(text) or _BAD.match(text)):
                raise UsageError(
                    f"{place}: the status {text!r:.40} does not say if its outputs count; write ok "
                    "or failed, or rename that column"
                )
