"""scripts/gpu loses no row to another's crash, hang or signal."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]
DRIVER = """
import pathlib, signal, sys
from benchmarks.gpu import __main__ as gpu
hangs = "import os, signal, time; signal.signal(15, signal.SIG_IGN); print('| hung', os.getpid(), flush=True); time.sleep(99)"
jobs = {"auto": "print('| kept'); 1 / 0", "tests": hangs, "main_job": "print('| last')"}
gpu.LIMITS["tests"], folder = float(sys.argv[1]), sys.argv[2]
visit, sys.argv[1:] = gpu.visit, ["--out", folder]
gpu.visit = lambda _, *rest: visit({name: [sys.executable, "-c", code] for name, code in jobs.items()}, *rest)
gpu.main()
"""


def start(limit, folder):
    return subprocess.Popen([sys.executable, "-c", DRIVER, str(limit), folder], cwd=ROOT)


def test_each_row_is_kept_as_it_comes(tmp_path):
    assert start(2, tmp_path).wait(60) == 1
    rows = [line.split()[1] for line in (tmp_path / "results.md").read_text().splitlines()[2:]]
    assert rows == ["kept", "auto", "hung", "tests", "last"]
    assert "ZeroDivisionError" in (tmp_path / "log.txt").read_text()


def test_sigterm_ends_it_with_its_job(tmp_path):
    driver, results = start(99, tmp_path), tmp_path / "results.md"
    while driver.poll() is None and "hung" not in (
        text := results.read_text() if results.exists() else ""
    ):
        time.sleep(0.05)
    driver.send_signal(signal.SIGTERM)
    assert driver.wait(10) == 128 + signal.SIGTERM
    assert not psutil.pid_exists(int(text.split()[-1]))


def test_wheels_travel_with_the_working_tree_but_are_never_committed():
    def git(*words):
        return subprocess.run(["git", *words], cwd=ROOT, capture_output=True, check=False).stdout

    assert not git("check-ignore", "wheels/hydra.whl")
    assert not git("ls-files", "wheels")
