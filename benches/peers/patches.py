"""OMP and denoising against SPAMS."""

from functools import partial

import numpy as np
import skimage.data
import spams
from numpy.lib.stride_tricks import sliding_window_view
from skimage.metrics import peak_signal_noise_ratio
from threadpoolctl import threadpool_limits

import tubal
from harness import THREADS, Cases, Comparison, time_call, time_tubal


def add_noise(image: np.ndarray, sigma: float) -> np.ndarray:
    return (image + sigma * np.random.default_rng(0).standard_normal(image.shape)).astype(np.float32)


def make_odct(dtype: type) -> np.ndarray:
    """ODCT, 64×256."""
    factor = np.cos(np.outer(np.arange(8), np.arange(16)) * np.pi / 16)
    factor[:, 1:] -= factor[:, 1:].mean(0)
    factor /= np.linalg.norm(factor, axis=0)
    return np.asfortranarray(np.kron(factor, factor), dtype)


def extract_centred_patches(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    patches = sliding_window_view(image, (8, 8)).reshape(-1, 64)
    means = patches.mean(1, keepdims=True)
    return (patches - means).T, means


def compare_omp(dtype: type, atoms: int, residual: float) -> Comparison:
    dictionary = make_odct(dtype)
    signals: np.ndarray = np.asfortranarray(extract_centred_patches(add_noise(skimage.data.camera(), 20))[0], dtype)
    tubal_seconds, actual = time_tubal(
        lambda: tubal.sparse_encode(signals.T, dictionary.T, atoms, max_residual=residual)
    )
    with threadpool_limits(1, "blas"):
        peer_seconds, peer_result = time_call(
            lambda: spams.omp(signals, dictionary, L=atoms, eps=residual**2, numThreads=THREADS)
        )
    residual_norm, peer_norm = (np.linalg.norm(dictionary @ codes - signals) for codes in (actual.T, peer_result))
    return Comparison(tubal_seconds, peer_seconds, f"{residual_norm / peer_norm:.3f} times its residual")


def denoise_with_spams(image: np.ndarray, sigma: float) -> np.ndarray:
    """Online learning from ODCT for 200 batches, OMP on every patch, then averaging."""
    (patches, means), limit = extract_centred_patches(image), (1.15 * 8 * sigma) ** 2
    with threadpool_limits(1, "blas"):
        dictionary = spams.trainDL(
            patches, D=make_odct(np.float32), K=256, mode=4, lambda1=limit, iter=200, numThreads=THREADS, verbose=False
        )
        dictionary = np.asfortranarray(dictionary / np.linalg.norm(dictionary, axis=0))
        codes = spams.omp(patches, dictionary, L=32, eps=limit, numThreads=THREADS)
    height, width = np.subtract(image.shape, 7)
    estimates = (codes.T @ dictionary.T + means).reshape(height, width, 8, 8)
    total, count = image * (25.5 / sigma), np.full_like(image, 25.5 / sigma)
    for y, x in np.ndindex(8, 8):
        total[y : y + height, x : x + width] += estimates[:, :, y, x]
        count[y : y + height, x : x + width] += 1
    return total / count


def compare_denoising(sigma: float) -> Comparison:
    tubal_seconds, peer_seconds, gains = 0.0, 0.0, []
    for clean in (skimage.data.camera(), skimage.data.coins(), skimage.data.brick(), skimage.data.moon()):
        image = add_noise(clean, sigma)
        seconds, actual = time_tubal(partial(tubal.denoise, image, sigma), 3)
        tubal_seconds += seconds
        seconds, peer_result = time_call(partial(denoise_with_spams, image, sigma), 3)
        peer_seconds += seconds
        psnr = partial(peak_signal_noise_ratio, clean.astype(np.float32), data_range=255)
        gains.append(psnr(actual) - psnr(peer_result))
    return Comparison(tubal_seconds, peer_seconds, f"{np.mean(gains):+.2f} dB")


def list_cases() -> Cases:
    for dtype in (np.float32, np.float64):
        yield f"OMP to the noise's residual, {dtype.__name__}", partial(compare_omp, dtype, 32, 1.15 * 8 * 20)
        yield f"OMP to 10 atoms, {dtype.__name__}", partial(compare_omp, dtype, 10, 0)
    for sigma in (20, 50):
        yield f"denoising four grey images, σ = {sigma}", partial(compare_denoising, sigma)
