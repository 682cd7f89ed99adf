"""What a model remembers of its training table, besides the clusters."""

from typing import Any, NamedTuple

import numpy as np

from fastclust.tables.read.scan import Scan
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

    @classmethod
    def of(cls, scan: Scan, positions: list[int], sample: F64) -> "Training":
        notation, options = scan.notation, scan.notation.options
        ranges = np.array([(scan.profiles[j].least, scan.profiles[j].greatest) for j in positions])
        rising = np.sort(np.where(sample == 0, np.nan, np.abs(sample)), axis=0)
        last = np.maximum((~np.isnan(rising)).sum(axis=0) - 1, 0)
        sizes = np.take_along_axis(rising, np.array([last // 50, last - last // 50]), axis=0)
        return cls(
            notation.decimal if notation.is_known else None,
            options.thousands is not None,
            list(options.missing),
            list(options.units),
            bool(options.lenient),
            ranges.T.copy(),
            np.nan_to_num(sizes, nan=1.0),
        )

    @classmethod
    def from_stored(cls, stored: dict[str, Any], n_columns: int) -> "Training":
        """Rebuild it from a file, trusting nothing."""
        self = cls(*(stored[name] for name in cls._fields))
        texts = [*self.missing, *self.units]
        if not (
            self.decimal in (None, ".", ",")
            and all(type(text) is str for text in texts)
            and all(a.shape == (2, n_columns) and np.isfinite(a).all() for a in self[-2:])
            and self.sizes.min() > 0
        ):
            raise ValueError("its record of the training table cannot be right")
        return self
