"""A resume notices any edit that decides the results, and nothing else."""

import importlib
import json
import shutil
import sys
from pathlib import Path
from textwrap import dedent

import pytest
import torch
from pymoo.problems import get_problem

import surrogpu
from surrogpu import Problem, optimize
from surrogpu.errors import UsageError

PRELUDE = """
import argparse, collections, dataclasses, enum, functools, itertools, logging, pathlib
import subprocess, sys, tempfile, threading, time
import numpy as np, pandas, torch, surrogpu
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Write the files with this in place of each @@, and import `model.f` as a new process would."""

    def forget():
        for name, module in list(sys.modules.items()):
            if str(tmp_path) in str(
                vars(module).get("__file__") if hasattr(module, "__dict__") else ""
            ):
                del sys.modules[name]
        importlib.invalidate_caches()

    def load(files, value):
        files = files if isinstance(files, dict) else {"model.py": files}
        for name, text in files.items():
            Path(name).write_text(
                PRELUDE * (name == "model.py") + dedent(text).replace("@@", value)
            )
        forget()
        return importlib.import_module("model").f

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.delitem(sys.modules, "model", raising=False)
    yield load
    forget()


def run(function, budget, directory="out", **options):
    problem = Problem(function, variables={"x": (0.5, 1)}, objectives={"y": "min"})
    result = optimize(problem, "random", budget=budget, directory=directory, **options)
    assert not result.causes
    return result


SOLVER = "import json\nfrom table import K\njson.dump({'y': K}, open('output.json', 'w'))"
EDITS = {
    "model.K": "K = @@\ndef f(d): return K",
    "function": "def f(d): return [@@ * v for v in d.values()][0]",
    "function.k": "def f(d, *, k=@@): return k",
    "function.held['k'][1]": "def make(held): return lambda d: held['k'][1][0]\nf = make({'k': [0, [@@]]})",
    "function.args[0]": "f = functools.partial(lambda a, d: a[2], np.full(3, @@))",
    "model.A.load": "A = argparse.Namespace(load=@@)\ndef f(d): return A.load",
    "model.C['load']": "C = {'load': @@}\ndef f(d):\n C['x'] = d['x']\n return C['load']",
    "model.T": "T = pandas.DataFrame({'a': [@@], 'b': ['text']})\ndef f(d): return T.a.iloc[0]",
    "model.WIDE": "WIDE = {str(i): i * @@ for i in range(999)}\ndef f(d): return sum(WIDE.values())",
    "model.g": "@functools.cache\ndef g(x): return @@\ndef f(d): return g(d['x'])",
    "model.h.__wrapped__": "@torch.no_grad()\ndef h(): return @@\ndef f(d): return h()",
    "B.solve": "class B:\n def solve(self): return @@\ndef f(d): return B().solve()",
    "function._k": """
        class M:
            def __init__(self, k): self._k, self.calls = k, 0
            def reset(self): self._k = 0
            @property
            def k(self): return self._k
            def __call__(self, d):
                self.calls += 1
                return self.k
        f = M(@@)
    """,
    "function.self.k": """
        @dataclasses.dataclass(slots=True)
        class M:
            k: float
            def y(self, d): return self.k
        f = M(@@).y
    """,
    "model.N._parameters.bias": """
        N = torch.nn.Linear(1, 1)
        N.weight.data.zero_(), N.bias.data.fill_(@@)
        def f(d): return N(torch.ones(1)).item()
    """,
    "physics.K": {"physics.py": "K = @@", "model.py": "import physics\ndef f(d): return physics.K"},
    "the file physics.py": {
        "physics.py": "K = @@",
        "model.py": "def f(d):\n from physics import K\n return K",
    },
    "the file table.txt": {
        "table.txt": "@@",
        "model.py": "def f(d): return np.loadtxt('table.txt').item()",
    },
    "the file table.py": {
        "table.py": "K = @@",
        "solve.py": SOLVER,
        "go.sh": 'here=$(dirname "$0")\n"$1" -B $here/solve.py',
        "model.py": "f = surrogpu.Command(['sh', 'go.sh', '{{python}}'])",
    },
    "parse": "f = surrogpu.Command('true', parse=lambda folder: {'y': @@})",
}


@pytest.mark.parametrize("part", EDITS)
def test_an_edit_is_refused_by_name_until_it_is_vouched_for(load, part):
    run(load(EDITS[part], "2.0"), 1)
    run(load(EDITS[part], "2.0"), 2)
    with pytest.raises(UsageError, match="same_function=True") as refusal:
        run(load(EDITS[part], "3.25"), 3)
    assert part in str(refusal.value).split("changed: ")[1].split(";")[0].split(", ")
    assert surrogpu.load("out").f.numel() == 2
    run(load(EDITS[part], "3.25"), 3, same_function=True)
    assert run(load(EDITS[part], "3.25"), 4).f.numel() == 4


