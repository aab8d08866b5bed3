"""NSGA-II on ZDT1: 10 variables, population 100, 150 generations. Times are per run."""

import sys
from collections.abc import Callable, Iterator

import torch

import surrogpu
from benchmarks import apart
from benchmarks.timing import Row, seconds, timed

VARIABLES, POPULATION, GENERATIONS, RUNS = 10, 100, 150, 128


def ours(runs: int, compiled: bool) -> None:
    problem = surrogpu.problems.get("zdt1", variables=VARIABLES)
    budget = POPULATION * GENERATIONS
    surrogpu.optimize(problem, "nsga2", budget=budget, runs=runs, compile=compiled, device="cpu")


def with_pymoo(eliminate_duplicates: bool = False) -> None:
    from pymoo.algorithms.moo.nsga2 import NSGA2
    from pymoo.optimize import minimize
    from pymoo.problems import get_problem

    algorithm = NSGA2(pop_size=POPULATION, eliminate_duplicates=eliminate_duplicates)
    minimize(get_problem("zdt1", n_var=VARIABLES), algorithm, ("n_gen", GENERATIONS), seed=0)


def pygmo_seconds() -> float:
    settings = {"m": 1 / VARIABLES, "eta_c": 20, "eta_m": 20}
    return apart.pygmo("evolve", "nsga2", VARIABLES, 2, POPULATION, GENERATIONS, settings)


def tensorised(library: str, runs: int, device: str = "cpu") -> Callable[[int], None]:
    """Some generations of EvoX's or EvoMO's NSGA-II: compiled, and vmapped if there are several runs."""
    import evox
    from evomo.problems.numerical import ZDT1

    def workflow() -> evox.workflows.StdWorkflow:
        kind = __import__(f"{library}.algorithms", fromlist=["NSGA2"]).NSGA2
        bounds = torch.zeros(VARIABLES, device=device), torch.ones(VARIABLES, device=device)
        algorithm = kind(POPULATION, 2, *bounds, device=torch.device(device))
        flow = evox.workflows.StdWorkflow(algorithm, ZDT1(VARIABLES), device=device)
        flow.init_step()
        return flow

    start, step = workflow().state_dict(), evox.use_state(workflow().step)
    if runs > 1:
        start = {name: value.expand(runs, *value.shape).clone() for name, value in start.items()}
        step = evox.vmap(step, randomness="different")
    step = evox.compile(step)

    def run(generations: int) -> None:
        state = {name: value.clone() for name, value in start.items()}
        for _ in range(generations):
            state = step(state)

    return run


def tensorised_times(
    batches: tuple[int, ...], generations: int, device: str = "cpu"
) -> Iterator[tuple[str, float]]:
    """Seconds per run of each set-up that works, compiling apart."""
    for library in ("evox", "evomo"):
        for runs in batches:
            label = f"{library}, compiled" + (f", vmap over {runs}" if runs > 1 else "")
            try:
                torch.compiler.reset()
                run = tensorised(library, runs, device)
                run(3)
                repeats = 5 if runs == 1 else 1
                yield (
                    label,
                    min(timed(lambda run=run: run(generations))[0] for _ in range(repeats)) / runs,
                )
            except Exception as error:  # A peer's failure must not hide the other rows.
                print(
                    f"{label} failed: {type(error).__name__}: {str(error)[:300]}", file=sys.stderr
                )


def rows() -> Iterator[Row]:
    eager = seconds(lambda: ours(RUNS, False)) / RUNS
    compiled = seconds(lambda: ours(RUNS, True)) / RUNS
    pymoo = seconds(with_pymoo, 5)
    peers = [("pymoo", pymoo, 40), ("pygmo", pygmo_seconds(), 4)]
    times = dict(tensorised_times((1, 16, RUNS), GENERATIONS - 1))
    print("EvoX and EvoMO, seconds per run:", times, file=sys.stderr)
    peers.append((*min(times.items(), key=lambda entry: entry[1]), 4))
    for mode, time in (("default", eager), ("compile=True", compiled)):
        for peer, theirs, target in peers:
            yield Row(f"nsga2, {RUNS} runs, {mode}", "ms", 1e3 * time, peer, 1e3 * theirs, target)
