"""A whole k-means fit for one group, by the kernels that an ordinary fit calls from Python."""

import numpy as np

from fastclust_kernels.arrays import F64, I32, I64, Floats, Reads, Writes, signed
from fastclust_kernels.assign.hamerly import reassign
from fastclust_kernels.column.optimum import solve
from fastclust_kernels.groups.label import assign
from fastclust_kernels.groups.rows import GROUP, fetch_rows, fetch_weights, is_finite, position
from fastclust_kernels.groups.sampling import draw_sample, importances
from fastclust_kernels.groups.seeding import choose_centers
from fastclust_kernels.layout import HIGHEST_COST
from fastclust_kernels.prepare.copies import copy_row
from fastclust_kernels.runtime.by_address import address, call, job
from fastclust_kernels.runtime.jit import allocating_routine, inline_routine
from fastclust_kernels.sample.greedy import add_centers
from fastclust_kernels.sample.random import next_uniform
from fastclust_kernels.search import swaps
from fastclust_kernels.search.descent import OUTCOME, copy_centers, descend, passes
from fastclust_kernels.simd.rows import squared_distance, weight
from fastclust_kernels.trim.select import find_cut, is_counted

COST, THRESHOLD, FIGURES = range(3)
"""The columns of a group's figures, and their number."""
_ASSIGN, _SUM, _ADD, _SEARCH, _COLUMN, _DESCEND, _TRY, _JOIN, _KEEP = range(9)
_SAMPLE, _DRAWS, _NEAR, _WIDTH, _PATIENCE, _TIES, _ROUNDS, _PROGRESS = range(8)
_BATCH, _BATCHES, _STEPS, _LEAST_GAIN, _SINGLE_MOVES, _ENTRIES = range(8, 14)
_BATCH_STEPS = 2
_REPAIRS = 4


def callees(dtype: str, d: int, swapping: bool) -> I64:
    """The addresses that ``fit_group`` calls. A kernel that it will not need is not loaded."""
    return np.array([
        address(reassign, (dtype, "none")), passes(dtype)[1], address(add_centers, (dtype,)),
        address(swaps.search, (dtype,)) if swapping else 0, address(solve, ()) if d == 1 else 0,
        *(swaps.callees(dtype, False) if swapping else (address(descend, (dtype,)), 0, 0, 0)),
    ])  # fmt: skip


@allocating_routine
def _with_weight(X: Floats, weights: F64) -> tuple[Floats, F64]:
    """The rows that have weight."""
    count = 0
    for mass in weights:
        count += mass > 0.0
    if count == len(weights):
        return X, weights
    rows, masses, at = np.empty((count, X.shape[1]), X.dtype), np.empty(count), 0
    for i in range(len(X)):
        if weights[i] > 0.0:
            copy_row(X[i], rows[at])
            masses[at], at = weights[i], at + 1
    return rows, masses


@allocating_routine
def _improve(
    code: I64, X: Floats, weights: F64, m: float, plan: F64, steps: int, seed: int, centers: F64
) -> None:
    """Descend by at most some steps, and with a positive ``seed`` search on by swaps."""
    n, (k, d), count, two = len(X), centers.shape, 2 if seed else 1, signed(2)
    starts, labels = np.empty((count, k, d)), np.empty((count, n), np.int32)
    firsts, seconds = np.empty((count, n)), np.empty((count, n))
    totals, outcomes = np.empty((count, 2, k)), np.empty((count, OUTCOME))
    alone, unlimited = (code[_ASSIGN], code[_SUM], signed(1)), np.float64(np.inf)
    limits = steps, plan[_LEAST_GAIN], plan[_SINGLE_MOVES] > 0.0, np.bool_(True)
    copy_centers(centers, starts[count - 1])
    if seed:
        budget = (
            signed(plan[_NEAR]), signed(plan[_WIDTH]), signed(plan[_PATIENCE]),
            signed(plan[_TIES]), signed(plan[_ROUNDS]), plan[_PROGRESS],
        )  # fmt: skip
        call(
            code[_SEARCH],
            ((code[_DESCEND], code[_TRY], code[_JOIN], code[_KEEP]), alone, alone, X, weights, m,
             two, limits, budget, seed, starts, labels, firsts, seconds, totals, outcomes),
        )  # fmt: skip
    else:
        call(
            code[_DESCEND],
            (signed(0), alone, X, weights, m, unlimited, two, limits, unlimited, np.bool_(False),
             starts, labels, firsts, seconds, totals, outcomes),
        )  # fmt: skip
    copy_centers(starts[0], centers)


