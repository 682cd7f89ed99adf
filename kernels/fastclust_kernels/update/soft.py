"""One pass of a soft clustering: each row's shares in all components, and the sums they weigh.

Everything is float64. Shares are computed for a *strip* of ``WIDTH`` rows, one row to a lane, so
a row's result never depends on its neighbours. Sums are made for a *batch* of strips, one column
to a lane, over just the rows that have a share in the component.

A component's *moments* are a float64 matrix whose columns are padded to a multiple of ``WIDTH``.
Row ``TOTALS`` starts with its mass. Row ``FIRST`` is the weighted sum of ``x - anchor``. From
``SECOND`` on come the sums of products of those differences: one row of squares, or else the lower
triangle, padded to an even number of rows.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import prange

from fastclust_kernels.arrays import F64, I32, I64, Floats, Reads, Writes, signed
from fastclust_kernels.runtime.jit import allocating_routine, inline_routine, kernel, routine
from fastclust_kernels.simd.elementary import LEAST_EXPONENT, exp16, log16
from fastclust_kernels.simd.rows import stripe, weight
from fastclust_kernels.simd.vector import (
    add,
    divide,
    load16,
    maximum,
    minimum,
    multiply,
    multiply_add,
    splat16,
    store,
    subtract,
    where_less,
    widen,
)

WIDTH = 16
TOTALS, FIRST, SECOND = 0, 1, 2
MASS, COST = 0, 1
"""Columns of ``TOTALS``. The first component's ``COST`` is the objective of all rows."""
GAUSSIAN = 0.0
"""The ``fuzziness`` that stands for a mixture's posterior probabilities."""
FARTHEST = 1e308
"""Squared distances stop here, so that a row that overflows them still gets shares."""
_BATCH = 8 * WIDTH
_NEGLIGIBLE = -50.0  # the log of a share that no float64 sum can tell from zero
_BEST, _LABEL, _SCORE, _COST, _FACTOR, _VERDICT = range(0, 6 * WIDTH, WIDTH)


class Components(NamedTuple):
    """Each component's squared distance is its ``penalty`` plus one of three forms.

    Without ``factors`` it is ``|scales (x - center)|²``. With one for each component it is
    ``|factor (x - center)|²``. With an ``origin``, ``x`` first becomes ``factors[0] (x - origin)``.
    """

    centers: Reads[F64, "k, d"]
    scales: Reads[F64, "k, d"]
    factors: Reads[F64, "0 or 1 or k, even, d"]
    """Lower triangular, with d rounded up to an even number of rows."""
    origin: Reads[F64, "0 or 1, d"]
    penalties: Reads[F64, "k"]
    """Not negative."""
    fuzziness: float
    anchors: Reads[F64, "k, padded"]
    """The points about which moments are taken, padded to a multiple of ``WIDTH``."""


@routine
def _gather(X: Floats, first: int, last: int, at: int, rows: F64, columns: F64) -> None:
    """Copy a strip both ways: to ``rows[at:]``, and transposed. Row ``last`` pads it."""
    d = X.shape[1]
    for lane in range(WIDTH):
        source = min(first + lane, last) * d
        for c in range(d):
            value = widen(X, source + c)
            rows[np.uint64(at + lane), np.uint64(c)] = value
            columns[np.uint64(c * WIDTH + lane)] = value


@routine
def _whiten(columns: F64, centers: F64, factors: F64, j: int, gaps: F64, out: F64) -> None:
    """Write ``factors[j] (x - centers[j])``, and after it the sum of its squares."""
    _, even, d = factors.shape
    for c in range(d):
        gap = subtract(load16(columns, c * WIDTH), splat16(widen(centers, j * d + c)))
        store(gaps, c * WIDTH, gap)
    squares = splat16(0.0)
    for r in range(0, even, 2):
        upper, lower, at = splat16(0.0), splat16(0.0), (j * even + r) * d
        for c in range(min(d, r + 2)):
            gap = load16(gaps, c * WIDTH)
            upper = multiply_add(gap, splat16(widen(factors, at + c)), upper)
            lower = multiply_add(gap, splat16(widen(factors, at + d + c)), lower)
        store(out, r * WIDTH, upper)
        store(out, (r + 1) * WIDTH, lower)
        squares = add(squares, multiply_add(upper, upper, multiply(lower, lower)))
    store(out, even * WIDTH, squares)


