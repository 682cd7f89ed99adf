"""What a model remembers of its training table, besides the clusters."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastclust.tables.explain.sample import quantiles
from fastclust.tables.prepare.encoding import CATEGORY, Encoding
from fastclust_kernels.arrays import F64

if TYPE_CHECKING:
    from fastclust.tables.labelled import Labelled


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

    @classmethod
    def of(cls, result: "Labelled") -> "Training":
        scan, sample, encoding = result.scan, result.sample, result.model.encoding
        notation, options = scan.notation, scan.notation.options
        ranges = np.array(
            [(scan.profiles[j].least, scan.profiles[j].greatest) for j in result.positions]
        )
        firsts = sample.values[sample.is_fair][:, encoding.value_starts[:-1]]
        sizes = quantiles(np.where(firsts == 0, np.nan, np.abs(firsts)), (0.02, 0.98))
        rare = (firsts >= [len(column.levels) for column in encoding.columns]).mean(axis=0)
        n = scan.n_rows - result.scores.rows_without_cells
        distances = result.distances[sample.indices[sample.is_fair]]
        return cls(
            notation.decimal if notation.is_known else None,
            options.thousands is not None,
            list(options.missing),
            list(options.units),
            bool(options.lenient),
            np.where(encoding.kinds == CATEGORY, 0.0, ranges.T),
            np.nan_to_num(sizes, nan=1.0).clip(min=1e-300),
            rare * (encoding.kinds == CATEGORY),
            sample.usual()[[0, -1]],
            n,
            np.append(sample.sizes, n - sample.sizes.sum()) / n,
            float(np.nan_to_num(quantiles(distances[:, None], (0.5,))[0, 0])),
        )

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
        if not (
            self.decimal in (None, ".", ",")
            and all(type(text) is str for text in [*self.missing, *self.units])
            and all(array.shape == shape and np.isfinite(array).all() for array, shape in shapes)
            and self.usual.shape == (2, k, len(encoding.value_owners))
            and self.sizes.min() > 0
            and all(0 <= shares.min() <= shares.max() <= 1 for shares in (self.rare, self.shares))
            and self.rows >= 1
            and np.isfinite(self.median_distance)
        ):
            raise ValueError("its record of the training table cannot be right")
        return self
