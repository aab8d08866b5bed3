"""The named algorithms, and the parts that they are made of."""

from surrogpu.algorithms.assisted.algorithm import Assisted
from surrogpu.algorithms.assisted.infill import (
    BestPerColumn,
    BestPerDirection,
    BestPerNiche,
    ClusterWinners,
)
from surrogpu.algorithms.assisted.refinement import RefinedPerDirection
from surrogpu.algorithms.assisted.search import AdaptiveSearch, FreshSearch, ParentSearch
from surrogpu.algorithms.assisted.switching import Switching
from surrogpu.algorithms.assisted.trust_region import AdaptiveRadii, ShrinkingRadius, TrustRegion
from surrogpu.algorithms.base import Algorithm, Archive, Task
from surrogpu.algorithms.bayesian.acquisition import AcquisitionFunction, Context
from surrogpu.algorithms.bayesian.algorithm import Bayesian
from surrogpu.algorithms.bayesian.ehvi import ExpectedHypervolumeImprovement
from surrogpu.algorithms.bayesian.maximisers import GeneticSearch, GreedyRefinement, Maximiser
from surrogpu.algorithms.bayesian.parego import RandomScalarisation
from surrogpu.algorithms.bayesian.schedule import Schedule
from surrogpu.algorithms.evolutionary.decomposition import MOEAD, NSGA3, RVEA
from surrogpu.algorithms.evolutionary.direct import Direct, RandomSearch
from surrogpu.algorithms.evolutionary.evolution import NSGA2
from surrogpu.algorithms.evolutionary.genetic import MultiModalGA, NichedGA, RealCodedGA
from surrogpu.algorithms.recipes import get, names

__all__ = [
    "MOEAD",
    "NSGA2",
    "NSGA3",
    "RVEA",
    "AcquisitionFunction",
    "AdaptiveRadii",
    "AdaptiveSearch",
    "Algorithm",
    "Archive",
    "Assisted",
    "Bayesian",
    "BestPerColumn",
    "BestPerDirection",
    "BestPerNiche",
    "ClusterWinners",
    "Context",
    "Direct",
    "ExpectedHypervolumeImprovement",
    "FreshSearch",
    "GeneticSearch",
    "GreedyRefinement",
    "Maximiser",
    "MultiModalGA",
    "NichedGA",
    "ParentSearch",
    "RandomScalarisation",
    "RandomSearch",
    "RealCodedGA",
    "RefinedPerDirection",
    "Schedule",
    "ShrinkingRadius",
    "Switching",
    "Task",
    "TrustRegion",
    "get",
    "names",
]
