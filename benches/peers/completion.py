"""Completion of photographs against OpenCV's frequency selective reconstruction (FSR)."""

from functools import partial

import cv2
import numpy as np
import skimage.data

import tubal
from denoising import crop_centre
from harness import Cases, Comparison, time_call, time_tubal


def run_fsr(image: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """OpenCV takes 8-bit BGR, and a mask of the known pixels."""
    source = np.where(missing[..., None], 0, image[..., ::-1]).astype(np.uint8).squeeze()
    output = np.zeros_like(source)
    cv2.xphoto.inpaint(source, 255 * (~missing).astype(np.uint8), output, cv2.xphoto.INPAINT_FSR_FAST)
    return np.atleast_3d(output)[..., ::-1]


def compare_completion(images: list[np.ndarray], missing: np.ndarray) -> Comparison:
    """Total times, and the mean difference in PSNR."""
    tubal_seconds, peer_seconds, gains = 0.0, 0.0, []
    for image in images:
        seconds, actual = time_tubal(partial(tubal.complete, image, missing, axes="yxc"), 1)
        tubal_seconds += seconds
        seconds, peer_result = time_call(partial(run_fsr, image, missing), 1)
        peer_seconds += seconds
        error, peer_error = (np.linalg.norm(result.clip(0, 255) - image) for result in (actual, peer_result))
        gains.append(20 * np.log10(peer_error / error))
    return Comparison(tubal_seconds, peer_seconds, f"{np.mean(gains):+.2f} dB")


def list_cases() -> Cases:
    images = [np.atleast_3d(crop_centre(getattr(skimage.data, name)())) for name in ("camera", "brick", "coffee")]
    generator = np.random.default_rng(0)
    for fraction in (0.5, 0.8):
        missing = generator.random((256, 256)) < fraction
        yield f"{fraction:.0%} of the pixels missing", partial(compare_completion, images, missing)
    scratches = np.zeros((256, 256), np.uint8)
    for index in range(10):
        start, end = generator.integers(0, 256, (2, 2)).tolist()
        cv2.line(scratches, start, end, 1, 1 + index % 4)
    yield "ten scratches", partial(compare_completion, images, scratches > 0)
