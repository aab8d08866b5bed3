"""Run the side-by-side benchmarks on the CPU, and print a Markdown table."""

import argparse
import os
import tempfile
import warnings
from importlib import import_module
from importlib.metadata import version

SURVEY = [
    "operations",
    "surrogates",
    "algorithms",
    "results",
    "interfaces",
    "scaling",
    "floors",
    "launches",
]
# Whole jobs at the sizes of the README's figures.
HEADLINES = [
    "nsga2_single",
    "nsga2",
    "kriging",
    "svr_nsga2",
    "tr_nsga2",
    "rivals",
    "cores",
    "workers",
    "sweeps",
    "gradients",
]
SUITES = SURVEY + HEADLINES
PEERS = [
    "torch",
    "pymoo",
    "evox",
    "evomo",
    "botorch",
    "scikit-learn",
    "pysamoo",
    "moocore",
    "optuna",
]

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}")
parser.add_argument("--threads", type=int, default=1, help="for surrogpu and every peer alike")
parser.add_argument("--quick", action="store_true", help="fewer sizes, and no headline suites")
arguments = parser.parse_args()
if unknown := set(arguments.suites) - set(SUITES):
    parser.error(f"unknown suite {unknown.pop()}; choose from {', '.join(SUITES)}")

# These must be set before any library loads. An empty cache makes compile times cold ones.
for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ[variable] = str(arguments.threads)
warnings.simplefilter("ignore")
with tempfile.TemporaryDirectory() as cache:
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", cache)
    timing = import_module("benchmarks.timing")
    print(f"threads: {arguments.threads};", ", ".join(f"{name} {version(name)}" for name in PEERS))
    import_module("benchmarks.survey.sizes").warm_up()
    print(timing.HEADER)
    for suite in arguments.suites or (SURVEY if arguments.quick else SUITES):
        if suite in SURVEY:
            rows = import_module(f"benchmarks.survey.{suite}").rows(arguments.quick)
        else:
            rows = import_module(f"benchmarks.{suite}").rows()
        for row in rows:
            timing.show(row)
