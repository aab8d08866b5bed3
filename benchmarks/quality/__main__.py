"""Compare the fronts that auto and its peers find, on one thread. Finished runs are not repeated."""

import argparse
import os
import warnings
from importlib import import_module

STEPS = {
    "references": ("cases", "write_references"),
    "peers": ("contest", "run_peers"),
    "papers": ("contest", "run_papers"),
    "auto": ("contest", "run_auto"),
    "table": ("summary", "show"),
    "targets": ("targets", "show"),
    "ablation": ("ablation", "show"),
    "trust_region": ("trust_region", "show"),
    "switching": ("switching", "show"),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.quality", description=__doc__)
    parser.add_argument("step", choices=STEPS)
    parser.add_argument("names", nargs="*", help="only these peers, problems or targets")
    arguments = parser.parse_args()
    for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ[variable] = "1"
    warnings.simplefilter("ignore")
    module, function = STEPS[arguments.step]
    getattr(import_module(f"benchmarks.quality.{module}"), function)(*arguments.names)
