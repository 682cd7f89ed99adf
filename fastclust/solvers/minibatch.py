"""Mini-batch k-means (Sculley 2010): each centre is the running mean of the rows it has drawn.

Three departures from the paper:

- A batch is trimmed at a distance, not by a count. Outliers fall unevenly into batches, and one
  far row let through would spoil a centre for good.
- A centre is moved elsewhere only where that provably lowers the cost of the rows seen so far.
  So a small true cluster keeps its centre, and a sorted stream does as well as a shuffled one.
- A fit ends with one exact step over all rows.

A step takes O(b k d) for a batch of b rows. There is no approximation guarantee.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from fastclust.backends import Cut
from fastclust.backends.cut import allowance
from fastclust.data import UNIT_WEIGHTS, InMemory
from fastclust.engine.coreset import draw_coreset
from fastclust.engine.descent import descend
from fastclust.engine.problem import Problem
from fastclust.engine.seeding import plus_plus
from fastclust.engine.solution import Solution, in_standard_order
from fastclust.metrics import EUCLIDEAN
from fastclust.solvers.lloyd import Start
from fastclust.solvers.search.merging import is_wide_and_sparse, merge
from fastclust.solvers.search.population import improve
from fastclust.support.progress import silent
from fastclust_kernels.arrays import F64
from fastclust_kernels.layout import COST, HEAD, WEIGHT

_SEEDING_STEPS, _SEEDING_EFFORT = 20, 0.25
_FIRST_READ, _READ_VALUES = 16, 2**23  # batches; and the most values in any later read
_REVIEW_EVERY = 16  # steps
_REMEMBERED = 4096  # rows
_SURPLUS_SIGMAS, _OUTLIER_FACTOR = 5.0, 3.0
_BIN_SHIFT = 45  # of a float64's bits, which leaves 128 bins for each doubling
_SURPRISE = 1.25
_SMOOTHED_ROWS = 10**5  # enough to know the cost; a longer memory would only lag behind it
_NOISE = 0.1  # times the share of the rows in a batch: the least fall that is an improvement


class Stream(NamedTuple):
    """All that is kept of the rows seen so far."""

    centers: F64
    counts: F64
    """The weight that each centre stands for."""
    cost: float = 0.0
    """What those rows cost when they arrived."""
    recent: F64 = np.empty((2, 0))
    """The distances and weights of the latest rows, from which outliers are recognised."""
    seen: F64 = np.empty((2, 0))
    """A histogram of all rows' distances: each filled bin's largest distance, and its weight."""
    outlier_weight: float = 0.0
    """How much of that weight was asked to be left out."""
    threshold: float = math.inf
    """The distance of the farthest row that is kept, once that much is."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Batched(Solution):
    n_steps: int


class Seeding(NamedTuple):
    start: Start
    runs: int
    size: int
    """Rows to seed from."""
    search: bool
    """Whether each start is improved on those rows."""


class Stopping(NamedTuple):
    max_iter: int
    tol: float
    patience: float


def _could_free_a_centre(centers: F64, counts: F64, gain: float) -> bool:
    """Merging two clusters costs at least half the lighter one's weight times the squared gap."""
    if len(centers) == 1 or not gain > 0:
        return False
    gaps = Problem(InMemory(centers), len(centers)).two_nearest(centers)[2]
    return bool((np.sqrt(counts / 2) * gaps).min() < math.sqrt(gain))


def _improved(sample: Problem, centers: F64, rng: np.random.Generator) -> tuple[float, F64]:
    """Descend, and search as well if some cluster may hold two groups, or only outliers."""
    solution = descend(sample, centers, _SEEDING_STEPS, least_gain=1e-3)
    costs, sizes = solution.sums[:, COST], np.maximum(solution.sizes, 0.0)
    excess = costs - sizes * np.median(costs[sizes > 0] / sizes[sizes > 0])
    droppable = sample.m and sizes.min() <= allowance(sample.m)
    if not (droppable or _could_free_a_centre(solution.centers, sizes, excess.max())):
        return solution.cost, solution.centers
    trial = improve(sample, solution.centers, rng, _SEEDING_EFFORT)
    return trial.cost, trial.centers


def _first_centers(sample: Problem, rng: np.random.Generator, seeding: Seeding) -> F64:
    if not seeding.search or is_wide_and_sparse(sample):
        centers: F64 = seeding.start(sample, rng)
        return centers
    runs = (_improved(sample, seeding.start(sample, rng), rng) for _ in range(seeding.runs))
    return in_standard_order(min(runs, key=lambda run: run[0])[1])