@allocating_routine
def _seems_clustered(code: I64, X: Floats, weights: F64, stream: I64, centers: F64) -> bool:
    """Whether the centres cost less than any could on normal rows with the same variance."""
    (k, d), distances, cost, spread = centers.shape, assign(code[_ASSIGN], X, centers)[1], 0.0, 0.0
    for i in range(len(X)):
        other = signed(next_uniform(stream) * len(X))
        cost += weights[i] * distances[i] * distances[i]
        spread += weights[i] * squared_distance(X, signed(i), X, other) / 2
    return not cost > spread * k ** (-2.0 / d)


@allocating_routine
def _search(
    code: I64, X: Floats, weights: F64, m: float, plan: F64, seed: int, centers: F64
) -> int:
    """Seed and swap on a sample, and descend on all rows. Return the number of centres."""
    stream, steps, no_swaps = np.zeros(2, np.int64), signed(plan[_STEPS]), signed(0)
    stream[0], sampled, rows, masses = seed, plan[_SAMPLE] < len(X), X, weights
    shares = importances(X, weights) if sampled else np.empty(0)
    if sampled:
        rows, masses = draw_sample(X, weights, shares, signed(plan[_SAMPLE]), stream)
    draws, found = signed(plan[_DRAWS]), 0
    if len(rows):
        found = choose_centers(code[_ADD], rows, masses, m, draws, stream, centers)
    if sampled and found < len(centers):  # the sample may lack some of the distinct rows
        sampled, rows, masses = False, X, weights
        found = choose_centers(code[_ADD], rows, masses, m, draws, stream, centers)
    if found < len(centers) or found == len(X):
        return found
    # Among rows without clusters, batches undo what swaps on so small a sample have done.
    batches = signed(plan[_BATCHES]) if sampled else 0
    if plan[_ROUNDS] and (not batches or _seems_clustered(code, rows, masses, stream, centers)):
        _improve(code, rows, masses, m, plan, steps, seed + 1, centers)
    for _ in range(batches):
        rows, masses = draw_sample(X, weights, shares, signed(plan[_BATCH]), stream)
        _improve(code, rows, masses, m, plan, signed(_BATCH_STEPS), no_swaps, centers)
    if sampled or not plan[_ROUNDS]:
        _improve(code, X, weights, m, plan, steps, no_swaps, centers)
    return found


@allocating_routine
def _solve_column(code: I64, X: Floats, weights: F64, m: float, plan: F64, centers: F64) -> int:
    values, found = np.empty(len(X)), np.empty(1, np.int64)
    for i in range(len(X)):
        values[i] = X[i, 0]
    call(code[_COLUMN], (values, weights, m, signed(2), plan[_ENTRIES], centers.ravel(), found))
    return signed(found[0])


@inline_routine
def _kept(weights: F64, distances: F64, cut: tuple[float, int, float], i: int) -> float:
    if is_counted(distances[i], i, cut[0], cut[1]):
        return weight(weights, i)
    return cut[2] if i == cut[1] else 0.0


@allocating_routine
def _evaluate(
    code: I64, X: Floats, weights: F64, m: float, centers: F64
) -> tuple[I32, F64, float, float, bool]:
    """Round the centres to the rows' type. Return the labels, each row's kept weight, the cost,
    the farthest kept row's distance, and whether a cluster has no rows.
    """
    rounded, used = np.empty(centers.shape[1], X.dtype), np.zeros(len(centers), np.bool_)
    for j in range(len(centers)):
        copy_row(centers[j], rounded)
        copy_row(rounded, centers[j])
    (labels, distances), kept = assign(code[_ASSIGN], X, centers), np.empty(len(X))
    cut = find_cut(distances, weights, m, np.float64(0.0)) if m else (np.inf, len(X), 0.0)
    cost, farthest, underflows, vacant = 0.0, 0.0, False, False
    for i in range(len(X)):
        kept[i] = _kept(weights, distances, cut, i)
        if kept[i] > 0.0:
            cost += kept[i] * distances[i] * distances[i]
            farthest, used[labels[i]] = max(farthest, distances[i]), True
            for c in range(X.shape[1] if cost < 1.0 / HIGHEST_COST else 0):
                underflows |= X[i, c] != centers[labels[i], c]
        elif not is_counted(distances[i], i, cut[0], cut[1] + 1):
            labels[i] = -1
    for j in range(len(centers)):
        vacant |= not used[j]
    lost = underflows and cost < 1.0 / HIGHEST_COST
    return labels, kept, np.nan if lost else cost, farthest, vacant


