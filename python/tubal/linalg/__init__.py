"""The t-product algebra, unfoldings, block matrices and Kronecker products, at any order.

A tensor has the shape ``(rows, columns, *tubes)``: it is a matrix whose entries are tubes. An operation transforms each
tube, applies the matrix operation to each frontal slice, and transforms back. At order 2 it is the matrix operation.

The `transform` is one of:

- ``"dft"`` or None: the discrete Fourier transform over all tube axes, under which tubes multiply by circular
  convolution.
- ``"dct"``: the orthonormal DCT-II over all tube axes.
- An invertible matrix that multiplies each tube of a tensor of order 3, or a list with one matrix for each tube axis.
  They are validated and inverted in each call. Operations that need an orthogonal transform accept multiples of
  unitary matrices. `pca_transform` computes such matrices from data.

Results are in single precision if every operand is float32, complex64, float16, bool or an integer of up to 16 bits,
and otherwise in double precision. They are complex if an operand or a transform matrix is. Unfoldings, block matrices
and rearrangements keep the dtype. Results are new arrays. Computing with NaN or infinity is a `ValueError`.

Large operations use all cores, or ``OMP_NUM_THREADS`` of them. Results do not depend on the thread count.
"""

from tubal.linalg._components import Hosvd, hosvd, pca_transform
from tubal.linalg._explicit import (
    block_diagonal,
    circulant,
    circular_shifts,
    fold,
    fold_mode,
    mat_vec,
    mat_vec_along,
    unfold,
)
from tubal.linalg._factorizations import (
    RetainedTSvd,
    TEigen,
    TQr,
    TSvd,
    t_cholesky,
    t_eigen,
    t_qr,
    t_svd,
    t_svd_randomized,
    t_svd_retaining,
)
from tubal.linalg._functions import TLu, t_determinant, t_eigen_general, t_exp, t_log, t_lu, t_sqrt, t_trace
from tubal.linalg._kronecker import (
    NearestKroneckerSum,
    khatri_rao,
    kronecker,
    kronecker_least_squares,
    kronecker_sum,
    nearest_kronecker_sum,
    rearrange,
    unrearrange,
)
from tubal.linalg._operators import convolution_operator, kronecker_operator, patch_operator, t_product_operator
from tubal.linalg._products import identity, mode_product, t_product, t_transpose
from tubal.linalg._singular_values import (
    multi_rank,
    t_nuclear_norm,
    t_singular_values,
    t_spectral_norm,
    t_threshold,
    tubal_rank,
)
from tubal.linalg._solve import t_inverse, t_least_squares, t_pseudo_inverse, t_solve

__all__ = [
    "Hosvd",
    "NearestKroneckerSum",
    "RetainedTSvd",
    "TEigen",
    "TLu",
    "TQr",
    "TSvd",
    "block_diagonal",
    "circulant",
    "circular_shifts",
    "convolution_operator",
    "fold",
    "fold_mode",
    "hosvd",
    "identity",
    "khatri_rao",
    "kronecker",
    "kronecker_least_squares",
    "kronecker_operator",
    "kronecker_sum",
    "mat_vec",
    "mat_vec_along",
    "mode_product",
    "multi_rank",
    "nearest_kronecker_sum",
    "patch_operator",
    "pca_transform",
    "rearrange",
    "t_cholesky",
    "t_determinant",
    "t_eigen",
    "t_eigen_general",
    "t_exp",
    "t_inverse",
    "t_least_squares",
    "t_log",
    "t_lu",
    "t_nuclear_norm",
    "t_product",
    "t_product_operator",
    "t_pseudo_inverse",
    "t_qr",
    "t_singular_values",
    "t_solve",
    "t_spectral_norm",
    "t_sqrt",
    "t_svd",
    "t_svd_randomized",
    "t_svd_retaining",
    "t_threshold",
    "t_trace",
    "t_transpose",
    "tubal_rank",
    "unfold",
    "unrearrange",
]
