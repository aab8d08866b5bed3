"""Usage: killer.py function|workers|command KILLS. Kills jobs at random moments and resumes them.

Drivers are forked, which spares each the import of torch.
"""

import os
import random
import signal
import sys
import time
from collections import Counter
from pathlib import Path

import torch

import surrogpu

KIND, KILLS = sys.argv[1], int(sys.argv[2])
LOG = Path("paid.txt").absolute()
SCRIPT = f"""sleep 0.03; echo "{{\\"y\\": $1, \\"z\\": -$1}}" > output.json; echo $1 >> {LOG}"""
SMALL = {"population": 8, "generations": 2, "initial": 6, "elites": 2}


def function(design):
    time.sleep(0.03)
    with LOG.open("a") as log:
        print(design["x"], file=log)
    return {"y": design["x"], "z": -design["x"]}


def job(directory):
    command = surrogpu.Command(["sh", "-c", SCRIPT, "sh", "{{x}}"])
    outputs = {"y": "min", "z": "min"}
    problem = surrogpu.Problem(
        command if KIND == "command" else function, variables={"x": (1, 2)}, objectives=outputs
    )
    options = {"budget": 18, "batch_size": 4, "workers": None if KIND == "function" else 2}
    return surrogpu.optimize(
        problem, surrogpu.algorithms.get("tr_nsga2", **SMALL), directory=directory, **options
    )


def drive(directory, seconds, ending):
    """Whether the signal reached a live driver."""
    if not (child := os.fork()):
        try:
            job(directory)
        except KeyboardInterrupt, SystemExit:
            os._exit(9)
        os._exit(0)
    deadline = time.monotonic() + seconds
    while not (ended := os.waitpid(child, os.WNOHANG))[0] and time.monotonic() < deadline:
        time.sleep(0.001)
    if not ended[0]:
        os.kill(child, ending)
        ended = os.waitpid(child, 0)
    code = os.waitstatus_to_exitcode(ended[1])
    assert code in (0, 9, -ending), code
    return code != 0


torch.set_num_threads(1)
# A shell makes its background jobs ignore Ctrl-C.
signal.signal(signal.SIGINT, signal.default_int_handler)
surrogpu.optimize(
    surrogpu.problems.get("bnh"),
    surrogpu.algorithms.get("tr_nsga2", **SMALL),
    budget=8,
    directory="warm",
)
began = time.monotonic()
drive("undisturbed", 200, signal.SIGKILL)
duration, expected = time.monotonic() - began, surrogpu.load("undisturbed")
draws, kills, repeats = random.Random(0), 0, 0
endings = [signal.SIGKILL] if KILLS > 9 else [signal.SIGKILL, signal.SIGTERM, signal.SIGINT]
while kills < KILLS:
    directory, before = f"job{time.monotonic_ns()}", kills
    LOG.write_text("")
    while kills < KILLS and drive(
        directory, draws.uniform(0, 0.6 * duration), endings[kills % len(endings)]
    ):
        kills += 1
    drive(directory, 200, signal.SIGKILL)
    result, paid = surrogpu.load(directory), Counter(LOG.read_text().split())
    # The initial design has no trust radius.
    torch.testing.assert_close(result.records, expected.records, rtol=0, atol=0, equal_nan=True)
    repeats += paid.total() - 18
    assert len(paid) == 18
    assert paid.total() - 18 <= kills - before
print(f"{kills} kills, {repeats} evaluations repeated")
