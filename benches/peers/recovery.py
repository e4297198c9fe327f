"""Robust PCA against the method of Lu et al. (CVPR 2016), on threaded LAPACK."""

from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

import tubal
from algebra import compute_t_product, map_slices, move_tubes_last, threshold_singular_values
from harness import Cases, Comparison, compute_relative_error, time_call, time_tubal


def solve_robust_pca(data: np.ndarray) -> np.ndarray:
    weight, penalty = 1 / np.sqrt(max(data.shape[1:]) * len(data)), 1e-4
    low, sparse, dual = np.zeros((3, *data.shape))
    for _ in range(500):
        low = map_slices(partial(threshold_singular_values, threshold=1 / penalty), data - sparse - dual / penalty)[0]
        shifted_residual = data - low - dual / penalty
        sparse = shifted_residual - np.clip(shifted_residual, -weight / penalty, weight / penalty)
        gap = low + sparse - data
        if np.abs(gap).max() < 1e-6:
            break
        dual += penalty * gap
        penalty *= 1.1
    return low


def compare_robust_pca(rows: int, columns: int, depth: int, rank: int) -> Comparison:
    generator = np.random.default_rng(0)
    factors = (generator.standard_normal((depth, *matrix_shape)) for matrix_shape in ((rows, rank), (rank, columns)))
    low = compute_t_product(*factors) / np.sqrt(rows * columns)
    data = low + generator.choice([-1, 0, 1], low.shape, p=[0.05, 0.9, 0.05])
    tubal_seconds, (actual, _) = time_tubal(partial(tubal.robust_pca, move_tubes_last(data)))
    with threadpool_limits(1):
        peer_seconds, peer_result = time_call(lambda: solve_robust_pca(data))
    errors = compute_relative_error(actual, move_tubes_last(low)), compute_relative_error(peer_result, low)
    return Comparison(tubal_seconds, peer_seconds, "errors {:.0e} and {:.0e}".format(*errors))


def list_cases() -> Cases:
    for sizes in ((40, 40, 16, 3), (100, 100, 100, 10), (3000, 60, 3, 2)):
        yield "robust PCA {}×{}×{}, rank {}".format(*sizes), partial(compare_robust_pca, *sizes)
