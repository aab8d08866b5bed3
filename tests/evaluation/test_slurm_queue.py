"""What Slurm's commands may answer. tests/cli/test_slurm.py tries the real ones."""

import os
from pathlib import Path

import pytest
import submitit

import surrogpu
from surrogpu.errors import OutageError
from surrogpu.evaluation.slurm_queue import QueueWatcher

AWAY = "exit 1"


@pytest.fixture
def answers(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    def write(**scripts):
        for name, script in scripts.items():
            Path(name).write_text(f"#!/bin/sh\n{script}\n")
            Path(name).chmod(0o755)

    return write


@pytest.mark.parametrize(
    ("squeue", "sacct", "is_done"),
    [
        *(
            (f"echo '7_1|{state}'", AWAY, False)
            for state in ("SUSPENDED", "CONFIGURING", "PREEMPTED", "RESIZING")
        ),
        ("echo '7_1|OUT_OF_MEMORY'", AWAY, True),
        ("echo '8|RUNNING'", AWAY, True),
        (AWAY, AWAY, False),
        (AWAY, "echo 'JobID|State'; echo '7_1|CANCELLED by 0'", True),
        ("true", "echo 'JobID|State'; echo '7_[0-3]|PENDING'", False),
    ],
)
def test_a_job_is_done_only_once_it_has_ended(answers, squeue, sacct, is_done):
    answers(squeue=squeue, sacct=sacct)
    assert QueueWatcher().is_done("7_1") == is_done


def test_a_controller_that_is_away_fails_no_design(answers):
    answers(sbatch="echo 'no controller' >&2; exit 1", srun=AWAY)
    problem = surrogpu.Problem(abs, variables=[(0, 1)], objectives=1)
    with (
        surrogpu.SubmititExecutor(submitit.SlurmExecutor("jobs"), 2) as executor,
        pytest.raises(OutageError, match="no controller"),
    ):
        surrogpu.optimize(problem, budget=2, executor=executor, lost_retries=3, directory="out")
    assert surrogpu.load("out").status.tolist() == [[0, 0]]
