"""The NSGA-II benchmark with one run, where overhead is everything."""

from collections.abc import Iterator

from benchmarks.nsga2 import ours, pygmo_seconds, with_pymoo
from benchmarks.timing import Row, seconds, timed


def rows() -> Iterator[Row]:
    eager = seconds(lambda: ours(1, False), 9)
    cold, _ = timed(lambda: ours(1, True))
    compiled = seconds(lambda: ours(1, True), 9)
    tuned, plain = (seconds(lambda e=eliminate: with_pymoo(e), 5) for eliminate in (False, True))
    yield Row("nsga2, 1 run, default", "ms", 1e3 * eager, "pymoo", 1e3 * tuned, 5)
    yield Row("nsga2, 1 run, default", "ms", 1e3 * eager, "pymoo, its defaults", 1e3 * plain)
    yield Row("nsga2, 1 run, default", "ms", 1e3 * eager, "pygmo", 1e3 * pygmo_seconds())
    yield Row("nsga2, 1 run, compile=True", "ms", 1e3 * compiled, "pymoo", 1e3 * tuned, 5)
    yield Row("compiling nsga2, cold", "s", cold - compiled)
