"""Timing the peers of scripts/peers-3.14.txt in their own environment, during the same run."""

import json
import subprocess
from pathlib import Path
from typing import Any

PYTHON = Path(__file__).parents[1] / ".venv-peers/bin/python"


def pygmo(name: str, *arguments: Any) -> Any:
    """Seconds for a function of pygmo_jobs.py, as timed over there with this process's threads."""
    command = [PYTHON, "-P", Path(__file__).with_name("pygmo_jobs.py")]
    given = json.dumps([name, *arguments])
    return json.loads(
        subprocess.run(command, input=given, stdout=subprocess.PIPE, text=True, check=True).stdout
    )
