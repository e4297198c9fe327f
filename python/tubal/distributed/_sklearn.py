"""The uses of scikit-learn that the client shares. It is imported late, which saves each worker 50 MB."""

import tubal
from tubal._warnings import warn_user


def validate_estimator(model: object) -> None:
    if not isinstance(model, tubal.ConvolutionalDictionaryLearning):
        raise TypeError(f"`model` has type {type(model).__name__}, but must be a ConvolutionalDictionaryLearning")
    parameters = model.get_params()
    for name, default in (("loss", "squared"), ("huber_threshold", None), ("psf", None)):
        if (value := parameters.get(name)) is not None and not (isinstance(value, str) and value == default):
            raise ValueError(f"`model.{name}` is set, but Dask arrays require the squared loss and no `psf`")


def warn_not_converged(message: str) -> None:
    from sklearn.exceptions import ConvergenceWarning

    warn_user(message, ConvergenceWarning)
