"""Running every job of a config, then printing the tables and writing the report."""

import json
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from surrogpu.backend.isolation import one_thread
from surrogpu.cli.plan import Entry, plan
from surrogpu.cli.sweeps import is_sweep, run_sweeps
from surrogpu.errors import UsageError
from surrogpu.reports.comparison import Comparison
from surrogpu.reports.papers import SCORINGS
from surrogpu.reports.report import write_report, write_tables
from surrogpu.result import Result, load
from surrogpu.running.many import Order, Schedule
from surrogpu.study.job import library_versions


def _resolved(config: dict[str, Any], entries: list[Entry]) -> dict[str, Any]:
    """The config with Python's defaults filled in."""
    jobs = {
        f"{entry.problem}/{entry.algorithm}": {
            key: entry.job.manifest().get(key)
            for key in ("problem", "algorithm", "batch_size", "budget")
        }
        for entry in entries
    }
    first = entries[0].job
    budgets = {entry.job.task.budget for entry in entries}
    shared = {"device": str(first.device), "budget": budgets.pop() if len(budgets) == 1 else None}
    options = {key: value for key, value in first.options if key in config}
    return config | options | shared | {"jobs": jobs}


def run_experiment(config: dict[str, Any]) -> None:
    """Jobs that the directory holds already are resumed, or simply read."""
    entries = plan(config)
    if is_sweep(config):
        run_sweeps(
            config,
            [(e.job.problem, e.job.algorithm, dict(e.job.options), e.directory) for e in entries],
        )
        return
    root = Path(str(config["directory"])).expanduser()
    orders = [
        Order(entry.job, entry.directory, f"{entry.algorithm} on {entry.problem}")
        for entry in entries
    ]
    schedule = Schedule.of(orders, config["processes"])
    places = {f"{entry.job.device} ({entry.job.hardware()})" for entry in entries}
    print(
        f"Running on {' and '.join(sorted(places))} with {schedule.cores} cores, saving to {root}",
        flush=True,
    )
    try:
        root.mkdir(parents=True, exist_ok=True)
        OmegaConf.save(OmegaConf.create(_resolved(config, entries)), root / "config.yaml")
    except OSError as error:
        raise UsageError(
            f"cannot write to {root} ({error.strerror}); name another directory"
        ) from None
    (root / "versions.json").write_text(json.dumps(library_versions(), indent=2))

    schedule.run()
    _report(config, entries, root)


@one_thread()
def _report(config: dict[str, Any], entries: list[Entry], root: Path) -> None:
    results: dict[str, dict[str, Result]] = {}
    for entry in entries:
        results.setdefault(entry.problem, {})[entry.algorithm] = load(entry.directory)
    comparisons = [Comparison.of(label, by_algorithm) for label, by_algorithm in results.items()]
    findings = SCORINGS[config["scoring"]](comparisons)
    for table in findings.tables.values():
        print(f"\n{table.title}\n{table.text()}")
    print(f"\n{findings.legend}", flush=True)
    title = config["title"] or f"{', '.join(comparisons[0].results)} on {', '.join(results)}"
    write_tables(root / "tables", findings)
    write_report(root / "report.html", str(title), comparisons, findings)
    print(f"Report: {root / 'report.html'}")
