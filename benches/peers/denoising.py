"""Denoising against BM3D and BM4D.

Their licence is non-commercial, so they are not in requirements.txt. To run this table:
`target/peers/bin/pip install bm3d==4.0.3 bm4d==4.2.5`.
"""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import scipy.ndimage
import skimage.data

import tubal
from harness import Cases, Comparison, time_call, time_tubal
from patches import add_noise

Denoiser = Callable[[np.ndarray], np.ndarray]


def crop_centre(array: np.ndarray, side: int = 256) -> np.ndarray:
    top, left = (np.array(array.shape[:2]) - side) // 2
    return array[top : top + side, left : left + side].astype(np.float32)


def run_bm3d(noisy: np.ndarray, sigma: float) -> np.ndarray:
    import bm3d

    return 255 * (bm3d.bm3d_rgb if noisy.ndim == 3 else bm3d.bm3d)(noisy / 255, sigma / 255)


def run_bm4d(noisy: np.ndarray, sigma: float) -> np.ndarray:
    import bm4d

    return 255 * bm4d.bm4d(noisy / 255, sigma / 255)


def compare_denoisers(pairs: list[tuple[np.ndarray, np.ndarray]], denoise: Denoiser, peer: Denoiser) -> Comparison:
    """Total times, and the mean difference in PSNR, over `pairs` of clean and noisy data."""
    tubal_seconds, peer_seconds, gains = 0.0, 0.0, []
    for clean, noisy in pairs:
        seconds, actual = time_tubal(partial(denoise, noisy), 3)
        tubal_seconds += seconds
        seconds, peer_result = time_call(partial(peer, noisy), 1)
        peer_seconds += seconds
        error, peer_error = (np.linalg.norm(result.clip(0, 255) - clean) for result in (actual, peer_result))
        gains.append(20 * np.log10(peer_error / error))
    return Comparison(tubal_seconds, peer_seconds, f"{np.mean(gains):+.2f} dB")


def compare_white(images: list[np.ndarray], sigma: float, peer: Callable[..., np.ndarray], axes: str) -> Comparison:
    pairs = [(image, add_noise(image, sigma)) for image in images]
    return compare_denoisers(pairs, partial(tubal.denoise, sigma=sigma, axes=axes), partial(peer, sigma=sigma))


def compare_correlated(images: list[np.ndarray], width: float) -> Comparison:
    """BM3D is given the true spectrum, and tubal estimates it."""
    import bm3d

    shape = images[0].shape
    response = scipy.ndimage.fourier_gaussian(np.ones(shape), width)
    response *= 25 / np.sqrt(np.mean(response**2))
    noise = np.fft.ifft2(np.fft.fft2(np.random.default_rng(0).standard_normal(shape)) * response).real
    spectrum = (response / 255) ** 2 * noise.size
    pairs = [(image, (image + noise).astype(np.float32)) for image in images]
    return compare_denoisers(pairs, tubal.denoise, lambda noisy: 255 * bm3d.bm3d(noisy / 255, spectrum))


def list_cases() -> Cases:
    if not (find_spec("bm3d") and find_spec("bm4d")):
        yield "skipped", lambda: "bm3d and bm4d are not installed: see benches/peers/denoising.py"
        return
    # bm4d 4.2.5 calls a name that NumPy 2.4 removed.
    numpy_names: dict[str, Any] = vars(np)
    numpy_names.setdefault("trapz", np.trapezoid)
    grey = [crop_centre(getattr(skimage.data, name)()) for name in ("camera", "coins", "brick", "moon")]
    colour = [crop_centre(getattr(skimage.data, name)()) for name in ("coffee", "rocket")]
    for sigma in (25, 50):
        yield f"four grey images, σ = {sigma}", partial(compare_white, grey, sigma, run_bm3d, "yx")
        yield f"two colour images, σ = {sigma}", partial(compare_white, colour, sigma, run_bm3d, "yxc")
    frames = [scipy.ndimage.shift(grey[0], (0.4 * frame, 1.3 * frame)) for frame in range(10)]
    video = crop_centre(np.stack(frames, -1), 128).clip(0, 255)
    yield "a panning video, σ = 25, against BM4D", partial(compare_white, [video], 25, run_bm4d, "yxt")
    for width in (0.7, 1.5):
        yield f"noise correlated over {width} pixels, blind", partial(compare_correlated, grey[:2], width)
