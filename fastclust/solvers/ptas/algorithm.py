"""Algorithm 1 of Feng et al. (2019) for Euclidean k-median with outliers, under a budget.

A node of the search tree is a set of centres. It halves the rows again and again at their median
distance, keeping the far half, and draws N rows uniformly from each of these rungs. The median of
each subset of M draws gives a child, and the best leaf wins.

The tree is searched in rounds, each wider than the last: more subsets of each sample, and a
broader beam of nodes at each depth. The budget only decides how many rounds there are, so a
larger one never gives a worse result. docs/ptas.md lists the departures from the paper.
"""

import itertools
import math
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from fastclust.engine.coreset import draw_coreset
from fastclust.engine.problem import Problem, Solution
from fastclust.metrics.base import slices
from fastclust.solvers.guarantee import Guarantee, assess
from fastclust.support.limits import check_memory, check_work
from fastclust_kernels.arrays import F64, I64
from fastclust_kernels.ptas.candidates import costs_with, nearby_subsets, subset_medians
from fastclust_kernels.ptas.halving import draw_levels
from fastclust_kernels.runtime.jit import threads

_GROWTH = 1.3
"""Of the beam and of the subsets for each rung, from one round to the next."""
_WIDEST = 2**14
_LARGEST_SUBSET, _LARGEST_SAMPLE = 2**10, 2**14
_DEFAULT_WIDTH = 16
"""The default budget's candidates for each centre and rung, at epsilon = 1."""
_CAPS = (1.0, 0.5, 0.35, 0.5)
"""What a row may cost while partial solutions are ranked, in spacings of the best centres yet."""
_WORK_PER_CALL = 3 * 10**8  # multiply-adds


class Found(NamedTuple):
    solution: Solution
    """Its ``n_iter`` is the number of candidates that were tried."""
    guarantee: Guarantee


class _Round(NamedTuple):
    sample_size: int
    subset_size: int
    subsets: int
    """For each rung of each node."""
    beam: int
    rungs: int
    """How many of a node's rungs are drawn from: all, after the first rounds."""
    cap: float

    def work(self, k: int) -> int:
        """The most candidates that this round can try."""
        return self.subsets * self.rungs * (1 + (k - 1) * self.beam)


class _Node(NamedTuple):
    centers: F64
    distances: F64
    cost: float = math.inf
    threshold: float = math.inf


def _rung_count(problem: Problem) -> int:
    """Enough to come down to the lightest row, within the digits of a sum of weights."""
    data = problem.data
    lightest = data.weights.min(where=data.weights > 0, initial=data.total_weight)
    rows = data.total_weight / lightest if len(data.weights) else data.total_weight
    return 1 + math.ceil(math.log2(min(rows, 2.0**30)))


def _rounds(problem: Problem, epsilon: float, rungs: int) -> Iterator[_Round]:
    """Ever wider rounds. The first two skip the lower rungs, so that any budget pays for one."""
    n, k = problem.data.shape[0], problem.k
    for index in itertools.count(-2):
        width = min(_GROWTH ** min(max(index, 0), 100), _WIDEST)
        # The sizes grow more slowly, and a subset gains nothing by outgrowing a cluster.
        subset = math.ceil(min(4 / epsilon * min(width**0.5, max(1, n / k / 16)), _LARGEST_SUBSET))
        yield _Round(
            sample_size=min(subset * max(16, 2 * k), _LARGEST_SAMPLE),
            subset_size=subset,
            subsets=math.ceil(width),
            beam=round(width),
            rungs=min(rungs, 4 ** (index + 2)) if index < 0 else rungs,
            cap=_CAPS[index % len(_CAPS)] if index > 0 else math.inf,
        )


