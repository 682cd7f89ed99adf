"""Weighted sums over the kept rows of each cluster.

``layout.py`` describes the sums. A *tally* is a running copy of them, kept between passes: for
k-means only rows that changed cluster are touched, while for k-median every row is added again.
"""

import math

import numpy as np
from numba import prange

from fastclust_kernels.arrays import F64, I32, I64, Floats, Reads, Writes, signed
from fastclust_kernels.layout import (
    COST,
    COUNT,
    HEAD,
    LOST_COST,
    LOST_WEIGHT,
    PULL,
    RESTING,
    WEIGHT,
)
from fastclust_kernels.runtime.jit import (
    allocating_routine,
    inline_routine,
    kernel,
    routine,
)
from fastclust_kernels.simd.rows import (
    AHEAD,
    BATCH,
    append_rest,
    fetch_ahead,
    squared_distance,
    stripe,
    weight,
)
from fastclust_kernels.simd.vector import (
    add,
    append_unless_less,
    divide,
    load4,
    load16,
    multiply,
    multiply_add,
    prefetch,
    root,
    splat4,
    splat16,
    store,
    subtract,
    total,
    where_less,
    widen,
)
from fastclust_kernels.trim.select import is_counted

_CANCELLATION = 1e4  # a cluster is summed afresh before subtraction costs it more digits
_MERGE_ALONE = 2**15  # fewer values are merged before other threads would have woken
_GLANCE = 32  # rows whose labels are compared at once: late in a descent, most such runs are equal
_FETCHED = 1024  # values ahead of those being summed, which is where the next rows usually are
_RUN = 32  # rows whose distances are taken together; they must still be in cache for their sums


@inline_routine
def _add_gaps(X: Floats, i: int, centers: F64, j: int, factor: float, tally: F64) -> None:
    d = X.shape[1]
    at, c = j * (HEAD + d) + HEAD, 0
    while c + 16 <= d:
        wide = subtract(load16(X, i * d + c), load16(centers, j * d + c))
        store(tally, at + c, multiply_add(wide, splat16(factor), load16(tally, at + c)))
        c += 16
    while c + 4 <= d:
        gaps = subtract(load4(X, i * d + c), load4(centers, j * d + c))
        store(tally, at + c, multiply_add(gaps, splat4(factor), load4(tally, at + c)))
        c += 4
    for extra in range(3):
        if c + extra < d:
            gap = widen(X, i * d + c + extra) - widen(centers, j * d + c + extra)
            tally[np.uint64(j), np.uint64(HEAD + c + extra)] += factor * gap


@inline_routine
def add_row(X: Floats, i: int, centers: F64, j: int, mass: float, power: int, tally: F64) -> float:
    """Add a row to cluster ``j``, or remove it if ``mass`` is negative. Return its distance."""
    squared = squared_distance(X, i, centers, j)
    distance, factor, cluster = math.sqrt(squared), mass, np.uint64(j)
    if mass == 0.0:  # such a row may be infinitely far
        return distance
    if power == 2:
        tally[cluster, COST] += mass * squared
        if mass < 0.0:
            tally[cluster, LOST_WEIGHT] -= mass
            tally[cluster, LOST_COST] -= mass * squared
    elif distance > 0.0:
        tally[cluster, COST] += mass * distance
        factor = mass / distance
    else:
        tally[cluster, RESTING] += mass
        factor = 0.0
    tally[cluster, WEIGHT] += mass
    tally[cluster, COUNT] += math.copysign(1.0, mass)
    tally[cluster, PULL] += factor
    _add_gaps(X, i, centers, j, factor, tally)
    return distance


@inline_routine
def _add_squares(
    X: Floats, i: int, centers: F64, j: int, mass: float, costs: F64, tally: F64
) -> None:
    """``add_row`` for k-means, in one reading of the row and with no sum across a register.

    The cost goes to the cluster's quad of ``costs`` instead of the tally.
    """
    d, cluster = X.shape[1], np.uint64(j)
    at, c, squares, factors = j * (HEAD + d) + HEAD, 0, splat4(0.0), splat4(mass)
    rest = 0.0
    if d >= 16:
        wide_squares = splat16(0.0)
        while c + 16 <= d:
            wide = subtract(load16(X, i * d + c), load16(centers, j * d + c))
            store(tally, at + c, multiply_add(wide, splat16(mass), load16(tally, at + c)))
            wide_squares = multiply_add(wide, wide, wide_squares)
            prefetch(X, i * d + c + _FETCHED)
            c += 16
        rest = total(wide_squares)
    while c + 4 <= d:
        gaps = subtract(load4(X, i * d + c), load4(centers, j * d + c))
        store(tally, at + c, multiply_add(gaps, factors, load4(tally, at + c)))
        squares = multiply_add(gaps, gaps, squares)
        c += 4
    for extra in range(3):
        if c + extra < d:
            gap = widen(X, i * d + c + extra) - widen(centers, j * d + c + extra)
            tally[cluster, np.uint64(HEAD + c + extra)] += mass * gap
            rest += gap * gap
    store(costs, 4 * j, multiply_add(squares, factors, load4(costs, 4 * j)))
    tally[cluster, WEIGHT] += mass
    tally[cluster, COST] += mass * rest
    tally[cluster, COUNT] += 1.0
    tally[cluster, PULL] += mass


