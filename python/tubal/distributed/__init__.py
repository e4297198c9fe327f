"""Coding, learning, denoising and the t-product on Dask arrays, which may exceed one machine's memory.

Each function runs on Dask's current scheduler: that of an open `Client`, or else the threaded one. Each task uses one
thread, and is deterministic, so Dask can repeat those of a lost worker. Install ``tubal[distributed]``.
"""

from importlib.util import find_spec

if find_spec("dask") is None:
    raise ImportError("`tubal.distributed` requires Dask: pip install 'tubal[distributed]'")

from tubal.distributed._codes import DistributedCodes
from tubal.distributed._coding import conv_sparse_encode, transform
from tubal.distributed._denoise import denoise
from tubal.distributed._learning import fit
from tubal.distributed._linalg import t_product, t_svd_randomized

__all__ = ["DistributedCodes", "conv_sparse_encode", "denoise", "fit", "t_product", "t_svd_randomized", "transform"]
