"""Tensor PCA against mprod's TCAM, and tensor functions against SciPy on each Fourier slice."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg
from mprod.dimensionality_reduction import TCAM

import tubal
from algebra import map_slices, move_tubes_last
from harness import Cases, Comparison, require_equal, time_call, time_tubal

# Subjects, features and visits: a small cohort, omics, a large cohort, square slices, and long tubes.
PCA_SHAPES = ((40, 200, 8), (100, 2000, 20), (2000, 60, 24), (300, 300, 12), (30, 40, 365))
FUNCTION_SHAPES = ((4, 1024), (32, 64), (200, 6))


def compare_pca(shape: tuple[int, ...], n_components: float) -> Comparison:
    samples = np.random.default_rng(0).standard_normal(shape).cumsum(2)
    peer_seconds, expected = time_call(lambda: TCAM(n_components=n_components).fit_transform(samples))
    tubal_seconds, actual = time_tubal(lambda: tubal.TensorPCA(n_components).fit_transform(samples))
    require_equal(actual * np.sign((actual * expected).sum(0)), expected)
    return Comparison(tubal_seconds, peer_seconds, f"{actual.shape[1]} components")


def compare_function(function: Callable[..., Any], reference: Callable[..., Any], size: int, depth: int) -> Comparison:
    tensor = np.random.default_rng(0).standard_normal((depth, size, size)) / np.sqrt(size * depth)
    tensor[0] += 3 * np.eye(size)
    peer_seconds, (expected,) = time_call(lambda: map_slices(lambda part: [reference(part)], tensor, threads=False))
    tubal_seconds, actual = time_tubal(partial(function, move_tubes_last(tensor)))
    require_equal(actual, move_tubes_last(expected))
    return Comparison(tubal_seconds, peer_seconds)


def list_cases() -> Cases:
    for shape in PCA_SHAPES:
        for n_components in (10, 0.8):
            yield f"TensorPCA({n_components}) {'×'.join(map(str, shape))}", partial(compare_pca, shape, n_components)
    for name, reference in (("t_exp", scipy.linalg.expm), ("t_log", scipy.linalg.logm), ("t_sqrt", scipy.linalg.sqrtm)):
        for size, depth in FUNCTION_SHAPES:
            case = partial(compare_function, getattr(tubal.linalg, name), reference, size, depth)
            yield f"{name} {size}×{size}×{depth}", case
