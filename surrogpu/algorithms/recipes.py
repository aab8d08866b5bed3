"""The named algorithms, each a choice of parts."""

from collections.abc import Callable
from typing import Any

from surrogpu.algorithms.assisted import Assisted
from surrogpu.algorithms.base import Algorithm
from surrogpu.algorithms.direct import Direct, RandomSearch
from surrogpu.algorithms.evolution import NSGA2
from surrogpu.algorithms.infill import BestPerDirection, ClusterWinners
from surrogpu.algorithms.search import FreshSearch, ParentSearch
from surrogpu.algorithms.trust_region import TrustRegion
from surrogpu.errors import unknown
from surrogpu.surrogates import SVR, Kriging

DEFAULT = "tr_nsga2"


def svr_nsga2() -> Assisted:
    """Yagoubi and Bederina, GECCO 2023."""
    return Assisted(
        surrogate=SVR(), search=ParentSearch(), infill=ClusterWinners(), design="uniform"
    )


def m1_2() -> Assisted:
    """Framework M1-2, with the settings of Roy et al.'s EMO 2019 slides.

    Their population of 10 per variable is raised to at least 100, or it would not cover the
    directions on problems of two variables. The slides do not say how it starts, and their code
    starts from nothing and runs 300 generations. With the slides' 100, that never gets closer to
    the front than one such search can, so half of our population starts from the archive's best.
    """
    evolution = NSGA2(population=None, crossover_probability=0.9, crossover_eta=2)
    search = FreshSearch(evolution=evolution, elites=50)
    return Assisted(surrogate=Kriging.dace(), search=search, infill=BestPerDirection())


RECIPES: dict[str, Callable[[], Algorithm]] = {
    "random": RandomSearch,
    "nsga2": Direct,
    "svr_nsga2": svr_nsga2,
    "m1_2": m1_2,
    "tr_nsga2": lambda: TrustRegion(inner=m1_2()),
}


def names() -> list[str]:
    """The registered algorithms."""
    return list(RECIPES)


def get(name: str, **settings: Any) -> Algorithm:
    """A named algorithm. A keyword changes that setting in whichever part holds it."""
    if not isinstance(name, str) or name not in RECIPES:
        raise unknown("algorithm", name, RECIPES)
    return RECIPES[name]().replace(**{"name": name} | settings)
