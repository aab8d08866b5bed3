"""Run the side-by-side benchmarks on the CPU, and print a Markdown table."""

import argparse
import os
import tempfile
import warnings
from importlib import import_module
from importlib.metadata import version

SUITES = [
    "nsga2_single",
    "nsga2",
    "kriging",
    "svr_nsga2",
    "tr_nsga2",
    "algorithms",
    "interfaces",
    "workers",
    "sweeps",
]
PEERS = ["torch", "pymoo", "pygmo", "evox", "evomo", "botorch", "scikit-learn", "pysamoo"]

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("suites", nargs="*", default=SUITES, help=f"any of {', '.join(SUITES)}")
parser.add_argument("--threads", type=int, default=1, help="for surrogpu and every peer alike")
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
    timing.show_header()
    for suite in arguments.suites:
        for row in import_module(f"benchmarks.{suite}").rows():
            timing.show(row)
