"""scikit-learn estimators that learn a dictionary for flattened patches."""

import os
from abc import ABCMeta, abstractmethod
from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import coo_array, sparray
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from tubal import _native
from tubal._arrays import is_masked_array, to_native_array
from tubal._base import RandomStateLike, draw_seed, validate_model_path
from tubal._progress import show_progress
from tubal._sparse import PatchDictionary, encode_samples


class PatchEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator, metaclass=ABCMeta):
    """The methods that `KSVD` and `KroneckerDictionaryLearning` share."""

    components_: NDArray[Any]
    n_nonzero_coefs: int | None
    max_residual: float | None
    sparse_output: bool
    random_state: RandomStateLike
    n_jobs: int | None
    verbose: bool

    @abstractmethod
    def _learn_dictionary(self, options: dict[str, Any]) -> tuple[Any, NDArray[np.float64]]:
        """Return the fields of a `PatchDictionary`, and the objective of each iteration."""

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Learn the dictionary.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Patches, flattened in row-major order.
        y : ignored
            Present for scikit-learn's API.

        Returns
        -------
        self
            The fitted estimator.
        """
        samples = self._validate_samples(X, reset=True)
        options = self.get_params() | {"X": samples, "random_state": draw_seed(self.random_state)}
        with show_progress("learning", self.verbose) as progress:
            fields, self.objectives_ = self._learn_dictionary(options | {"progress": progress})
        self.n_iter_ = len(self.objectives_)
        return self._set_dictionary(*fields)

    def transform(self, X: ArrayLike) -> coo_array | NDArray[Any]:
        """Encode by orthogonal matching pursuit, with the limits `n_nonzero_coefs` and `max_residual`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Flattened patches.

        Returns
        -------
        scipy.sparse.coo_array or numpy.ndarray of shape (n_samples, n_components)
            The codes, which are dense unless `sparse_output` is true.
        """
        dictionary = self._get_dictionary()
        codes = encode_samples(self._validate_samples(X, reset=False), dictionary, **self.get_params())
        return codes if self.sparse_output else codes.toarray()

    def inverse_transform(self, X: ArrayLike | sparray) -> NDArray[Any]:
        """Reconstruct samples from their codes.

        Parameters
        ----------
        X : array-like or sparse array of shape (n_samples, n_components)
            The codes.

        Returns
        -------
        numpy.ndarray of shape (n_samples, n_features)
            ``X @ components_``.
        """
        check_is_fitted(self, "components_")
        codes = check_array(_convert_unmasked(X), accept_sparse="csr", input_name="X")
        if codes.shape[1] != self._n_features_out:
            raise ValueError(f"`X` has shape {codes.shape}, but must have {self._n_features_out} columns, one per atom")
        return codes @ self.components_

    def score(self, X: ArrayLike, y: object = None) -> float:
        """Return the negative of the objective per sample, so that greater is better.

        More atoms per sample always score higher, so compare estimators with equal `n_nonzero_coefs`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Flattened patches.
        y : ignored
            Present for scikit-learn's API.

        Returns
        -------
        float
            ``-0.5 * sum((X - inverse_transform(transform(X))) ** 2) / n_samples``.
        """
        dictionary = self._get_dictionary()
        samples = self._validate_samples(X, reset=False)
        objective = _native.compute_coding_objective(dictionary._asdict(), self.get_params() | {"X": samples})
        return -objective / len(samples)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the dictionary, for `tubal.load` and the CLI's ``tubal omp`` and ``tubal denoise --model``.

        The file does not hold the other parameters, such as `n_nonzero_coefs`. Use `pickle` to keep them.

        Parameters
        ----------
        path : path-like
            An NPZ file, which is replaced atomically.
        """
        validate_model_path(path)
        _native.write_patch_model(self._get_dictionary()._asdict(), path)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _validate_samples(self, X: ArrayLike, reset: bool) -> NDArray[Any]:
        return validate_data(self, _convert_unmasked(X), reset=reset)

    def _get_dictionary(self) -> PatchDictionary:
        check_is_fitted(self, "components_")
        return PatchDictionary(self.components_, self.patch_shape_, self._scale, self._factors)

    def _set_dictionary(
        self, components: NDArray[Any], patch_shape: list[int], scale: NDArray[Any] | None, factors: list[NDArray[Any]]
    ) -> Self:
        self._set_components(components)
        self.patch_shape_ = tuple(patch_shape)
        self.n_features_in_ = components.shape[1]
        self._scale = scale
        self._factors = factors
        return self

    def _set_components(self, components: NDArray[Any]) -> None:
        self.components_ = components


