"""A table model as the numbers, strings and arrays of a file. docs/model-format.md lists them."""

from typing import Any

import numpy as np

from fastclust.tables.fitted import Fitted
from fastclust.tables.prepare.encoding import Column, Encoding
from fastclust.tables.scaling import SCALES, Scaling
from fastclust.tables.training import Training
from fastclust_kernels.arrays import F64


def to_stored(model: Fitted) -> dict[str, Any]:
    """Return everything but the estimator as numbers, strings and arrays."""
    return {
        "columns": model.columns,
        "width": model.width,
        "scale": model.scale,
        "encoding": [column.to_stored() for column in model.encoding.columns],
        "labels_blank_rows": model.labels_blank_rows,
        "by_direction": model.by_direction,
        "shift": model.scaling.shift,
        "spread": model.scaling.spread,
        "centers": model.scaled_centers,
        "donors": model.donors,
        "numbers": model.numbers,
        "threshold": model.threshold,
        "training": model.training and model.training._asdict(),
    }


def from_stored(estimator: Any, stored: dict[str, Any]) -> Fitted:
    """Undo ``to_stored``, trusting nothing."""
    d, columns, numbers = estimator.n_features_in_, stored["columns"], stored["numbers"]
    k = getattr(estimator, estimator._count_parameter)

    def finite(name: str, *shape: int) -> F64:
        array = np.asarray(stored[name], np.float64)
        if array.shape != shape or not array.size or not np.isfinite(array).all():
            raise ValueError(f"its {name} must be finite and of shape {shape}")
        return array

    encoded = [Column.from_stored(column) for column in stored["encoding"]]
    if sum(column.n_features for column in encoded) != d:
        raise ValueError("its encoding does not give the estimator's features")
    encoding, n_columns = Encoding(encoded), len(encoded)
    scaling = Scaling(finite("shift", d), finite("spread", d))
    centers, donors = finite("centers", k, d), finite("donors", len(stored["donors"]), d)
    threshold = float(stored["threshold"])
    for name, sound in {
        "columns": isinstance(columns, list)
        and len({c for c in columns if type(c) is str}) == n_columns,
        "width": len(columns) == n_columns <= stored["width"],
        "scale": stored["scale"] in SCALES,
        "spread": scaling.spread.min() > 0,
        "centers": len(getattr(estimator, "cluster_centers_", centers)) == k,
        "numbers": np.array_equal(np.sort(numbers), np.arange(k)),
        "threshold": not np.isnan(threshold),
    }.items():
        if not sound:
            raise ValueError(f"its {name} cannot be right")
    numbers = np.asarray(numbers, np.int32)
    return Fitted(
        estimator,
        columns,
        stored["width"],
        stored["scale"],
        scaling,
        centers,
        donors,
        numbers,
        threshold,
        encoding,
        stored["training"] and Training.from_stored(stored["training"], encoding, k),
        bool(stored["labels_blank_rows"]),
        bool(stored["by_direction"]),
    )
