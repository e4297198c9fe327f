"""Convolutional sparse coding with given components."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, Literal

from numpy.typing import ArrayLike, NDArray
from scipy.sparse import sparray

from tubal import _native
from tubal._convolutional.arrays import (
    swap_leading_axes,
    to_library_components,
    to_library_group_axes,
    to_library_signals,
    to_library_weights,
)
from tubal._convolutional.codes import ConvolutionalCodes, from_library_codes, to_decodable_codes, to_library_codes
from tubal._progress import show_progress

Boundary = Literal["circular", "open"]
Loss = Literal["squared", "huber", "l1"]
Preprocess = Literal["highpass", "contrast", "robust", "none"]
Solver = Literal["descent", "admm"]


def conv_sparse_encode(
    X: ArrayLike,
    components: ArrayLike,
    *,
    alpha: float | None = None,
    alpha_ratio: float | None = None,
    sparsity: float | None = None,
    error: float | None = None,
    mask: ArrayLike | None = None,
    boundary: Boundary | None = None,
    preprocess: Preprocess = "none",
    loss: Loss | None = None,
    huber_threshold: float | None = None,
    psf: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    ridge: float | None = None,
    positive_code: bool = False,
    group_alpha: float | None = None,
    group_axes: int | Sequence[int] | None = None,
    debias: bool = False,
    init: ArrayLike | sparray | None = None,
    solver: Solver | None = None,
    max_iter: int | None = None,
    tol: float | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> ConvolutionalCodes:
    """Find sparse codes whose convolution with `components` approximates `X`.

    The codes ``z`` minimize ``0.5 * ||X - sum_k components[k] * z[:, k]||**2 + alpha * ||z||_1``, where ``*`` is
    convolution and all channels share the codes.

    Parameters
    ----------
    X : array_like of shape (n_samples, n_channels, *extent)
        Real or complex signals with any number of extents. The masked values of a masked array are missing, as is NaN
        in a recording, which has one extent.
    components : array_like of shape (n_components, n_channels, *atom_shape)
        The filters. They are not normalized. The codes are complex if they or `X` are.
    alpha : float, optional
        The weight of the l1 penalty. With `sparsity` or `error`, it is the initial guess.
    alpha_ratio : float, optional
        Sets `alpha` to this fraction of the 95th percentile of the norms of the filter-sized windows of `X`.
        The default is 0.05, except for recordings of 32 filter lengths or more, which get the level that noise
        does not reach.
    sparsity : float, optional
        Find the `alpha` at which this fraction of the codes is zero, such as 0.99.
    error : float, optional
        Find the `alpha` that gives this relative error, such as 0.1.
    mask : array_like, optional
        True at the missing values, which may be NaN, as in `numpy.ma`. It is broadcast to `X`. Decoding fills them.
    boundary : {"circular", "open"}, optional
        The default is circular. With "open", values outside the signals are unknown, and the codes are
        ``atom_shape - 1`` longer than the signals.
    preprocess : {"none", "highpass", "contrast", "robust"}, default="none"
        Remove the local mean, the local mean and contrast, or a recording's drift and line noise. The codes keep
        them for decoding.
    loss : {"squared", "huber", "l1"}, optional
        The data term. "huber" suits noise with outliers. Under "l1", `alpha` has the units of the components, and its
        default is twice their norm.
    huber_threshold : float, optional
        Selects the Huber loss, which is linear beyond this residual. The default is half of `alpha` over the
        components' norm.
    psf : array_like, optional
        The point spread function that blurred `X`, with one axis for each extent. Its origin is its centre, and it is
        divided by its sum. The codes then decode to the sharp signals.
    weights : array_like, optional
        Non-negative factors of `alpha`. A vector has one for each component. Any other array is broadcast to
        ``(n_samples, n_components, *extent)``.
    ridge : float, optional
        Adds ``0.5 * ridge * ||z||**2``: the elastic net.
    positive_code : bool, default=False
        Constrain the codes to be non-negative.
    group_alpha : float, optional
        Adds this weight times the sum of the l2 norms of the groups.
    group_axes : int or sequence of int, optional
        The axes of the codes along which they form a group. With 0, all samples share a support.
    debias : bool, default=False
        Refit the non-zero codes without their penalty.
    init : array_like or sparse array, optional
        Codes to warm-start from, of the result's shape.
    solver : {"descent", "admm"}, optional
        The default, coordinate descent on a working set, is the faster. Both reach the same optimum.
    max_iter : int, optional
        The iteration limit. The default is 1000.
    tol : float, optional
        The relative distance of the objective from its optimum. The default is 0.001.
    n_jobs : int, optional
        The thread count, which does not affect the result. The default is ``OMP_NUM_THREADS``, or all cores.
    verbose : bool, default=False
        Show a progress bar.

    Returns
    -------
    ConvolutionalCodes
        A `scipy.sparse.coo_array` of shape (n_samples, n_components, *extent). Its attributes hold the `alpha`
        that was used, the relative error and the objective.

    Warns
    -----
    ConvergenceWarning
        If the solver stops at `max_iter`.

    See Also
    --------
    conv_sparse_decode : The reconstruction from the codes.
    ConvolutionalDictionaryLearning : Learns the components.

    Examples
    --------
    >>> import tubal
    >>> codes = tubal.conv_sparse_encode([[[0.0, 3.0, 4.0, 0.0]]], [[[0.6, 0.8]]], alpha=1.0)
    >>> codes.toarray().round(3)
    array([[[0., 4., 0., 0.]]])
    >>> round(codes.relative_error, 3)
    0.2
    """
    return encode_signals(
        {"components": to_library_components(components), "preprocess": preprocess or "none"},
        to_library_signals(X, mask),
        alpha=alpha,
        alpha_ratio=alpha_ratio,
        sparsity=sparsity,
        error=error,
        boundary=boundary,
        loss=loss,
        huber_threshold=huber_threshold,
        psf=psf,
        weights=weights,
        ridge=ridge,
        positive_code=positive_code,
        group_alpha=group_alpha,
        group_axes=group_axes,
        debias=debias,
        init=init,
        solver=solver,
        max_iter=max_iter,
        limit_name="max_iter",
        tol=tol,
        n_jobs=n_jobs,
        verbose=verbose,
    )


def encode_signals(model: dict[str, Any], signals: dict[str, Any], **options: Any) -> ConvolutionalCodes:
    """Encode `signals` with `model`, both in the library's axis order.

    `options` are those of `conv_sparse_encode`, and `limit_name`: the parameter that a `ConvergenceWarning` names.
    """
    axis_count = signals["X"].ndim
    group_alpha = options.get("group_alpha")
    if (group_alpha is None) != (options.get("group_axes") is None):
        raise ValueError("`group_alpha` and `group_axes` must be given together")
    # The library's error would show its own axes beside the weight.
    if isinstance(group_alpha, Real) and not 0 <= float(group_alpha) < math.inf:
        raise ValueError(f"`group_alpha` is {group_alpha}, but must be finite and not negative")
    if options.get("group_axes") is not None:
        options["group_axes"] = to_library_group_axes(options["group_axes"], axis_count)
    if options.get("weights") is not None:
        options["weights"] = to_library_weights(options["weights"], axis_count)
    if options.get("init") is not None:
        options["init"] = to_library_codes(options["init"], "init")
    with show_progress("encoding", options.get("verbose", False)) as progress:
        return from_library_codes(_native.encode_signals(model, signals, options | {"progress": progress}))


def conv_sparse_decode(
    codes: ArrayLike | sparray,
    components: ArrayLike,
    *,
    boundary: Boundary | None = None,
    n_jobs: int | None = None,
) -> NDArray[Any]:
    """Convolve `codes` with `components`, and sum over the components.

    The result of encoding records its boundary and what preprocessing removed, and decoding restores both.

    Parameters
    ----------
    codes : array_like or sparse array of shape (n_samples, n_components, *extent)
        The result of encoding, or any coefficients.
    components : array_like of shape (n_components, n_channels, *atom_shape)
        The filters.
    boundary : {"circular", "open"}, optional
        The boundary condition of plain arrays, which do not record one. The default is circular.
    n_jobs : int, optional
        The thread count. The default is ``OMP_NUM_THREADS``, or all cores.

    Returns
    -------
    ndarray of shape (n_samples, n_channels, *extent)
        The signals.

    Raises
    ------
    ValueError
        If `codes` were encoded with other components or another boundary, or an operation dropped their attributes.

    See Also
    --------
    conv_sparse_encode : Finds the codes.

    Examples
    --------
    >>> import tubal
    >>> tubal.conv_sparse_decode([[[0.0, 1.0, 0.0, 2.0]]], [[[1.0, -1.0]]])
    array([[[-2.,  1., -1.,  2.]]])
    """
    fields = to_decodable_codes(codes, "codes", boundary)
    if boundary is not None and boundary != fields["boundary"]:
        raise ValueError(f"`boundary` is {boundary!r}, but `codes` were encoded with {fields['boundary']!r}")
    model = {"components": to_library_components(components), "preprocess": "none"}
    return swap_leading_axes(_native.decode_signals(model, fields, {"n_jobs": n_jobs}))