@routine
def _measure(
    model: Components, columns: F64, gaps: F64, whitened: F64, table: F64, at: int, verdict: F64
) -> None:
    """Tabulate a strip's squared distances, and note each row's least. Ties go to the first."""
    centers, scales, factors, origin, penalties, _, _ = model
    k, d = centers.shape
    if len(origin):
        _whiten(columns, origin, factors, signed(0), gaps, columns)
    best, label = splat16(np.inf), splat16(0.0)
    for j in range(k):
        if len(factors) > len(origin):
            _whiten(columns, centers, factors, j, gaps, whitened)
            squares = load16(whitened, factors.shape[1] * WIDTH)
        else:
            squares = splat16(0.0)
            for c in range(d):
                gap = subtract(load16(columns, c * WIDTH), splat16(widen(centers, j * d + c)))
                gap = multiply(gap, splat16(widen(scales, j * d + c)))
                squares = multiply_add(gap, gap, squares)
        squares = minimum(add(squares, splat16(widen(penalties, j))), splat16(FARTHEST))
        store(table, at + j * WIDTH, squares)
        label = where_less(squares, best, splat16(float(j)), label)
        best = minimum(squares, best)
    store(verdict, _BEST, best)
    store(verdict, _LABEL, label)


@routine
def _posteriors(k: int, least: float, table: F64, at: int, verdict: F64) -> None:
    """Turn distances into multiples of the probabilities. The score is minus the log density."""
    best, total = load16(verdict, _BEST), splat16(0.0)
    for place in range(at, at + k * WIDTH, WIDTH):
        odds = exp16(multiply(subtract(best, load16(table, place)), splat16(0.5)), least)
        store(table, place, odds)
        total = add(total, odds)
    score = maximum(subtract(multiply(best, splat16(0.5)), log16(total)), splat16(0.0))
    store(verdict, _SCORE, score)
    store(verdict, _COST, score)
    store(verdict, _FACTOR, divide(splat16(1.0), total))


@inline_routine
def _power(x: Any, exponent: float) -> Any:
    tiny = splat16(1e-300)
    result = exp16(multiply(log16(maximum(x, tiny)), splat16(exponent)), LEAST_EXPONENT)
    return where_less(x, tiny, splat16(0.0), result)


@routine
def _memberships(k: int, fuzziness: float, raised: bool, table: F64, at: int, verdict: F64) -> None:
    """Turn distances into multiples of the memberships, ``raised`` to the fuzziness or not.

    Ratios to the least distance cannot overflow, and give a row on a centre wholly to it.
    The score is that least distance, squared.
    """
    best, total, one = load16(verdict, _BEST), splat16(0.0), splat16(1.0)
    for place in range(at, at + k * WIDTH, WIDTH):
        squares = load16(table, place)
        odds = ratio = where_less(best, squares, divide(best, squares), one)
        if fuzziness != 2.0:
            odds = _power(ratio, 1.0 / (fuzziness - 1.0))
        store(table, place, multiply(odds, ratio) if raised else odds)
        total = add(total, odds)
    factor = _power(total, -fuzziness)
    store(verdict, _SCORE, best)
    store(verdict, _COST, multiply(best, multiply(total, factor)))
    store(verdict, _FACTOR, factor if raised else divide(one, total))


@routine
def _list_members(
    table: F64, j: int, k: int, strips: int, masses: F64, members: I64, pulls: F64
) -> int:
    """List the rows of a batch that pull on component ``j``, without a branch."""
    count = np.uint64(0)
    for s in range(strips):
        for lane in range(WIDTH):
            pull = widen(table, (s * k + j) * WIDTH + lane) * widen(masses, s * WIDTH + lane)
            members[count], pulls[count] = s * WIDTH + lane, pull
            count += np.uint64(pull > 0.0)
    return signed(count)


