"""The part of Algorithm 1's tree that one round can afford: some subsets, and the best nodes."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastclust.engine.problem import Problem
from fastclust.solvers.ptas.compiled import costs_with, nearby_subsets
from fastclust.support.work import SCALAR, rows_per_call, scan_work, slices
from fastclust_kernels.arrays import F64, I64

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

    def __init__(self, problem: Problem, plan: Plan, cap: float) -> None:
        self.plan, self.tried, self.complete = plan, 0, True
        self._problem, self._block, self._cap = problem, problem.data.whole(), cap
        self._start_depth()

    def _start_depth(self) -> None:
        self._parents: list[Node] = []
        self._medians = np.empty((0, self._problem.data.width))
        self._outcomes = np.empty((0, 2))  # each child's cost and threshold

    def subsets(self, samples: I64, rng: np.random.Generator) -> Iterator[I64]:
        """In batches: all M-subsets of each sample if the round affords them, or else some."""
        plan, size, (n, d) = self.plan, self.plan.subset_size, self._problem.data.shape
        self.complete &= len(samples) <= plan.levels
        samples = samples[: plan.levels]
        count = plan.subsets * (plan.levels // len(samples))
        batch = rows_per_call(SCALAR * scan_work(n + plan.sample_size + _MEDIAN_STEPS * size, 1, d))
        ordered = np.sort(samples)
        distinct = 1 + (ordered[:, 1:] != ordered[:, :-1]).sum(axis=1)
        few = np.array([math.comb(rows + size - 1, size) <= count for rows in distinct.tolist()])
        every = itertools.chain.from_iterable(
            itertools.combinations_with_replacement(dict.fromkeys(sample), size)
            for sample in ordered[few].tolist()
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
        bar = self._outcomes[-1, 0] if len(self._outcomes) == width else math.inf
        limits = cap, parent.threshold, bar
        rated = costs_with(self._problem, parent.centers, parent.distances, limits, medians)
        self.tried += len(medians)
        outcomes = np.concatenate([self._outcomes, rated])
        self.complete &= leaves or len(outcomes) <= width
        best = np.argsort(outcomes[:, 0], kind="stable")[:width]
        parents = self._parents + [parent] * len(medians)
        self._outcomes, self._medians = (
            outcomes[best],
            np.concatenate([self._medians, medians])[best],
        )
        self._parents = [parents[child] for child in best.tolist()]

    def survivors(self) -> list[Node]:
        """End a depth, and return its best nodes, the best first."""
        nodes = []
        for parent, median, outcome in zip(
            self._parents, self._medians[:, None], self._outcomes, strict=True
        ):
            to_median = self._problem.metric.distances(self._block.X, median)[:, 0]
            centers = np.concatenate([parent.centers, median])
            nodes.append(Node(centers, np.minimum(parent.distances, to_median), *outcome))
        self._start_depth()
        return nodes