def _measure(batch: Problem, centers: F64) -> F64:
    """Each row's distance, above its weight."""
    return np.stack([np.asarray(batch.distances(centers)), batch.data.row_weights])


def _absorb(stream: Stream, sums: F64) -> Stream:
    counts = stream.counts + sums[:, WEIGHT]
    rates = np.divide(1.0, counts, out=np.zeros(len(counts)), where=sums[:, WEIGHT] > 0)
    centers = stream.centers + sums[:, HEAD:] * rates[:, None]
    cost = stream.cost + float(sums[:, COST].sum())
    return stream._replace(centers=centers, counts=counts, cost=cost)


def _may_regroup(stream: Stream, sums: F64, ratio: float) -> bool:
    """Whether a centre starves or the batch fits badly, and freeing a centre could pay."""
    cost, seen = sums[:, COST].sum(), stream.counts.sum()
    if ratio == 0 or seen == 0:
        return False
    if stream.counts.min() >= ratio * stream.counts.max():
        cost -= _SURPRISE * stream.cost / seen * sums[:, WEIGHT].sum()
    return _could_free_a_centre(stream.centers, stream.counts, cost)


def _regroup(
    stream: Stream, batch: Problem, cut: Cut, rng: np.random.Generator
) -> tuple[Stream, float]:
    """Cluster the batch alone, merge both sets of centres into k, and give the added cost."""
    distances, weights = _measure(batch, stream.centers)
    rows = np.flatnonzero((distances <= cut.threshold) & (weights > 0))
    kept = batch.on_rows(rows, weights[rows], 0.0).replace(k=min(batch.k, len(rows)), report=silent)
    fresh = descend(kept, plus_plus(kept, rng), max_iter=3)
    points = np.vstack([stream.centers, fresh.centers])
    merged = merge(points, np.append(stream.counts, fresh.sizes), batch.k, rng)
    # Clusters that stay keep their numbers.
    _, order = linear_sum_assignment(EUCLIDEAN.distances(stream.centers, merged.centers))
    added = fresh.cost + merged.cost
    counts = np.maximum(merged.sizes[order], 0.0)
    centers = merged.centers[order]
    return stream._replace(centers=centers, counts=counts, cost=stream.cost + added), added


def _step(
    stream: Stream, batch: Problem, cut: Cut, ratio: float, rng: np.random.Generator
) -> tuple[Stream, F64]:
    """Take in the rows before ``cut``. Also return their sums about the centres they met."""
    sums = batch.sums(stream.centers, cut)
    cost = float(sums[:, COST].sum())
    if not cost < math.inf:
        raise ValueError("A batch has rows so far from their centres that the cost overflows.")
    after = _absorb(stream, sums)
    if _may_regroup(stream, sums, ratio):
        regrouped, added = _regroup(stream, batch, cut, rng)
        if added < cost - np.vdot(after.centers - stream.centers, sums[:, HEAD:]):
            after = regrouped
    return after, sums