STATE = {
    "counter": "N = 0\ndef f(d):\n global N\n N += 1\n return 1",
    "closure": "def make():\n n = 0\n def f(d):\n  nonlocal n\n  return [n := n + 1 for _ in 'a'][0]\n return f\nf = make()",
    "cache": "C = {}\ndef f(d):\n C[d['x']] = 1\n return len(C)",
    "default": "def f(d, seen=[]):\n seen.append(d)\n return 1",
    "tally": "S = {'n': 0}\ndef f(d):\n S['n'] += 1\n return 1",
    "through a helper": "LOG = []\ndef note(log, d): log += [d]\ndef f(d): return note(LOG, d) or 1",
    "generators": "R, I = np.random.default_rng(), itertools.count()\ndef f(d): return R.normal() + next(I)",
    "scratch array": "A = np.zeros(3)\ndef f(d): return np.add(A, d['x'], out=A)[0]",
    "scratch file": "pathlib.Path('in.txt').touch()\ndef f(d): return pathlib.Path('in.txt').write_text(str(d))",
    "handles": "L, K, D = logging.getLogger('a'), threading.Lock(), tempfile.mkdtemp(dir=pathlib.Path.cwd())\ndef f(d):\n with K: L.debug(D + __file__)\n return 1",
    "object": "class M:\n def __call__(s, d):\n  s.last = d\n  return len(vars(s))\nf = M()",
}


@pytest.mark.parametrize("kind", STATE)
def test_what_the_function_changes_by_itself_never_blocks_a_resume(load, kind):
    function = load(STATE[kind], "")
    for budget in (2, 4):
        run(function, budget)
        function({"x": 0.75})
    assert run(load(STATE[kind], ""), 6).f.numel() == 6


@pytest.mark.parametrize("kind", ["counter", "closure", "cache", "default", "tally"])
def test_nor_does_state_that_only_workers_had_changed(load, kind):
    run(function := load(STATE[kind], ""), 1, workers=1)
    function({"x": 0.75})
    assert run(function, 2).f.numel() == 2


def test_comments_layout_and_unused_settings_may_change(load):
    text = "A = argparse.Namespace(load=2, budget=len('''@@'''))\n@@\ndef f(d):\n class K: '''@@'''\n @@\n return A.load"
    run(load(text, "# a"), 1)
    assert run(load(text, "# more\n\n # words"), 2).f.numel() == 2


def test_another_python_is_no_change_but_an_edit_beside_it_is(load):
    def as_by_another_python():
        text = (path := Path("out/manifest.json")).read_text()
        manifest = json.loads(text)
        for part in manifest["fingerprint"].values():
            if part.pop("python {}.{}".format(*sys.version_info), None):
                part["python 3.9"] = "other bytecode"
        path.write_text(json.dumps(manifest))

    run(load(EDITS["function"], "2.0"), 1)
    as_by_another_python()
    run(load(EDITS["function"], "2.0"), 2)
    as_by_another_python()
    with pytest.raises(UsageError, match="same_function"):
        run(load(EDITS["function"], "3.25"), 3)


def test_no_value_is_stored(load):
    run(load("TOKEN = 'hunter2'\ndef f(d): return len(TOKEN)", ""), 1)
    assert "hunter2" not in Path("out/manifest.json").read_text()


def test_merge_tells_functions_apart_as_a_resume_does(load):
    for seed, value in enumerate(["2.0", "2.0", "3.25"]):
        run(load(EDITS["model.K"], value), 1, f"all/{seed}", seed=seed)
    assert surrogpu.merge("all").runs.problem.tolist() == ["problem", "problem", "problem #2"]


# Written by 0.3.0 on Python 3.11 and torch 2.13, with the calls below and a budget of 14.
RELEASED = Path(__file__).parents[1] / "results/by_0_3_0"
BEAM = "def make(k):\n    def f(d):\n        return {'y': k * d['x']}\n    return f\nf = make(@@)\n"


def test_a_directory_of_0_3_0_resumes_with_its_function_and_no_other(load):
    def resume(value):
        problem = Problem(load(BEAM, value), variables={"x": (0.5, 1)}, objectives={"y": "min"})
        return optimize(problem, budget=16, directory="out")

    before = surrogpu.load(shutil.copytree(RELEASED / "closure", "out"))
    with pytest.raises(UsageError, match="same_function"):
        resume("3.25")
    result = resume("2.0")
    assert torch.equal(result.x[:, :14], before.x)
    assert torch.equal(result.f, 2 * result.x)
    assert [e["versions"]["python"][:4] for e in result.manifest["environments"]] == [
        "3.11",
        "3.15",
    ]


def test_a_directory_of_0_3_0_resumes_with_a_problem_of_a_newer_library():
    before = surrogpu.load(shutil.copytree(RELEASED / "pymoo", "out"))
    result = optimize(get_problem("zdt1", n_var=3), budget=20, runs=2, directory="out")
    assert torch.equal(result.f[:, :14], before.f)
    assert result.f.isfinite().all()


@pytest.mark.parametrize("workers", [None, 1])
def test_a_dict_that_takes_in_the_design_still_counts(load, workers):
    text = "P = {'load': @@, 'x': 0}\ndef f(d):\n P.update(d)\n return P['load'] * P['x']"
    run(function := load(text, "2.0"), 1, workers=workers)
    function({"x": 0.75})
    run(function, 2)
    with pytest.raises(UsageError, match=r"P\['load'\]"):
        run(load(text, "3.25"), 3)
