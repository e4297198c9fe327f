"""The fitted attributes of the estimator, and their conversion to and from the library's model."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from tubal import _native
from tubal._convolutional.arrays import swap_leading_axes, to_library_components


class FittedModelMixin:
    """The attributes that a model file holds, and those that derive from the current `components_`."""

    ridge: float | None
    positive_code: bool
    rank1: bool
    huber_threshold: float | None
    n_jobs: int | None

    @property
    def patterns_(self) -> NDArray[Any]:
        """The unit-norm channel pattern of each component, of shape (n_components, n_channels)."""
        return self._compute_factor("patterns").T

    @property
    def waveforms_(self) -> NDArray[Any]:
        """The waveform of each component, of shape (n_components, ``*atom_shape``)."""
        return self._compute_factor("waveforms")

    @property
    def unused_components_(self) -> list[int]:
        """The indices of the components that are zero."""
        return self._describe_model()["unused_components"]  # type: ignore[no-any-return]

    def _compute_factor(self, name: str) -> NDArray[Any]:
        description = self._describe_model()
        if name not in description:
            raise AttributeError(f"`components_` is complex, but `{name}_` requires real ones")
        return description[name]  # type: ignore[no-any-return]

    def _describe_model(self) -> dict[str, Any]:
        return _native.describe_convolutional_model(self._build_model(), {"n_jobs": self.n_jobs})

    def _build_model(self) -> dict[str, Any]:
        """Return the library's model. It is never cached, so that edits of `components_` take effect."""
        check_is_fitted(self)
        calibration = self.calibration_
        if calibration is not None:
            calibration = {name: np.asarray(values, np.float64).tolist() for name, values in calibration.items()}
        return {
            "components": to_library_components(self.components_, "components_"),
            "alpha": self.alpha_,
            "preprocess": self.preprocess_,
            "peak": self.peak_,
            "boundary": self.boundary_,
            "loss": self.loss_,
            "huber_threshold": self.huber_threshold,
            "calibration": calibration,
            "ridge": self.ridge,
            "positive_code": self.positive_code,
            "rank1": self.rank1,
        }

    def _set_model(self, model: dict[str, Any], objectives: list[float]) -> None:
        self.components_ = swap_leading_axes(model["components"])
        self.alpha_ = model["alpha"]
        self.preprocess_ = model["preprocess"]
        self.peak_ = model["peak"]
        self.boundary_ = model["boundary"]
        self.loss_ = model["loss"]
        self.calibration_ = model["calibration"]
        self.objectives_: NDArray[np.float64] = np.array(objectives, np.float64)
        self.n_iter_ = len(objectives)
        self.n_features_in_ = self.components_.shape[1]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "alpha_")
