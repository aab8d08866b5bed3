"""The kept scores as Markdown tables, and as the README's picture."""

from pathlib import Path

import numpy as np
import pandas
from matplotlib import rc_context
from matplotlib.figure import Figure

from benchmarks.quality import cases, scores
from benchmarks.quality.contest import MAIN

PICTURE = Path(__file__).parents[2] / "docs" / "comparison.svg"
# Each rival's name in the tables, and its batch.
PEERS = {
    "gp_sampler": ("Optuna GPSampler", 1),
    "qlognehvi": ("qLogNEHVI", 10),
    "ssa_nsga2": ("pysamoo", 10),
}
PAPERS = {"tr_nsga2": ("tr_nsga2", 0), "gs_asm": ("gs_asm", 0)}
MIXED = {"gp_sampler": PEERS["gp_sampler"], "tpe": ("Optuna TPE", 1)}


def _medians(column: str, budget: int, noisy: bool = False) -> pandas.DataFrame:
    rows = scores.read().query("budget == @budget and noisy == @noisy")
    return rows.pivot_table(column, "problem", ["optimiser", "batch"], "median")


def _against(
    medians: pandas.DataFrame, rivals: dict[str, tuple[str, int]], names: list[str]
) -> pandas.DataFrame:
    """The ratio is auto's to a rival's at the same batch size, for the rival that makes it worst."""
    table, ratios = {}, []
    for rival, (label, batch) in rivals.items():
        table[f"auto, {batch} at a time" if batch else "auto"] = medians["auto", batch]
        table[label] = medians[rival, batch]
        ratios.append(medians["auto", batch] / medians[rival, batch])
    table["ratio"] = pandas.concat(ratios, axis=1).max(axis=1, skipna=False).clip(0.1, 10)
    return pandas.DataFrame(table).loc[names]


def _print(title: str, table: pandas.DataFrame, groups: bool = False) -> None:
    marked = table.rename(index={name: f"{name} †" for name in cases.HELD_OUT})
    print(f"\n{title}\n\n{marked.to_markdown(floatfmt='.3g')}\n")
    for group, names in (
        {"all": MAIN, "held out (†)": list(cases.HELD_OUT)}.items() if groups else ()
    ):
        ratio = table.ratio[names]
        print(
            f"{group}: geometric mean {np.exp(np.log(ratio).mean(skipna=False)):.2f}, worst {ratio.max():.2f}"
        )


def _draw(medians: pandas.DataFrame) -> None:
    figure = Figure(figsize=(7.5, 4.6), layout="constrained")
    axes = figure.add_subplot(
        xscale="log",
        xlabel="auto's missing hypervolume after 100 evaluations, as a multiple of the peer's",
    )
    for (rival, (label, batch)), marker in zip(PEERS.items(), "os^", strict=True):
        ratio = (medians["auto", batch] / medians[rival, batch])[MAIN]
        names = [f"{name} †" if name in cases.HELD_OUT else name for name in MAIN]
        axes.plot(ratio, names, marker, label=f"{label}, {batch} at a time", alpha=0.8)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_title("Left of the line auto is ahead; † was held out of its design", fontsize=10)
    axes.invert_yaxis()
    axes.grid(axis="y", alpha=0.3)
    figure.legend(loc="outside lower center", ncols=3, fontsize=8, frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "same"}):
        figure.savefig(PICTURE, metadata={"Date": None})


def show() -> None:
    early = _medians("missing", 100)
    _print("After 100 evaluations", _against(early, PEERS, MAIN), groups=True)
    _print("After 500", _against(_medians("missing", 500), PAPERS, MAIN), groups=True)
    _print("Mixed variables", _against(early, MIXED, list(cases.MIXED)))
    _print(
        "Noise",
        _against(_medians("missing", 100, True), {"qlognehvi": PEERS["qlognehvi"]}, cases.NOISY),
    )
    seconds = _medians("seconds", 100).loc[MAIN]
    print(
        "\nCPU seconds per run, geometric mean:",
        np.exp(np.log(seconds).mean()).dropna().round(2).to_dict(),
    )
    print(
        "Fewest runs behind a median:",
        scores.read().value_counts(["optimiser", "problem", "noisy", "batch", "budget"]).min(),
    )
    _draw(early)
