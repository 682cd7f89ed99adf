"""Splitting some rows of a problem in two, with no copy of them."""

import dataclasses
from typing import NamedTuple

import numpy as np

from fastclust.backends import Cut
from fastclust.engine.coreset import coreset_size
from fastclust.engine.descent import Descent, descend, iterate
from fastclust.engine.problem import Problem
from fastclust.engine.removal import merging_prices
from fastclust.engine.seeding import Start
from fastclust.engine.solution import Solution
from fastclust.support.progress import silent
from fastclust.support.work import EXACT, scan_work, sparing_threads, stripe_count
from fastclust_kernels.arrays import F64, I8, I64, frozen
from fastclust_kernels.layout import COST, FARTHEST, HEAD
from fastclust_kernels.update import halves

_SEEDING_ROWS = 256  # drawn by their cost, so they hold any small, far group
_SPARSE_TRIES = 4
"""Starts to compare on those rows. In texts the best split often cuts off a few that are alike,
and only a start among them finds it."""
_SWEEP_GAIN, _STEP_GAIN = 10, 30
"""Multiples of ``tol``. A sweep over a sample, or a step over all rows, must add this share to what
the split saves. A share of the cost would not do: in many columns a whole split saves 1% of it."""


class Splitting(NamedTuple):
    start: Start | None
    """None stands for k-means++."""
    runs: int
    max_iter: int
    tol: float
    by_weight: bool
    """Split the heaviest cluster, instead of the costliest."""
    refine: bool


class Leaf(NamedTuple):
    """Rows, their kept weights, and their distances to the centre that they now share."""

    rows: I64
    weights: F64
    distances: F64

    def sample(self, size: int, rng: np.random.Generator) -> "Leaf":
        """The kept rows; or of over twice ``size``, draws by weight and cost that stand for all."""
        if np.count_nonzero(self.weights) <= 2 * size:
            kept = np.flatnonzero(self.weights)
            return Leaf(*(values[kept] for values in self))  # type: ignore[arg-type]
        shares = self.weights / self.weights.sum()
        squares = np.square(np.minimum(self.distances, FARTHEST))
        importance = squares + (np.einsum("i,i", shares, squares) or 1.0)
        ends = np.cumsum(shares * importance)
        marks = (np.arange(size) + rng.random(size)) * (ends[-1] / size)
        drawn, counts = np.unique(ends.searchsorted(marks.clip(max=ends[-1])), return_counts=True)
        weights = counts * (ends[-1] / size / importance[drawn])
        return Leaf(self.rows[drawn], weights, self.distances[drawn])


@dataclasses.dataclass(frozen=True, kw_only=True)
class Halves(Solution):
    sides: I8
    distances: F64
    """For each row of the leaf, the nearer centre and its distance."""


class Halver:
    """Two-means on the leaves of a problem in memory."""

    def __init__(self, problem: Problem, how: Splitting) -> None:
        self.problem, self.how = problem.replace(k=2, report=silent), how
        X, starts, columns = problem.data.whole().X, np.empty(0), np.empty(0)
        if problem.data.sparse:
            X, starts, columns = X.data[:, None], X.indptr, X.indices
        self._tries = _SPARSE_TRIES if problem.data.is_mostly_zeros else 1
        self._arrays = (
            frozen(X),
            frozen(starts.astype(np.int64, copy=False)),
            frozen(columns.astype(np.int32, copy=False)),
        )

    def _copy(self, leaf: Leaf) -> Problem:
        return self.problem.on_rows(leaf.rows, leaf.weights, 0.0)

    def _divide(self, leaf: Leaf, pair: F64) -> Halves:
        """The back end settles near ties, so that ``predict`` sends every row the same way."""
        n, d = len(leaf.rows), pair.shape[1]
        sides, distances = np.empty(n, np.int8), np.empty(n)
        parts = np.zeros((stripe_count(n, max(2048, d // 5)), 2, HEAD + d))
        with sparing_threads(scan_work(n, 3 * EXACT, self.problem.data.row_entries)):
            halves.divide.for_each(
                len(parts), *self._arrays, leaf.rows, leaf.weights, pair, sides, distances, parts
            )
        sums = parts.sum(axis=0)
        if len(torn := np.flatnonzero(sides == halves.UNDECIDED)):
            exact = self.problem.on_rows(leaf.rows[torn], leaf.weights[torn], 0.0).assign(pair)
            sides[torn], distances[torn] = exact.nearest(), exact.distances()
            sums += exact.sums(Cut())
        cost = float(sums[:, COST].sum())
        return Halves(pair, cost, Cut(), sums, sides=sides, distances=distances)

    def _improve(self, sample: Leaf, pair: F64) -> tuple[float, F64]:
        limits = self.how.max_iter, _SWEEP_GAIN * self.how.tol
        return halves.two_means(*self._arrays, sample.rows, sample.weights, *limits, pair), pair

    def _try(self, few: Leaf, rng: np.random.Generator) -> tuple[float, F64]:
        """The engine's seeding would take longer to set up than a whole split takes."""
        pair = np.empty((2, self.problem.data.width))
        halves.seed(*self._arrays, few.rows, few.weights, rng.random(3), pair)
        return self._improve(few, pair) if self._tries > 1 else (0.0, pair)

    def _run(self, sample: Leaf, rng: np.random.Generator) -> tuple[float, F64]:
        few = sample.sample(_SEEDING_ROWS, rng)
        if self.how.start:
            pair = np.array(self.how.start(self._copy(few), rng), np.float64, order="C")
        else:
            _, pair = max((self._try(few, rng) for _ in range(self._tries)), key=lambda t: t[0])
        return self._improve(sample, pair)

    def halve(self, leaf: Leaf, rng: np.random.Generator) -> Halves:
        """The best run on a sample, taken on to all rows. Equal rows leave a half empty."""
        how, sample = self.how, leaf.sample(coreset_size(2), rng)
        _, pair = max((self._run(sample, rng) for _ in range(how.runs)), key=lambda run: run[0])
        found = self._divide(leaf, pair)
        if len(found.empty):  # the engine's descent refills a half, if any two rows differ
            return self._divide(
                leaf, descend(self._copy(leaf), pair, how.max_iter, how.tol).centers
            )
        gap = np.sqrt(np.square(pair[0] - pair[1]).sum())
        saved = float(merging_prices(found.sizes[0], found.sizes[1], gap))
        least = _STEP_GAIN * how.tol * min(1.0, saved / (found.cost or 1.0))
        steps = Descent(how.max_iter, least_gain=least, momentum=True, frugal=True)
        return iterate(self.problem, found, steps, lambda centers, _: self._divide(leaf, centers))
