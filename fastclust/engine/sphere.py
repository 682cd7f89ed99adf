"""Spherical k-means (Dhillon and Modha 2001): unit rows, unit centres, and 1 - cosine as the cost.

Between unit vectors, 1 - cosine is half the squared chord. So this is k-means on the rows'
directions, with one change: a centre is its cluster's mean brought to unit length.
"""

import math
from typing import Any

import numpy as np

from fastclust.backends import Cut
from fastclust.backends.cut import allowance
from fastclust.data import Data
from fastclust.data.directions import Directions, no_direction
from fastclust.engine.problem import Assign, Problem
from fastclust.engine.solution import Solution
from fastclust.metrics import euclidean_for
from fastclust.metrics.prepared.sphere import from_chords, noise_of_chords, to_chord
from fastclust_kernels.arrays import F64
from fastclust_kernels.layout import COST, HEAD, PULL


def _on_sphere(centers: F64, rounding: float = 0.0) -> F64:
    """Bring to unit length the centres that miss it by more than ``rounding``."""
    lengths = np.sqrt(np.einsum("jc,jc->j", centers, centers))
    off = np.flatnonzero(np.abs(lengths - 1) > rounding)
    if len(off):
        centers = centers.copy()
        centers[off] /= np.where(lengths[off] > 0, lengths[off], 1.0)[:, None]
        centers[lengths == 0, 0] = 1.0  # rows that cancel out are served alike by any direction
    return centers


def unit_centers(centers: F64) -> F64:
    """Centres that were rounded to float32 must stay as they are, or labels could change."""
    return _on_sphere(centers, rounding=1e-6)


class OnSphere(Problem):
    """Distances and costs inside are those of chords; ``published`` turns them into cosines'."""

    def __init__(self, source: Data, k: int, allows_zeros: bool) -> None:
        self._directions = Directions(source, allows_zeros)
        super().__init__(self._directions, k, metric=euclidean_for(source))

    def drop(self, m: float, limited: bool = True) -> None:
        """Rows of zeros go first. Unless the weight is ``limited``, all of them go in any case."""
        rows, weights = self._directions.set_zeros_aside()
        self.set_aside = float(weights.sum())
        if not self.data.total_weight > 0:
            raise ValueError(
                "Every row of X with positive weight is all zeros, so none has a direction for "
                "metric='cosine'."
            )
        if limited and self.set_aside > allowance(m):
            raise ValueError(
                f"{no_direction(rows[0])} Remove all such rows, or raise n_outliers to "
                f"{self.set_aside:g} to drop them."
            )
        self.m = max(0.0, m - self.set_aside)

    def admissible(self, centers: F64) -> F64:
        return unit_centers(centers)

    def assigning(self, centers: F64) -> Assign:
        return super().assigning(self.admissible(centers))

    def sums(self, centers: F64, cut: Cut) -> F64:
        """The sums of differences are about ``centers`` as given, which may be plain means."""
        unit = self.admissible(centers)
        sums = super().sums(unit, cut)
        if unit is not centers:
            sums = sums.copy()
            sums[:, HEAD:] += sums[:, PULL, None] * (unit - centers)
        return sums

    def evaluate(self, centers: F64) -> Solution:
        """The sums are restated so that Lloyd's step ends on the sphere."""
        solution = super().evaluate(self.admissible(centers))
        steps = _on_sphere(super().means(solution)) - solution.centers
        # Rows of one direction differ by rounding, which no step or further centre can mend.
        noise = noise_of_chords(self.data.dtype)
        steps[np.einsum("jc,jc->j", steps, steps) <= noise] = 0.0
        cost = solution.cost if solution.cost > noise * self.data.total_weight else 0.0
        sums = np.hstack([solution.sums[:, :HEAD], solution.sums[:, PULL, None] * steps])
        return solution.replace(sums=sums, cost=cost)

    def means(self, solution: Solution) -> F64:
        """A mean's length is ``(1 - cost / (2 size)) / cosine``, by its cosine with the centre."""
        directions, sizes = super().means(solution), solution.sizes
        along = 1 - solution.sums[:, COST] / (2 * np.where(sizes > 0, sizes, np.inf))
        cosines = np.einsum("jc,jc->j", directions, solution.centers)
        lengths = np.divide(along, cosines, out=np.zeros(len(sizes)), where=np.abs(cosines) > 1e-9)
        directions *= lengths.clip(0, 1)[:, None]
        return directions

    def cost_of_means(self, cost: float) -> float:
        """A mean of length r costs 1 - r² for each row, and its direction 2 - 2 r."""
        length = math.sqrt(max(0.0, 1 - cost / self.kept_weight))
        return 2 * cost / (1 + length)

    def published(self, distances: Any) -> Any:
        return from_chords(distances)

    def published_cost(self, cost: float) -> float:
        return cost / 2

    def cut_at(self, threshold: float) -> Cut:
        return Cut.at(to_chord(threshold))
