"""A fit from random batches of rows that are all at hand."""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastclust.data import UNIT_WEIGHTS
from fastclust.engine.coreset import draw_coreset
from fastclust.engine.descent import descend
from fastclust.engine.problem import Problem
from fastclust.engine.solution import Solution
from fastclust.solvers.minibatch import Stream
from fastclust.solvers.minibatch.means import cost_of, nearest
from fastclust.solvers.minibatch.seeding import Seeding, first_centers
from fastclust.solvers.minibatch.steps import optimism, step
from fastclust.solvers.search.merging import is_wide_and_sparse
from fastclust.support.stopping import until_stopped

_FIRST_READ, _READ_VALUES = 16, 2**23  # batches; and the most values in any later read
_REVIEW_EVERY = 16  # steps
_SMOOTHED_ROWS = 10**5  # enough to know the cost; a longer memory would only lag behind it
_NOISE = 0.1  # times the share of the rows in a batch: the least fall that is an improvement


@dataclasses.dataclass(frozen=True, kw_only=True)
class Batched(Solution):
    n_steps: int


class Stopping(NamedTuple):
    max_iter: int
    tol: float
    patience: float


def _batches(problem: Problem, size: int, rng: np.random.Generator) -> Iterator[Problem]:
    """Draw batches by weight without end. Storage is read for many at once, in row order."""
    width = max(1, int(problem.data.row_entries))
    most = max(_FIRST_READ if size <= 4096 else 1, _READ_VALUES // (size * width))
    count = min(_FIRST_READ, most)
    while True:
        rows = np.sort(problem.data.draw_rows(count * size, rng))
        batches = np.sort(rng.permutation(len(rows)).reshape(count, size))
        if problem.data.resident:  # a batch is copied straight from rows in memory
            read, batches = problem, rows[batches]
        else:
            read = problem.on_rows(rows, UNIT_WEIGHTS, 0.0)
        yield from (read.on_rows(batch, UNIT_WEIGHTS, 0.0) for batch in batches)
        count = min(2 * count, most)


def minibatch(
    problem: Problem,
    rng: np.random.Generator,
    seeding: Seeding,
    stopping: Stopping,
    batch_size: int,
    ratio: float,
) -> Batched:
    """Fit from random batches. ``n_iter`` counts the rows drawn, in multiples of all rows."""
    n, d = problem.data.shape
    size = min(batch_size, n)
    ratio *= not is_wide_and_sparse(problem)  # clusters found in one such batch are noise
    coreset = draw_coreset(problem, rng, seeding.size)
    first = descend(coreset, first_centers(coreset, rng, seeding), max_iter=1)
    # Batches count drawn rows, so the coreset must count as its rows, whatever they weigh.
    scale = coreset.data.shape[0] / coreset.data.total_weight
    stream = Stream(first.centers, np.maximum(first.sizes, 0.0) * scale, first.cost * scale)
    smoothing = min(1.0, 2 * size / (min(n, _SMOOTHED_ROWS) + 1))
    smooth, least, failures = optimism(coreset) * first.cost / first.sizes.sum(), math.inf, 0
    steps = itertools.islice(_batches(problem, size, rng), stopping.max_iter * n // size)
    for count, batch in enumerate(until_stopped(steps), 1):
        review = (count - 1) % _REVIEW_EVERY == 0
        if review:
            threshold = coreset.evaluate(stream.centers).cut.threshold
        before, met = stream.centers, nearest(batch, batch.admissible(stream.centers))
        kept = (met.distances <= threshold).astype(np.float64)
        stream = step(stream, batch, met, kept, ratio if review else 0.0, lambda: rng)
        if kept.any():
            smooth += smoothing * (cost_of(met.distances, kept) / kept.sum() - smooth)
        improved = smooth < least * (1 - _NOISE * size / n)
        least, failures = (smooth, 0) if improved else (least, failures + 1)
        problem.report("mini-batch", count, smooth * (problem.data.total_weight - problem.m))
        if failures >= stopping.patience:
            break
        if stopping.tol and np.square(stream.centers - before).sum() * d <= stopping.tol * smooth:
            break
    solution = descend(problem, stream.centers, max_iter=1)
    return Batched.extending(solution, n_iter=-(-count * size // n), n_steps=count)
