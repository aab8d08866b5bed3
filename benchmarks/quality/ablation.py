"""auto with one part left out at a time, on the tuning problems and seeds."""

from contextlib import nullcontext
from unittest.mock import patch

import numpy as np

import surrogpu
from benchmarks.quality import cases
from surrogpu.algorithms.auto import outlook, picking
from surrogpu.surrogates.blend import fitting

RUNS = 6


def _pinned(*names: str) -> object:
    lows = {name: fitting.PRIORS[name].low for name in names}
    return patch.dict(
        fitting.PRIORS, {n: fitting.Prior(low, low, low, 1) for n, low in lows.items()}
    )


WITHOUT = {
    "nothing": nullcontext(),
    "the additive part": _pinned("curve", "line", "parabola"),
    "output warps": _pinned("warp"),
    "fresh starts of the fit": patch.object(fitting, "FRESH_STARTS", ()),
    "the prior that variables are alike": patch.object(fitting, "LIKENESS", 0),
    "the wide early reference point": patch.object(outlook, "WIDTH", 0),
    "turns in boldness": patch.object(picking, "BOLDNESS", (1.0,)),
    "polishing": patch.object(picking, "POLISHING_STEPS", 1),
}


def _log_score(name: str) -> float:
    options = {"budget": 100, "runs": RUNS, "seed": 200, "batch_size": 10, "autosave": False}
    result = surrogpu.optimize(cases.problem(name), "auto", device="cpu", **options)
    return np.log([cases.missing(name, x) for x in result.x]).mean()


def show(*names: str) -> None:
    problems, whole = list(names or cases.TUNING), None
    print("| without | missing hypervolume | most on | least on |\n|---|---|---|---|")
    for part, left_out in WITHOUT.items():
        with left_out:
            scores = np.array([_log_score(name) for name in problems])
        whole = scores if whole is None else whole
        ratios = np.exp(scores - whole)
        ends = (f"{problems[i]}, {ratios[i]:.2f}x" for i in (ratios.argmax(), ratios.argmin()))
        print(f"| {part} | {np.exp(np.log(ratios).mean()):.2f}x | {' | '.join(ends)} |", flush=True)
