import json
import os
import subprocess
from pathlib import Path

import pytest

DEBUG_CLI = Path(__file__).parents[2] / "target/debug/tubal"


@pytest.fixture
def run_cli(tmp_path):
    """Runs the CLI at `TUBAL_CLI`, or the debug build, in `tmp_path`, and returns its metrics."""

    def run_command(*arguments):
        command = [os.environ.get("TUBAL_CLI", DEBUG_CLI), *map(str, arguments), "--json", "--quiet"]
        process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert process.returncode == 0, process.stderr
        return json.loads(process.stdout)

    return run_command
