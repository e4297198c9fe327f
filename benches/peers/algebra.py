"""The t-product algebra against NumPy, which gets its tube axes first: its fastest layout."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from scipy import fft
from threadpoolctl import threadpool_limits

from harness import THREADS, Cases, Comparison, require_equal, time_call, time_tubal
from tubal import linalg

Shape = tuple[int, ...]
POOL = ThreadPoolExecutor(THREADS)

# Rows, columns and tubes: tiny, usual, prime, skinny, few large slices, and a high order.
SHAPES = ((4, 4, 16), (8, 8, 4096), (64, 64, 64), (31, 31, 211), (2000, 12, 24), (400, 400, 3), (12, 12, 10, 12, 14))
COMPLEX = (np.complex64, np.complex128)


def move_tubes_last(tensor: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.moveaxis(tensor, (-2, -1), (0, 1)))


def map_slices(job: Callable[..., Any], *tensors: np.ndarray, threads: bool = True) -> list[np.ndarray]:
    """The tensors that `job` makes of the slices of the spectra, which threads may share."""
    tubes = tensors[0].shape[:-2]
    options = {"axes": range(len(tubes)), "workers": THREADS}
    forward, inverse = (fft.fftn, fft.ifftn) if np.iscomplexobj(tensors[0]) else (fft.rfftn, fft.irfftn)
    spectra = [forward(tensor, **options) for tensor in tensors]
    if threads:
        chunk_results = POOL.map(job, *(np.array_split(spectrum, THREADS) for spectrum in spectra))
        results = [np.concatenate(parts) for parts in zip(*chunk_results)]
    else:
        results = job(*spectra)
    return [inverse(result, tubes, **options) for result in results]


def compute_t_product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return map_slices(lambda a, b: [a @ b], a, b, threads=False)[0]


def threshold_singular_values(slices: np.ndarray, threshold: float = 1) -> list[np.ndarray]:
    u, values, vh = np.linalg.svd(slices, full_matrices=False)
    rank = (values > threshold).sum(-1).max(initial=0)
    return [(u[..., :rank] * np.maximum(values - threshold, 0)[..., None, :rank]) @ vh[..., :rank, :]]


def compute_svd(slices: np.ndarray) -> list[np.ndarray]:
    u, values, vh = np.linalg.svd(slices, full_matrices=False)
    return [values[..., None] * np.eye(values.shape[-1], dtype=values.dtype), u, vh]


def compute_eigen(slices: np.ndarray) -> list[np.ndarray]:
    values, vectors = np.linalg.eigh(slices)
    return [values[..., None, ::-1] * np.eye(values.shape[-1], dtype=values.dtype), vectors]


def solve_least_squares(slices: np.ndarray, rhs: np.ndarray) -> list[np.ndarray]:
    return [np.linalg.pinv(slices) @ rhs]


# tubal's function, NumPy's on the slices, and their operands: a tensor, or its Gram tensor plus the identity.
OPERATIONS: dict[str, tuple[Callable[..., np.ndarray], Callable[..., Any], tuple[str, ...]]] = {
    "product": (linalg.t_product, lambda a, b: [a @ b], ("tensor", "gram")),
    "svd": (lambda a: linalg.t_svd(a).s, compute_svd, ("tensor",)),
    "threshold": (lambda a: linalg.t_threshold(a, 1), threshold_singular_values, ("tensor",)),
    "qr": (lambda a: linalg.t_qr(a).r, lambda a: np.linalg.qr(a)[::-1], ("tensor",)),
    "cholesky": (linalg.t_cholesky, lambda a: [np.linalg.cholesky(a)], ("gram",)),
    "eigen": (lambda a: linalg.t_eigen(a).values, compute_eigen, ("gram",)),
    "inverse": (linalg.t_inverse, lambda a: [np.linalg.inv(a)], ("gram",)),
    "solve": (linalg.t_solve, lambda a, b: [np.linalg.solve(a, b)], ("gram", "gram")),
    "least-squares": (linalg.t_least_squares, solve_least_squares, ("tensor", "tensor")),
}


def compare_operation(name: str, shape: Shape, dtype: type) -> Comparison:
    function, job, kinds = OPERATIONS[name]
    tensor = np.random.default_rng(0).standard_normal((*shape[2:], *shape[:2]))
    if np.issubdtype(dtype, np.complexfloating):
        tensor = tensor + 1j * np.random.default_rng(1).standard_normal(tensor.shape)
    tensor /= np.sqrt(tensor.size / shape[1])
    gram = map_slices(lambda a: [a.conj().mT @ a + np.eye(shape[1])], tensor)[0]
    operands: list[np.ndarray] = [{"tensor": tensor, "gram": gram}[kind].astype(dtype) for kind in kinds]
    tubal_seconds, actual = time_tubal(partial(function, *map(move_tubes_last, operands)))
    # The peer gets the better of sharing the slices and of LAPACK's own threads.
    lapack_threads_seconds, expected = time_call(lambda: map_slices(job, *operands, threads=False))
    with threadpool_limits(1):
        slice_threads_seconds, _ = time_call(lambda: map_slices(job, *operands))
    if name == "qr":  # The signs of its rows are a free choice.
        require_equal(np.array([np.linalg.norm(actual)]), np.array([np.linalg.norm(expected[0])]))
    else:
        require_equal(actual, move_tubes_last(expected[0]))
    return Comparison(tubal_seconds, min(lapack_threads_seconds, slice_threads_seconds))


def list_cases() -> Cases:
    for name in OPERATIONS:
        for shape in SHAPES:
            for dtype in (np.float32, np.float64, *(COMPLEX if shape == SHAPES[2] else ())):
                shape_label = "×".join(map(str, shape))
                yield f"{name} {shape_label} {dtype.__name__}", partial(compare_operation, name, shape, dtype)
