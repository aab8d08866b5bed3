import copy
import subprocess
import sys

import gest_api
import pandas as pd
import pytest
from gest_api.vocs import VOCS

from surrogpu.gest import Generator


def vocs(**changes):
    parts = {
        "variables": {"x": [0, 2], "n": {1, 2, 3}, "kind": {"a", "b"}},
        "objectives": {"gain": "MAXIMIZE", "cost": "MINIMIZE"},
        "constraints": {"low": ["GREATER_THAN", 0.5], "band": ["BOUNDS", 0, 1.5]},
        "constants": {"scale": 3},
        "observables": {"seen"},
    }
    return VOCS(**parts | changes)


def measured(point):
    x = point["x"]
    return point | {
        "gain": x * point["scale"],
        "cost": x + point["n"],
        "low": x,
        "band": x,
        "seen": 7,
    }


def test_a_driver_gets_a_front_in_its_own_names(quick):
    generator = Generator(vocs(), quick("tr_nsga2"), budget=22)
    assert isinstance(generator, gest_api.Generator)
    generator.ingest([measured({"x": 1.5, "n": 1, "kind": "a", "scale": 3})])
    for count in (None, 4, 5):
        generator.ingest([measured(point) for point in reversed(generator.suggest(count))])
    generator.finalize()
    front = generator.optimizer.result().front().to_frame()
    assert front.iloc[0][["x", "gain", "seen"]].tolist() == [1.5, 4.5, 7]
    assert front.x.between(0.5, 1.5).all()
    assert generator.optimizer.done


def test_counts_are_exact_and_a_resume_hands_out_what_was_pending():
    first = Generator(vocs(), budget=5, directory="out").suggest(3)
    generator = Generator(vocs(), budget=5, directory="out")
    with pytest.raises(ValueError, match="5 designs are left"):
        generator.suggest(6)
    assert generator.suggest(5)[:3] == first
    with pytest.raises(ValueError, match="never handed out"):
        generator.ingest([measured(first[0]) | {"_id": 99}])
    with pytest.raises(ValueError, match="MINIMIZE or MAXIMIZE"):
        Generator(vocs(objectives={"gain": "EXPLORE"}), budget=5)


@pytest.mark.parametrize("directory", [None, "out"])
@pytest.mark.parametrize("begun", [False, True])
def test_a_copy_goes_on_where_the_original_was(directory, begun):
    original = Generator(vocs(), budget=4, directory=directory)
    sent = original.suggest(2) if begun else []
    generator = copy.deepcopy(original)
    sent += generator.suggest(4 - len(sent))
    assert [point["_id"] for point in sent] == [0, 1, 2, 3]
    failure = {"xopt_error": True, "xopt_error_str": "Traceback\nValueError: mesh"}
    rows = pd.DataFrame([sent[0] | failure, *map(measured, sent[1:])]).astype({"_id": float})
    generator.ingest(rows.to_dict("records"))
    result = generator.optimizer.result()
    assert result.status.tolist() == [[2, 1, 1, 1]]
    assert result.causes == {(0, 0): "ValueError: mesh"}


def test_a_fork_finds_the_directory_free():
    script = """
import os
from gest_api.vocs import VOCS
from surrogpu.gest import Generator

generator = Generator(VOCS(variables={"x": [0, 1]}, objectives={"y": "MINIMIZE"}), budget=9, directory="out")
if not os.fork():
    generator.ingest([point | {"y": 1} for point in generator.suggest(3)])
    os._exit(0)
os.wait()
print(generator.optimizer.finished)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "3\n"
