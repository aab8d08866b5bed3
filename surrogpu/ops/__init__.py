"""Pure batched tensor operations. The first axis of every tensor is the run."""

from surrogpu.ops.crowding import crowding_distance
from surrogpu.ops.designs import latin_hypercube, sobol
from surrogpu.ops.directions import asf, reference_directions, simplex_lattice
from surrogpu.ops.dominance import front_rank, total_violation
from surrogpu.ops.hypervolume import hypervolume_gain
from surrogpu.ops.kmeans import kmeans
from surrogpu.ops.random import fork, normal, run_keys, uniform
from surrogpu.ops.selection import select_survivors, tournament
from surrogpu.ops.variation import breed, polynomial_mutation, simulated_binary_crossover

__all__ = [
    "asf",
    "breed",
    "crowding_distance",
    "fork",
    "front_rank",
    "hypervolume_gain",
    "kmeans",
    "latin_hypercube",
    "normal",
    "polynomial_mutation",
    "reference_directions",
    "run_keys",
    "select_survivors",
    "simplex_lattice",
    "simulated_binary_crossover",
    "sobol",
    "total_violation",
    "tournament",
    "uniform",
]
