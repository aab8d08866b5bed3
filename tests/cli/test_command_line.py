import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import yaml

import surrogpu
from surrogpu.cli.main import CONFIGS


def test_the_main_job_in_small(command_line):
    line = "+experiment=zdt problems=[zdt1,zdt3] algorithms=[nsga2,svr_nsga2,tr_nsga2] budget=130 runs=6 processes=1 directory=study"
    printed = command_line(line)
    assert re.search(r"Running on (cpu|cuda)", printed)
    assert re.search(r"zdt1 +[\d.]+ - +[\d.]+ - +[\d.]+ \*", printed)
    assert surrogpu.load("study/zdt3/svr_nsga2").f.shape == (6, 130, 2)
    config = yaml.safe_load(Path("study/config.yaml").read_text())
    assert config["jobs"]["zdt1/tr_nsga2"]["algorithm"]["region"]["shrink"] == 0.6
    assert json.loads(Path("study/versions.json").read_text())["torch"].startswith(
        torch.__version__[:4]
    )
    report = Path("study/report.html").read_text()
    assert report.count('<div class="figure">') == 10
    assert not re.search(r"<(script|img)[^>]* src=", report.split("<script>")[0])
    assert command_line(line) == printed


def test_one_job_is_the_librarys_and_takes_settings(command_line):
    command_line(
        "problem=dtlz2 problem.variables=5 algorithm=nsga2 algorithm.population=10 budget=40 seed=3 directory=one title='<b>'"
    )
    expected = surrogpu.optimize(
        surrogpu.problems.get("dtlz2", variables=5),
        surrogpu.algorithms.get("nsga2", population=10),
        budget=40,
        seed=3,
    )
    assert torch.equal(surrogpu.load("one").x, expected.x)
    assert "<h1>&lt;b&gt;</h1>" in Path("one/report.html").read_text()


@pytest.mark.parametrize(
    ("line", "table", "expected"),
    [
        (
            "+experiment=gecco2023 problem=lz09_f1 budget=1000 algorithm=nsga2",
            "hypervolume_gap",
            r"lz09_f1,1000,0\.1\d+ ± [\d.]+ \[0\.171 ± 0\.017\]",
        ),
        (
            "+experiment=gecco_dtlz problem=dtlz2 budget=200 processes=1",
            "mean_ranks",
            r"200(,\d\.\d\d){6}",
        ),
        (
            "+experiment=trust_region problem=tnk budget=205 processes=2",
            "igd",
            r"tnk,[\d.]+ \[0\.0418; [\d.]+x\]",
        ),
        (
            "+experiment=switching problem=zdt3 algorithm=s_asm budget=60",
            "igd_plus",
            r"zdt3,[\d.]+",
        ),
    ],
)
def test_the_reproductions_in_small(command_line, line, table, expected):
    command_line(f"{line} runs=3 directory=study")
    assert re.search(expected, Path(f"study/tables/{table}.csv").read_text())
    assert "toprule" in Path(f"study/tables/{table}.tex").read_text()
    assert "|--" in Path(f"study/tables/{table}.md").read_text()
    assert ('s_asm, median run"' in Path("study/report.html").read_text()) == ("s_asm" in line)


def test_any_search_with_a_scikit_learn_regressor(command_line):
    command_line(
        "problem=dtlz2 algorithm=svr_nsga2 algorithm.evolution=rvea algorithm.surrogate=sklearn.neighbors.KNeighborsRegressor algorithm.parameters={n_neighbors:2} budget=120 directory=one"
    )
    described = surrogpu.load("one").manifest["algorithm"]
    assert described["search"]["evolution"]["kind"] == "rvea"
    assert described["surrogate"]["parameters"] == {"n_neighbors": 2}


def test_each_job_of_a_multirun_has_its_own_folder(command_line):
    command_line("-m problem=tnk algorithm=random seed=1,2 budget=3 directory=sweep")
    assert sorted(surrogpu.load(path).manifest["seed"] for path in Path("sweep").glob("*/")) == [
        1,
        2,
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "problem= one of: .*osy"),
        ("problem=zdt7", "unknown problem 'zdt7'.*zdt1, .*zdt2"),
        ("problem=zdt1 algorithm=tr_nsga", "did you mean tr_nsga2"),
        ("+experiment=ztd", "choose from: .*zdt"),
        ("+experimnet=zdt", "experiment"),
        ("problem=zdt1 budgt=5", "did you mean budget"),
        ("problem=zdt1 budget=-5", "budget should be greater than or equal to 1"),
        ("problem=zdt1 runs=many", "runs should be a valid integer"),
        ("problem=zdt1 device=tpu", "choose from: auto, cpu, cuda"),
        ("problem=zdt1 device=cuda:99", "use device=auto or device=cpu"),
        ("problem=zdt1 compile=often", "compile should be"),
        ("problem=zdt1 problem.variables=1", "variables must be a whole number from 2"),
        ("problem=zdt1 algorithm=tr_nsga2 algorithm.indicator=igd", "'hv' or 'asf'"),
        ("+experiment=zdt algorithms=[nsga2,typo]", "unknown algorithm 'typo'"),
        (
            "problem=osy algorithm=krvea",
            "krvea cannot handle constraints or thresholds; use auto",
        ),
        (
            "problem=zdt1 algorithm=m1_2 algorithm.surrogate=sklearn.svm.SVX",
            "choose from: .*sklearn.svm.SVR",
        ),
        ("problem=zdt1 algorithm=m3_2 algorithm.evolution=nsga2", "needs evolution=.*mm_rga"),
        ("problem=zdt1 --budget 10", "write budget=VALUE"),
        ("problems=[{name:zdt1,settings:{inital:8}}]", "did you mean initial"),
        ("problems=[zdt1] algorithms=[{name:nsga2,only:[ztd1]}]", "did you mean zdt1"),
        ("problem=zdt1 budget=[", "budget"),
    ],
)
def test_a_mistake_gets_one_line_and_nothing_is_written(
    command_line, capsys, tmp_path, line, message
):
    with pytest.raises(SystemExit, match="2"):
        command_line(line)
    (printed,) = capsys.readouterr().err.splitlines()
    assert re.search(message, printed)
    assert not list(tmp_path.iterdir())


def test_a_users_config_is_used_or_refused_but_never_ignored(command_line, capsys):
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/experiment/own.yaml").write_text(
        "# @package _global_\nproblems: [bnh]\nalgorithms: [{name: nsga2, label: small, population: 4}]\nbudget: 8\n"
    )
    assert "small" in command_line("--config-dir mine +experiment=own directory=own")
    Path("mine/experiment/own.yaml").rename("mine/experiment/zdt.yaml")
    with pytest.raises(SystemExit):
        command_line("--config-dir mine +experiment=zdt")
    assert "rename it" in capsys.readouterr().err


@pytest.mark.parametrize("group", ["algorithm", "problem"])
def test_names_are_the_same_in_python_and_in_conf(group):
    configs = {
        path.name: yaml.safe_load(path.read_text()) for path in CONFIGS.joinpath(group).iterdir()
    }
    assert configs == {
        f"{name}.yaml": {"name": name} for name in getattr(surrogpu, f"{group}s").names()
    }


def test_help_loads_no_torch():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "surrogpu", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "+experiment=zdt" in done.stdout
    assert not re.search(r"\| +torch$", done.stderr, re.MULTILINE)
