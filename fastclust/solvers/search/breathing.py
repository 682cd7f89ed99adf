"""Local search that adds centres, lets them settle and takes as many away (Fritzke 2020).

With one centre at a time, this is a swap with look-ahead. The search starts with many at a time
and narrows as it fails.
"""

import math

import numpy as np

from fastclust.backends import Trial
from fastclust.engine.descent import descend_each, suits_single_moves
from fastclust.engine.problem import Problem
from fastclust_kernels.arrays import F64
from fastclust_kernels.search.removal import remove_centers

_TRIALS = 2  # in each round, side by side
_DRAWS = 4  # for each new centre
_CROWDED_STEPS, _STEPS, _LEAST_GAIN = 3, 30, 3e-4
_FIRST_DEPTH = 0.15  # as a share of k
_NOISE = 0.5  # in the logarithm of a centre's loss, so that trials differ
_PROGRESS = 1e-3  # a smaller relative gain is kept, but counts as a failure
_WORK = 2e8  # divided by the multiply-adds of one scan: the rounds that any problem may have


def settle(problem: Problem, starts: F64, rival: float = math.inf) -> list[Trial]:
    """Descend far enough to compare solutions with each other, or with a rival's cost."""
    return descend_each(problem, starts, _STEPS, _LEAST_GAIN, suits_single_moves(problem), rival)


def _newcomers(problem: Problem, best: Trial, count: int, rng: np.random.Generator) -> F64:
    """Places for ``count`` new centres, each the best of a few draws. None if no cost is left."""
    sampler = problem.sampler_at(best.first, best.threshold)
    rows = sampler.draw(count * _DRAWS, rng)
    if not len(rows):
        return best.centers[:0]
    if problem.m:  # outliers take most of those draws, and would hide a small cluster that is kept
        kept = np.where(best.first <= best.threshold, best.first, 0.0)
        more = problem.sampler_at(kept, best.threshold).draw(len(rows), rng)
        rows = np.column_stack([rows, more]).ravel() if len(more) else rows
    # In many dimensions a row is far from every other, so a split starts part of the way to it.
    homes = best.centers[best.labels[rows]]
    reach = np.where(best.first[rows] > best.threshold, 1.0, rng.uniform(0.2, 1.3, len(rows)))
    places = problem.centers_at(rows)
    places += np.maximum(1.0 - reach, 0.0)[:, None] * (homes - places)
    gains = sampler.gains(places).reshape(count, -1)
    chosen: F64 = places[gains.argmax(axis=1) + np.arange(0, len(rows), gains.shape[1])]
    return chosen


def _caps(problem: Problem, trial: Trial) -> F64:
    """For each cluster, the distance of the dropped rows that would return if it were dropped."""
    k = len(trial.centers)
    if not problem.m:
        return np.full(k, math.inf)
    block = problem.data.whole()
    dropped = np.flatnonzero(trial.first >= trial.threshold)
    dropped = dropped[np.argsort(trial.first[dropped], kind="stable")]
    weights = block.weights_at(dropped)
    weights[:1] = problem.m - weights[1:].sum()  # the boundary row is dropped only in part
    totals = np.bincount(trial.labels, block.row_weights, k)
    sizes = totals - np.bincount(trial.labels[dropped], weights, k)
    ranks = np.searchsorted(np.cumsum(weights), sizes / 2)
    caps: F64 = np.append(trial.first[dropped], math.inf)[ranks]
    # A cluster that outweighs m cannot be dropped. The slack is for a coreset's rough weights.
    caps[totals > 1.05 * problem.m] = math.inf
    return caps


def _inhale(problem: Problem, best: Trial, depth: int, rng: np.random.Generator) -> tuple[F64, F64]:
    """A round's starts, each with ``depth`` more centres, and each centre's *handicap*.

    That is a random factor on what its removal would cost, so that tries remove different ones.
    """
    (k, d), new = best.centers.shape, _newcomers(problem, best, _TRIALS * depth, rng)
    starts = np.empty((len(new) // depth, k + depth, d))
    starts[:, :k], starts[:, k:] = best.centers, new.reshape(-1, depth, d)
    handicaps = rng.lognormal(0.0, _NOISE, (len(starts), k + depth))
    handicaps[:, k:] *= 2  # taking a newcomer away again would waste the try
    return starts, handicaps


def breathe(
    problem: Problem, best: Trial, depth: int, rounds: int, rng: np.random.Generator
) -> list[Trial]:
    """Make rounds of tries at adding ``depth`` centres and removing as many; give each one's best.

    Most rounds fail, so spare threads run the later ones ahead. Those after the first success are
    dropped and their draws taken back, so the result is that of making the rounds one by one.
    """
    drawn, states = [_inhale(problem, best, depth, rng)], []
    for _ in range(rounds - 1):
        states.append(rng.bit_generator.state)
        drawn.append(_inhale(problem, best, depth, rng))
    starts, handicaps = map(np.concatenate, zip(*drawn, strict=True))
    if not len(starts):  # no cost is left, so every round fails
        return [best] * rounds
    ends = np.empty((len(starts), *best.centers.shape))
    crowded = descend_each(problem, starts, _CROWDED_STEPS, _LEAST_GAIN)
    for trial, handicap, end in zip(crowded, handicaps, ends, strict=True):
        remove_centers(
            problem.data.weights, problem.power, trial.centers, trial.labels, trial.first,
            trial.second, trial.threshold, _caps(problem, trial), handicap, end,
        )  # fmt: skip
    trials, winners = settle(problem, ends, best.cost), []
    for done, first in enumerate(range(0, len(trials), _TRIALS)):
        winners.append(min(trials[first : first + _TRIALS], key=lambda trial: trial.cost))
        if winners[-1].cost < best.cost and done < len(states):
            rng.bit_generator.state = states[done]
            break
    return winners


def _patience(problem: Problem) -> float:
    """Failed swaps before giving up. More centres, rows or outliers leave more to miss."""
    return (
        min(max(2.0, problem.k / 4), 6.0) + 3 * (problem.m > 0) + 2 * (problem.data.shape[0] > 500)
    )


def improve(problem: Problem, centers: F64, rng: np.random.Generator, effort: float = 1.0) -> Trial:
    """Search from ``centers`` on a problem in memory.

    Where a scan is dear the rounds are limited, in proportion to the rows that the problem stands
    for. A round that gains a hundredth is free: it has found a missing cluster.
    """
    (best,) = settle(problem, centers[None])
    rounds = effort * (_WORK / problem.scan_work + problem.shrinkage)
    depth, failures, step = max(1, round(_FIRST_DEPTH * problem.k)), 0, 0
    patience = math.ceil(effort * _patience(problem))
    at_once = problem.backend.descents_at_once(problem.data.whole(), problem.k + 1) // _TRIALS
    while failures < patience and rounds >= 1 and 0 < best.cost < math.inf:
        # Only rounds that would follow if all failed, and only at depth 1, where they are alike.
        ahead = int(min(at_once, patience - failures, rounds)) if depth == 1 else 1
        for trial in breathe(problem, best, depth, max(1, ahead), rng):
            rounds -= trial.cost > 0.99 * best.cost
            if trial.cost < best.cost * (1 - _PROGRESS):
                failures = 0
            else:
                failures += depth == 1
                depth = max(1, depth * 2 // 3)
            best, step = trial if trial.cost < best.cost else best, step + 1
            problem.report("search", step, best.cost)
    return best
