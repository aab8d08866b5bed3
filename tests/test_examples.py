import json
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import surrogpu

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_the_suspension_is_optimised_past_its_failures(command_line):
    printed = command_line(
        f"problem={EXAMPLES}/suspension/suspension.yaml budget=30 workers=2 directory=car"
    )
    result = surrogpu.load("car")
    assert "shaking" in printed
    assert set(result.causes.values()) == {"exit code 1: the suspension hit its end stop"}
    front = result.front().to_frame()
    assert len(front) >= 4
    assert (front.sag <= 250).all() and (front.load_variation <= 0.2).all()
    assert Path("car/report.html").is_file()


def test_the_solver_agrees_with_scipy(monkeypatch):
    Path("case").write_text("spring = 20000\ndamping = 1500\nclicks = 4\ntyre = soft")
    monkeypatch.setattr(sys, "argv", ["solver.py", "case"])
    runpy.run_path(str(EXAMPLES / "suspension/solver.py"), run_name="__main__")

    def rates(t, y):
        strut = 20000 * (y[1] - y[0]) + 1500 * (y[3] - y[2])
        tyre = max(150e3 * (0.08 * np.sin(4 * np.pi * t) ** 2 * (t < 0.25) - y[1]), -340 * 9.81)
        return [y[2], y[3], strut / 300, (tyre - strut) / 40]

    y = solve_ivp(rates, (0, 2.5), [0] * 4, max_step=0.002).y
    travel = json.loads(Path("output.json").read_text())["travel"]
    assert travel == pytest.approx(1000 * abs(y[1] - y[0]).max(), rel=0.01)


def test_the_forest_trades_accuracy_for_size(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["tune.py", "20"])
    runpy.run_path(str(EXAMPLES / "forest/tune.py"), run_name="__main__")
    front = surrogpu.load("out/forest").front().to_frame()
    assert front.accuracy.iloc[0] > 0.93
    assert front.accuracy.is_monotonic_decreasing and front.nodes.is_monotonic_decreasing
    assert len(front) >= 3
