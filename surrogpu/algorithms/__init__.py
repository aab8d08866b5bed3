"""The named algorithms, and the parts that they are made of."""

from surrogpu.algorithms.assisted import Assisted
from surrogpu.algorithms.base import Algorithm, Archive, Task
from surrogpu.algorithms.direct import Direct, RandomSearch
from surrogpu.algorithms.evolution import NSGA2
from surrogpu.algorithms.infill import BestPerDirection, ClusterWinners
from surrogpu.algorithms.recipes import get, names
from surrogpu.algorithms.search import FreshSearch, ParentSearch
from surrogpu.algorithms.trust_region import AdaptiveRadii, ShrinkingRadius, TrustRegion

__all__ = [
    "NSGA2",
    "AdaptiveRadii",
    "Algorithm",
    "Archive",
    "Assisted",
    "BestPerDirection",
    "ClusterWinners",
    "Direct",
    "FreshSearch",
    "ParentSearch",
    "RandomSearch",
    "ShrinkingRadius",
    "Task",
    "TrustRegion",
    "get",
    "names",
]
