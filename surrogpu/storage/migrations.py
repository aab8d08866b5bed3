"""The manifests of older formats as today's. Their tables are valid as they are."""

from typing import Any, cast

from surrogpu.problems.schema import Schema
from surrogpu.storage.manifest import FORMAT, Manifest

_KRIGING_PARTS = {
    "kernel": (
        "stationary",
        "correlation ard shortest_lengthscale longest_lengthscale lengthscale_prior",
    ),
    "mean": ("polynomial", "trend most_quadratic_variables"),
    "noise": ("Noise", "nugget fit_nugget largest_nugget"),
}
# What these parts did before it could be set.
_UNSTATED: dict[str, dict[str, Any]] = {
    "kriging": {"warp": {"kind": "none"}},
    "assisted": {"modelled_points": None},
    "fresh": {"constrained_factor": 1},
    **{
        kind: {"shifted_epochs": 0}
        for kind in (
            "predicted_asf",
            "modelled_asf",
            "selection_function",
            "least_selection_function",
        )
    },
}


def _from_format_1(manifest: dict[str, Any]) -> dict[str, Any]:
    """It has unnamed reals, and counts of outputs."""
    old = manifest["problem"]
    bounds = list(zip(old.pop("lower"), old.pop("upper"), strict=True))
    described = Schema(bounds, old["objectives"], old["constraints"]).describe()
    problem = old | described | {"require": [], "noisy": False}
    return manifest | {
        "streams": None,
        "chunk": manifest["runs"],
        "used_up": False,
        "problem": problem,
    }


def _in_parts(described: Any) -> Any:
    """Until format 3, Kriging and `auto` had no parts, `parego` was assisted, and no SBX clipped."""
    if not isinstance(described, dict):
        return described
    own = {name: _in_parts(value) for name, value in described.items()}
    if "crossover_eta" in own:
        own["crossover_bounds"] = "truncate"
    own |= _UNSTATED.get(own.get("kind", ""), {})
    if own.get("kind") == "kriging":
        for role, (kind, names) in _KRIGING_PARTS.items():
            own[role] = {"kind": kind} | {
                name: own.pop(name) for name in names.split() if name in own
            }
        own["noise"]["typical_nugget"] = 0.01
    is_parego = own.get("targets", {}).get("kind") == "random_scalarisation"
    if own.get("kind") != "auto" and not is_parego:
        return own
    schedule = {"kind": "Schedule"} | {
        name: own[name] for name in ("initial", "design") if name in own
    }
    parts = {"kind": "bayesian", "name": own["name"], "schedule": schedule}
    if is_parego:
        maximiser = {"kind": "genetic", "search": own["search"]}
        parts |= {"model": own["surrogate"], "acquisition": own["targets"], "maximiser": maximiser}
    return parts


def _from_format_2(manifest: dict[str, Any]) -> dict[str, Any]:
    return (
        {"fingerprint": {}, "replaced": [], "notes": []}
        | manifest
        | {"algorithm": _in_parts(manifest["algorithm"])}
    )


def migrated(manifest: dict[str, Any]) -> Manifest:
    """From any earlier format."""
    for step in (_from_format_1, _from_format_2)[manifest["format"] - 1 :]:
        manifest = step(manifest)
    return cast("Manifest", manifest | {"format": FORMAT})
