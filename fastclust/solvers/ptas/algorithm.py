"""Algorithm 1 of Feng et al. (2019) for Euclidean k-median with outliers, with its errata mended.

The idea: a cluster that the centres chosen so far serve badly lies among the far rows. Halving the
rows again and again by distance leaves some *level* in which that cluster is a fair share, so a
small uniform sample of the level holds a subset from that cluster alone. The median of such a
subset is nearly as good a centre as the cluster's own.

The paper tries every subset and follows every node. ``beam.py`` chooses which of them to afford,
``budget.py`` repeats the search ever wider, and ``guarantee.py`` says what a run may claim.
"""

import numpy as np

from fastclust.engine.problem import Problem
from fastclust.solvers.ptas.beam import Beam, Node, level_count
from fastclust.solvers.ptas.compiled import draw_levels, geometric_medians
from fastclust_kernels.arrays import I64


def algorithm_1(problem: Problem, rng: np.random.Generator, beam: Beam) -> Node:
    """Search the tree whose nodes are sets of centres, and return its best leaf."""
    nodes, levels = [Node.root(problem)], level_count(problem)
    for _ in range(problem.k):
        for node in nodes:
            # 1. Rank the rows by their distance to the node's centres. The levels are all rows,
            #    the far half, the far half of that, and so on.
            # 2. Draw N rows uniformly from each level.
            samples = sample_levels(problem, node, levels, beam.plan.sample_size, rng)
            # 3. Each subset of M draws gives a child: the node's centres and the subset's median.
            for subsets in beam.subsets(samples, rng):
                beam.offer(node, geometric_medians(problem, subsets))
        nodes = beam.survivors()
    # 4. Of the nodes with k centres, return the one of least trimmed cost.
    return nodes[0]


def sample_levels(
    problem: Problem, node: Node, levels: int, size: int, rng: np.random.Generator
) -> I64:
    """Return ``size`` draws for each level. The root has no distances to halve by, so one level.

    All levels share their random numbers. The proof needs only one level of each node to succeed,
    and knows beforehand which.
    """
    uniforms = np.tile(np.sort(rng.random(size)), (levels if len(node.centers) else 1, 1))
    return draw_levels(problem, node.distances, uniforms)
