"""D and D² sampling with any metric."""

import math
from typing import Any

import numpy as np

from fastclust.backends.cut import Cut
from fastclust.backends.protocol import Sampler
from fastclust.data import Block
from fastclust.metrics import Metric
from fastclust.support.work import tables
from fastclust_kernels.arrays import F64, I32, I64, frozen
from fastclust_kernels.sample import d2
from fastclust_kernels.sample.greedy import LEAST_FALL

_STRIPES = 8


class TableSampler(Sampler):
    """Rates candidates by a table of their distances to all rows."""

    def __init__(
        self,
        metric: Metric,
        block: Block,
        m: float,
        power: int,
        distances: F64,
        cap: float | None,
        homes: tuple[I32, Any] | None,
    ) -> None:
        """``homes`` are each row's nearest centre and those centres, if they are known."""
        self._metric, self._block, self._m, self._power = metric, block, m, power
        self._distances, self._homes = distances, homes
        self.cap = Cut.among(distances, block.weights, m).threshold if cap is None else cap

    def draw(self, count: int, rng: np.random.Generator, capped: bool = True) -> I64:
        rows, ends = np.empty(count, np.int64), np.empty(-(-self._block.n // d2.RUN))
        total = d2.draw(
            self._distances, self._block.weights, self.cap if capped else math.inf, self._power,
            rng.random(count), ends, rows,
        )  # fmt: skip
        return rows if total > 0 else rows[:0]

    def _rows(self) -> Any:
        """The rows, in a form that is cheap to slice."""
        return self._block.X

    def _rate(self, candidates: Any) -> tuple[F64, F64]:
        """Return the gains, and the distances to the candidates from the last rows, or from all."""
        X, gains = self._rows(), np.zeros((_STRIPES, len(candidates)))
        for rows in tables(self._block.n, len(candidates)):
            table = frozen(self._metric.distances(X[rows], candidates))
            weights = self._block.weights[rows]
            d2.table_gains(table, weights, self._distances[rows], self.cap, self._power, gains)
        return gains.sum(axis=0), table

    def gains(self, candidates: Any) -> F64:
        return self._rate(candidates)[0]

    def add_best(self, candidates: Any) -> int:
        gains, table = self._rate(candidates)
        best, distances = int(gains.argmax()), self._distances
        column = table[:, best : best + 1]
        if len(table) < len(distances):
            column = self._metric.distances(self._rows(), candidates[best : best + 1])
        np.minimum(distances, column[:, 0], out=distances)
        cut = Cut.among(distances, self._block.weights, self._m, LEAST_FALL * self.cap)
        self.cap, self._homes = cut.threshold, None
        return best
