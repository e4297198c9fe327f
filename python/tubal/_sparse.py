"""Sparse coding of vectors by orthogonal matching pursuit."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

from tubal import _native

if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import ArrayLike, NDArray
    from scipy.sparse import coo_array

Precision: TypeAlias = Literal["f32", "f64"] | None


class PatchDictionary(NamedTuple):
    """The arrays of a patch model file, as the extension module takes them. A plain matrix has only `components`."""

    components: ArrayLike
    patch_shape: Sequence[int] | None = None
    scale: NDArray[Any] | None = None
    factors: Sequence[NDArray[Any]] = ()


def encode_samples(samples: ArrayLike, dictionary: PatchDictionary, **options: Any) -> coo_array:
    """Return the codes of `samples`, of shape (n_samples, n_components)."""
    from scipy.sparse import coo_array, get_index_dtype

    values, coordinates, shape = _native.sparse_encode(dictionary._asdict(), options | {"samples": samples})
    # scikit-learn's solvers reject 64-bit indices.
    rows, columns = coordinates.astype(get_index_dtype(maxval=max(shape))).reshape(2, -1)
    return coo_array((values, (rows, columns)), shape=tuple(shape))


def sparse_encode(
    samples: ArrayLike,
    components: ArrayLike,
    n_nonzero_coefs: int | None = None,
    *,
    max_residual: float | None = None,
    precision: Precision = None,
    n_jobs: int | None = None,
) -> coo_array:
    """Find sparse codes with ``codes @ components`` close to `samples`, by orthogonal matching pursuit (OMP).

    Parameters
    ----------
    samples : array-like of shape (n_samples, n_features)
        Finite samples. The codes are complex if these or the atoms are.
    components : array-like of shape (n_components, n_features)
        The atoms. They are selected by normalized correlation, so they need not have unit norm.
    n_nonzero_coefs : int, optional
        The maximum number of atoms per sample. If neither limit is given, ``ceil(n_features / 8)``.
    max_residual : float, optional
        Stop once the norm of a sample's residual is at most this. scikit-learn's `tol` is its square. With both
        limits, the first that is reached applies.
    precision : {"f32", "f64"}, optional
        The precision of the codes. The default follows the inputs, or is "f64" if "f32" cannot meet `max_residual`.
    n_jobs : int, optional
        The number of threads; -1 is all cores. The default is ``OMP_NUM_THREADS``, or all cores.

    Returns
    -------
    scipy.sparse.coo_array of shape (n_samples, n_components)
        The codes.

    Warns
    -----
    UserWarning
        If `max_residual` is the only limit, and the atoms cannot meet it.

    Examples
    --------
    >>> import tubal
    >>> components = [[1.0, 0.0, 0.0], [0.0, 2.0, 0.0], [0.0, 0.0, 1.0]]
    >>> tubal.sparse_encode([[3.0, 4.0, 0.5]], components, n_nonzero_coefs=2).toarray()
    array([[3., 2., 0.]])
    """
    return encode_samples(
        samples,
        PatchDictionary(components),
        n_nonzero_coefs=n_nonzero_coefs,
        max_residual=max_residual,
        precision=precision,
        n_jobs=n_jobs,
    )
