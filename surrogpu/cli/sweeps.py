"""Sweeps and merges from the command line."""

from pathlib import Path
from typing import Any

from surrogpu.algorithms import Algorithm
from surrogpu.cli.jobs import expected_folders
from surrogpu.errors import UsageError
from surrogpu.problems import Problem
from surrogpu.reports.ranking import write_merged
from surrogpu.results.merging import merge
from surrogpu.running.sweeps import Split, checked_batches, run_batch

_PRINTED_ROWS = 15


def is_sweep(config: dict[str, Any]) -> bool:
    """Whether the runs are folded with settings, or split into shards."""
    return bool(config["sweep"]) or any(
        config[key] is not None for key in ("samples", "shards", "shard")
    )


def run_sweeps(
    config: dict[str, Any], jobs: list[tuple[Problem, Algorithm, dict[str, Any], Path]]
) -> None:
    """Sweep each (problem, algorithm, options, directory). A whole sweep is then merged."""
    split = {key: config[key] for key in Split.model_fields if config[key] is not None}
    for name in config["sweep"].keys() & (config.get("algorithm") or {}).keys():
        raise UsageError(f"{name} is both set and swept; keep one")
    planned = []
    for problem, algorithm, given, directory in jobs:
        options = given | split
        planned += [
            (problem, batch, directory, options)
            for batch in checked_batches(problem, algorithm, config["sweep"], directory, options)
        ]
    for number, (problem, batch, directory, options) in enumerate(planned, 1):
        label = f"[{number}/{len(planned)}] {len(batch.rows)} runs on {problem.name}"
        run_batch(problem, batch, directory, options | {"progress": label})
    if split.get("shards", 1) == 1:
        run_merge(config)


def run_merge(config: dict[str, Any]) -> None:
    """Merge `sources`, or else the directory, into the directory."""
    directory = Path(str(config["directory"])).expanduser()
    sources = config["sources"] or [directory]
    if not isinstance(sources, list):
        raise UsageError("sources must be a list, as in sources=[out/a,out/b]")
    merged = merge(*map(str, sources))
    for source in sources:
        folders = expected_folders(Path(str(source)).expanduser())
        merged.troubles.extend(
            (str(folder), "has not started") for folder in folders if not folder.exists()
        )
    directory.mkdir(parents=True, exist_ok=True)
    found = write_merged(directory, merged)
    for table in (table for table in found.tables.values() if table.rows):
        more = f" (the first {_PRINTED_ROWS} of {len(table.rows):,})" * (
            len(table.rows) > _PRINTED_ROWS
        )
        print(f"\n{table.title}{more}\n{table._replace(rows=table.rows[:_PRINTED_ROWS]).text()}")
    print(f"\n{found.legend}\nReport: {directory / 'merged.html'}")
