import shutil
import subprocess
import sys
from pathlib import Path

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


def test_a_wheel_built_from_the_sdist_runs_from_any_folder(tmp_path):
    source = shutil.copytree(
        ROOT,
        tmp_path / "source",
        ignore=shutil.ignore_patterns(".*", "out", "build", "wheels", "*.egg-info"),
    )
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