@routine
def _add_moments(
    rows: F64, members: I64, pulls: F64, count: int, anchors: F64, j: int, gaps: F64, out: F64
) -> None:
    """Add the listed rows to one component's moments."""
    wide, products = rows.shape[1], len(out) - SECOND
    for c in range(0, wide, WIDTH):
        anchor, first, second = load16(anchors, j * wide + c), splat16(0.0), splat16(0.0)
        mass = 0.0
        for r in range(count):
            gap = subtract(load16(rows, members[np.uint64(r)] * wide + c), anchor)
            pulled = multiply(gap, splat16(widen(pulls, r)))
            first, mass = add(first, pulled), mass + widen(pulls, r)
            if products == 1:
                second = multiply_add(pulled, gap, second)
            else:
                store(gaps, r * wide + c, gap)
        store(out, FIRST * wide + c, add(first, load16(out, FIRST * wide + c)))
        store(out, SECOND * wide + c, add(second, load16(out, SECOND * wide + c)))
        if c == 0:
            out[TOTALS, MASS] += mass
    for c in range(0, wide, WIDTH):
        for a in range(c, products - 1, 2):
            at = (SECOND + a) * wide + c
            upper, lower = load16(out, at), load16(out, at + wide)
            for r in range(count):
                pull, gap = widen(pulls, r), load16(gaps, r * wide + c)
                upper = multiply_add(gap, splat16(pull * widen(gaps, r * wide + a)), upper)
                lower = multiply_add(gap, splat16(pull * widen(gaps, r * wide + a + 1)), lower)
            store(out, at, upper)
            store(out, at + wide, lower)


@allocating_routine
def _scratch(size: int) -> F64:
    """Space that starts on a cache line."""
    room = np.empty(size + 8)
    return room[-(signed(room.ctypes.data) // 8) % 8 :]


@allocating_routine
def _sweep_rows(
    X: Floats,
    weights: F64,
    model: Components,
    below: float,
    start: int,
    stop: int,
    scores: F64,
    labels: I32,
    shares: Floats,
    moments: F64,
) -> None:
    (k, d), wide = model.centers.shape, model.anchors.shape[1]
    rows, gaps, table = np.empty((_BATCH, wide)), _scratch(_BATCH * wide), _scratch(_BATCH * k)
    columns, whitened = _scratch((d + 2) * WIDTH), _scratch((d + 2) * WIDTH)
    verdict, masses, pulls = np.empty(_VERDICT), np.empty(_BATCH), np.empty(_BATCH)
    members = np.empty(_BATCH, np.int64)
    for r in range(_BATCH):
        for c in range(d, wide):
            rows[r, c] = 0.0
    for batch in range(start, stop, _BATCH):
        strips, cost = (min(_BATCH, stop - batch) + WIDTH - 1) // WIDTH, 0.0
        for s in range(strips):
            first, at = batch + s * WIDTH, s * k * WIDTH
            _gather(X, first, stop - 1, s * WIDTH, rows, columns)
            _measure(model, columns, gaps, whitened, table, at, verdict)
            if model.fuzziness == GAUSSIAN:
                _posteriors(k, LEAST_EXPONENT if len(shares) else _NEGLIGIBLE, table, at, verdict)
            else:
                _memberships(k, model.fuzziness, len(shares) == 0, table, at, verdict)
            store(masses, s * WIDTH, splat16(0.0))
            for lane in range(min(WIDTH, stop - first)):
                i, factor = np.uint64(first + lane), widen(verdict, _FACTOR + lane)
                scores[i] = widen(verdict, _SCORE + lane)
                labels[i] = np.int32(widen(verdict, _LABEL + lane))
                if scores[i] < below:
                    mass = weight(weights, first + lane)
                    masses[np.uint64(s * WIDTH + lane)] = mass * factor
                    cost += mass * widen(verdict, _COST + lane)
                for j in range(k if len(shares) else 0):
                    shares[i, np.uint64(j)] = factor * widen(table, at + j * WIDTH + lane)
        if below > 0.0:
            moments[0, TOTALS, COST] += cost
            for j in range(k):
                count = _list_members(table, j, k, strips, masses, members, pulls)
                if count:
                    _add_moments(rows, members, pulls, count, model.anchors, j, gaps, moments[j])


@kernel
def sweep(
    X: Reads[Floats, "n, d"],
    weights: Reads[F64, "n or 0"],
    model: Components,
    below: float,
    scores: Writes[F64, "n"],
    labels: Writes[I32, "n"],
    shares: Writes[Floats, "n or 0, k"],
    parts: Writes[F64, "stripes, k, moments, padded"],
) -> None:
    """Score and label all rows, and add those that score ``below`` to each stripe's moments.

    If ``shares`` has rows, it is filled instead, and ``below`` must be zero.
    """
    for s in prange(len(parts)):
        start, stop = stripe(len(X), signed(s), len(parts))
        _sweep_rows(X, weights, model, below, start, stop, scores, labels, shares, parts[s])
