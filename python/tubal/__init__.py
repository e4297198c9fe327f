"""Tensor algebra of any order, convolutional sparse coding, dictionary learning and restoration."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tubal import linalg
from tubal._load import load
from tubal._native import __version__
from tubal._restore.complete import CompletionInfo, complete
from tubal._restore.compress import CompressedArray, compress, decompress
from tubal._restore.deconvolve import deconvolve
from tubal._restore.denoise import denoise, estimate_noise, estimate_sigma
from tubal._restore.low_rank import RobustPCAResult, robust_pca
from tubal._restore.noise_model import NoiseModel
from tubal._sparse import sparse_encode

if TYPE_CHECKING:
    from tubal._convolutional.codes import ConvolutionalCodes
    from tubal._convolutional.coding import conv_sparse_decode, conv_sparse_encode
    from tubal._convolutional.estimator import ConvolutionalDictionaryLearning
    from tubal._patch_estimators import KSVD, KroneckerDictionaryLearning
    from tubal._tensor_pca import TensorPCA

__all__ = [
    "KSVD",
    "CompletionInfo",
    "CompressedArray",
    "ConvolutionalCodes",
    "ConvolutionalDictionaryLearning",
    "KroneckerDictionaryLearning",
    "NoiseModel",
    "RobustPCAResult",
    "TensorPCA",
    "__version__",
    "complete",
    "compress",
    "conv_sparse_decode",
    "conv_sparse_encode",
    "decompress",
    "deconvolve",
    "denoise",
    "estimate_noise",
    "estimate_sigma",
    "linalg",
    "load",
    "robust_pca",
    "sparse_encode",
]

# These modules import SciPy or scikit-learn, so they are loaded on first use.
_LAZY_MODULE_BY_NAME = {
    "ConvolutionalCodes": "_convolutional.codes",
    "ConvolutionalDictionaryLearning": "_convolutional.estimator",
    "KSVD": "_patch_estimators",
    "KroneckerDictionaryLearning": "_patch_estimators",
    "TensorPCA": "_tensor_pca",
    "conv_sparse_decode": "_convolutional.coding",
    "conv_sparse_encode": "_convolutional.coding",
}


def __getattr__(name: str) -> Any:
    if name in ("distributed", "plot"):
        return import_module(f"tubal.{name}")
    if name not in _LAZY_MODULE_BY_NAME:
        raise AttributeError(f"module 'tubal' has no attribute {name!r}")
    return getattr(import_module(f"tubal.{_LAZY_MODULE_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
