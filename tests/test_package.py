import importlib
import inspect
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import surrogpu
from surrogpu.errors import UsageError
from surrogpu.running.runner import Policy

ROOT = Path(__file__).parents[1]


def python(*arguments, **options):
    done = subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, check=False, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_imports_point_one_way():
    script = "from importlinter.cli import lint_imports_command as lint; lint(['--no-cache'])"
    assert "0 broken" in python("-c", script, cwd=ROOT)


def test_the_library_loads_neither_hydra_nor_plotting():
    script = "import sys, surrogpu as s; s.optimize(s.problems.get('bnh'), 'nsga2', budget=5); print(*sys.modules)"
    assert not {"hydra", "omegaconf", "plotly", "matplotlib", "botorch"} & set(
        python("-c", script).split()
    )


def test_loading_gpytorch_during_a_search_leaves_no_inference_tensor_in_it():
    script = (
        "import gc, torch, surrogpu as s; s.optimize(s.problems.get('zdt1'), 'm1_2', budget=6); gc.collect();"
        "print(sum(type(t) is torch.Tensor and t.is_inference() for t in gc.get_objects()))"
    )
    assert python("-c", script).strip() == "0"


def copy_of_the_project(folder):
    ignored = shutil.ignore_patterns(".*", "out", "build", "wheels", "*.egg-info")
    return shutil.copytree(ROOT, folder / "source", ignore=ignored)


def test_a_wheel_built_from_the_sdist_runs_from_any_folder(tmp_path):
    source = copy_of_the_project(tmp_path)
    python("-m", "build", "--no-isolation", "--outdir", "dist", source)
    shutil.unpack_archive(next(Path("dist").glob("*.whl")), "installed", "zip")
    # The working folder comes first on the path, ahead of the checkout.
    where = python("-c", "import surrogpu.conf as conf; print(conf.__file__)", cwd="installed")
    assert where.startswith(str(tmp_path / "installed"))
    python(
        "-m",
        "surrogpu",
        "+experiment=zdt",
        "problem=zdt1",
        "budget=20",
        "runs=2",
        "directory=../study",
        cwd="installed",
    )
    assert Path("study/report.html").is_file()


def test_the_readmes_commands_work_in_a_checkout(tmp_path):
    """The new environment borrows this one's libraries, but not its surrogpu."""
    checkout = copy_of_the_project(tmp_path)
    python("-m", "venv", "env")
    next(Path("env/lib").glob("*/site-packages")).joinpath("borrowed.pth").write_text(
        sysconfig.get_path("purelib")
    )
    environment = os.environ | {"PATH": f"{tmp_path}/env/bin{os.pathsep}{os.environ['PATH']}"}
    # pip reads this variable the other way round.
    environment |= {"PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "0"}
    lines = [line.partition("#")[0] for line in (ROOT / "README.md").read_text().splitlines()]
    install, zdt = (
        next(line for line in lines if line.startswith(start)) for start in ("pip ", "surrogpu +")
    )
    small = f"{zdt} problem=zdt1 budget=20 runs=2 directory={tmp_path}/"
    script = f"{install} && {small}a && python -m {small}b && cd .. && python -m {small}c"
    subprocess.run(script, shell=True, cwd=checkout, env=environment, check=True)
    assert len(list(tmp_path.glob("[abc]/report.html"))) == 3


@pytest.mark.parametrize("arguments", [["-c", "import surrogpu"], ["-m", "surrogpu", "--help"]])
def test_starting_loads_no_heavy_library(arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True, check=True
    )
    assert not {"torch", "numpy", "pandas"} & set(done.stderr.split())


@pytest.mark.parametrize("module", ["", ".ops", ".algorithms", ".surrogates", ".problems"])
def test_every_public_name_explains_its_arguments(module):
    module = importlib.import_module(f"surrogpu{module}")
    for name in set(module.__all__) - {"Model", "TemporaryError"}:
        if callable(public := getattr(module, name)):
            arguments = getattr(public, "model_fields", None)
            arguments = inspect.signature(public).parameters if arguments is None else arguments
            words = re.findall(r"\w+", public.__doc__)
            assert set(arguments) - {"name"} <= set(words), name
            assert inspect.isclass(public) or "Returns" in words, name


def test_optimize_shows_every_argument_and_explains_a_wrong_one():
    of_optimizer = inspect.signature(surrogpu.Optimizer).parameters
    shown = inspect.signature(surrogpu.optimize).parameters
    assert all(shown[name] == parameter for name, parameter in of_optimizer.items())
    assert shown.keys() - of_optimizer.keys() == {*Policy.model_fields, "progress"}
    assert all(parameter.kind != parameter.VAR_KEYWORD for parameter in shown.values())
    for options, message in (({"budgt": 5}, "did you mean budget"), ({}, "budget is required")):
        with pytest.raises(UsageError, match=message):
            surrogpu.optimize(surrogpu.problems.get("bnh"), **options)
