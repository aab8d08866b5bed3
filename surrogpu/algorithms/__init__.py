"""The named algorithms, and the parts that they are made of."""

from surrogpu.algorithms.assisted import Assisted
from surrogpu.algorithms.base import Algorithm, Archive, Task
from surrogpu.algorithms.decomposition import MOEAD, NSGA3, RVEA
from surrogpu.algorithms.direct import Direct, RandomSearch
from surrogpu.algorithms.evolution import NSGA2
from surrogpu.algorithms.genetic import MultiModalGA, NichedGA, RealCodedGA
from surrogpu.algorithms.infill import BestPerColumn, BestPerDirection, BestPerNiche, ClusterWinners
from surrogpu.algorithms.recipes import get, names
from surrogpu.algorithms.search import AdaptiveSearch, FreshSearch, ParentSearch
from surrogpu.algorithms.switching import Switching
from surrogpu.algorithms.trust_region import AdaptiveRadii, ShrinkingRadius, TrustRegion

__all__ = [
    "MOEAD",
    "NSGA2",
    "NSGA3",
    "RVEA",
    "AdaptiveRadii",
    "AdaptiveSearch",
    "Algorithm",
    "Archive",
    "Assisted",
    "BestPerColumn",
    "BestPerDirection",
    "BestPerNiche",
    "ClusterWinners",
    "Direct",
    "FreshSearch",
    "MultiModalGA",
    "NichedGA",
    "ParentSearch",
    "RandomSearch",
    "RealCodedGA",
    "ShrinkingRadius",
    "Switching",
    "Task",
    "TrustRegion",
    "get",
    "names",
]