@allocating_routine
def _for_new_rows(
    code: I64, X: Floats, weights: F64, kept: F64, m: float, centers: F64, threshold: float
) -> float:
    """The threshold, lifted by the rule of ``fastclust.thresholds`` if need be."""
    (labels, scores), sizes = assign(code[_ASSIGN], X, centers), np.zeros(len(centers))
    total, whole, crossing, dropped, nearest = 0.0, True, 0.0, 0.0, np.inf
    for i in range(len(X)):
        sizes[labels[i]] += kept[i]
        total += weight(weights, i)
        whole &= weight(weights, i) == np.rint(weight(weights, i))
    for i in range(len(X)):
        mass, size = weight(weights, i), sizes[labels[i]]
        if kept[i] > 0.0:
            rest = size - (min(mass, 1.0) if whole else mass)
            score = scores[i] * size / rest if rest > 1e-9 * size else np.inf
            for j in range(len(centers) if score > threshold else 0):
                if j != labels[i]:
                    score = min(score, np.sqrt(squared_distance(X, signed(i), centers, signed(j))))
            scores[i] = score if score <= 2.0 * threshold * (1 + 1e-6) else 0.0
            crossing += mass if scores[i] > threshold else 0.0
        elif scores[i] > threshold and mass > 0.0:
            dropped, nearest = dropped + mass, min(nearest, scores[i])
    room = 2.0 * m + 0.01 * total - dropped - crossing
    if 1.25 * crossing <= room:
        return threshold
    highest = np.inf if room < 0.0 else threshold + 0.99 * (nearest - threshold)
    cut = find_cut(scores, weights, m, np.float64(0.0)) if m else (np.inf, len(X), 0.0)
    for i in range(len(X)):
        if _kept(weights, scores, cut, i) > 0.0:
            threshold = max(threshold, scores[i])
    return min(threshold, highest)


@job
def fit_group(
    index: int,
    code: Reads[I64, "callees"],
    flat: Reads[Floats, "values"],
    places: Reads[I64, "count, PLACE"],
    order: Reads[I32, "rows or 0"],
    all_weights: Reads[F64, "rows or size or 0"],
    outliers: Reads[F64, "groups"],
    plans: Reads[F64, "count, fields"],
    seed: int,
    lifts: int,
    all_centers: Writes[Floats, "groups, k, d"],
    all_labels: Writes[I32, "rows"],
    figures: Writes[F64, "groups, FIGURES"],
) -> None:
    """Fit one group, by a plan with the fields of ``fastclust.solvers.groups.plan.GroupPlan``.

    If a row is not finite, or the cost is beyond the range of float64, the group is left as it was.
    """
    place, plan, (_, k, d) = places[index], plans[index], all_centers.shape
    group, m = place[GROUP], outliers[place[GROUP]]
    X, weights = fetch_rows(flat, place, order, d), fetch_weights(all_weights, place, order)
    if not is_finite(X):
        return
    (rows, masses), centers = _with_weight(X, weights), np.empty((k, d))
    found = _solve_column(code, rows, masses, m, plan, centers) if d == 1 else 0
    searched = found == 0
    if searched:
        found = _search(code, rows, masses, m, plan, seed, centers)
    centers = centers[:found]
    for attempt in range(_REPAIRS + 1):
        labels, kept, cost, farthest, vacant = _evaluate(code, X, weights, m, centers)
        if not cost < np.inf:
            return
        if searched and d == 1:  # the search has chosen the outliers, and the rest is exact
            centers = centers[: _solve_column(code, X, kept, np.float64(0.0), plan, centers)]
            searched = False
        elif vacant and cost > 0.0 and d > 1 and attempt < _REPAIRS:
            _improve(code, rows, masses, m, plan, signed(plan[_STEPS]), signed(0), centers)
        else:
            break
    for j in range(len(centers)):
        copy_row(centers[j], all_centers[group, j])
    for i in range(len(X)):
        all_labels[position(place, order, i)] = labels[i]
    if lifts:
        farthest = _for_new_rows(code, X, weights, kept, m, centers, farthest)
    figures[group, COST], figures[group, THRESHOLD] = cost, farthest
