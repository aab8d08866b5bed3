"""auto with one part left out at a time, on the tuning problems and seeds."""

from contextlib import nullcontext
from unittest.mock import patch

import numpy as np

import surrogpu
from benchmarks.quality import cases
from surrogpu.algorithms.auto import outlook, picking
from surrogpu.surrogates.blend import fitting, model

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
    "the wide early reference point": patch.object(outlook, "WIDTH", 0),
    "its reach under a steep warp": patch.object(outlook, "FARTHEST", 1),
    "turns in boldness": patch.object(picking, "BOLDNESS", (0.8,)),
    "polishing": patch.object(picking, "POLISHING_STEPS", 0),
    "blur in polishing": patch.dict(picking.BLURS, dict.fromkeys(picking.BLURS, ((0.0,),) * 3)),
}
UNDER_NOISE = {
    "nothing, under noise": nullcontext(),
    "the variance of exact results": patch.object(model, "NOISE_IN_VARIANCE", 1),
    "smoother priors": patch.dict(
        fitting.NOISY_PRIORS, {name: fitting.PRIORS[name] for name in ("lengthscale", "curve")}
    ),
}


def _log_score(name: str, noisy: bool) -> float:
    options = {"budget": 100, "runs": RUNS, "seed": 200, "batch_size": 10, "autosave": False}
    problem = cases.with_noise(name, 200) if noisy else cases.problem(name)
    result = surrogpu.optimize(problem, "auto", device="cpu", **options)
    return np.log([cases.missing(name, x) for x in result.x]).mean()


def show(*names: str) -> None:
    print("| without | missing hypervolume | most on | least on |\n|---|---|---|---|")
    problems = list(names or cases.TUNING | cases.MIXED)
    for parts, chosen in ((WITHOUT, problems), (UNDER_NOISE, [*cases.NOISY, "tnk", "dtlz2"])):
        whole = None
        for part, left_out in parts.items():
            with left_out:
                scores = np.array([_log_score(name, parts is UNDER_NOISE) for name in chosen])
            whole = scores if whole is None else whole
            ratios = np.exp(scores - whole)
            ends = (f"{chosen[i]}, {ratios[i]:.2f}x" for i in (ratios.argmax(), ratios.argmin()))
            print(
                f"| {part} | {np.exp(np.log(ratios).mean()):.2f}x | {' | '.join(ends)} |",
                flush=True,
            )
