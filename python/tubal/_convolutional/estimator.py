"""The scikit-learn estimator of convolutional dictionaries."""

import inspect
import math
from collections.abc import Sequence
from os import PathLike
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse, sparray
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from tubal import _native
from tubal._base import RandomStateLike, draw_seed, validate_model_path
from tubal._convolutional import flattening
from tubal._convolutional.arrays import swap_leading_axes, to_library_components
from tubal._convolutional.codes import to_decodable_codes
from tubal._convolutional.coding import Boundary, Loss, Preprocess, Solver, conv_sparse_encode, encode_signals
from tubal._convolutional.errors import build_item_phrases, replace_error_phrases
from tubal._convolutional.inputs import build_filter_banks, is_signal_list, validate_batches
from tubal._convolutional.model import FittedModelMixin
from tubal._progress import show_progress

_TRANSFORM_OPTIONS = inspect.signature(conv_sparse_encode).parameters.keys() - {"X", "components", "preprocess"}


class ConvolutionalDictionaryLearning(
    FittedModelMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator
):
    """Learn filters whose convolutions with sparse codes approximate the signals.

    It minimizes ``0.5 * ||X - sum_k components_[k] * z[:, k]||**2 + alpha * ||z||_1`` over the codes ``z`` and
    components of at most unit norm, where ``*`` is convolution and `X` is preprocessed.

    `X` has the axes ``(n_samples, n_channels, *extent)``, or is a list of arrays ``(n_channels, *extent)`` whose
    extents may differ. It may be complex. A 2-D `X` has no extent: it is ordinary dictionary learning.

    Recordings have one extent, and NaN in them is missing. Without `alpha` or `alpha_ratio`, `fit` searches them for
    the waveforms that recur above the noise, and leaves the other components zero.

    Parameters
    ----------
    n_components : int or sequence of int, default=32
        The number of filters, or the number for each of several sizes.
    atom_shape : int or sequence, optional
        A filter's length along each extent, or one such shape for each entry of `n_components`. It is required
        unless `X` is 2-D. Smaller filters are padded with zeros.
    alpha : float, optional
        The weight of the l1 penalty. For recordings, the default is the level that noise does not reach.
    alpha_ratio : float, optional
        Sets `alpha` to this fraction of the 95th percentile of the norms of the filter-sized windows of the
        preprocessed `X`. The default is 0.05, except for recordings.
    preprocess : {"highpass", "contrast", "robust", "none"}, optional
        Remove the local mean (the default), the local mean and contrast, the drift and line noise of recordings (the
        default of the search), or nothing. `inverse_transform` undoes it.
    boundary : {"circular", "open"}, optional
        The default is circular, and open in the search. With "open", which suits photographs, values outside the
        signals are unknown, and the codes are ``atom_shape - 1`` longer than the signals.
    loss, huber_threshold, psf : optional
        The data term and the blur of `X`, as in `conv_sparse_encode`. `transform` applies them too.
    ridge : float, optional
        Adds ``0.5 * ridge * ||z||**2``: the elastic net.
    positive_code, positive_dict : bool, default=False
        Constrain the codes, or the filters, to be non-negative.
    zero_mean : bool, default=False
        Constrain each channel of each filter to have zero mean.
    rank1 : bool, default=False
        Constrain each filter to be one channel pattern times one waveform.
    per_channel : bool, default=False
        Learn `n_components` separate filters for each channel.
    dict_init : array_like of shape (n_components, n_channels, *atom_shape), optional
        The initial filters.
    solver : {"descent", "admm"}, optional
        The default, coordinate descent on a working set, is the faster.
    max_iter : int, optional
        The limit of alternations between codes and filters. The default is 200.
    tol : float, optional
        Stop when the objective decreases by less than this fraction per iteration. The default is 0.0001.
    transform_alpha : float, optional
        The `alpha` of `transform`. The default is `alpha_`, for signals of about the training data's scale.
    transform_max_iter : int, optional
        The iteration limit of `transform`. The default is 1000.
    sparse_output : bool, default=True
        Whether `transform` returns sparse codes. Dense ones lack the mean that preprocessing removed.
    flatten_output : bool, default=False
        Whether `transform` returns one row for each signal, as classifiers need. The signals must have `extent_`.
    random_state : int, RandomState or Generator, optional
        Selects the initial filters, and the crops of a large `X`. An integer is the CLI's ``--seed``.
    n_jobs : int, optional
        The thread count, which does not affect the result. The default is ``OMP_NUM_THREADS``, or all cores.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_channels, *atom_shape)
        The filters. They may be edited or replaced: every method uses their current values.
    patterns_, waveforms_ : ndarray of shape (n_components, n_channels) and (n_components, *atom_shape)
        The factors of the nearest rank-1 filters, which are exact with `rank1`.
    unused_components_ : list of int
        The indices of the filters that are zero.
    alpha_ : float
        The weight of the l1 penalty in training.
    preprocess_, boundary_, loss_ : str
        The settings in training, which `transform` applies too. A boundary of None is circular.
    calibration_ : dict or None
        The noise that the search measured: ``channel_scales``, ``whitening`` taps, the flattened ``noise_patterns``
        that channels have in common, and ``alpha_weights`` and ``companion_radii`` by component.
    extent_ : tuple of int or None
        The extent of the last signals that were fitted. It is None if they had several, or in a loaded model.
    peak_ : float
        A high quantile of the absolute values of the training data.
    objectives_ : ndarray of shape (n_iter_,)
        The objective after each iteration. Above 2**20 positions, it is that of crops that change periodically.
    n_iter_ : int
        The number of iterations. It is 0 in a model that was loaded.
    n_features_in_ : int
        The number of channels.

    See Also
    --------
    conv_sparse_encode : Encodes with given components.
    load : Reads a saved model.

    Examples
    --------
    >>> import numpy as np
    >>> import tubal
    >>> X = np.zeros((4, 1, 100))
    >>> X[:, 0, 20:23] = X[:, 0, 70:73] = [1, 3, 2]
    >>> model = tubal.ConvolutionalDictionaryLearning(1, 8, preprocess="none", random_state=0).fit(X)
    >>> codes = model.transform(X, debias=True)
    >>> codes.shape, np.allclose(model.inverse_transform(codes), X, atol=0.01)
    ((4, 1, 107), True)
    >>> model.find_events(X[:1])["position"]
    array([21, 71])
    """

    def __init__(
        self,
        n_components: int | Sequence[int] = 32,
        atom_shape: int | Sequence[int] | Sequence[Sequence[int]] | None = None,
        *,
        alpha: float | None = None,
        alpha_ratio: float | None = None,
        preprocess: Preprocess | None = None,
        boundary: Boundary | None = None,
        loss: Loss | None = None,
        huber_threshold: float | None = None,
        psf: ArrayLike | None = None,
        ridge: float | None = None,
        positive_code: bool = False,
        positive_dict: bool = False,
        zero_mean: bool = False,
        rank1: bool = False,
        per_channel: bool = False,
        dict_init: ArrayLike | None = None,
        solver: Solver | None = None,
        max_iter: int | None = None,
        tol: float | None = None,
        transform_alpha: float | None = None,
        transform_max_iter: int | None = None,
        sparse_output: bool = True,
        flatten_output: bool = False,
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.atom_shape = atom_shape
        self.alpha = alpha
        self.alpha_ratio = alpha_ratio
        self.preprocess = preprocess
        self.boundary = boundary
        self.loss = loss
        self.huber_threshold = huber_threshold
        self.psf = psf
        self.ridge = ridge
        self.positive_code = positive_code
        self.positive_dict = positive_dict
        self.zero_mean = zero_mean
        self.rank1 = rank1
        self.per_channel = per_channel
        self.dict_init = dict_init
        self.solver = solver
        self.max_iter = max_iter
        self.tol = tol
        self.transform_alpha = transform_alpha
        self.transform_max_iter = transform_max_iter
        self.sparse_output = sparse_output
        self.flatten_output = flatten_output
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: object = None, *, mask: ArrayLike | None = None) -> Self:
        """Learn the components, with a `ConvergenceWarning` if that stops at `max_iter` or finds only noise.

        Parameters
        ----------
        X : array_like or list of ndarray
            The signals. The masked values of a masked array are missing.
        y : None
            Ignored.
        mask : array_like or list, optional
            True at the missing values, which may be NaN. It is broadcast to `X`. For a list, one for each signal.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._learn(X, mask, is_continued=False, expects_convergence=True)

    def partial_fit(self, X: ArrayLike, y: object = None, *, mask: ArrayLike | None = None) -> Self:
        """Run up to `max_iter` iterations on `X`, from the current components.

        Only the components carry information between calls, so set a small `max_iter`, such as 5: many iterations
        adapt them to the last batch alone. `alpha_ratio` applies to the first batch, which then fixes `alpha_`.

        Parameters
        ----------
        X, y, mask
            As for `fit`.

        Returns
        -------
        self
            The updated estimator.
        """
        return self._learn(X, mask, is_continued=self.__sklearn_is_fitted__(), expects_convergence=False)

    def fit_transform(self, X: ArrayLike, y: object = None, *, mask: ArrayLike | None = None) -> Any:
        """Learn the components, and return the codes of `X`.

        Parameters
        ----------
        X, y, mask
            As for `fit`.

        Returns
        -------
        ConvolutionalCodes or list of ConvolutionalCodes
            As for `transform`.
        """
        return self.fit(X, mask=mask).transform(X, mask=mask)

    def transform(self, X: ArrayLike, *, mask: ArrayLike | None = None, **options: Any) -> Any:
        """Return the sparse codes of `X`.

        Parameters
        ----------
        X, mask
            As for `fit`.
        **options
            Options of `conv_sparse_encode`, such as ``sparsity=0.99`` or ``debias=True``.

        Returns
        -------
        ConvolutionalCodes or list of ConvolutionalCodes
            A `scipy.sparse.coo_array` of shape (n_samples, n_components, *extent). For a list of signals, a list
            of codes with one sample each. `sparse_output` and `flatten_output` select other forms.
        """
        codes = self._encode(X, mask, options, as_matrix=self.flatten_output)
        if not self.sparse_output:
            codes = [batch.toarray() for batch in codes]
        return codes if is_signal_list(X) and not self.flatten_output else codes[0]

    def inverse_transform(self, X: ArrayLike | sparray | Sequence[sparray]) -> Any:
        """Reconstruct signals from their codes, and restore what preprocessing removed.

        Codes that were encoded with other components raise a `ValueError`. Plain arrays lack the removed mean, and
        cause a warning if there is one: see `ConvolutionalCodes.with_coefficients`.

        Parameters
        ----------
        X : array_like, sparse array or list of sparse arrays
            The result of `transform`, or any coefficients of its shape.

        Returns
        -------
        ndarray or list of ndarray
            The signals, with any missing values filled, in the form that `transform` took.
        """
        model = self._build_model()

        def decode(codes: Any) -> NDArray[Any]:
            with replace_error_phrases({"`codes`": "`X`", "`components`": "`components_`"}):
                signals = _native.decode_signals(model, self._convert_codes(codes), {"n_jobs": self.n_jobs})
            return swap_leading_axes(signals)

        if _is_code_list(X) or (is_signal_list(X) and np.ndim(X[0]) == model["components"].ndim):
            return [signal for codes in X for signal in decode(codes)]  # type: ignore[union-attr]
        return decode(X)

    def score(self, X: ArrayLike, y: object = None, *, mask: ArrayLike | None = None) -> float:
        """Return the negative objective of `X` per sample, so that greater is better.

        The objective grows with `alpha`. To compare models that differ in it, give them one `transform_alpha`.

        Parameters
        ----------
        X, y, mask
            As for `fit`.

        Returns
        -------
        float
            The score.
        """
        batches = self._encode(X, mask, {})
        return -sum(codes.objective for codes in batches) / sum(codes.shape[0] for codes in batches)

    def find_events(self, X: ArrayLike | sparray, *, mask: ArrayLike | None = None, **options: Any) -> NDArray[np.void]:
        """Return the occurrences of the components in recordings, which have one extent.

        The codes that explain one occurrence are merged, also across components. Distinct overlaps stay apart.

        Parameters
        ----------
        X : array_like, sparse array or list
            The recordings, or their sparse codes.
        mask, **options
            As for `transform`, if `X` holds recordings.

        Returns
        -------
        ndarray
            A structured array that is sorted by signal and position, with the columns of the CLI's table:
            ``signal`` and ``filter`` are indices into `X` and `components_`, ``position`` is where the filter has
            its largest absolute value, and ``amplitude`` is the multiple of the filter that the codes amount to.
        """
        model = self._build_model()
        if model["components"].ndim != 3:
            raise ValueError(f"`components_` has shape {np.shape(self.components_)}, but events need one extent")
        batches: Any = [X] if issparse(X) else X
        if not _is_code_list(batches):
            batches = self._encode(X, mask, options)
        elif mask is not None or options:
            raise TypeError("`X` holds codes, so `mask` and the options of encoding do not apply")
        tables = []
        signal_count = 0
        for codes in batches:
            columns = _native.find_events(model, self._convert_codes(codes), {"n_jobs": self.n_jobs})
            columns["signal"] += signal_count
            signal_count += codes.shape[0]
            table = np.empty(len(columns["signal"]), [(name, column.dtype) for name, column in columns.items()])
            for name, column in columns.items():
                table[name] = column
            tables.append(table)
        return np.concatenate(tables)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model in the CLI's format, which `tubal.load` reads.

        The file holds the filters and the objective. Use `pickle` to keep the other parameters, such as `psf`.

        Parameters
        ----------
        path : str or path-like
            A ``.npz`` file.
        """
        validate_model_path(path)
        _native.write_convolutional_model(self._build_model(), path)

    def _learn(self, X: ArrayLike, mask: ArrayLike | None, *, is_continued: bool, expects_convergence: bool) -> Self:
        batches = validate_batches(self, X, mask, reset=not is_continued)
        options = self.get_params(deep=False) | {
            "is_continued": is_continued,
            "expects_convergence": expects_convergence,
        }
        banks = build_filter_banks(self.n_components, self.atom_shape, batches[0]["X"].ndim - 2)
        if is_continued:
            options |= {"start": self._build_model(), "alpha_ratio": None}
        elif self.dict_init is not None:
            options["start"] = {"components": to_library_components(self.dict_init, "dict_init")}
        options["seed"] = draw_seed(self.random_state)
        phrases = (build_item_phrases(batches) if is_signal_list(X) else {}) | {
            "`components` has shape": "the filter bank of `n_components` and `atom_shape` has shape",
            "`components`": "`components_`" if is_continued or self.dict_init is None else "`dict_init`",
        }
        with show_progress("learning", self.verbose) as progress, replace_error_phrases(phrases):
            model, objectives = _native.learn_filters(batches, banks, options | {"progress": progress})
        self._set_model(model, [*self.objectives_, *objectives] if is_continued else objectives)
        self.extent_ = flattening.find_common_extent(batches)
        return self

    def _encode(
        self, X: ArrayLike, mask: ArrayLike | None, options: dict[str, Any], as_matrix: bool = False
    ) -> list[Any]:
        model = self._build_model()
        if unknown_names := options.keys() - _TRANSFORM_OPTIONS:
            raise TypeError(f"{sorted(unknown_names)} are not among the options {sorted(_TRANSFORM_OPTIONS)}")
        defaults = {name: getattr(self, name) for name in ("boundary", "psf", "solver", "n_jobs", "verbose")}
        defaults["max_iter"] = self.transform_max_iter
        defaults["limit_name"] = "max_iter" if "max_iter" in options else "transform_max_iter"
        phrases = {"`components`": "`components_`", "`max_iter`": f"`{defaults['limit_name']}`"}
        if self.transform_alpha is not None and options.get("alpha_ratio") is None and "alpha" not in options:
            defaults["alpha"] = self.transform_alpha
            phrases["`alpha`"] = "`transform_alpha`"
        batches = validate_batches(self, X, mask, reset=False)
        if as_matrix:
            batches = [flattening.concatenate_batches(batches, self.extent_)]
        elif is_signal_list(X):
            phrases |= build_item_phrases(batches)
        with replace_error_phrases(phrases):
            codes = [encode_signals(model, batch, **defaults | options) for batch in batches]
        return [flattening.flatten_codes(codes[0])] if as_matrix else codes

    def _convert_codes(self, codes: Any) -> dict[str, Any]:
        if self.flatten_output and np.ndim(codes) == 2:
            boundary = getattr(codes, "boundary", None) or self._get_boundary()
            code_shape = flattening.compute_code_shape(np.shape(self.components_), self.extent_, boundary)
            codes = flattening.unflatten_codes(codes, code_shape)
        return to_decodable_codes(codes, "X", self._get_boundary())

    def _get_boundary(self) -> Any:
        return self.boundary or self.boundary_

    @property
    def _n_features_out(self) -> int:
        if not self.flatten_output:
            return len(self.components_)
        return math.prod(flattening.compute_code_shape(np.shape(self.components_), self.extent_, self._get_boundary()))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _is_code_list(X: object) -> bool:
    return isinstance(X, list | tuple) and len(X) > 0 and all(map(issparse, X))
