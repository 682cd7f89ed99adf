"""Distances that the user has already computed."""

from typing import Any

import numpy as np

from fastclust.data import Block
from fastclust.metrics.base import Metric
from fastclust.metrics.rounding import first_negative
from fastclust_kernels.arrays import F64, I64


def columns_of(table: Any, columns: I64) -> F64:
    """Some columns of a table, as float64. All of them in order need no copy."""
    if len(columns) != table.shape[1] or not np.array_equal(columns, np.arange(len(columns))):
        table = np.take(table, columns, axis=1)
    return np.asarray(table, np.float64)


class Precomputed(Metric):
    """``X[i, j]`` runs from row ``i`` to training row ``j``, and a centre is such a ``j``."""

    name = "precomputed"
    is_metric = None
    restricts_rows = True

    def work(self, d: int) -> int:
        return 4

    def check(self, block: Block) -> None:
        if (at := first_negative(block.X)) is not None:
            row, column = divmod(at, block.X.shape[1])
            raise ValueError(
                "Negative values in data: metric='precomputed' needs distances, but X has "
                f"{block.X[row, column]:g} at row {block.start + row}, column {column}."
            )

    def as_centers(self, rows: Any, indices: I64) -> I64:
        return np.array(indices, np.int64)

    def distances(self, X: Any, centers: I64) -> F64:
        table = columns_of(X, centers)
        return np.maximum(table, 0.0) if table.min(initial=0.0) < 0 else table
