"""pymoo's and BoTorch's problems as ours."""

from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

from surrogpu.errors import UsageError
from surrogpu.problems.problem import Problem
from surrogpu.problems.variables import Integer, Real

# pymoo's own tolerance for an equality constraint.
_EQUALITY_TOLERANCE = 1e-4


def as_problem(problem: Any) -> Problem:
    """A `Problem` as it is, or one that evaluates a pymoo or BoTorch problem.

    Args:
        problem: Any of those.

    Returns:
        A `Problem`.
    """
    if isinstance(problem, Problem):
        return problem
    bases = {f"{base.__module__.split('.')[0]}.{base.__name__}" for base in type(problem).__mro__}
    if "pymoo.Problem" in bases:
        return _from_pymoo(problem)
    if "botorch.BaseTestProblem" in bases:
        return _from_botorch(problem)
    raise UsageError(
        f"problem must be a surrogpu, pymoo or BoTorch problem, not {type(problem).__name__}; "
        'build a surrogpu.Problem, or use surrogpu.problems.get("zdt1")'
    )


def _from_pymoo(problem: Any) -> Problem:
    kind = np.dtype(problem.vtype).kind
    lower, upper = ([0] * problem.n_var, [1] * problem.n_var) if kind == "b" else problem.bounds()
    if getattr(problem, "vars", None) or lower is None or upper is None:
        raise UsageError(
            "a pymoo problem needs xl and xu, and no mixed `vars`; use surrogpu.Problem"
        )
    is_whole = kind in "biu"

    def function(problem: Any, x: Tensor) -> tuple[np.ndarray, np.ndarray]:
        designs = x.numpy().astype(problem.vtype) if is_whole else x.numpy()
        f, g, h = problem.evaluate(designs, return_values_of=["F", "G", "H"])
        return f, np.hstack([g, np.abs(h) - _EQUALITY_TOLERANCE])

    # Bound like this, the problem's own settings count when a directory is resumed.
    return Problem(
        partial(function, problem),
        variables=list(map(Integer if is_whole else Real, lower, upper)),
        objectives=problem.n_obj,
        constraints=problem.n_ieq_constr + problem.n_eq_constr,
        name=type(problem).__name__,
    )


def _from_botorch(problem: Any) -> Problem:
    """Objectives that the problem maximises are negated, and slacks become g = -slack."""
    whole = [*problem.discrete_inds, *problem.categorical_inds]
    constraints, objectives = (
        getattr(problem, "num_constraints", 0),
        getattr(problem, "num_objectives", 1),
    )
    # BoTorch writes its multi-objective problems for minimisation, unless they are negated.
    sign = 1 if (problem.is_minimization_problem if objectives == 1 else not problem.negate) else -1

    def function(problem: Any, x: Tensor) -> tuple[Tensor, Tensor | None]:
        x = x.to(problem.bounds)
        f = problem(x) * sign
        return f, -problem.evaluate_slack(x) if constraints else None

    # Bound like this, the problem's own settings count when a directory is resumed.
    return Problem(
        partial(function, problem),
        variables=[
            (Integer if index in whole else Real)(*bounds)
            for index, bounds in enumerate(problem.bounds.T.tolist())
        ],
        objectives=objectives,
        constraints=constraints,
        noisy=any(
            np.any(getattr(problem, name, None)) for name in ("noise_std", "constraint_noise_std")
        ),
        name=type(problem).__name__,
    )
