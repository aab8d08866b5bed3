"""How a trust region's radii went over the rounds."""

import numpy as np

from surrogpu.algorithms.assisted.trust_region import RADIUS
from surrogpu.data.records import PROPOSED
from surrogpu.reports import plots
from surrogpu.results.decisions import Decisions


def radii_figures(name: str, result: Decisions, runs: slice = slice(None)) -> list[plots.Figure]:
    """The quartiles over each round's designs in these runs. None without a trust region."""
    records, noted = result.records, result.manifest["notes"]
    rounds = records.round[0][records.origin[0] >= PROPOSED].unique()
    if RADIUS not in noted or not len(rounds):
        return []
    radii = records.notes[runs, :, noted.index(RADIUS)]
    quartiles = [
        np.quantile(radii[:, records.round[0] == number], [0.25, 0.5, 0.75]) for number in rounds
    ]
    at = [int((records.round[0] < number).sum()) for number in rounds]
    bands = {name: list(np.transpose(quartiles))}
    return [plots.curves("Trust radii", "in diagonals of the cube", at, bands, log=True)]
