import json
import os
import time
from pathlib import Path

import pytest

from surrogpu import Choice, Command, Problem, optimize
from surrogpu.errors import OutageError, UsageError

WRITES = "echo '{\"y\": 1}' > output.json"


def run(script, *arguments, variables=None, budget=2, options=None, **settings):
    Path("solver.sh").write_text(script)
    command = Command(["sh", "solver.sh", *arguments], **settings)
    problem = Problem(command, variables=variables or {"x": (0, 1)}, objectives={"y": "min"})
    return optimize(problem, "random", budget=budget, directory="out", **options or {})


def test_values_reach_the_program_as_they_are_and_its_output_is_kept():
    nasty = "$(touch hacked); 'é' {{id}}"
    Path("deck.inp.template").write_text("name={{ name }} id={{id}}")
    script = f'printf %s "$1"; echo warning >&2; {WRITES}'
    run(
        script,
        "{{name}}",
        variables={"name": Choice([nasty]), "x": (0, 1)},
        template="deck.inp.template",
    )
    folder = Path("out/evaluations/1")
    assert (folder / "stdout.txt").read_text() == nasty
    assert (folder / "stderr.txt").read_text() == "warning\n"
    assert (folder / "deck.inp").read_text() == f"name={nasty} id=1"
    assert json.loads((folder / "input.json").read_text())["name"] == nasty
    assert not list(Path().rglob("hacked"))


def test_each_failure_has_its_cause_and_a_time_limit_ends_the_whole_group():
    script = f"""case $SURROGPU_ID in
        1) echo no mesh >&2; exit 3;; 2) kill -SEGV $$;; 3) exit 0;; 4) echo '{{"y": NaN}}' > output.json;;
        5) (trap '' TERM; exec sleep 60) & echo $! > child; wait;; *) {WRITES};; esac"""
    result = run(script, budget=7, timeout=1.5)
    expected = ["exit code 3: no mesh", "Segmentation", "no output.json", "NaN", "timed out"]
    for index, text in enumerate(expected, 1):
        assert text in result.causes[0, index]
    assert result.f[0, 1:6].isnan().all()
    time.sleep(0.1)
    state = os.popen(f"ps -o stat= -p {Path('out/evaluations/5/child').read_text()}").read()
    assert state.strip()[:1] in ("", "Z")


def test_a_temporary_code_is_retried_and_teaches_nothing():
    result = run(f"[ -e ../seen ] || {{ touch ../seen; exit 9; }}; {WRITES}", temporary_codes=[9])
    assert result.status.tolist() == [[1, 1]]
    assert Path("out/evaluations/0.attempt1").is_dir()


def test_a_job_that_stays_lost_stops_and_resumes():
    script = f"[ -e ../../../licence ] || exit 75; {WRITES}"
    with pytest.raises(OutageError, match="lost 2 times"):
        run(script, options={"lost_retries": 1})
    Path("licence").touch()
    assert run(script).status.tolist() == [[1, 1]]


def test_a_changed_script_or_template_must_be_vouched_for():
    Path("deck").write_text("{{x}}")
    run(WRITES, template="deck", budget=1)
    with pytest.raises(UsageError, match="same_function"):
        run(WRITES + " # new", template="deck")
    Path("deck").write_text("{{x}} ")
    with pytest.raises(UsageError, match="same_function"):
        run(WRITES, template="deck")
    assert run(WRITES, template="deck", options={"same_function": True}).f.numel() == 2


def test_a_misnamed_output_is_named_at_the_first_call_and_may_be_mended():
    with pytest.raises(UsageError, match="'y' is missing; got z"):
        run(WRITES.replace("y", "z"))
    assert run(WRITES).status.tolist() == [[1, 1]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a", "{{y}}"], "unknown placeholder"),
        (["sh", "-c", "a {{x}}"], "would interpret"),
        ("a | b", "without a shell"),
    ],
)
def test_bad_commands_are_refused(arguments, message):
    with pytest.raises(UsageError, match=message):
        Problem(Command(arguments), variables={"x": (0, 1)}, objectives=1)
