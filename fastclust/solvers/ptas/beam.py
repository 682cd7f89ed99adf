"""The part of Algorithm 1's tree that one round can afford: some subsets, and the best nodes."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastclust.engine.problem import Problem
from fastclust.metrics.lower import PackedRows
from fastclust.solvers.ptas.compiled import costs_with, nearby_subsets
from fastclust.support.work import SCALAR, rows_per_call, scan_work, slices, tables
from fastclust_kernels.arrays import F32, F64, I64

_MEDIAN_STEPS = 50  # of Weiszfeld's, at most, for one subset


class Node(NamedTuple):
    """Some centres, each row's distance to them, and their trimmed cost and its threshold."""

    centers: F64
    distances: F64
    cost: float = math.inf
    threshold: float = math.inf

    @classmethod
    def root(cls, problem: Problem) -> "Node":
        n, d = problem.data.shape
        return cls(np.empty((0, d)), np.full(n, math.inf))


class _Child(NamedTuple):
    cost: float
    threshold: float
    parent: Node
    median: F64
    bounds: F32
    """On the rows' distances to the median."""


class Plan(NamedTuple):
    """The sizes of one round."""

    sample_size: int
    """The paper's N."""
    subset_size: int
    """The paper's M."""
    subsets: int
    """How many to try from each level of each node."""
    width: int
    """How many nodes to follow at each depth."""
    levels: int
    """How many of a node's levels to use, from the top."""
    cap: float
    """What a row may cost while nodes are ranked, in distances between the best centres yet."""

    def candidates(self, k: int) -> int:
        """The most candidate centres that the round can try."""
        return self.subsets * self.levels * (1 + (k - 1) * self.width)


def level_count(problem: Problem) -> int:
    """Enough halvings to come down to the lightest row, within the digits of a sum of weights."""
    weights, total = problem.data.row_weights, problem.data.total_weight
    lightest = weights.min(where=weights > 0, initial=total)
    return 1 + math.ceil(math.log2(min(total / lightest, 2.0**30)))


class Beam:
    """Keeps the best children at each depth, and notes whether anything had to be left out.

    Ranked by plain cost, the first centres would sit between clusters, to serve all rows. So no
    row costs more than ``cap`` until the last depth.
    """

    def __init__(self, problem: Problem, packed: PackedRows, plan: Plan, cap: float) -> None:
        self.plan, self.tried, self.complete = plan, 0, True
        self._problem, self._packed, self._cap = problem, packed, cap
        self._best: list[_Child] = []

    def subsets(self, samples: I64, rng: np.random.Generator) -> Iterator[I64]:
        """In batches: all M-subsets of each sample if the round affords them, or else some."""
        plan, size, (n, d) = self.plan, self.plan.subset_size, self._problem.data.shape
        self.complete &= len(samples) <= plan.levels
        samples = samples[: plan.levels]
        count = plan.subsets * (plan.levels // len(samples))
        batch = rows_per_call(SCALAR * scan_work(n + plan.sample_size + _MEDIAN_STEPS * size, 1, d))
        changes = samples[:, 1:] != samples[:, :-1]  # the draws of a row lie side by side
        most = next(rows for rows in itertools.count() if math.comb(rows + size, size) > count)
        few = np.count_nonzero(changes, axis=1) < most
        every = itertools.chain.from_iterable(
            itertools.combinations_with_replacement([sample[0], *sample[1:][line]], size)
            for sample, line in zip(samples[few], changes[few], strict=True)
        )
        while len(listed := list(itertools.islice(every, batch))) == batch:
            yield np.array(listed, np.int64)
        # The rest join the first drawn subsets, since a short batch would leave threads idle.
        rest = np.array(listed, np.int64).reshape(-1, size)
        sources = np.flatnonzero(~few).repeat(count)
        self.complete &= not len(sources)
        for part in slices(len(sources), batch):
            yield np.concatenate([rest, self._nearby(samples, sources[part], rng)])
            rest = rest[:0]
        if len(rest):
            yield rest

    def _nearby(self, samples: I64, sources: I64, rng: np.random.Generator) -> I64:
        """A subset of each of the samples ``sources``, from the draws that are nearest to one.

        Few that are drawn blindly lie within one cluster. So the *reach*, the number of those
        draws, runs from M to N, but is mostly near M.
        """
        size = self.plan.subset_size
        uniforms = rng.random((len(sources), size + 1))
        reaches = np.rint(size * (self.plan.sample_size / size) ** rng.random(len(sources)) ** 3)
        return nearby_subsets(self._problem, samples, sources, reaches.astype(np.int64), uniforms)

    def offer(self, parent: Node, medians: F64) -> None:
        """Rate the children that add one of ``medians`` to ``parent``, and keep the best so far."""
        leaves = len(parent.centers) + 1 == self._problem.k
        width, cap = (1, math.inf) if leaves else (self.plan.width, self._cap)
        self.tried += len(medians)
        self.complete &= leaves or len(self._best) + len(medians) <= width
        for part in tables(len(medians), len(parent.distances)):
            bar = self._best[-1].cost if len(self._best) == width else math.inf
            some, limits = medians[part], (cap, parent.threshold, bar)
            bounds, unit = self._packed.bounds(some), self._packed.unit
            rated = costs_with(self._problem, parent.distances, limits, some, bounds, unit)
            self._best += [
                _Child(rated[t, 0], rated[t, 1], parent, some[t].copy(), bounds[t].copy())
                for t in np.argsort(rated[:, 0], kind="stable")[:width].tolist()
                if rated[t, 0] < bar or bar == math.inf
            ]
            self._best = sorted(self._best, key=lambda child: child.cost)[:width]

    def _node(self, child: _Child) -> Node:
        X, distances = self._problem.data.whole().X, child.parent.distances.copy()
        rows = np.flatnonzero(child.bounds[: len(X)] < distances / self._packed.unit)
        to_median = self._problem.metric.distances(X[rows], child.median[None])[:, 0]
        distances[rows] = np.minimum(distances[rows], to_median)
        centers = np.concatenate([child.parent.centers, child.median[None]])
        return Node(centers, distances, child.cost, child.threshold)

    def survivors(self) -> list[Node]:
        """End a depth, and return its best nodes, the best first."""
        best, self._best = self._best, []
        return [self._node(child) for child in best]
