"""What a metric provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

import numpy as np

from fastclust.data import Block
from fastclust.support.work import distance_work, tables
from fastclust_kernels.arrays import F64, I32, I64, Floats


def least_in_rows(parts: Iterable[tuple[slice, F64]], n: int, count: int) -> tuple[F64, I32]:
    """The ``count`` least values of each row, in order, and their columns. Ties go to the lower.

    ``parts`` gives the table of ``n`` rows, a run of them at a time.
    """
    least, columns = np.empty((n, count)), np.empty((n, count), np.int32)
    for rows, table in parts:
        if count == 1:
            columns[rows, 0] = table.argmin(axis=1)
        else:
            columns[rows] = np.argsort(table, axis=1, kind="stable")[:, :count]
        least[rows] = table[np.arange(len(table))[:, None], columns[rows]]
    return least, columns


class Metric(ABC):
    """A distance. A subclass needs only a ``name`` and ``distances``."""

    name: str
    is_metric: bool | None = True
    """Whether it is symmetric and obeys the triangle inequality; None if that is not known."""
    has_unit = True
    """Whether distances are known to shrink with the rows, so that they can underflow."""
    restricts_rows = False
    """Whether ``check`` is worth a pass over the rows."""

    def __eq__(self, other: object) -> bool:
        """A copy that was sent to another process is still the same metric."""
        return isinstance(other, Metric) and other.name == self.name

    def __hash__(self) -> int:
        return hash(self.name)

    def work(self, d: int) -> float:
        """The work of one distance between rows of ``d`` values."""
        return distance_work(d)

    def check(self, block: Block) -> None:  # noqa: B027
        """Raise an error that names a row to which this distance does not apply."""

    @abstractmethod
    def distances(self, X: Any, centers: Any) -> F64:
        """Return the float64 table from each row of ``X`` to each centre."""

    def table(self, X: Any, centers: Any) -> Floats:
        """``distances`` in the rows' own type, to within its rounding."""
        table = np.empty((X.shape[0], len(centers)), X.dtype)
        for rows in tables(X.shape[0], len(centers)):
            table[rows] = self.distances(X[rows], centers)
        return table

    def nearest(self, X: Any, centers: Any, count: int) -> tuple[F64, I32]:
        """The distances to each row's ``count`` nearest centres in order, and those centres."""
        parts = ((at, self.distances(X[at], centers)) for at in tables(X.shape[0], len(centers)))
        return least_in_rows(parts, X.shape[0], count)

    def as_centers(self, rows: Any, indices: I64) -> Any:
        """Return the centres that stand at ``rows``, which are the user's rows ``indices``."""
        return rows.astype(np.float64)

    def to_rows(self, X: Any, rows: Any, indices: I64) -> F64:
        """Return the table from ``X`` to the centres that would stand at ``rows``."""
        return self.distances(X, self.as_centers(rows, indices))
