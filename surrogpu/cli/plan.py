"""From a resolved config to checked jobs, before any work starts."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from surrogpu import algorithms, problems
from surrogpu.algorithms.recipes import DEFAULT
from surrogpu.errors import UsageError, unknown
from surrogpu.reports.papers import SCORINGS
from surrogpu.study.compatibility import algorithm_for, check_directory
from surrogpu.study.job import Job, Options

_BUDGET = 500


class Entry(NamedTuple):
    """One algorithm on one problem."""

    problem: str
    algorithm: str
    job: Job
    directory: Path


def _choices(config: dict[str, Any], single: str, fallback: list[str]) -> dict[str, dict[str, Any]]:
    """By label. `problem=` narrows an experiment's `problems`; `problem.key=` alone changes them all."""
    listed = config[f"{single}s"] or fallback
    if not isinstance(listed, list):
        raise UsageError(f"{single}s must be a list, as in {single}s=[a,b]; for one, use {single}=")
    entries = [dict(entry) if isinstance(entry, dict) else {"name": entry} for entry in listed]
    chosen = config.get(single) or {}
    if "name" in chosen:
        entries = [entry for entry in entries if entry.get("name") == chosen["name"]] or [{}]
    labelled = {}
    for entry in (entry | chosen for entry in entries):
        label = str(entry.pop("label", entry.get("name")))
        if label in labelled:
            raise UsageError(f"{single} {label} is listed twice; give each its own label")
        if not re.fullmatch(r"\w[\w.=+ -]*", label):
            raise UsageError(f"{label!r} cannot name a folder; use letters, digits and _.=+-")
        labelled[label] = {"name": None} | entry
    return labelled


def _without(entry: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in entry.items() if key not in keys}


def _refuse_typos(config: dict[str, Any]) -> None:
    """Against the whole experiment, however it is narrowed: `only` and `settings` match by name."""
    whole = config | {"problem": None, "algorithm": None}
    listed_problems, listed_algorithms = (
        _choices(whole, "problem", []),
        _choices(whole, "algorithm", [DEFAULT]),
    )
    known = {
        name
        for entry in listed_algorithms.values()
        for name, _ in algorithms.get(**_without(entry, "only")).walk()
    }
    for entry in listed_problems.values():
        for name in entry.get("settings", {}).keys() - known:
            raise unknown("setting", name, sorted(known))
    for entry in listed_algorithms.values():
        for label in set(entry.get("only", [])) - listed_problems.keys():
            raise unknown("problem in only", label, listed_problems)


def plan(config: dict[str, Any]) -> list[Entry]:
    """Every job of the config. A single job is stored in the directory itself."""
    chosen_problems = _choices(config, "problem", [])
    if not chosen_problems:
        raise UsageError(
            f"name problem=FILE.yaml, +experiment=zdt, or problem= one of: {', '.join(problems.names())}"
        )
    _refuse_typos(config)
    chosen_algorithms = _choices(config, "algorithm", [DEFAULT])
    given = {key: config[key] for key in Options.model_fields if config.get(key) is not None}
    if config["scoring"] not in SCORINGS:
        raise unknown("scoring", config["scoring"], SCORINGS)
    if (most := config["processes"]) is not None and (type(most) is not int or most < 1):
        raise UsageError(f"processes must be a whole number, at least 1, not {most!r}")
    root = Path(str(config["directory"])).expanduser()

    entries = []
    for problem_label, problem_options in chosen_problems.items():
        options = Options(**{"budget": problem_options.get("budget", _BUDGET)} | given)
        wishes = problem_options.get("settings", {})
        problem = problems.get(**_without(problem_options, "budget", "settings"))
        for label, entry in chosen_algorithms.items():
            if problem_label not in entry.get("only", [problem_label]):
                continue
            settings = _without(entry, "only")
            known = dict(algorithms.get(**settings).walk())
            settings = {key: value for key, value in wishes.items() if key in known} | settings
            listed = config["problems"] or config["algorithms"]
            named = listed or config.get("algorithm")
            directory = root / problem_label / label if listed else root
            algorithm = algorithm_for(directory, algorithms.get(**settings) if named else None)
            job = Job.plan(problem, algorithm, options)
            check_directory(directory, job.manifest())
            entries.append(Entry(problem_label, label if named else job.name, job, directory))
    if not entries:
        raise UsageError("the experiment runs none of these algorithms on these problems")
    if entries[0].directory != root and (root / "manifest.json").exists():
        raise UsageError(
            f"{root} holds a single job, whose report this would replace; name another directory"
        )
    return entries
