"""The scikit-learn estimator of tensor PCA."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from tubal import _native
from tubal._arrays import has_masked_values, to_native_array


class TensorPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Principal component analysis of samples that are matrices or tensors, as in mprod's TCAM.

    It subtracts the mean sample, transforms the tubes, and ranks the singular triplets of all slices together. Each
    component is one direction among the features times one basis vector of the transform, such as a trend over time.
    On a 2-D ``X`` it is ordinary PCA.

    Parameters
    ----------
    n_components : int or float, optional
        The maximum number of components. A float in ``(0, 1]`` selects the fewest that explain more than that fraction
        of the variance. By default all are kept: ``min(n_samples - 1, n_features)`` for each slice.
    tube_transform : {"dct", "pca", "dft"}, array_like or sequence of array_like, default="dct"
        The transform along the tubes, as in `tubal.linalg`. ``"pca"`` is the principal components of the centred
        samples along each tube axis. Under ``"dft"`` the results are complex.

    Attributes
    ----------
    loadings_ : ndarray of shape (n_components_, n_features)
        Each component's unit vector of feature weights, whose largest entry is positive.
    slice_indices_ : ndarray of shape (n_components_,)
        The row-major index of each component's transformed slice. Under the DCT, 0 is the mean along the tubes.
    explained_variance_ : ndarray of shape (n_components_,)
        The sample variance of each component's scores.
    explained_variance_ratio_ : ndarray of shape (n_components_,)
        Each component's fraction of the total variance.
    mean_ : ndarray of shape (n_features, ...)
        The mean sample.
    tube_transform_ : str or list of ndarray
        The transform's name, or its matrix for each tube axis.
    n_components_ : int
        The number of components.
    n_features_in_ : int
        The length of axis 1 of the samples.

    Examples
    --------
    >>> import numpy as np
    >>> import tubal
    >>> X = np.random.default_rng(0).normal(size=(30, 12, 5))  # subjects, species, visits
    >>> pca = tubal.TensorPCA(n_components=4)
    >>> pca.fit_transform(X).shape, pca.loadings_.shape
    ((30, 4), (4, 12))
    """

    def __init__(
        self,
        n_components: float | None = None,
        *,
        tube_transform: Literal["dct", "pca", "dft"] | ArrayLike | Sequence[ArrayLike] = "dct",
    ) -> None:
        self.n_components = n_components
        self.tube_transform = tube_transform

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Find the components.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features, ...)
            At least 2 samples.
        y : ignored
            Present for scikit-learn's API.

        Returns
        -------
        self
            The fitted estimator.
        """
        self._fit_scores(X)
        return self

    def fit_transform(self, X: ArrayLike, y: object = None) -> NDArray[Any]:
        """Find the components, and return the scores of `X`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features, ...)
            At least 2 samples.
        y : ignored
            Present for scikit-learn's API.

        Returns
        -------
        numpy.ndarray of shape (n_samples, n_components_)
            The scores.
        """
        return self._fit_scores(X)

    def transform(self, X: ArrayLike) -> NDArray[Any]:
        """Project samples onto the components.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features, ...)
            Samples of the shape of `mean_`.

        Returns
        -------
        numpy.ndarray of shape (n_samples, n_components_)
            The scores.
        """
        check_is_fitted(self, "loadings_")
        return self._apply_components(self._validate_samples(X, reset=False), is_inverse=False)

    def inverse_transform(self, X: ArrayLike) -> NDArray[Any]:
        """Reconstruct samples from their scores.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_components_)
            The scores.

        Returns
        -------
        numpy.ndarray of shape (n_samples, n_features, ...)
            The samples.
        """
        check_is_fitted(self, "loadings_")
        return self._apply_components(X, is_inverse=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def _fit_scores(self, X: ArrayLike) -> NDArray[Any]:
        count, fraction = _split_limit(self.n_components)
        if self.tube_transform is None:
            raise TypeError("`tube_transform` is None, but must be a name or matrices")
        scores, matrices, mean, self.loadings_, slice_indices, variances, ratios = _native.fit_pca(
            self._validate_samples(X, reset=True), count, fraction, self.tube_transform
        )
        self.tube_transform_ = self.tube_transform if matrices is None else matrices
        self.mean_ = mean[0]
        self.slice_indices_ = np.array(slice_indices)
        self.explained_variance_ = np.array(variances)
        self.explained_variance_ratio_ = np.array(ratios)
        self.n_components_ = len(slice_indices)
        return scores

    def _apply_components(self, X: ArrayLike, is_inverse: bool) -> NDArray[Any]:
        return _native.apply_pca(
            X, self.mean_[None], self.loadings_, self.slice_indices_.tolist(), self.tube_transform_, is_inverse
        )

    def _validate_samples(self, X: Any, reset: bool) -> NDArray[Any]:
        # scikit-learn's validation would discard a mask.
        samples = to_native_array(X, "X") if has_masked_values(X) else X
        return validate_data(
            self, samples, reset=reset, allow_nd=True, ensure_all_finite=False, ensure_min_samples=2 if reset else 1
        )


def _split_limit(n_components: object) -> tuple[int | None, float | None]:
    """Return the component count and the variance fraction that `n_components` specifies."""
    if n_components is None:
        return None, None
    if isinstance(n_components, Integral):
        if int(n_components) < 1:
            raise ValueError(f"`n_components` is {n_components}, but must be at least 1")
        return min(int(n_components), np.iinfo(np.intp).max), None
    if isinstance(n_components, Real):
        return None, float(n_components)
    raise TypeError(f"`n_components` is {n_components!r}, but must be an integer, a fraction or None")