@routine
def _add_run(
    X: Floats, weights: F64, centers: F64, labels: I32, rows: I64, costs: F64, tally: F64
) -> None:
    """Add the listed rows for k-means.

    Each row's number and label are read a turn early. Many hosts keep a load waiting until all
    earlier stores have their addresses, which would then be one long chain.
    """
    last = len(rows) - 1
    row, following = rows[0], rows[min(1, last)]
    label = labels[np.uint64(row)]
    for r in range(len(rows)):
        later, next_label = rows[np.uint64(min(r + 2, last))], labels[np.uint64(following)]
        mass = weight(weights, row)
        if mass > 0.0:  # a row without weight may be infinitely far
            _add_squares(X, row, centers, signed(label), mass, costs, tally)
        row, following, label = following, later, next_label


@inline_routine
def _add_pulls(
    X: Floats, weights: F64, centers: F64, labels: I32, rows: I64, upper: F64, work: F64, tally: F64
) -> None:
    """``add_row`` for k-median, on up to ``_RUN`` rows.

    Row by row, each sum would wait for a root and a division. Here those come first, four at once.
    """
    for r in range(len(rows)):
        row = rows[r]
        work[0, r] = squared_distance(X, row, centers, signed(labels[np.uint64(row)]))
        work[1, r] = weight(weights, row)
    for quad in range(0, len(rows), 4):
        distances = root(load4(work, quad))
        store(work, quad, distances)
        store(work, 2 * _RUN + quad, divide(load4(work, _RUN + quad), distances))
    for r in range(len(rows)):
        at, distance, mass = np.uint64(rows[r]), work[0, r], work[1, r]
        upper[at], j = distance, np.uint64(labels[at])
        if mass > 0.0:  # a row without weight may be infinitely far
            tally[j, WEIGHT] += mass
            tally[j, COUNT] += 1.0
            if distance > 0.0:
                tally[j, COST] += mass * distance
                tally[j, PULL] += work[2, r]
                _add_gaps(X, signed(at), centers, signed(j), work[2, r], tally)
            else:
                tally[j, RESTING] += mass


@routine
def _touching(rows: I64, count: int, labels: I32, counted: I32, low: int, high: int) -> int:
    """Keep of ``rows[:count]`` those that are or were in a range of clusters."""
    kept = 0
    for r in range(count):
        at = np.uint64(rows[r])
        rows[kept] = at
        kept += ((low <= labels[at]) & (labels[at] < high)) | (
            (low <= counted[at]) & (counted[at] < high)
        )
    return kept


@inline_routine
def _records(clusters: tuple[int, int], k: int) -> bool:
    """Whether a call may write ``counted``, which it must not while others sum the same rows."""
    size = clusters[1] - clusters[0]
    return size == 0 or size == k


@routine
def _list_kept(
    labels: I32,
    upper: F64,
    cut: tuple[float, int],
    span: tuple[int, int],
    clusters: tuple[int, int],
    records: bool,
    counted: I32,
    rows: I64,
) -> int:
    """List those of a span of rows that some clusters keep, where none is counted yet."""
    (threshold, boundary), (low, high), count = cut, clusters, np.uint64(0)
    for i in range(np.uint64(span[0]), np.uint64(span[1])):
        label = labels[i]
        if threshold < np.inf and not is_counted(upper[i], signed(i), threshold, boundary):
            label = np.int32(-1)
        if records:
            counted[i] = label
        if low <= label < high:
            rows[count] = i
            count += np.uint64(1)
    return signed(count)


@inline_routine
def _none_counted(counted: I32, start: int, stop: int) -> bool:
    highest = np.int32(-1)
    for i in range(np.uint64(start), np.uint64(stop)):
        highest = max(highest, counted[i])
    return bool(highest < 0)


