"""Times alphacsc's GreedyCDL. It runs in an environment of its own, because alphacsc needs an older NumPy.

Usage: greedy_cdl.py INPUT.npy ATOM_COUNT ATOM_LENGTH OUTPUT.npz
"""

import sys
import time

import numpy as np
from alphacsc import GreedyCDL


def fit_atoms(signals: np.ndarray, count: int, length: int, **options: int) -> np.ndarray:
    model = GreedyCDL(count, length, rank1=True, random_state=0, verbose=0, **options)
    # The constructor does not take this. Without it, fits end in an error when rounding increases the objective.
    model.raise_on_increase = False
    return model.fit(signals).D_hat_


input_path, atom_count, atom_length, output_path = sys.argv[1:]
recording = np.load(input_path).astype(np.float64)
# Numba's compilation is not charged to alphacsc.
fit_atoms(recording[..., : 20 * int(atom_length)].copy(), 1, int(atom_length), n_iter=2)
start = time.perf_counter()
atoms = fit_atoms(recording, int(atom_count), int(atom_length))
np.savez(output_path, atoms=atoms, seconds=time.perf_counter() - start)
