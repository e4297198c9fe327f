"""Each command against itself: on one thread, with narrower vectors, in doubles, and on ten times the data."""

import json
import os
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import skimage.data

from algebra import compute_t_product, move_tubes_last
from convolutional import make_colour_problem
from harness import Cases, wait_for_idle_cores
from patches import add_noise, extract_centred_patches, make_odct

CLI_PATH = Path(__file__).resolve().parents[2] / "target/release/tubal"
COLUMNS = ("Time", "1 thread", "AVX2", "No vectors", "f64", "10× the data")

# A command's arguments, for so many times the usual data.
Command = Callable[[int], tuple[object, ...]]


def make_noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def tile_photograph(size_factor: int) -> np.ndarray:
    return np.tile(skimage.data.astronaut()[:211, 150:373], (size_factor, 1, 1)).astype(np.float32)


def make_low_rank(size_factor: int, corruption: float) -> np.ndarray:
    """With a tenth of its entries changed by `corruption`."""
    tensor = move_tubes_last(compute_t_product(make_noise(47, 90 * size_factor, 4), make_noise(47, 4, 70)))
    return np.where(make_noise(*tensor.shape) > 1.28, tensor + corruption, tensor)


def make_patches(size_factor: int) -> np.ndarray:
    return extract_centred_patches(add_noise(tile_photograph(size_factor)[..., 1], 20))[0]


COMMANDS: dict[str, Command] = {
    "product": lambda size_factor: (
        "product",
        make_noise(90 * size_factor, 70, 47),
        make_noise(70, 50, 47),
        "-o",
        "x.npy",
    ),
    "svd": lambda size_factor: ("svd", make_noise(90 * size_factor, 70, 47), "-o", "x.npz"),
    "kron": lambda size_factor: (
        "kron",
        make_noise(144 * size_factor, 255),
        "--factors",
        f"{12 * size_factor}x15,12x17",
        "--terms",
        3,
        "-o",
        "x.npz",
    ),
    "rpca": lambda size_factor: ("rpca", make_low_rank(size_factor, 50), "-o", "x.npy"),
    "complete": lambda size_factor: (
        "complete",
        make_low_rank(size_factor, np.nan),
        "--method",
        "low-rank",
        "-o",
        "x.npy",
    ),
    "compress": lambda size_factor: ("compress", make_low_rank(size_factor, 1), "--error", 0.05, "-o", "x.npz"),
    "learn": lambda size_factor: (
        "learn",
        tile_photograph(size_factor),
        "--axes",
        "yxc",
        "--filters",
        32,
        "--size",
        "9x9",
        "--iterations",
        30,
        "-o",
        "x.npz",
    ),
    "encode": lambda size_factor: (
        "encode",
        make_colour_problem()[0].swapaxes(0, 1),
        np.tile(make_colour_problem()[1].swapaxes(0, 1), (size_factor, 1)),
        "--axes",
        "cnyx",
        "--lambda",
        0.05,
        "-o",
        "x.npz",
    ),
    "omp": lambda size_factor: ("omp", make_odct(np.float32), make_patches(size_factor), "--atoms", 8, "-o", "x.npz"),
    "denoise": lambda size_factor: (
        "denoise",
        add_noise(tile_photograph(size_factor), 20),
        "--axes",
        "yxc",
        "-o",
        "x.npy",
    ),
}


def time_cli(*arguments: object, runs: int = 3) -> float:
    """The median computing time that the CLI reports. Arrays among the arguments are passed as files."""
    with tempfile.TemporaryDirectory() as directory:
        command = [str(CLI_PATH)]
        for index, argument in enumerate(arguments):
            if isinstance(argument, np.ndarray):
                np.save(Path(directory, f"{index}.npy"), np.ascontiguousarray(argument))
            command.append(f"{index}.npy" if isinstance(argument, np.ndarray) else str(argument))
        wait_for_idle_cores()
        reports = [subprocess.check_output([*command, "--json", "--quiet"], cwd=directory) for _ in range(runs)]
    return float(np.median([json.loads(report)["seconds"] for report in reports]))


def measure_row(command: Command) -> str:
    arguments = command(1)
    default_seconds, variant_seconds = time_cli(*arguments, runs=5), [time_cli(*arguments, "--threads", 1)]
    for width in ("avx2", "none"):
        with patch.dict(os.environ, TUBAL_SIMD=width):
            variant_seconds.append(time_cli(*arguments))
    variant_seconds += [time_cli(*arguments, "--precision", "f64"), time_cli(*command(10))]
    return " | ".join(
        [f"{1e3 * default_seconds:.3g} ms", *(f"{seconds / default_seconds:.1f}" for seconds in variant_seconds)]
    )


def list_cases() -> Cases:
    for name, command in COMMANDS.items():
        yield name, partial(measure_row, command)
