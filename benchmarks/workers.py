"""How busy eight workers are, start and end included, when evaluations take from 2 to 20 seconds."""

import random
import tempfile
import time
from collections.abc import Iterator

import surrogpu
from benchmarks.timing import Row, timed

WORKERS, BUDGET = 8, 200


def rows() -> Iterator[Row]:
    def simulate(design: dict[str, float]) -> dict[str, float]:
        first, *others = design.values()
        time.sleep(seconds := random.Random(str(design)).uniform(2, 20))
        distance = sum((value - 0.3) ** 2 for value in others)
        return {"a": first, "b": 1 - first**0.5 + distance, "seconds": seconds}

    variables = {f"x{index}": (0, 1) for index in range(10)}
    problem = surrogpu.Problem(simulate, variables=variables, objectives={"a": "min", "b": "min"})
    with tempfile.TemporaryDirectory() as directory:
        options = {"workers": WORKERS, "asynchronous": True, "directory": directory}
        wall, result = timed(lambda: surrogpu.optimize(problem, budget=BUDGET, **options))
    busy = result.to_frame().seconds.sum() / (WORKERS * wall)
    yield Row(f"{WORKERS} asynchronous workers, {BUDGET} evaluations", "% busy", 100 * busy)
