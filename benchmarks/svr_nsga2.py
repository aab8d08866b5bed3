"""svr_nsga2 (N_iter = 6, 5,000 evaluations) against the same algorithm on pymoo and scikit-learn."""

import statistics
from collections.abc import Iterator
from functools import partial

import moocore
import numpy as np
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.core.population import Population
from pymoo.core.problem import Problem
from pymoo.operators.crossover.sbx import SBX
from pymoo.operators.mutation.pm import PM
from pymoo.problems import get_problem
from sklearn.cluster import KMeans
from sklearn.svm import SVR

import surrogpu
from benchmarks.timing import Row, seconds, timed

RUNS, BUDGET, ITERATIONS = 11, 5000, 6


def with_pymoo(problem: Problem, seed: int, budget: int = BUDGET, size: int = 100) -> np.ndarray:
    random = np.random.default_rng(seed)
    nsga2 = NSGA2(
        size,
        crossover=SBX(prob=1.0, eta=20),
        mutation=PM(prob=1.0, eta=20),
        eliminate_duplicates=False,
    )

    def survive(parents: Population, x: np.ndarray, f: np.ndarray) -> Population:
        merged = Population.merge(parents, Population.new(X=x, F=f))
        return nsga2.survival.do(problem, merged, n_survive=size, random_state=random)

    def unit(x: np.ndarray) -> np.ndarray:
        return (x - problem.xl) / (problem.xu - problem.xl)

    x = random.uniform(problem.xl, problem.xu, (size, problem.n_var))
    f = problem.evaluate(x)
    parents = survive(Population.empty(), x, f)
    while len(x) < budget:
        gamma = 2 ** (np.round(-8 * np.log2(x.shape[1] * unit(x).var())) / 8)
        models = [SVR(gamma=gamma).fit(unit(x), column) for column in f.T]
        population, broods, guesses = parents, [], []
        for _ in range(ITERATIONS):
            brood = nsga2.mating.do(
                problem, population, size, algorithm=nsga2, random_state=random
            ).get("X")
            guess = np.stack([model.predict(unit(brood)) for model in models], 1)
            population = survive(population, brood, guess)
            broods.append(brood)
            guesses.append(guess)
        pool, predicted = np.concatenate(broods), np.concatenate(guesses)
        cluster = KMeans(size, n_init=1, random_state=seed).fit_predict(predicted)
        members = [np.flatnonzero(cluster == label) for label in np.unique(cluster)]
        winners = pool[
            [random.choice(rows[moocore.is_nondominated(predicted[rows])]) for rows in members]
        ]
        values = problem.evaluate(winners)
        parents = survive(parents, winners, values)
        x, f = np.concatenate([x, winners]), np.concatenate([f, values])
    return f


def rows() -> Iterator[Row]:
    peer = "pymoo + scikit-learn"
    for name in ("zdt1", "zdt2", "zdt3"):
        problem = surrogpu.problems.get(name)

        def ours(problem: surrogpu.Problem = problem) -> surrogpu.Result:
            return surrogpu.optimize(problem, "svr_nsga2", budget=BUDGET, runs=RUNS, device="cpu")

        theirs = [
            timed(partial(with_pymoo, get_problem(name, n_var=10), seed)) for seed in range(5)
        ]
        mean = statistics.mean(time for time, _ in theirs)
        yield Row(f"svr_nsga2, {name}, {RUNS} runs", "s", seconds(ours, 1) / RUNS, peer, mean, 10)
