"""Rank-1 waveforms of multichannel recordings, against alphacsc's GreedyCDL. Both keep their defaults."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from scipy import signal

import tubal
from harness import Cases, Comparison, time_tubal

PEER_ENVIRONMENT = Path("target/peers-alphacsc")
PEER_REQUIREMENTS = ["alphacsc==0.4.1", "numpy==2.2.6"]
CHANNEL_COUNT = 40
SAMPLE_COUNT = 20_000
ATOM_LENGTH = 50


def make_recording(noise_level: float) -> tuple[np.ndarray, np.ndarray]:
    """Returns `[1, channels, samples]` with 70 occurrences of each of three unit-norm atoms, and the atoms."""
    generator, time = np.random.default_rng(0), np.linspace(0, 1, ATOM_LENGTH)
    waveforms = [
        np.hanning(ATOM_LENGTH) * np.sin(10 * np.pi * time) ** 3,
        np.exp(-4 * time) * np.sin(6 * np.pi * time),
        (time - 0.5) * np.exp(-(((time - 0.5) / 0.08) ** 2)),
    ]
    atoms = np.stack([np.outer(generator.standard_normal(CHANNEL_COUNT), waveform) for waveform in waveforms])
    atoms /= np.linalg.norm(atoms, axis=(1, 2), keepdims=True)
    recording = noise_level * generator.standard_normal((1, CHANNEL_COUNT, SAMPLE_COUNT))
    for atom in atoms:
        for start in generator.integers(SAMPLE_COUNT - ATOM_LENGTH, size=70):
            recording[0, :, start : start + ATOM_LENGTH] += generator.uniform(0.7, 1.3) * atom
    return recording.astype(np.float32), atoms


def compute_worst_correlation(atoms: np.ndarray, learned: np.ndarray) -> float:
    """The least, over `atoms`, of the best normalized correlation with a learned filter at any shift."""
    filters = [item / np.linalg.norm(item) for item in learned if item.any()]
    products = [[signal.fftconvolve(atom, item[:, ::-1], axes=1).sum(0) for item in filters] for atom in atoms]
    return float(np.abs(products).max((1, 2)).min())


def run_peer(recording: np.ndarray, count: int) -> tuple[float, np.ndarray]:
    python = PEER_ENVIRONMENT / "bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", PEER_ENVIRONMENT], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", *PEER_REQUIREMENTS], check=True)
    with tempfile.TemporaryDirectory() as directory:
        input_path, output_path = Path(directory, "recording.npy"), Path(directory, "atoms.npz")
        np.save(input_path, recording)
        script = Path(__file__).with_name("greedy_cdl.py")
        subprocess.run([python, "-P", script, input_path, str(count), str(ATOM_LENGTH), output_path], check=True)
        with np.load(output_path) as result:
            return float(result["seconds"]), result["atoms"]


def compare_learning(noise_level: float, count: int = 4) -> Comparison:
    recording, atoms = make_recording(noise_level)
    peer_seconds, peer_atoms = run_peer(recording, count)
    model = tubal.ConvolutionalDictionaryLearning(count, ATOM_LENGTH, rank1=True, random_state=0)
    tubal_seconds, _ = time_tubal(partial(model.fit, recording))
    actual, peer = (compute_worst_correlation(atoms, learned) for learned in (model.components_, peer_atoms))
    return Comparison(tubal_seconds, peer_seconds, f"worst atom correlation {actual:.4f} against {peer:.4f}")


def list_cases() -> Cases:
    for noise_level in (0.02, 0.08):
        yield (
            f"3 rank-1 atoms in 40 channels of 20,000 samples, σ = {noise_level}",
            partial(compare_learning, noise_level),
        )
