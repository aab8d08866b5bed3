"""What pygmo is timed on. This runs in the peers' environment, which has no surrogpu."""

import json
import statistics
import sys
import timeit
from collections.abc import Callable

import numpy as np
import pygmo


def evolve(
    kind: str, variables: int, objectives: int, members: int, generations: int, settings: dict
) -> Callable:
    problem = pygmo.zdt(1, variables) if objectives == 2 else pygmo.dtlz(2, variables, objectives)
    search = pygmo.algorithm(getattr(pygmo, kind)(gen=generations - 1, seed=0, **settings))
    return lambda: search.evolve(pygmo.population(problem, members, seed=0))


def call(function: str, sets: list, *arguments: object) -> Callable:
    arrays = list(map(np.array, sets))
    return lambda: [getattr(pygmo, function)(points, *arguments) for points in arrays]


if __name__ == "__main__":
    name, *arguments = json.load(sys.stdin)
    work, times = globals()[name](*arguments), []
    while sum(times) < 0.3:
        times.append(timeit.timeit(work, number=1))
    print(statistics.median(times))
