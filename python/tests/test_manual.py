"""The example programs, and the Python code in the manual."""

import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def enter_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


def run_example(name):
    return runpy.run_path(ROOT / f"python/examples/{name}.py")


def run_code_blocks(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    Path("blocks.py").write_text("\n".join(blocks), encoding="utf-8")
    return runpy.run_path("blocks.py")


def test_recording_example_finds_each_occurrence():
    variables = run_example("recording")
    assert np.ptp(variables["events"]["position"] - variables["onsets"]) <= 1
    assert Path("filters.png").is_file() and Path("events.png").is_file()


def test_image_example_improves_psnr():
    variables = run_example("image")
    noisy, denoised, filled = (variables["compute_psnr"](variables[name]) for name in ("noisy", "denoised", "filled"))
    assert denoised > noisy + 5
    assert filled > 28


def test_tensor_equation_example_recovers_its_operands(capsys):
    run_example("tensor_equation")
    assert [line.split(": ")[1] for line in capsys.readouterr().out.splitlines()] == ["3", "True", "True"]


def test_readme_reconstructs_the_photograph():
    variables = run_code_blocks("README.md")
    assert np.std(variables["rebuilt"] - variables["X"]) < 0.2 * np.std(variables["X"])
    assert np.std(variables["denoised"] - variables["photo"]) < 15


def test_python_page_encodes_with_the_loaded_model():
    variables = run_code_blocks("docs/python.md")
    assert variables["codes"].shape == (6, variables["search"].best_params_["n_components"], 200)
