"""Random offers of a new place for one centre, for the searches that take worse steps too."""

import numpy as np

from fastclust.backends import Cut
from fastclust.engine.problem import Problem
from fastclust.solvers.search.compiled import Trial, joining_losses
from fastclust_kernels.arrays import F64, I64

_RIVALS = 3  # centres drawn for each offer: more make offers better, and less varied


def kept_weights(problem: Problem, trial: Trial) -> F64:
    """Each row's kept weight, with the rows at the threshold counted in full."""
    return problem.data.row_weights * Cut.at(trial.threshold).keeps(trial.first)


def kept_sizes(problem: Problem, trial: Trial) -> F64:
    return np.bincount(trial.labels, kept_weights(problem, trial), problem.k).astype(np.float64)


def propose_jumps(
    problem: Problem, trial: Trial, count: int, rng: np.random.Generator
) -> tuple[I64, F64]:
    """Return centres and places for them; none if no cost is left. It needs two centres.

    A place lies towards a row drawn by its cost. The centre is from another cluster: of a few
    drawn at random, the one whose removal would add least to the cost.
    """
    rows = problem.sampler_at(trial.first, trial.threshold).draw(count, rng)
    homes, cap = trial.labels[rows], trial.threshold
    # In many dimensions a centre right on a row would attract no other.
    stride = np.where(trial.first[rows] < cap, rng.uniform(0.2, 1.0, len(rows)), 1.0)[:, None]
    targets = (1 - stride) * trial.centers[homes] + stride * problem.centers_at(rows)
    # A row that would be left beyond the threshold is dropped, at about the threshold's cost.
    losses = joining_losses(problem, trial._replace(second=np.minimum(trial.second, cap)))
    rivals = (homes[:, None] + rng.integers(1, problem.k, (len(rows), _RIVALS))) % problem.k
    return rivals[np.arange(len(rows)), losses[rivals].argmin(axis=1)], targets