def _convert_unmasked(X: Any) -> Any:
    """Reject masked values in an array or in nested lists. scikit-learn's validation would discard their mask."""
    return to_native_array(X, "X") if is_masked_array(X) or isinstance(X, list | tuple) else X


def _view_read_only(array: Any) -> NDArray[Any]:
    view = array.view()
    view.flags.writeable = False
    return view


class KSVD(PatchEstimator):
    """Learn an unstructured dictionary by approximate K-SVD, starting from the overcomplete DCT.

    Parameters
    ----------
    n_components : int or sequence of int, optional
        The number of atoms, or one number for each axis of `patch_shape`, whose product is the total. The default is
        1.5 or 2 times the length of each axis longer than 2: 256 atoms for 8 × 8 patches.
    patch_shape : sequence of int, optional
        The shape of a sample before it was flattened. The default is the matrix of `n_features` values that is nearest
        to a square.
    n_nonzero_coefs : int, optional
        The maximum number of atoms per sample. If neither limit is given, ``ceil(n_features / 8)``.
    max_residual : float, optional
        The residual norm at which the coding of a sample stops. With both limits, the first that is reached applies.
    max_iter : int, optional
        The maximum number of alternations between codes and dictionary. The default is 10.
    tol : float, optional
        Stop once the objective's relative change per iteration, averaged over the last 5, is at most this, and raise
        `ConvergenceWarning` if `max_iter` is reached first. By default all iterations run, without a warning.
    sparse_output : bool, default=True
        Whether `transform` returns a sparse array.
    random_state : int, numpy.random.Generator or numpy.random.RandomState, optional
        It has no effect, because K-SVD is deterministic.
    n_jobs : int, optional
        The number of threads; -1 is all cores. The default is ``OMP_NUM_THREADS``, or all cores. Results do not depend
        on it.
    verbose : bool, default=False
        Whether `fit` shows a progress bar.

    Attributes
    ----------
    components_ : numpy.ndarray of shape (n_components, n_features)
        The atoms, with unit norm.
    patch_shape_ : tuple of int
        The shape of a patch.
    objectives_ : numpy.ndarray of shape (n_iter_,)
        Half the squared error with which each iteration encoded its samples, before it updated the dictionary.
    n_iter_ : int
        The number of iterations that ran.
    n_features_in_ : int
        The number of values in a patch.

    Examples
    --------
    >>> import numpy as np, tubal
    >>> patches = np.random.default_rng(0).standard_normal((500, 16))
    >>> model = tubal.KSVD(n_components=36, n_nonzero_coefs=3).fit(patches)
    >>> model.components_.shape, model.transform(patches).nnz
    ((36, 16), 1500)
    """

    def __init__(
        self,
        n_components: int | Sequence[int] | None = None,
        *,
        patch_shape: Sequence[int] | None = None,
        n_nonzero_coefs: int | None = None,
        max_residual: float | None = None,
        max_iter: int | None = None,
        tol: float | None = None,
        sparse_output: bool = True,
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.patch_shape = patch_shape
        self.n_nonzero_coefs = n_nonzero_coefs
        self.max_residual = max_residual
        self.max_iter = max_iter
        self.tol = tol
        self.sparse_output = sparse_output
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _learn_dictionary(self, options: dict[str, Any]) -> tuple[Any, NDArray[np.float64]]:
        return _native.learn_ksvd(options)


class KroneckerDictionaryLearning(PatchEstimator):
    """Learn a dictionary that is a sum of Kronecker products (SuKro), starting from the overcomplete DCT.

    It has far fewer parameters than the dictionary of `KSVD`, so it needs fewer samples.

    Parameters
    ----------
    n_components : int or sequence of int, optional
        As for `KSVD`. A total is factorized over the axes of `patch_shape`, so avoid one with a large prime factor.
    patch_shape, n_nonzero_coefs, max_residual, sparse_output, n_jobs, verbose : optional
        As for `KSVD`.
    n_terms : int, optional
        The maximum number of Kronecker products. The default is 5, unless `alpha` is set.
    solver : {"least-squares", "admm"}, optional
        The dictionary update: alternating least squares (the default), or ADMM, which requires patches with two axes.
    alpha : float, optional
        The weight of the nuclear norm of the rearranged dictionary. A larger value gives fewer terms. It selects ADMM,
        so `solver` must not be "least-squares".
    max_inner_iter : int, optional
        The maximum number of ADMM steps in one iteration. The default is 2.
    batch_size : int, optional
        The number of samples that one iteration encodes. The default is all.
    shuffle : bool, default=True
        Whether mini-batches take the samples in random order.
    max_iter : int, optional
        The maximum number of alternations between codes and dictionary. The default is 20.
    tol : float, optional
        As for `KSVD`. With `batch_size`, it applies to the sum of the objectives over each epoch.
    random_state : int, numpy.random.Generator or numpy.random.RandomState, optional
        The seed for shuffling, and for the initial factors of least squares. Pass an integer for reproducible results.

    Attributes
    ----------
    components_, patch_shape_, objectives_, n_iter_, n_features_in_
        As for `KSVD`, but `components_` is read-only, like `factors_` and `scale_`, from which it is computed. To
        encode with edited atoms, pass a copy to `sparse_encode`.
    factors_ : tuple of numpy.ndarray of shape (n_terms, length, n_atoms)
        The factors of each axis of a patch.
    scale_ : numpy.ndarray of shape (n_components,)
        The factor that normalizes each column of the sum of Kronecker products.

    Examples
    --------
    >>> import numpy as np, tubal
    >>> patches = np.random.default_rng(0).standard_normal((500, 20))
    >>> model = tubal.KroneckerDictionaryLearning((6, 7), patch_shape=(4, 5), n_terms=2, random_state=0).fit(patches)
    >>> [factor.shape for factor in model.factors_]
    [(2, 4, 6), (2, 5, 7)]
    >>> np.allclose(sum(map(np.kron, *model.factors_)) * model.scale_, model.components_.T)
    True
    """

    def __init__(
        self,
        n_components: int | Sequence[int] | None = None,
        *,
        patch_shape: Sequence[int] | None = None,
        n_terms: int | None = None,
        n_nonzero_coefs: int | None = None,
        max_residual: float | None = None,
        solver: Literal["least-squares", "admm"] | None = None,
        alpha: float | None = None,
        max_inner_iter: int | None = None,
        batch_size: int | None = None,
        shuffle: bool = True,
        max_iter: int | None = None,
        tol: float | None = None,
        sparse_output: bool = True,
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.patch_shape = patch_shape
        self.n_terms = n_terms
        self.n_nonzero_coefs = n_nonzero_coefs
        self.max_residual = max_residual
        self.solver = solver
        self.alpha = alpha
        self.max_inner_iter = max_inner_iter
        self.batch_size = batch_size
        self.shuffle = shuffle
        self.max_iter = max_iter
        self.tol = tol
        self.sparse_output = sparse_output
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def components_(self) -> NDArray[Any]:  # type: ignore[override]
        """The atoms, with unit norm."""
        check_is_fitted(self, "_components")
        return _view_read_only(self._components)

    @property
    def factors_(self) -> tuple[NDArray[Any], ...]:
        """The factors of each axis of a patch."""
        return tuple(map(_view_read_only, self._get_dictionary().factors))

    @property
    def scale_(self) -> NDArray[Any] | None:
        """The factor that normalizes each column of the sum of Kronecker products."""
        scale = self._get_dictionary().scale
        return None if scale is None else _view_read_only(scale)

    def _set_components(self, components: NDArray[Any]) -> None:
        self._components = components

    def _learn_dictionary(self, options: dict[str, Any]) -> tuple[Any, NDArray[np.float64]]:
        # The library's options cannot distinguish this solver from the default, which `alpha` overrides.
        if self.solver == "least-squares" and self.alpha is not None:
            raise ValueError(f"`alpha` is {self.alpha!r}, which requires ADMM, but `solver` is 'least-squares'")
        return _native.learn_sukro(options)


def load_patch_model(path: str | os.PathLike[str]) -> KSVD | KroneckerDictionaryLearning:
    """Read a patch model that `save`, `denoise` or the CLI wrote.

    Parameters
    ----------
    path : path-like
        The NPZ file.

    Returns
    -------
    KSVD or KroneckerDictionaryLearning
        A fitted estimator: the latter if the dictionary has Kronecker factors. The parameters that describe its shape
        are set, and the others have their defaults. It has no `objectives_` or `n_iter_`.
    """
    components, patch_shape, scale, factors = _native.read_patch_model(path)
    estimator: KSVD | KroneckerDictionaryLearning
    if factors:
        atom_counts = tuple(factor.shape[-1] for factor in factors)
        estimator = KroneckerDictionaryLearning(atom_counts, patch_shape=tuple(patch_shape), n_terms=len(factors[0]))
    else:
        estimator = KSVD(len(components), patch_shape=tuple(patch_shape))
    return estimator._set_dictionary(components, patch_shape, scale, factors)