class _Search:
    """One round on a problem in memory."""

    def __init__(self, problem: Problem, plan: _Round, rng: np.random.Generator) -> None:
        self.problem, self.block, self.plan, self.rng = problem, problem.data.whole(), plan, rng
        self.rungs, self.tried, self.complete = _rung_count(problem), 0, True

    def _samples(self, node: _Node) -> I64:
        """N uniform draws from each rung. Without a centre there is nothing to halve by."""
        rungs = self.rungs if len(node.centers) else 1
        uniforms = self.rng.random((rungs, self.plan.sample_size))
        draws = np.empty(uniforms.shape, np.int64)
        draw_levels(node.distances, self.block.weights, uniforms, draws)
        if rungs > self.plan.rungs:
            self.complete = False
            return draws[: self.plan.rungs]
        return draws

    def _subsets(self, node: _Node) -> Iterator[I64]:
        """In batches: all M-subsets of each sample if the round affords them, or else some."""
        plan, samples, rng = self.plan, self._samples(node), self.rng
        size, (n, d) = plan.subset_size, self.block.X.shape
        count = plan.subsets * (plan.rungs // len(samples))
        batch = _WORK_PER_CALL // ((n + plan.sample_size + 50 * size) * (d + 8))
        distinct = 1 + np.count_nonzero(np.diff(np.sort(samples), axis=1), axis=1)
        few = np.array([math.comb(rows + size - 1, size) <= count for rows in distinct.tolist()])
        every = itertools.chain.from_iterable(
            itertools.combinations_with_replacement(np.unique(sample).tolist(), size)
            for sample in samples[few]
        )
        while listed := list(itertools.islice(every, max(1, batch))):
            yield np.array(listed, np.int64)
        sources = np.flatnonzero(~few).repeat(count)
        self.complete &= not len(sources)
        for part in slices(len(sources), batch):
            uniforms = rng.random((len(sources[part]), size + 1))
            # Most subsets are local, since few that are drawn blindly lie within one cluster.
            reaches = size * (plan.sample_size / size) ** rng.random(len(uniforms)) ** 3
            subsets = np.empty((len(uniforms), size), np.int64)
            nearby_subsets(
                self.block.X, samples, sources[part], np.rint(reaches).astype(np.int64),
                uniforms, subsets,
            )  # fmt: skip
            yield subsets

    def _deepen(self, nodes: list[_Node], cap: float, beam: int) -> list[_Node]:
        """The ``beam`` best children of ``nodes``, by trimmed cost with no row above ``cap``."""
        block, d = self.block, self.block.X.shape[1]
        medians, outcomes, parents = np.empty((0, d)), np.empty((0, 2)), np.empty(0, np.int64)
        for parent, node in enumerate(nodes):
            for subsets in self._subsets(node):
                found, rated = np.empty((len(subsets), d)), np.empty((len(subsets), 2))
                subset_medians(block.X, subsets, found)
                costs_with(
                    block.X, block.weights, self.problem.m, node.centers, node.distances, cap,
                    node.threshold, outcomes[-1, 0] if len(outcomes) == beam else math.inf,
                    found, threads(), rated,
                )  # fmt: skip
                self.tried += len(subsets)
                outcomes = np.vstack([outcomes, rated])
                best = np.argsort(outcomes[:, 0], kind="stable")[:beam]
                self.complete &= len(outcomes) <= beam or len(node.centers) + 1 == self.problem.k
                outcomes, medians = outcomes[best], np.vstack([medians, found])[best]
                parents = np.append(parents, np.full(len(found), parent))[best]
        children = []
        for parent, median, outcome in zip(
            parents.tolist(), medians[:, None], outcomes, strict=True
        ):
            node, to_median = nodes[parent], self.problem.metric.distances(block.X, median)[:, 0]
            centers = np.vstack([node.centers, median])
            children.append(_Node(centers, np.minimum(node.distances, to_median), *outcome))
        return children

    def best_leaf(self, cap: float) -> _Node:
        n, d = self.block.X.shape
        nodes = [_Node(np.empty((0, d)), np.full(n, math.inf))]
        for _ in range(self.problem.k - 1):
            nodes = self._deepen(nodes, cap, self.plan.beam)
        return self._deepen(nodes, math.inf, 1)[0]


def _spacing(problem: Problem, centers: F64) -> float:
    """The usual distance from one centre to the next, or infinity if there is none."""
    table = problem.metric.distances(centers[:256], centers)
    return float(np.median(table.min(axis=1, where=table > 0, initial=math.inf)))


def _guarantee(
    problem: Problem, epsilon: float, plan: _Round, repeats: int, complete: bool, summarised: bool
) -> Guarantee:
    k, m, third = problem.k, math.ceil(problem.m), Fraction(epsilon) / 3  # the proof loses 3 ε
    used = {"sample_size": plan.sample_size, "subset_size": plan.subset_size, "repeats": repeats}
    needed = {
        "sample_size": math.ceil((20 * k**10 + 4 * m * k**8) / third**5),
        "subset_size": math.ceil(k**8 / third**4),
        "repeats": 2 ** min(k, 1000),  # beyond this, a float cannot hold it
    }
    departures = ["each subset gave its median, where the theorem tries a grid of points"]
    if summarised:
        departures.append("the search ran on a weighted sample of the rows")
    return assess(1 + epsilon, used, needed, complete, departures=departures)


def ptas(
    problem: Problem, rng: np.random.Generator, epsilon: float, budget: int | None = None
) -> Found:
    """Try at most ``max(budget, k)`` candidate centres, each in O(n d) on a coreset of n rows."""
    coreset = draw_coreset(problem, rng)
    (n, d), k, rungs = coreset.data.shape, problem.k, _rung_count(coreset)
    if budget is None:
        budget = math.ceil(_DEFAULT_WIDTH * k * rungs / max(epsilon, 1 / 64))
    what, beam = f"budget={budget:,}", min(math.sqrt(budget / (k * rungs)), _WIDEST)
    way_out = "Lower budget, which by default grows with n_clusters."
    check_work(8.0 * budget * max(n, 4096) * (d + 8), what, way_out)
    check_memory(16.0 * beam * (n + k * d) * (k > 1), what, way_out)
    best, solution, tried, repeats = None, None, 0, 0
    for plan in _rounds(coreset, epsilon, rungs):
        if repeats and tried + plan.work(k) > budget:
            break
        # Ranked by plain cost, the first centres would sit between clusters, to serve all rows.
        cap = plan.cap * _spacing(coreset, best.centers) if best else math.inf
        search = _Search(coreset, plan, rng)
        leaf = search.best_leaf(cap)
        tried, repeats = tried + search.tried, repeats + 1
        if best is None or leaf.cost < best.cost:
            best, on_all_rows = leaf, problem.evaluate(leaf.centers)
            solution = on_all_rows if not solution or on_all_rows.cost < solution.cost else solution
        problem.report("sampling", repeats, best.cost)
        if search.complete or best.cost <= 0:
            break
    assert solution is not None
    summarised = n < problem.data.shape[0]
    guarantee = _guarantee(problem, epsilon, search.plan, repeats, search.complete, summarised)
    return Found(solution._replace(n_iter=tried), guarantee)
