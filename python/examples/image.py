"""Denoises a colour photograph, and fills values that are missing from it."""

import numpy as np
from sklearn.datasets import load_sample_image

import tubal

rng = np.random.default_rng(0)
clean = load_sample_image("china.jpg")[100:292, 100:356].astype(np.float32)  # [y, x, channels]


def compute_psnr(image: np.ndarray) -> float:
    return float(10 * np.log10(255**2 / np.mean((image - clean) ** 2)))


noisy = clean + rng.normal(0, 25, clean.shape).astype(np.float32)
denoised = tubal.denoise(noisy, channel_axis=-1)
print(f"noisy: {compute_psnr(noisy):.1f} dB, denoised: {compute_psnr(denoised):.1f} dB")

is_missing = rng.random(clean.shape) < 0.3
filled = tubal.complete(np.ma.array(clean, mask=is_missing), channel_axis=-1)
print(f"with 30% of the values filled: {compute_psnr(filled):.1f} dB")
