"""An outlier score that needs no k: how far a row is from the nearest tenth of all rows.

Centres stand in for the rows. docs/outliers.md explains the score and its fence.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage, sparse

from fastclust.data import Data, InMemory
from fastclust.engine.descent import descend
from fastclust.engine.problem import Problem
from fastclust.engine.seeding import random_centers
from fastclust.metrics import euclidean_for
from fastclust.outliers.clusters import Quota
from fastclust.outliers.count import find_clusters
from fastclust.outliers.tails import BULK, ROUNDING, far_beyond_tail
from fastclust.outliers.units import Units
from fastclust.support.limits import check_memory
from fastclust.support.work import tables
from fastclust_kernels.arrays import F64

_SAMPLE, _CENTERS, _ROWS_PER_CENTER, _STEPS = 4096, 64, 8, 4
_MEASURED, _LEAST_MEASURED = 1 / 3, 64
"""The share and the least count of the sample that sets the columns' units. A row that sets a
range looks less extreme than a new row would, so most training rows must have no part in that."""
_REACH = 0.075
"""The share of the rows that a score is measured on."""
_SKIPPED, _SKIPPED_ROWS = 0.025, 10
"""The share before those, and the least count. It holds a training row itself, and its like."""
_NEAREST = 16  # centres: any so many of them hold both shares
_FINEST = 0.003  # of a column's unit: the least radius, since equal rows have none
_BITS = 32
"""Of a score. With the rest go the roundings that depend on the batch, or on the rows' storage."""
_CLUSTERS, _QUOTA = 8, Quota(1, 0.015, 0.045)
"""So many clusters are looked for. A group too light for the quota is one of anomalies."""
_MOST = 0.1  # of the rows: more are a skewed tail, unless their scores are far beyond it
_MANY = 250  # of so many rows, the most remote is flagged in any case


class Remoteness(NamedTuple):
    units: Units
    centers: F64
    shares: F64
    radii: F64
    """The share of the rows that each centre stands for, and their median distance from it."""
    skipped: float
    fence: float = 1.0

    def _of_scaled(self, Z: Any) -> F64:
        count = min(_NEAREST, len(self.centers))
        spans, nearest = euclidean_for(InMemory(Z)).nearest(Z, self.centers, count)
        logs = np.log(spans * spans + np.square(self.radii)[nearest])
        reached = (self.shares[nearest].cumsum(axis=1) - self.skipped).clip(0, _REACH)
        parts = np.diff(reached, prepend=0.0, axis=1)
        means: F64 = np.exp(np.einsum("ij,ij->i", parts, logs) / (2 * _REACH))
        return means

    def scores(self, X: Any) -> F64:
        """The geometric mean of each row's distances to those rows, in multiples of the fence."""
        scores, width = np.empty(X.shape[0]), _CENTERS if sparse.issparse(X) else X.shape[1] + 128
        for rows in tables(len(scores), width):
            scores[rows] = self._of_scaled(self.units.scaled(X[rows])) / self.fence
        digits, exponents = np.frexp(scores)
        rounded: F64 = np.ldexp(np.rint(digits * 2.0**_BITS), exponents - _BITS)
        return rounded


@np.errstate(all="ignore")  # outliers may be infinitely far
def _fence(sample: Problem, scores: F64) -> float:
    """The score that as many rows exceed as lie beyond every cluster's end, were it normal."""
    _, _, far = find_clusters(sample.replace(k=min(_CLUSTERS, sample.k)), _QUOTA, normal=True)
    most = max(int(_MOST * len(scores)), far_beyond_tail(scores, np.ones(len(scores))).sum())
    count = np.clip(np.count_nonzero(far.scores > 1), len(scores) >= _MANY, most)
    return float(np.sort(scores)[-1 - count] * (1 + ROUNDING))


def fit_remoteness(data: Data, rng: np.random.Generator) -> Remoteness:
    """Fit a sample of the rows. Scores above 1 are those of outliers."""
    n, d = min(data.shape[0], _SAMPLE), data.width
    what = f"A sample of {d:,} columns"
    check_memory(40.0 * (n * data.row_entries + d), what, "Reduce the columns.")
    X = data.take(rng.choice(data.shape[0], n, replace=False))
    units = Units.of(X[: max(int(_MEASURED * n), _LEAST_MEASURED)])
    rows, k = InMemory(Z := units.scaled(X)), max(1, min(_CENTERS, n // _ROWS_PER_CENTER))
    check_memory(48.0 * k * rows.width, what, "Reduce the columns.")
    # Centres that start at random rows stand for similar shares. Trimming keeps them among those.
    sample = Problem(rows, k, (1 - BULK) * n // 1, metric=euclidean_for(rows))
    with sample.sparing_threads():
        centers = descend(sample, random_centers(sample, rng), _STEPS).centers
        assigned = sample.assign(centers)
        labels = assigned.nearest().astype(np.int64)
        radii = ndimage.median(assigned.distances(), labels, np.arange(k))
        sizes, skipped = np.bincount(labels, minlength=k), np.clip(_SKIPPED_ROWS / n, _SKIPPED, 0.1)
        kept = sizes >= n * (skipped + _REACH) / _NEAREST
        shares, radii = sizes[kept] / sizes[kept].sum(), np.maximum(radii[kept], _FINEST)
        model = Remoteness(units, centers[kept], shares, radii, float(skipped))
        return model._replace(fence=_fence(sample, model._of_scaled(Z)))
