"""Matrix-free operators, as SciPy's `LinearOperator`. SciPy is imported on first use."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tubal import _native
from tubal._arrays import to_native_array
from tubal.linalg._products import Transform

if TYPE_CHECKING:
    from scipy.sparse.linalg import LinearOperator

    from tubal._patch_estimators import PatchEstimator


def t_product_operator(tensor: ArrayLike, *, columns: int = 1, transform: Transform = "dft") -> LinearOperator:
    """Return the map from ``x.ravel()`` to ``t_product(tensor, x).ravel()``, which transforms `tensor` once.

    Parameters
    ----------
    tensor : array_like of shape (rows, inner, ...)
        The left operand. The operator computes in its precision.
    columns : int, default=1
        The column count of ``x``, whose shape is ``(inner, columns, ...)``.
    transform : {"dft", "dct"}, array_like or sequence of array_like, default="dft"
        The transform along the tubes. See `tubal.linalg`.

    Returns
    -------
    scipy.sparse.linalg.LinearOperator
        The operator, with its exact adjoint under any transform.

    Examples
    --------
    >>> import tubal
    >>> from scipy.sparse.linalg import lsqr
    >>> lsqr(tubal.linalg.t_product_operator([[[3, 1]]]), [5, 7])[0]
    array([1., 2.])
    """
    return _wrap_operator(_native.t_product_operator(tensor, columns, transform))


def kronecker_operator(factors: Sequence[ArrayLike]) -> LinearOperator:
    """Return ``kronecker_sum(factors)`` as an operator that applies one factor at a time.

    Parameters
    ----------
    factors : sequence of array_like of shape (terms, factor_rows, factor_columns)
        The factors, in the order of `numpy.kron`. The operator computes in their precision.

    Returns
    -------
    scipy.sparse.linalg.LinearOperator
        The operator.

    Examples
    --------
    >>> import tubal
    >>> tubal.linalg.kronecker_operator([[[[1, 10]]], [[[2, 3]]]]) @ [1, 0, 0, 1]
    array([32.])
    """
    return _wrap_operator(_native.kronecker_operator(factors))


def convolution_operator(components: ArrayLike, extent: int | Sequence[int]) -> LinearOperator:
    """Return the map from the flattened codes of one signal to that signal, by circular convolution.

    The codes have the shape ``(n_components, *extent)``, and the signal ``(n_channels, *extent)``.

    Parameters
    ----------
    components : array_like of shape (n_components, n_channels, *atom_shape)
        The filters, such as an estimator's ``components_``. The operator computes in their precision.
    extent : int or sequence of int
        The signal's length along each axis of `atom_shape`.

    Returns
    -------
    scipy.sparse.linalg.LinearOperator
        The operator.

    Examples
    --------
    >>> import tubal
    >>> tubal.linalg.convolution_operator([[[1, -1]]], [4]) @ [0, 3, 0, 0]
    array([ 0.,  3., -3.,  0.])
    """
    array = to_native_array(components, "components")
    atom_shape = array.shape[2:]
    extent = (extent,) if isinstance(extent, int | np.integer) else extent
    if array.ndim != len(extent) + 2 or any(length > limit for length, limit in zip(atom_shape, extent, strict=True)):
        raise ValueError(
            f"`components` has shape {array.shape}, but must be (n_components, n_channels, *atom_shape), "
            f"with atom_shape within `extent` {tuple(extent)}"
        )
    return _wrap_operator(_native.convolution_operator(array.swapaxes(0, 1), (array.shape[1], 1, *extent)))


def patch_operator(model: PatchEstimator) -> LinearOperator:
    """Return the map from the codes of one patch to that flattened patch, by the model's unit-norm atoms.

    Parameters
    ----------
    model : KSVD or KroneckerDictionaryLearning
        A fitted estimator.

    Returns
    -------
    scipy.sparse.linalg.LinearOperator
        The operator of shape ``(n_features, n_components)``.

    Examples
    --------
    >>> import numpy as np
    >>> import tubal
    >>> model = tubal.KSVD(n_components=9, max_iter=1).fit(np.random.default_rng(0).normal(size=(30, 4)))
    >>> tubal.linalg.patch_operator(model).shape
    (4, 9)
    """
    from scipy.sparse.linalg import aslinearoperator
    from sklearn.utils.validation import check_is_fitted

    check_is_fitted(model, "components_")
    return aslinearoperator(model.components_.T)


def _wrap_operator(operator: _native.Operator) -> LinearOperator:
    from scipy.sparse.linalg import LinearOperator

    return LinearOperator(
        shape=(math.prod(operator.output_shape), math.prod(operator.input_shape)),
        matvec=partial(_apply_operator, operator, is_adjoint=False),
        rmatvec=partial(_apply_operator, operator, is_adjoint=True),
        dtype=np.dtype(operator.dtype),
    )


def _apply_operator(operator: _native.Operator, x: NDArray[Any], is_adjoint: bool) -> NDArray[Any]:
    if np.iscomplexobj(x) and np.dtype(operator.dtype).kind != "c":
        return (operator.apply(x.real, is_adjoint) + 1j * operator.apply(x.imag, is_adjoint)).ravel()
    return operator.apply(x, is_adjoint).ravel()
