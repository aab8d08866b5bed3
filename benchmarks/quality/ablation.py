"""auto with one part left out at a time, on the tuning problems and seeds."""

import numpy as np

import surrogpu
from benchmarks.quality import cases

RUNS = 6
WITHOUT = {
    "nothing": {},
    "the additive part": {"typical_curve": 1e-30, "typical_polynomial": 1e-30},
    "output warps": {"warp": None},
    "the wide early reference point": {"reference_width": 0},
    "its reach under a steep warp": {"reference_reach": 1},
    "turns in exploration": {"least_exploration": 0.8, "most_exploration": 0.8},
    "gradient refinement": {"refinement_steps": 0},
    "its blur": {"objective_blur": 0, "constraint_blur": 0},
}
UNDER_NOISE = {
    "nothing, under noise": {},
    "the variance of exact results": {"noise_share": 1},
    "smoother priors": {"noisy_lengthscale": 0.5, "noisy_curve": 0.37},
}


def _log_score(name: str, noisy: bool, settings: dict) -> float:
    options = {"budget": 100, "runs": RUNS, "seed": 200, "batch_size": 10, "autosave": False}
    problem = cases.with_noise(name, 200) if noisy else cases.problem(name)
    result = surrogpu.optimize(
        problem, surrogpu.algorithms.get("auto", **settings), device="cpu", **options
    )
    return np.log([cases.missing(name, x) for x in result.x]).mean()


def show(*names: str) -> None:
    print("| without | missing hypervolume | most on | least on |\n|---|---|---|---|")
    problems = list(names or cases.TUNING | cases.MIXED)
    for parts, chosen in ((WITHOUT, problems), (UNDER_NOISE, [*cases.NOISY, "tnk", "dtlz2"])):
        whole = None
        for part, left_out in parts.items():
            scores = np.array([_log_score(name, parts is UNDER_NOISE, left_out) for name in chosen])
            whole = scores if whole is None else whole
            ratios = np.exp(scores - whole)
            ends = (f"{chosen[i]}, {ratios[i]:.2f}x" for i in (ratios.argmax(), ratios.argmin()))
            print(
                f"| {part} | {np.exp(np.log(ratios).mean()):.2f}x | {' | '.join(ends)} |",
                flush=True,
            )
