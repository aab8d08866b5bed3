"""A quarter of a car drives over a bump. Usage: solver.py CASE, which writes output.json.

It stands for any simulator: it reads a text file, and knows nothing of the optimiser.
"""

import json
import math
import sys
from pathlib import Path

BODY, WHEEL, GRAVITY = 300.0, 40.0, 9.81  # kg, kg, m/s^2
TYRES = {"soft": 150e3, "standard": 200e3, "run-flat": 280e3}  # N/m
BUMP_HEIGHT, BUMP_SECONDS, END_STOP = 0.08, 0.25, 0.07  # m, s, m
STEP, STEPS = 0.001, 2500


def main() -> None:
    """Integrate the two masses' motion by the classical Runge-Kutta method."""
    case = dict(line.split(" = ") for line in Path(sys.argv[1]).read_text().splitlines())
    spring, damping, tyre = float(case["spring"]), float(case["damping"]), TYRES[case["tyre"]]
    rebound, weight = damping * int(case["clicks"]) / 4, (BODY + WHEEL) * GRAVITY

    def tyre_force(time: float, wheel: float) -> float:
        phase = min(time / BUMP_SECONDS, 1.0)
        # A tyre cannot pull on the road.
        return max(tyre * (BUMP_HEIGHT * math.sin(math.pi * phase) ** 2 - wheel), -weight)

    def rates(time: float, state: list[float]) -> list[float]:
        body, wheel, body_speed, wheel_speed = state
        closing = wheel_speed - body_speed
        strut = spring * (wheel - body) + (damping if closing > 0 else rebound) * closing
        return [body_speed, wheel_speed, strut / BODY, (tyre_force(time, wheel) - strut) / WHEEL]

    state, shaking, unloading, travel = [0.0] * 4, 0.0, 0.0, 0.0
    for time in (index * STEP for index in range(STEPS)):
        slopes = [rates(time, state)]
        for step in (STEP / 2, STEP / 2, STEP):
            ahead = [value + step * rate for value, rate in zip(state, slopes[-1], strict=True)]
            slopes.append(rates(time + step, ahead))
        shaking += slopes[0][2] ** 2 / STEPS
        unloading += (tyre_force(time, state[1]) / weight) ** 2 / STEPS
        state = [
            value + STEP / 6 * (a + 2 * b + 2 * c + d)
            for value, a, b, c, d in zip(state, *slopes, strict=True)
        ]
        travel = max(travel, abs(state[1] - state[0]))
        if travel > END_STOP:
            sys.exit("the suspension hit its end stop")

    outputs = {"shaking": math.sqrt(shaking), "travel": 1000 * travel}
    outputs |= {"load_variation": math.sqrt(unloading), "sag": 1000 * BODY * GRAVITY / spring}
    Path("output.json").write_text(json.dumps(outputs))


if __name__ == "__main__":
    main()
