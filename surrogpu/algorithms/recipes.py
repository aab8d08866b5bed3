"""The named algorithms, each a choice of parts."""

from collections.abc import Callable
from functools import partial
from typing import Any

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
from surrogpu.algorithms.assisted.targets import (
    EachObjective,
    FrontDistance,
    LeastSelectionFunction,
    ModelledASF,
    PredictedASF,
    SelectionFunction,
    Targets,
)
from surrogpu.algorithms.assisted.trust_region import ShrinkingRadius, TrustRegion
from surrogpu.algorithms.base import Algorithm
from surrogpu.algorithms.bayesian.algorithm import Bayesian
from surrogpu.algorithms.bayesian.ehvi import ExpectedHypervolumeImprovement
from surrogpu.algorithms.bayesian.maximisers import GeneticSearch, GreedyRefinement
from surrogpu.algorithms.bayesian.parego import RandomScalarisation
from surrogpu.algorithms.bayesian.schedule import Schedule
from surrogpu.algorithms.evolutionary.decomposition import MOEAD, NSGA3, RVEA
from surrogpu.algorithms.evolutionary.direct import Direct, RandomSearch
from surrogpu.algorithms.evolutionary.evolution import NSGA2
from surrogpu.algorithms.evolutionary.genetic import MultiModalGA, NichedGA, RealCodedGA
from surrogpu.algorithms.published.csea import CSEA
from surrogpu.algorithms.published.krvea import KRVEA
from surrogpu.algorithms.published.moead_ego import MOEADEGO
from surrogpu.algorithms.published.qlognehvi import QLogNEHVI
from surrogpu.errors import UsageError, unknown
from surrogpu.ops.repeats import EXACT
from surrogpu.surrogates import SVR, AdditiveGP, Kriging
from surrogpu.surrogates.gp.means import Polynomial
from surrogpu.surrogates.gp.priors import Noise
from surrogpu.surrogates.gp.warps import LogWarp

DEFAULT = "auto"

# Roy et al.'s searches start from nothing, and their code runs NSGA-II for 300 generations. With the
# slides' 100, a round never gets closer to the front than one such search can. The slides do not say
# how a search starts, so half of ours starts from the archive's best.
_ELITES = 50


def svr_nsga2(**parts: Any) -> Assisted:
    """Yagoubi and Bederina, GECCO 2023."""
    published: dict[str, Any] = {
        "surrogate": SVR(round_gamma=True),
        "search": ParentSearch(),
        "infill": ClusterWinners(),
    }
    # The paper drops no near repeats, and ZDT6 needs very fine steps.
    return Assisted(design="uniform", resolution=EXACT, **published | parts)


def _pareto(targets: Targets) -> Assisted:
    """M1-2 and M2-2, with the settings of Roy et al.'s EMO 2019 slides.

    Their population of 10 per variable is raised to at least 100, or it would not cover the
    directions on problems of two variables. From three objectives on, their code uses NSGA-III.
    It picks from the last population alone, whose spacing limits how near a pick gets to its direction.
    """
    operators: dict[str, Any] = {
        "population": None,
        "crossover_probability": 0.9,
        "crossover_eta": 2,
    }
    search = FreshSearch(
        evolution=NSGA2(**operators),
        many_objective_evolution=NSGA3(**operators),
        elites=_ELITES,
        snapshots=16,
    )
    return Assisted(
        targets=targets, surrogate=Kriging.dace(), search=search, infill=BestPerDirection()
    )


def _scalarised(targets: Targets, evolution: RealCodedGA | MultiModalGA | NichedGA) -> Assisted:
    infill = BestPerNiche() if isinstance(evolution, NichedGA) else BestPerColumn()
    search = FreshSearch(evolution=evolution, elites=_ELITES)
    return Assisted(targets=targets, surrogate=Kriging.dace(), search=search, infill=infill)


# Deb, Hussein, Roy and Toscano-Pulido's taxonomy (2019).
FRAMEWORKS: dict[str, Callable[[], Assisted]] = {
    "m1_1": lambda: _scalarised(PredictedASF(), RealCodedGA()),
    "m1_2": lambda: _pareto(EachObjective()),
    "m2_1": lambda: _scalarised(PredictedASF(constraint_models="aggregate"), RealCodedGA()),
    "m2_2": lambda: _pareto(EachObjective(constraint_models="aggregate")),
    "m3_1": lambda: _scalarised(ModelledASF(), RealCodedGA()),
    "m3_2": lambda: _scalarised(ModelledASF(), MultiModalGA()),
    "m4_1": lambda: _scalarised(ModelledASF(constraint_models="aggregate"), RealCodedGA()),
    "m4_2": lambda: _scalarised(ModelledASF(constraint_models="aggregate"), MultiModalGA()),
    "m5": lambda: _scalarised(SelectionFunction(), RealCodedGA()),
    "m6": lambda: _scalarised(LeastSelectionFunction(), NichedGA()),
}


