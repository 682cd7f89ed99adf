"""What a model remembers of its training table, besides the clusters."""

from typing import Any, NamedTuple

import numpy as np

from fastclust.tables.prepare.encoding import Encoding
from fastclust_kernels.arrays import F64


class Training(NamedTuple):
    decimal: str | None
    """None if the table did not show one, as a data frame does not."""
    grouped: bool
    """Whether the other mark was declared to stand between thousands."""
    missing: list[str]
    units: list[str]
    lenient: bool
    ranges: F64
    """Of shape (2, n_columns): each column's least and greatest number."""
    sizes: F64
    """Of shape (2, n_columns): the range of most absolute values, without zero."""
    rare: F64
    """For each category, the share of rows whose value has no level."""
    usual: F64
    """Of shape (2, n_clusters, n_values): the ends of each cluster's usual range, or NaN."""
    rows: int
    shares: F64
    """Of each cluster, and then of the outliers."""
    median_distance: float
    makeup: list[F64] | None = None
    """For each column, the share of missing cells. Then for a category each level's share of the
    other cells, and for a number its two quartiles and the share from one to the other. None if
    this is not known."""

    @classmethod
    def from_stored(cls, stored: dict[str, Any], encoding: Encoding, k: int) -> "Training":
        """Rebuild it from a file, trusting nothing."""
        self, d = cls(*(stored[name] for name in cls._fields)), len(encoding.columns)
        shapes = (
            (self.ranges, (2, d)),
            (self.sizes, (2, d)),
            (self.rare, (d,)),
            (self.shares, (k + 1,)),
        )
        lengths = [(1 + (len(column.levels) or 3),) for column in encoding.columns]
        if not (
            self.decimal in (None, ".", ",")
            and all(type(text) is str for text in [*self.missing, *self.units])
            and all(array.shape == shape and np.isfinite(array).all() for array, shape in shapes)
            and self.usual.shape == (2, k, len(encoding.value_owners))
            and self.sizes.min() > 0
            and all(0 <= shares.min() <= shares.max() <= 1 for shares in (self.rare, self.shares))
            and self.rows >= 1
            and (self.makeup is None or [part.shape for part in self.makeup] == lengths)
            and np.isfinite(self.median_distance)
        ):
            raise ValueError("its record of the training table cannot be right")
        return self
