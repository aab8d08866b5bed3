"""The problems, and the score: the share of the best known hypervolume that is still missing."""

import json
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import moocore
import numpy as np
import torch
from botorch.test_functions.multi_objective import DiscBrake, VehicleSafety
from torch import Tensor

import surrogpu
from benchmarks.quality import mixed
from surrogpu import Problem, ops
from surrogpu.problems import Benchmark, as_problem, get

FRONTS = Path(__file__).with_name("fronts")
REFERENCE = 1.1
NOISE = 0.05

type Builders = dict[str, Callable[[], Problem]]


def _built_in(*names: str) -> Builders:
    return {name: partial(get, name) for name in names}


TUNING: Builders = {
    **_built_in("zdt1", "zdt3", "zdt6", "zdt1_rotated", "zdt2_shifted", "dtlz2"),
    "lz09_f1": partial(get, "lz09_f1", variables=10),
    **_built_in("tnk", "welded_beam"),
    "vehicle_safety": lambda: as_problem(VehicleSafety()),
}
# No choice in auto's design may rest on these.
HELD_OUT: Builders = {
    **_built_in("zdt2", "zdt3_shifted", "dtlz7", "osy"),
    "lz09_f4": partial(get, "lz09_f4", variables=10),
    "disc_brake": lambda: as_problem(DiscBrake()),
}
MIXED: Builders = {"vessel": mixed.vessel, "beam": mixed.beam, "shelves": mixed.shelves}
NOISY = ["zdt1", "vehicle_safety"]


@cache
def problem(name: str) -> Problem:
    return (TUNING | HELD_OUT | MIXED)[name]()


@cache
def reference(name: str) -> dict[str, np.ndarray]:
    """The best known front's ideal, nadir and hypervolume, and each objective's range in the box."""
    stored = json.loads((FRONTS / "references.json").read_text())[name]
    return {key: np.array(value) for key, value in stored.items()}


def _volume(f: np.ndarray, ideal: np.ndarray, nadir: np.ndarray) -> float:
    return moocore.hypervolume((f - ideal) / (nadir - ideal), ref=REFERENCE) if len(f) else 0.0


def missing(name: str, x: Tensor) -> float:
    """The score of one run's designs, on their true values."""
    known, (f, g) = reference(name), problem(name).evaluate(x)
    feasible = f[problem(name).schema.within_limits(f, g)].numpy()
    return 1 - _volume(feasible, known["ideal"], known["nadir"]) / float(known["hypervolume"])


def with_noise(name: str, seed: int) -> Problem:
    """Normal noise on each objective, with a deviation of 5% of its range in the box."""
    clean, generator = problem(name), np.random.default_rng(seed)

    def function(x: Tensor) -> tuple[np.ndarray, Tensor]:
        f, g = clean.evaluate(x)
        return generator.normal(f.numpy(), NOISE * reference(name)["range"]), g

    bounds = list(zip(clean.lower, clean.upper, strict=True))
    widths = {"objectives": clean.objectives, "constraints": clean.constraints}
    return Problem(function, variables=bounds, noisy=True, **widths)


def write_references() -> None:
    """A front without a formula is the best of 400,000 evaluations by NSGA-II."""
    references = {}
    for name in TUNING | HELD_OUT | MIXED:
        case = problem(name)
        if isinstance(case, Benchmark):
            front = case.dense_front.numpy()
        else:
            case.cheap = True
            search = surrogpu.algorithms.get("nsga2", population=400)
            found = surrogpu.optimize(case, search, budget=40_000, runs=10, seed=999)
            front = moocore.filter_dominated(found.f[found.feasible].numpy())
        ideal, nadir = front.min(0), front.max(0)
        sample = ops.sobol(ops.run_keys(0, 1), 4096, case.space.dimensions)[0]
        everywhere = np.vstack([front, case.evaluate(case.space.decode(sample))[0].numpy()])
        references[name] = {
            "ideal": ideal.tolist(),
            "nadir": nadir.tolist(),
            "hypervolume": _volume(front, ideal, nadir),
            "range": np.ptp(everywhere, axis=0).tolist(),
        }
        rows = torch.linspace(0, len(front) - 1, min(len(front), 300)).long()
        np.savetxt(FRONTS / f"{name}.csv", front[front[:, 0].argsort()][rows], "%.6g", ",")
    lines = (f"  {json.dumps(name)}: {json.dumps(entry)}" for name, entry in references.items())
    (FRONTS / "references.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
