"""Unfoldings, mode products and Kronecker products, against NumPy."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import fft

from harness import THREADS, Cases, Comparison, require_equal, time_call, time_tubal
from tubal import linalg

Shape = tuple[int, ...]
CUBES = ((4, 4, 4), (101, 103, 107), (3, 1000, 1000), (1000, 1000, 3), (256, 256, 256))


def transpose_tensor(a: np.ndarray) -> np.ndarray:
    return np.take(a.swapaxes(0, 1), -np.arange(a.shape[2]), 2)


def compute_dct_product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    a, b = (fft.dct(np.moveaxis(side, 2, 0), axis=0, norm="ortho", workers=THREADS) for side in (a, b))
    return np.moveaxis(fft.idct(a @ b, axis=0, norm="ortho", workers=THREADS), 0, 2)


def compute_nearest_sum(a: np.ndarray) -> np.ndarray:
    """Three terms, of two square factors."""
    side = round(len(a) ** 0.5)
    rearranged = a.reshape((side,) * 4).swapaxes(1, 2).reshape(a.shape)
    u, values, vh = np.linalg.svd(rearranged)
    return ((u[:, :3] * values[:3]) @ vh[:3]).reshape((side,) * 4).swapaxes(1, 2).reshape(a.shape)


def compute_nearest_sum_with_tubal(a: np.ndarray) -> np.ndarray:
    side = round(len(a) ** 0.5)
    return linalg.kronecker_sum(linalg.nearest_kronecker_sum(a, [(side, side)] * 2, 3).factors)


def build_circulant(a: np.ndarray) -> np.ndarray:
    rows, columns, length = a.shape
    shifts = np.subtract.outer(np.arange(length), np.arange(length))
    return a[:, :, shifts].transpose(2, 0, 3, 1).reshape(length * rows, length * columns)


def list_unary_shapes(shapes: tuple[Shape, ...]) -> list[list[Shape]]:
    return [[shape] for shape in shapes]


def list_mode_product_shapes(mode: int) -> list[list[Shape]]:
    return [[shape, (min(shape[mode], 32), shape[mode])] for shape in CUBES]


# tubal's function, NumPy's, and the shapes of their operands in each row.
OPERATIONS: dict[str, tuple[Callable[..., np.ndarray], Callable[..., np.ndarray], list[list[Shape]]]] = {
    "circulant": (linalg.circulant, build_circulant, list_unary_shapes(((4, 4, 4), (30, 40, 50), (2, 3, 701)))),
    "unfold": (
        lambda a: linalg.unfold(a, 1),
        lambda a: np.ascontiguousarray(a.transpose(1, 2, 0)).reshape(a.shape[1], -1),
        list_unary_shapes(CUBES),
    ),
    "transpose": (linalg.t_transpose, transpose_tensor, list_unary_shapes(CUBES)),
    "mode-0": (
        lambda a, m: linalg.mode_product(a, 0, m),
        lambda a, m: np.tensordot(m, a, 1),
        list_mode_product_shapes(0),
    ),
    "mode-1": (lambda a, m: linalg.mode_product(a, 1, m), lambda a, m: m @ a, list_mode_product_shapes(1)),
    "mode-2": (
        lambda a, m: linalg.mode_product(a, 2, m),
        lambda a, m: np.tensordot(a, m, (2, 1)),
        list_mode_product_shapes(2),
    ),
    "dct-product": (
        partial(linalg.t_product, transform="dct"),
        compute_dct_product,
        [[shape, shape] for shape in ((4, 4, 16), (64, 64, 64), (8, 8, 1009))],
    ),
    "kronecker": (linalg.kronecker, np.kron, [[(4, 4), (4, 4)], [(50, 50), (40, 40)], [(700, 700), (2, 2)]]),
    "nearest-sum": (compute_nearest_sum_with_tubal, compute_nearest_sum, list_unary_shapes(((64, 64), (1024, 1024)))),
}


def compare_operation(name: str, shapes: list[Shape], dtype: type) -> Comparison:
    function, peer_function, _ = OPERATIONS[name]
    generator = np.random.default_rng(0)
    operands: list[np.ndarray] = [generator.standard_normal(shape).astype(dtype) for shape in shapes]
    tubal_seconds, actual = time_tubal(partial(function, *operands))
    peer_seconds, expected = time_call(partial(peer_function, *operands))
    require_equal(actual, expected)
    return Comparison(tubal_seconds, peer_seconds)


def list_cases() -> Cases:
    for name, (_, _, all_shapes) in OPERATIONS.items():
        for shapes in all_shapes:
            for dtype in (np.float32, np.float64):
                shape_label = "×".join(map(str, shapes[0]))
                yield f"{name} {shape_label} {dtype.__name__}", partial(compare_operation, name, shapes, dtype)
