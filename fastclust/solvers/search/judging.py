"""What the first pass over all rows says of the samples, and of a second pass."""

import math

import numpy as np

from fastclust.engine.problem import Problem
from fastclust.engine.sampling import uniform_sample
from fastclust.engine.solution import Solution
from fastclust_kernels.layout import COST, COUNT

_FAR_MORE = 1.2  # times the cost on the rows of a search, which its centres fit a little too well
_WITNESSES = 2048  # rows that show how much the costs within a cluster vary
_SIGMAS = 6.0  # a cluster's excess by chance; costs have long tails, and there are many clusters
_LEAST_SHARE = 0.1  # of an average cluster's cost: a smaller excess could hardly win a centre
_MARGIN, _CLOSE_CALLS = 1.1, 0.01  # clusters are apart if so few rows have another centre so near


def costs_far_more(problem: Problem, solution: Solution, unit_cost: float) -> bool:
    """Whether a unit of kept weight costs far more on all rows than a search had found."""
    expected = unit_cost * problem.kept_weight
    return expected < math.inf and solution.cost > _FAR_MORE * problem.cost_of_means(expected)


def missed_rows(sample: Problem, sampled: Solution, exact: Solution) -> bool:
    """Whether some cluster's rows cost far more than those in the sample, at the same centres."""
    means = sampled.sums[:, COST] / np.where(sampled.sizes > 0, sampled.sizes, np.inf)
    step, assignment = 1 + sample.data.shape[0] // _WITNESSES, sample.assign(sampled.centers)
    distances, usual = assignment.distances(step), means[assignment.nearest()[::step]]
    counted = (distances <= sampled.cut.threshold) & (usual > 0)
    ratios = distances[counted] ** sample.power / usual[counted]
    variance = np.mean(np.square(ratios.clip(max=_WITNESSES) - 1)) if len(ratios) else 0.0
    # A centre is also nearer to its own rows than to others, by about 2 / rows. Allow twice that.
    rows = np.maximum(sampled.sums[:, COUNT], 1.0)
    expected = exact.sizes * means * (1 + _SIGMAS * np.sqrt(variance / rows) + 4 / rows)
    return bool((exact.sums[:, COST] - expected).max() > _LEAST_SHARE * exact.cost / sample.k)


def stand_apart(sample: Problem, solution: Solution, rng: np.random.Generator) -> bool:
    """Whether hardly a row is torn between clusters, so that bounds spare a next pass its scan."""
    _, first, second = uniform_sample(sample, _WITNESSES // 8, rng).two_nearest(solution.centers)
    torn = (second < _MARGIN * first) & (first <= solution.cut.threshold)
    return bool(torn.mean() < _CLOSE_CALLS)