def _local(name: str) -> Assisted:
    """A framework on local models, with shorter searches. docs/algorithms.md gives the reasons."""
    framework = FRAMEWORKS[name]()
    model = Kriging(
        mean=Polynomial(trend="quadratic", most_quadratic_variables=7),
        warp=LogWarp(),
        noise=Noise(largest_nugget=0.01, typical_nugget=1e-6),
        # A kernel for each direction's ASF would cost as many fits.
        shared=isinstance(framework.targets, ModelledASF | SelectionFunction),
        fit_steps=4,
    )
    framework = framework.replace(surrogate=model, modelled_points=160, elites=20)
    if not isinstance(framework.targets, EachObjective):
        return framework.replace(generations=30, shifted_epochs=1)
    return framework.replace(
        infill=RefinedPerDirection(),
        generations=40,
        constrained_factor=3,
        crossover_eta=10,
        snapshots=4,
    )


def tr_nsga2() -> TrustRegion:
    """Roy, Hussein, Blank and Deb (2019), with local models and a refined infill."""
    return TrustRegion(inner=_local("m1_2"))


def _switching(*names: str, framework: Callable[[str], Assisted] = _local) -> TrustRegion:
    """Roy, Hussein and Deb (2019), in the trust region of their code: factor 0.9, and no R_prox."""
    return TrustRegion(
        inner=Switching(frameworks={name: framework(name) for name in names}),
        region=ShrinkingRadius(shrink=0.9, proximity=0),
    )


def auto() -> Bayesian:
    """The default. docs/auto.md describes it."""
    return Bayesian(
        model=AdditiveGP(),
        acquisition=ExpectedHypervolumeImprovement(),
        maximiser=GreedyRefinement(),
    )


def parego() -> Bayesian:
    """Knowles (2006), with PlatEMO's settings."""
    return Bayesian(
        model=Kriging.platemo("linear", largest_theta=20),
        acquisition=RandomScalarisation(),
        maximiser=GeneticSearch(),
        schedule=Schedule.knowles(),
        failure_power=0,
    )


RECIPES: dict[str, Callable[[], Algorithm]] = {
    "auto": auto,
    "random": RandomSearch,
    "nsga2": Direct,
    "nsga3": lambda: Direct(evolution=NSGA3()),
    "moead": lambda: Direct(evolution=MOEAD()),
    "rvea": lambda: Direct(evolution=RVEA()),
    "svr_nsga2": svr_nsga2,
    "adaptive_svr_nsga2": lambda: svr_nsga2(search=AdaptiveSearch()),
    "mono_svr_nsga2": lambda: svr_nsga2(targets=FrontDistance()),
    "tr_nsga2": tr_nsga2,
    **FRAMEWORKS,
    "g_asm": partial(_switching, "m1_1", "m1_2", "m2_1", "m3_1", "m4_1", "m5"),
    "s_asm": partial(_switching, "m1_2", "m2_2", "m3_2", "m4_2", "m6"),
    "gs_asm": partial(_switching, *FRAMEWORKS),
    "gs_asm_as_published": partial(
        _switching, *FRAMEWORKS, framework=lambda name: FRAMEWORKS[name]()
    ),
    "krvea": KRVEA,
    "moead_ego": MOEADEGO,
    "csea": CSEA,
    "parego": parego,
    "qlognehvi": QLogNEHVI,
}


def names() -> list[str]:
    """The registered algorithms.

    Returns:
        Their names.
    """
    return list(RECIPES)


def get(name: str, **settings: Any) -> Algorithm:
    """A named algorithm. A keyword changes that setting in whichever parts hold it.

    `region=` puts a trust region around an algorithm that has none.

    Args:
        name: One of `names()`.
        **settings: New values, or parts by name or as objects.

    Returns:
        The algorithm, which is frozen.
    """
    if not isinstance(name, str) or name not in RECIPES:
        raise unknown("algorithm", name, RECIPES)
    algorithm = RECIPES[name]()
    if "region" in settings and isinstance(algorithm, Assisted | Bayesian):
        algorithm = TrustRegion(inner=algorithm.replace(name=name))
    try:
        return algorithm.replace(**{"name": name} | settings)
    except UsageError as error:
        raise UsageError(f"{name}: {error}") from None