@allocating_routine
def _sum_afresh(
    X: Floats,
    weights: F64,
    centers: F64,
    labels: I32,
    threshold: float,
    boundary: int,
    start: int,
    stop: int,
    clusters: tuple[int, int],
    upper: F64,
    counted: I32,
    tally: F64,
) -> None:
    """``accumulate_rows`` for k-median, whose tally starts empty."""
    rows, work = np.empty(BATCH, np.int64), np.empty((3, _RUN))
    for lane in range(_RUN):  # a last quad may reach past the rows, and must meet plain numbers
        work[0, lane] = work[1, lane] = 1.0
    cut, records = (threshold, boundary), _records(clusters, len(centers))
    for first in range(start, stop, BATCH):
        span = first, min(stop, first + BATCH)
        count = _list_kept(labels, upper, cut, span, clusters, records, counted, rows)
        for run in range(0, count, _RUN):
            listed = rows[run : min(count, run + _RUN)]
            _add_pulls(X, weights, centers, labels, listed, upper, work, tally)


@inline_routine
def _differ(labels: I32, counted: I32, start: int) -> bool:
    bits = np.int32(0)
    for lane in range(_GLANCE):
        bits |= labels[np.uint64(start + lane)] ^ counted[np.uint64(start + lane)]
    return bool(bits)


@routine
def _list_changes(
    labels: I32, counted: I32, upper: F64, threshold: float, start: int, stop: int, rows: I64
) -> int:
    """List the rows that may not be counted where they belong, which is nowhere beyond the cut."""
    limit, dropped, count = splat4(threshold), splat4(-1.0), signed(0)
    tied, least = splat4(-2.0), splat4(0.5)  # a row at the threshold never matches, so is listed
    for first in range(start, stop, _GLANCE):
        if threshold == np.inf and first + _GLANCE <= stop and not _differ(labels, counted, first):
            continue
        for i in range(first, min(first + _GLANCE, stop - 3), 4):
            far = where_less(limit, load4(upper, i), dropped, tied)
            target = where_less(load4(upper, i), limit, load4(labels, i), far)
            change = subtract(target, load4(counted, i))
            count = append_unless_less(rows, count, i, multiply(change, change), least)
    return append_rest(rows, count, start, stop)


@allocating_routine
def accumulate_rows(
    X: Floats,
    weights: F64,
    centers: F64,
    power: int,
    labels: I32,
    threshold: float,
    boundary: int,
    start: int,
    stop: int,
    clusters: tuple[int, int],
    upper: F64,
    counted: I32,
    tally: F64,
) -> None:
    """Make ``tally`` hold the rows before the cut. ``counted`` says where it has each, or -1.

    Only the ``clusters`` in a range are summed. Unless that is all of them or none, other threads
    sum the rest, so ``counted`` is left for a later call to update. Those threads may read a row's
    ``upper`` while this one makes it exact, which is harmless: both values lie before the cut.
    """
    if power == 1:
        _sum_afresh(
            X, weights, centers, labels, threshold, boundary, start, stop, clusters, upper,
            counted, tally,
        )  # fmt: skip
        return
    low, high = clusters
    records = _records(clusters, len(centers))
    rows: I64 = np.empty(BATCH + 4, np.int64)
    costs = np.zeros(4 * len(centers))
    for first in range(start, stop, BATCH):
        last, joining, count = min(stop, first + BATCH), signed(0), signed(0)
        if counted[first] < 0 and _none_counted(counted, first, last):
            cut = threshold, boundary
            joining = _list_kept(
                labels, upper, cut, (first, last), clusters, records, counted, rows
            )
        else:
            count = _list_changes(labels, counted, upper, threshold, first, last, rows)
        if not records:
            count = _touching(rows, count, labels, counted, low, high)
        fetched = count * (high > low and 2 * count < last - first)  # dense rows come by themselves
        fetch_ahead(X, rows, signed(0), min(fetched, AHEAD))
        for r in range(count):
            fetch_ahead(X, rows, r + AHEAD, min(fetched, r + AHEAD + 1))
            row = rows[np.uint64(r)]
            at = np.uint64(row)
            kept = threshold == np.inf or is_counted(upper[at], row, threshold, boundary)
            old, new = signed(counted[at]), signed(labels[at]) if kept else -1
            if records:
                counted[at] = new
            if old != new and low <= old < high:
                add_row(X, row, centers, old, -weight(weights, row), power, tally)
            if old != new and low <= new < high:
                rows[np.uint64(joining)] = row
                joining += 1
        if joining:
            _add_run(X, weights, centers, labels, rows[:joining], costs, tally)
    for j in range(low, high):
        tally[j, COST] += total(load4(costs, 4 * j))


