"""Who runs on what."""

from importlib.metadata import version
from itertools import product

from torch import Tensor

import surrogpu
from benchmarks.quality import cases, scores

MAIN = [*cases.TUNING, *cases.HELD_OUT]
PEER_SEEDS = 3


def _problem(trial: scores.Trial) -> surrogpu.Problem:
    return (
        cases.with_noise(trial.problem, trial.seed) if trial.noisy else cases.problem(trial.problem)
    )


def run_peers(*names: str) -> None:
    from benchmarks.quality.peers import PEERS

    def run(trial: scores.Trial) -> Tensor:
        function = PEERS[trial.optimiser][0]
        return function(trial.problem, _problem(trial), trial.budget, trial.seed)[None]

    for seed, peer in product(range(PEER_SEEDS), names or PEERS):
        _, batch, package = PEERS[peer]
        clean = MAIN * (peer != "tpe") + [*cases.MIXED] * (package == "optuna")
        for name, noisy in [
            *product(clean, [False]),
            *product(cases.NOISY, [True] * (package == "botorch")),
        ]:
            scores.record(scores.Trial(peer, version(package), name, noisy, batch, 100, seed), run)


def _ours(
    algorithm: str, name: str, batch: int, budget: int, runs: int, noisy: bool = False
) -> None:
    """A batch of 0 is the algorithm's default."""

    def run(trial: scores.Trial) -> Tensor:
        options = {"budget": budget, "runs": runs, "batch_size": batch or None, "autosave": False}
        return surrogpu.optimize(_problem(trial), algorithm, device="cpu", **options).x

    scores.record(scores.Trial(algorithm, surrogpu.__version__, name, noisy, batch, budget, 0), run)


def run_papers(*names: str) -> None:
    for name, algorithm in product(names or MAIN, ["tr_nsga2", "gs_asm"]):
        _ours(algorithm, name, 0, 500, PEER_SEEDS)


def run_auto(*names: str) -> None:
    for name in names or [*MAIN, *cases.MIXED]:
        _ours("auto", name, 1, 100, 5)
        if name in MAIN:
            _ours("auto", name, 10, 100, 11)
            _ours("auto", name, 0, 500, PEER_SEEDS)
        if name in cases.NOISY:
            _ours("auto", name, 10, 100, 11, noisy=True)
