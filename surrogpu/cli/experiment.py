"""Running every job of a config, then printing the tables and writing the report."""

import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import torch
from omegaconf import OmegaConf
from tqdm import tqdm

from surrogpu.cli.plan import Entry, plan
from surrogpu.cli.sweeps import is_sweep, run_sweeps
from surrogpu.errors import UsageError
from surrogpu.results.comparison import Contest
from surrogpu.results.papers import SCORINGS
from surrogpu.results.report import write_report, write_tables
from surrogpu.results.result import Result, load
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
    budgets = {entry.job.task.budget for entry in entries}
    shared = {"device": str(first.device), "budget": budgets.pop() if len(budgets) == 1 else None}
    options = {key: value for key, value in first.options if key in config}
    return config | options | shared | {"jobs": jobs}


def _run_job(entry: Entry, progress: bool | str) -> None:
    job = entry.job
    optimize(
        job.problem,
        job.algorithm,
        directory=entry.directory,
        progress=progress,
        **dict(job.options),
    )


def _run_alone(config: dict[str, Any], index: int, threads: int) -> None:
    """In a worker process. Problems hold closures, so the worker plans for itself."""
    torch.set_num_threads(threads)
    _run_job(plan(config)[index], progress=False)


def _run_jobs(config: dict[str, Any], entries: list[Entry]) -> None:
    processes = min(config["processes"], len(entries), torch.get_num_threads())
    if processes == 1:
        for number, entry in enumerate(entries, 1):
            _run_job(entry, f"[{number}/{len(entries)}] {entry.algorithm} on {entry.problem}")
        return
    threads = torch.get_num_threads() // processes
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"))
    try:
        jobs = [pool.submit(_run_alone, config, index, threads) for index in range(len(entries))]
        for job in tqdm(as_completed(jobs), f"{processes} processes", len(jobs), unit="job"):
            job.result()
    finally:
        pool.shutdown(cancel_futures=True)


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

    _run_jobs(config, entries)
    results: dict[str, dict[str, Result]] = {}
    for entry in entries:
        results.setdefault(entry.problem, {})[entry.algorithm] = load(entry.directory)
    contests = [Contest.of(label, by_algorithm) for label, by_algorithm in results.items()]
    findings = SCORINGS[config["scoring"]](contests)
    for table in findings.tables.values():
        print(f"\n{table.title}\n{table.text()}")
    print(f"\n{findings.legend}", flush=True)
    title = config["title"] or f"{', '.join(contests[0].results)} on {', '.join(results)}"
    write_tables(root / "tables", findings)
    write_report(root / "report.html", str(title), contests, findings)
    print(f"Report: {root / 'report.html'}")
