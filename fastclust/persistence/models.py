"""Saving fitted models, and loading them again."""

import os
from typing import Any, BinaryIO

import numpy as np
from sklearn.utils.validation import check_is_fitted

import fastclust
from fastclust.estimators.catalog import model_names
from fastclust.persistence import archive, keys
from fastclust.persistence.archive import ModelFileError
from fastclust.support import parameters
from fastclust.support.atomic import PathLike, replacing
from fastclust.support.limits import check_memory
from fastclust.support.upgrade import upgraded


def _steers_only_the_fit(parameter: str) -> bool:
    return parameter == "random_state" or parameter.endswith("init")


def _describe(estimator: Any) -> dict[str, Any]:
    name = type(estimator).__name__
    if name not in model_names() or type(estimator) is not getattr(fastclust, name):
        raise TypeError(f"save takes one of fastclust's estimators or a TableModel, not {name}.")
    check_is_fitted(estimator)
    settings = {}
    for key, value in estimator.get_params(deep=False).items():
        if _steers_only_the_fit(key) and not np.isscalar(value):
            continue
        if not archive.is_storable(value):
            raise TypeError(
                f"{key}={value!r} cannot be saved: a model file holds no code. Use a built-in "
                "choice, or pickle the model if you trust where the file will be kept."
            )
        settings[key] = value
    names = getattr(estimator, "feature_names_in_", None)
    optional = (key for key in estimator._stored_if_set if key in vars(estimator))
    fitted = {key: getattr(estimator, key) for key in (*estimator._stored, *optional)}
    if "groups_" in fitted:
        fitted["groups_"] = keys.to_stored(fitted["groups_"])
    return {
        "class": name,
        "parameters": settings,
        "n_features": estimator.n_features_in_,
        "feature_names": None if names is None else names.tolist(),
        "fitted": fitted,
    }


def _check_loaded(estimator: Any) -> None:
    for key, value in vars(estimator).items():
        is_fitted = key != key.strip("_")
        if is_fitted and isinstance(value, float | np.ndarray) and np.isnan(value).any():
            raise ValueError(f"{key} holds NaN")
    # The estimator checks that its attributes fit together when it predicts.
    row = np.ones((1, estimator.n_features_in_))
    if np.isnan(estimator.score_samples(row)).any():
        raise ValueError("it gives no scores")
    estimator.predict(row)


def _rebuild(stored: dict[str, Any], name: str) -> Any:
    if stored["class"] not in model_names():
        raise ModelFileError(
            f"{name} holds a {str(stored['class'])[:40]!r}, which this fastclust does not have."
        )
    kind = getattr(fastclust, stored["class"])
    d = parameters.whole("n_features", stored["n_features"])
    state = upgraded(kind, stored["parameters"] | stored["fitted"] | {"n_features_in_": d})
    added = state.keys() - stored["fitted"].keys() - {"n_features_in_"}
    settings = {*stored["parameters"], *(added & kind().get_params(deep=False).keys())}
    estimator = kind(**{key: state[key] for key in settings})
    estimator.n_features_in_ = d
    check_memory(64.0 * d, "one row", "")
    names = stored["feature_names"]
    if names is not None and [type(feature) for feature in names] != [str] * d:
        raise ValueError("the feature names do not match the features")
    for key in [*estimator._stored, *state.keys() & estimator._stored_if_set, *added - settings]:
        setattr(estimator, key, state[key])
    if "groups_" in state:
        estimator.groups_ = keys.from_stored(estimator.groups_)
        estimator._check_loaded()
    else:
        _check_loaded(estimator)
    if names is not None:
        estimator.feature_names_in_ = np.array(names, dtype=object)
    return estimator


def dump(model: Any, file: BinaryIO) -> None:
    """Write a model to an open file."""
    content: dict[str, Any] = {"written_by": fastclust.__version__}
    if hasattr(model, "to_stored"):
        content["table"], model = model.to_stored(), model.estimator
    content["estimator"] = _describe(model)
    archive.write(file, content)


def save(model: Any, path: PathLike) -> None:
    """Save what a fitted model needs to predict, without pickle.

    Parameters
    ----------
    model : estimator or TableModel
        Any of fastclust's estimators once fitted, or the ``model`` of a ``fit_table`` result.
        Attributes with one entry for each training row, such as ``labels_``, are left out.
    path : str or path
        By convention a ``.npz`` file. An existing one is replaced only by a complete new one.
    """
    with replacing(path) as file:
        dump(model, file)


def load(path: PathLike) -> Any:
    """Load a model written by ``save``.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    estimator or TableModel
        It predicts exactly as the saved one did.

    Raises
    ------
    ValueError
        If the file is damaged, is not a model, or needs a newer fastclust.
    """
    name = os.fspath(path)
    with open(path, "rb") as file:
        try:
            content = archive.read(file, name)
            estimator = _rebuild(content["estimator"], name)
            if "table" not in content:
                return estimator
            from fastclust.tables import TableModel  # this needs an extra

            return TableModel.from_stored(estimator, content["table"])
        except (ModelFileError, ImportError):
            raise
        except Exception as error:  # zip, JSON and NumPy each have many ways to say "damaged"
            reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
            raise ModelFileError(f"{name} is damaged: {reason.rstrip('. ')}.") from error
