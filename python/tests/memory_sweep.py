"""Calls every public function under increasing limits on the address space, each time in a forked process.

Usage: memory_sweep.py SCALE STEP_MIB [PATTERN]. The inputs take about SCALE² MB. It prints each call that neither
succeeds nor raises MemoryError, and each that never succeeds.
"""

import os
import re
import resource
import signal
import sys
import traceback
import warnings
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import tubal
from tubal import KSVD, ConvolutionalDictionaryLearning, KroneckerDictionaryLearning, linalg

MAX_LIMIT_MIB = 2000
TIMEOUT_SECONDS = 120
MEMORY_ERROR_STATUS = 3


def make_inputs(scale):
    rng = np.random.default_rng(0)
    cube = rng.random((50 * scale, 50 * scale, 50))
    image = cube.reshape(250 * scale, 500 * scale)
    filters = rng.standard_normal((4, 1, 5, 5)) / 5
    codes = tubal.conv_sparse_encode(image[None, None], filters, alpha=0.5, tol=0.9)
    gram = linalg.t_product(linalg.t_transpose(cube), cube) + linalg.identity(cube.shape)
    return cube, gram, filters, codes, tubal.compress(cube, 0.1)


def make_calls(scale, cube, gram, filters, codes, compressed):
    image = cube.reshape(250 * scale, 500 * scale)
    signals = image[None, None]
    samples = cube.reshape(-1, 25)
    shapes = [(25 * scale, 20), (10, 25 * scale)]
    unary_names = """t_transpose t_svd t_singular_values t_spectral_norm t_nuclear_norm multi_rank tubal_rank t_qr
        t_inverse t_pseudo_inverse mat_vec"""
    arguments_by_function = {
        **{getattr(linalg, name): [cube] for name in unary_names.split()},
        linalg.t_product: [cube, cube],
        linalg.t_solve: [cube, cube],
        linalg.t_least_squares: [cube, cube],
        linalg.t_cholesky: [gram],
        linalg.t_eigen: [gram],
        linalg.t_svd_retaining: [cube, 0.9],
        linalg.t_svd_randomized: [cube, 5],
        linalg.t_threshold: [cube, 1.0],
        linalg.identity: [cube.shape],
        linalg.mode_product: [cube, 2, np.eye(50)],
        linalg.unfold: [cube, 1],
        linalg.fold_mode: [cube.reshape(len(cube), -1), 1, cube.shape],
        linalg.fold: [cube.reshape(-1, len(cube)), cube.shape],
        linalg.mat_vec_along: [cube, 2],
        linalg.circulant: [cube[:, :, :8].copy()],
        linalg.circular_shifts: [cube, 2],
        linalg.block_diagonal: [cube, 2],
        linalg.kronecker: [image, np.eye(2)],
        linalg.kronecker_sum: [[image[None], np.ones((1, 2, 2))]],
        linalg.rearrange: [image, shapes],
        linalg.unrearrange: [image.T.copy(), shapes],
        linalg.nearest_kronecker_sum: [image, shapes, 2],
        tubal.estimate_sigma: [image],
        tubal.compress: [cube, 0.01],
        tubal.decompress: [compressed],
        tubal.sparse_encode: [samples, samples[:50], 8],
        tubal.conv_sparse_decode: [codes, filters],
    }
    calls = {
        function.__name__: lambda function=function, arguments=arguments: function(*arguments)
        for function, arguments in arguments_by_function.items()
    }
    return calls | {
        "t_svd of a matrix": lambda: linalg.t_svd(image),
        "t_qr of long tubes": lambda: linalg.t_qr(cube.ravel()[4:].reshape(2, 2, -1), transform="dct"),
        "denoise": lambda: tubal.denoise(image, 0.1, method="odct", protocol="paper", patch_shape=(2, 2)),
        "complete": lambda: tubal.complete(cube, cube > 0.9, max_iter=2),
        "robust_pca": lambda: tubal.robust_pca(cube, max_iter=2),
        "conv_sparse_encode": lambda: tubal.conv_sparse_encode(signals, filters, alpha=0.5, max_iter=2),
        "conv_sparse_encode by ADMM": lambda: tubal.conv_sparse_encode(signals, filters, solver="admm", max_iter=2),
        "ConvolutionalDictionaryLearning": lambda: ConvolutionalDictionaryLearning(4, (5, 5), max_iter=2).fit(signals),
        "KSVD": lambda: KSVD(36, max_iter=1).fit_transform(samples),
        "KroneckerDictionaryLearning": lambda: KroneckerDictionaryLearning(max_iter=1).fit_transform(samples),
    }


def run_with_limit(call, limit_mib):
    """Returns the exit code of a child that runs `call` with `limit_mib` of free address space."""
    if (child_pid := os.fork()) != 0:
        return os.waitstatus_to_exitcode(os.waitpid(child_pid, 0)[1])
    signal.alarm(TIMEOUT_SECONDS)
    used_bytes = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_AS, (used_bytes + (limit_mib << 20),) * 2)
    try:
        call()
    except MemoryError:
        os._exit(MEMORY_ERROR_STATUS)
    except Exception:  # noqa: BLE001
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def sweep_limits(name, call, step_mib):
    for limit_mib in range(2, MAX_LIMIT_MIB, step_mib):
        exit_code = run_with_limit(call, limit_mib)
        if exit_code == 0:
            return
        if exit_code != MEMORY_ERROR_STATUS:
            print(f"{name}: exit code {exit_code} with {limit_mib} MiB", flush=True)
    print(f"{name}: no success with {MAX_LIMIT_MIB} MiB", flush=True)


def main(scale, step_mib, pattern=""):
    warnings.simplefilter("ignore")
    # Threads in this process would leave their arenas to the children, in addition to the limit.
    context = get_context("fork")
    queue = context.SimpleQueue()
    context.Process(target=lambda: queue.put(make_inputs(int(scale))), daemon=True).start()
    inputs = queue.get()
    for name, call in make_calls(int(scale), *inputs).items():
        if re.search(pattern, name):
            sweep_limits(name, call, int(step_mib))


if __name__ == "__main__":
    main(*sys.argv[1:])