@routine
def carry(before: F64, centers: F64, power: int, tally: F64) -> None:
    """Restate a tally for centres that have moved. A k-median tally can only start again."""
    k, d = centers.shape
    for j in range(k):
        if power == 1:
            for c in range(HEAD + d):
                tally[j, c] = 0.0
            continue
        mass, changes, at = tally[j, WEIGHT], splat4(0.0), j * (HEAD + d) + HEAD
        for c in range(0, d - 3, 4):
            steps = subtract(load4(centers, j * d + c), load4(before, j * d + c))
            old = load4(tally, at + c)
            new = subtract(old, multiply(splat4(mass), steps))
            changes = subtract(changes, multiply(steps, add(old, new)))
            store(tally, at + c, new)
        change = total(changes)
        for c in range(d - d % 4, d):
            step = centers[j, c] - before[j, c]
            change += step * (mass * step - 2.0 * tally[j, HEAD + c])
            tally[j, HEAD + c] -= mass * step
        tally[j, COST] += change
        tally[j, LOST_COST] += abs(change)


@routine
def forget_worn(counted: I32, tally: F64) -> bool:
    """Empty the clusters whose sums have lost digits, as when a far row left. Were there any?"""
    worn = False
    for j in range(len(tally)):
        lost, lost_weight = tally[j, LOST_COST], tally[j, LOST_WEIGHT]
        sound = lost < _CANCELLATION * tally[j, COST] or lost == 0.0
        sound &= lost_weight < _CANCELLATION * tally[j, WEIGHT] or lost_weight == 0.0
        if not sound:
            worn = True
            for c in range(tally.shape[1]):
                tally[j, c] = 0.0
    if worn:
        for i in range(len(counted)):
            if counted[i] >= 0 and tally[counted[i], COUNT] == 0.0:
                counted[i] = -1
    return worn


@routine
def close(
    X: Floats,
    centers: F64,
    power: int,
    labels: I32,
    boundary: int,
    kept: float,
    tally: F64,
    out: F64,
) -> None:
    """Copy a tally and add what the boundary row keeps, if that row is among these."""
    for j in range(len(tally)):
        for c in range(tally.shape[1]):
            out[j, c] = tally[j, c]
    if 0 <= boundary < len(X):
        add_row(X, boundary, centers, signed(labels[boundary]), kept, power, out)


@routine
def _merge(parts: F64, tally: F64, share: int, shares: int) -> None:
    start, stop = stripe(len(tally), share, shares)
    for s in range(len(parts)):
        for j in range(start, stop):
            for c in range(tally.shape[1]):
                tally[j, c] += parts[s, j, c]
                parts[s, j, c] = 0.0


@kernel
def accumulate(
    X: Reads[Floats, "n, d"],
    weights: Reads[F64, "n or 0"],
    before: Reads[F64, "k, d"],
    centers: Reads[F64, "k, d"],
    power: int,
    labels: Reads[I32, "n"],
    cut: tuple[float, int, float],
    shares: int,
    upper: Writes[F64, "n"],
    counted: Writes[I32, "n"],
    parts: Writes[F64, "stripes or 0, k, HEAD + d"],
    tally: Writes[F64, "k, HEAD + d"],
    out: Writes[F64, "k, HEAD + d"],
) -> None:
    """Bring a tally from ``before`` to ``centers`` and a new cut, and write the sums to ``out``.

    Threads divide the rows if ``parts`` has a zero tally for each stripe; these are merged in
    order and left zero. Without parts they divide the clusters, and add to the tally itself.
    Either way the order of each sum does not depend on the threads.
    """
    (threshold, boundary, kept), n, k = cut, len(X), len(centers)
    stripes, zero = len(parts), signed(0)
    owners = 0 if stripes else min(shares, k)
    carry(before, centers, power, tally)
    while True:
        # With several owners, a second sweep that sums nothing brings `counted` up to date.
        for sweep in range(1 + (owners > 1)):
            for task in prange(stripes + owners):
                piece = stripe(n if stripes or sweep else k, signed(task), stripes + owners)
                rows = piece if stripes or sweep else (zero, n)
                clusters = (zero, zero) if sweep else (zero, k) if stripes else piece
                accumulate_rows(
                    X, weights, centers, power, labels, threshold, boundary, rows[0], rows[1],
                    clusters, upper, counted, parts[task] if stripes else tally,
                )  # fmt: skip
        if parts.size < _MERGE_ALONE:
            _merge(parts, tally, zero, signed(1))
        else:
            for share in prange(shares):
                _merge(parts, tally, signed(share), shares)
        if not forget_worn(counted, tally):
            break
    close(X, centers, power, labels, boundary, kept, tally, out)
