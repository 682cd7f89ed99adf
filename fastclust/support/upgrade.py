"""The one step that brings a model of an older release up to date.

``fastclust.load`` and unpickling both take it, so no other code needs to know what older models
lack. A pickle carries no version, so the step goes by what a model holds, and leaves a current
one as it is.
"""

from typing import Any

State = dict[str, Any]

_ADDED: dict[str, State] = {
    "MeansClusterer": {"metric": "euclidean"},
    "ConstrainedKMeans": {"size_min": None, "size_max": None, "_prices": None, "_priced_out": None},
    "KMedianPTAS": {"certify": False},
    "SubsetKMeans": {"certify": False},
    "SpectralClustering": {"_sparse_rows": None},
    "TableModel": {
        # The first release knew only plain numbers, and gave even a row without data a cluster.
        "labels_blank_rows": lambda state: state.get("encoding") is None,
        "encoding": lambda state: [{} for _ in state["columns"]],
        "training": None,
        "by_direction": False,
    },
}
"""For each class and its subclasses, the attributes that older models lack, and the values with
which those go on predicting as they did.

A value may be a function of the model's other attributes. A name that starts or ends with an
underscore is that of a fitted attribute, and only fitted models get it.
"""


def _table_as_stored(state: State) -> State:
    """Restate an older table model in the terms of ``TableModel.to_stored``."""
    if "scaling" in state:  # a pickle of the object's own attributes
        state["shift"], state["spread"] = state.pop("scaling")
        state["centers"] = state.pop("scaled_centers")
        if encoding := state.get("encoding"):
            state["encoding"] = [column._asdict() for column in encoding.columns]
        if training := state.get("training"):
            state["training"] = training._asdict()
    if training := state.get("training"):
        state["training"] = {"makeup": None} | training
    if state.pop("trimmed", False):
        state["scale"] = "trimmed"
    if state.get("encoding") is None:
        state.pop("encoding", None)
    return state


def _detector_with_formula(state: State) -> State:
    """A detector of release 0.2 keeps its own way of scoring, which ``Ensemble`` reads."""
    if "_whitening" in state:
        fits = [state.pop(name) for name in ("_centers", "_radii", "_floors", "_starts")]
        state["_formula"], state["_arrays"] = "ensemble", [*state.pop("_whitening"), *fits]
    return state


_RESTATED = {"TableModel": _table_as_stored, "ClusterOutlierDetector": _detector_with_formula}
"""For each class, the changes that are more than a new attribute. They are made first."""


def upgraded(kind: type, state: State) -> State:
    """Return the attributes of a stored model of class ``kind`` as this release has them."""
    state, is_fitted = dict(state), "n_features_in_" in state
    for base in reversed(kind.__mro__):
        if not base.__module__.startswith("fastclust."):
            continue
        if restate := _RESTATED.get(base.__name__):
            state = restate(state)
        for name, value in _ADDED.get(base.__name__, {}).items():
            if name not in state and (is_fitted or name == name.strip("_")):
                state[name] = value(state) if callable(value) else value
    return state


class UpgradedWhenUnpickled:
    """A base for classes whose pickles hold their attributes. It must precede ``BaseEstimator``."""

    def __setstate__(self, state: State) -> None:
        vars(self).update(upgraded(type(self), state))
