"""What a fit has learned: the way from a table's cells to an estimator's rows, and the clusters."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastclust.tables.prepare.directions import filled_along
from fastclust.tables.prepare.encoding import Encoding
from fastclust.tables.prepare.missing import filled
from fastclust.tables.scaling import EARTH_RADIUS, Scaling
from fastclust.tables.training import Training
from fastclust_kernels.arrays import F64, I32


def own_centers(estimator: Any) -> F64 | None:
    """Return a fitted estimator's centres, if its clusters have any."""
    centers = getattr(estimator, "cluster_centers_", getattr(estimator, "means_", None))
    return None if centers is None else np.array(centers, np.float64)


@dataclass(eq=False, repr=False)
class Fitted:
    """The contents of a ``TableModel``, which documents the public ones."""

    estimator: Any
    columns: list[str]
    width: int
    """How many columns the table had in all."""
    scale: str
    scaling: Scaling
    scaled_centers: F64
    donors: F64
    """Scaled points from which missing values are filled."""
    numbers: I32
    """The number that each of the estimator's clusters is known by."""
    threshold: float
    encoding: Encoding
    training: Training | None = None
    """None if the training table is not known, as around a bare estimator."""
    labels_blank_rows: bool = False
    """Whether a row without data joins the largest cluster, in place of getting -1."""
    by_direction: bool = False
    """Whether rows are compared by direction, so that a row of zeros is one without data."""

    @property
    def centers(self) -> F64:
        return self.encoding.values(self.scaling.undo(self.scaled_centers))

    @property
    def categories(self) -> dict[str, list[str]]:
        pairs = zip(self.columns, self.encoding.columns, strict=True)
        return {name: list(column.levels) for name, column in pairs if column.levels}

    @property
    def distance_unit(self) -> float:
        """What the estimator's distances are multiplied by."""
        return EARTH_RADIUS if self.scale == "degrees" else 1.0

    def scaled(self, values: F64) -> F64:
        """Encode and scale rows of ``columns``."""
        return self.scaling.apply(self.encoding.features(values))

    def prepare(self, values: F64) -> F64:
        """Encode and scale rows of ``columns``, and fill what is missing, for the estimator."""
        return self.complete(self.scaled(values))

    def complete(self, X: F64) -> F64:
        """Fill what is missing in scaled rows."""
        return (filled_along if self.by_direction else filled)(X, self.donors)
