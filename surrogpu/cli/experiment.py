"""Running every job of a config, then printing the tables and writing the report."""

import json
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from surrogpu.cli.plan import Entry, plan
from surrogpu.errors import UsageError
from surrogpu.results.comparison import MARKS, Contest, median_tables
from surrogpu.results.report import write_report
from surrogpu.results.result import Result
from surrogpu.running.optimize import optimize


def _resolved(config: dict[str, Any], entries: list[Entry]) -> dict[str, Any]:
    """The config with Python's defaults filled in."""
    jobs = {
        f"{entry.problem}/{entry.algorithm}": {
            key: entry.job.manifest()[key]
            for key in ("problem", "algorithm", "batch_size", "budget")
        }
        for entry in entries
    }
    first = entries[0].job
    return config | dict(first.options) | {"device": str(first.device), "jobs": jobs}


def run_experiment(config: dict[str, Any]) -> None:
    """Jobs that the directory holds already are resumed, or simply read."""
    entries = plan(config)
    root = Path(str(config["directory"])).expanduser()
    environment = entries[0].job.manifest()["environments"][0]
    print(
        f"Running on {environment['device']} ({environment['hardware']}, "
        f"{environment['threads']} threads), saving to {root}",
        flush=True,
    )
    try:
        root.mkdir(parents=True, exist_ok=True)
        OmegaConf.save(OmegaConf.create(_resolved(config, entries)), root / "config.yaml")
    except OSError as error:
        raise UsageError(
            f"cannot write to {root} ({error.strerror}); name another directory"
        ) from None
    (root / "versions.json").write_text(json.dumps(environment["versions"], indent=2))

    results: dict[str, dict[str, Result]] = {}
    for number, (problem, algorithm, job, directory) in enumerate(entries, 1):
        results.setdefault(problem, {})[algorithm] = optimize(
            job.problem,
            job.algorithm,
            directory=directory,
            progress=f"[{number}/{len(entries)}] {algorithm} on {problem}",
            **dict(job.options),
        )

    contests = [Contest.of(label, by_algorithm) for label, by_algorithm in results.items()]
    tables = median_tables(contests)
    print(*(f"\n{table.text()}" for table in tables), f"\n{MARKS}", sep="\n", flush=True)
    title = config["title"] or f"{', '.join(contests[0].results)} on {', '.join(results)}"
    write_report(root / "report.html", str(title), contests, tables)
    print(f"Report: {root / 'report.html'}")