def _batches(problem: Problem, size: int, rng: np.random.Generator) -> Iterator[Problem]:
    """Draw batches by weight without end. Storage is read for many at once, in row order."""
    width = max(1, int(problem.data.row_entries))
    most = max(_FIRST_READ if size <= 4096 else 1, _READ_VALUES // (size * width))
    count = min(_FIRST_READ, most)
    while True:
        rows = np.sort(problem.data.draw_rows(count * size, rng))
        read = problem.on_rows(rows, UNIT_WEIGHTS, 0.0)
        for positions in rng.permutation(len(rows)).reshape(count, size):
            yield read.on_rows(positions, UNIT_WEIGHTS, 0.0)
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
    first = descend(coreset, _first_centers(coreset, rng, seeding), max_iter=1)
    # Batches count drawn rows, so the coreset must count as its rows, whatever they weigh.
    scale = coreset.data.shape[0] / coreset.data.total_weight
    stream = Stream(first.centers, np.maximum(first.sizes, 0.0) * scale, first.cost * scale)
    smoothing = min(1.0, 2 * size / (min(n, _SMOOTHED_ROWS) + 1))
    # Means fit the rows they came from better than fresh rows, by about this factor.
    optimism = 1 + 2 * problem.k / coreset.data.shape[0]
    smooth, least, failures = optimism * first.cost / first.sizes.sum(), math.inf, 0
    steps = itertools.islice(_batches(problem, size, rng), stopping.max_iter * n // size)
    for step, batch in enumerate(steps):
        review = step % _REVIEW_EVERY == 0
        if review:
            cut = Cut.at(coreset.evaluate(stream.centers).cut.threshold)
        before = stream.centers
        stream, sums = _step(stream, batch, cut, ratio if review else 0.0, rng)
        if (kept := sums[:, WEIGHT].sum()) > 0:
            smooth += smoothing * (sums[:, COST].sum() / kept - smooth)
        improved = smooth < least * (1 - _NOISE * size / n)
        least, failures = (smooth, 0) if improved else (least, failures + 1)
        problem.report("mini-batch", step + 1, smooth * (problem.data.total_weight - problem.m))
        if failures >= stopping.patience:
            break
        if stopping.tol and np.square(stream.centers - before).sum() * d <= stopping.tol * smooth:
            break
    solution = descend(problem, stream.centers, max_iter=1)
    return Batched.extending(solution, n_iter=-(-(step + 1) * size // n), n_steps=step + 1)


def _generous(m: float, total: float, rows: int) -> float:
    """More weight than chance would ever give to outliers whose expected weight is ``m``."""
    surplus = _SURPLUS_SIGMAS * math.sqrt(m / total * rows) + 2
    return m + min(surplus * total / rows, (total - m) / 2)


def begin(batch: Problem, rng: np.random.Generator, seeding: Seeding) -> Stream:
    """Seed a stream from its first batch, which it has yet to take in."""
    m = batch.m and _generous(batch.m, batch.data.total_weight, batch.data.shape[0])
    sample = draw_coreset(batch.replace(m=m), rng, seeding.size)
    return Stream(_first_centers(sample, rng, seeding), np.zeros(batch.k))


def primed(stream: Stream, threshold: float, share: float, row_weight: float) -> Stream:
    """Let a fit's threshold stand in for its rows, so that a tiny batch cannot bring outliers."""
    total = float(stream.counts.sum()) / (1 - share)
    return stream._replace(
        recent=np.tile([[threshold], [row_weight]], _REMEMBERED // 16),
        seen=np.array([[threshold], [total]]),
        outlier_weight=share * total,
    )


def _recorded(stream: Stream, measured: F64, share: float, limit: float) -> Stream:
    """Add a batch's distances to the histogram, and find the threshold of all rows so far.

    Rows beyond ``limit`` count as infinitely far, so that a surplus of them cannot become it.
    """
    m = stream.outlier_weight + share * float(measured[1].sum())
    marked = np.stack([np.where(measured[0] > limit, math.inf, np.abs(measured[0])), measured[1]])
    distances, weights = np.hstack([stream.seen, marked[:, marked[1] > 0]])
    rounded = math.floor(m + 0.5) if (weights == np.rint(weights)).all() else m  # as in a fit
    kept = Cut.last_kept(distances, weights, rounded).threshold
    threshold = float(distances.max(where=distances <= min(kept, np.finfo(float).max), initial=0))
    _, bins = np.unique(distances.view(np.int64) >> _BIN_SHIFT, return_inverse=True)
    seen = np.stack([np.zeros(bins.max() + 1), np.bincount(bins, weights)])
    np.maximum.at(seen[0], bins, distances)
    recent = np.hstack([stream.recent, measured])[:, -_REMEMBERED:].copy()
    return stream._replace(recent=recent, seen=seen, outlier_weight=m, threshold=threshold)


def extend(
    stream: Stream, batch: Problem, share: float | None, ratio: float, rng: np.random.Generator
) -> Stream:
    """Take in a batch, from a source in which about ``share`` of the weight is outliers.

    Besides the batch's own outliers, rows far beyond those of recent batches are left out, even
    if the share is 0. With None, every row is taken in.
    """
    if share is None:
        return Stream(*_step(stream, batch, Cut(), ratio, rng)[0][:3])
    measured = _measure(batch, stream.centers)
    pool = np.hstack([stream.recent, measured])
    total = float(pool[1].sum())
    usual = Cut.among(pool[0], pool[1], _generous(share * total, total, pool.shape[1])).threshold
    cut, limit = Cut.among(measured[0], measured[1], batch.m), _OUTLIER_FACTOR * usual or math.inf
    after, _ = _step(stream, batch, Cut.at(limit) if limit < cut.threshold else cut, ratio, rng)
    published = after.centers.astype(batch.data.dtype).astype(np.float64)
    return _recorded(after, _measure(batch, published), share, limit)
