"""One pass of a soft clustering: each row's shares in all components, and the sums they weigh.

Everything is float64. ``distance/components.py`` measures a batch of rows, the shares follow here
strip by strip, and ``moments.py`` sums the batch.
"""

from typing import Any

import numpy as np
from numba import prange

from fastclust_kernels.arrays import F64, I32, Floats, Reads, Writes, signed
from fastclust_kernels.distance.components import Components, gather, measure
from fastclust_kernels.distance.gram import ROWS
from fastclust_kernels.runtime.jit import allocating_routine, inline_routine, kernel, routine
from fastclust_kernels.simd.blocks import WIDTH
from fastclust_kernels.simd.elementary import LEAST_EXPONENT, exp16, log16
from fastclust_kernels.simd.rows import stripe, weight
from fastclust_kernels.simd.vector import (
    add,
    divide,
    load16,
    maximum,
    minimum,
    multiply,
    splat16,
    store,
    subtract,
    where_less,
    widen,
)
from fastclust_kernels.update.moments import COST, OWN, TOTALS, Batch, add_batch

GAUSSIAN = 0.0
"""The ``fuzziness`` that stands for a mixture's posterior probabilities."""
OVERFLOWED = float(np.finfo(np.float64).max) / 2
"""Stands for any greater squared distance, so that such a row still gets shares.

``HIGHEST_COST`` would be too low: a far row's score is published, and ranks it among the outliers.
"""
BATCH = 8 * WIDTH
_LINE = 8  # values in a cache line
_NEGLIGIBLE = -50.0  # the log of a share that no float64 sum can tell from zero
_BEST, _LABEL, _SCORE, _COST, _FACTOR, _VERDICT = range(0, 6 * WIDTH, WIDTH)


@routine
def _least(penalties: F64, table: F64, at: int, verdict: F64) -> None:
    """Add the penalties to a strip's distances, and note each row's least. Ties go to the first."""
    best, label = splat16(np.inf), splat16(0.0)
    for j in range(len(penalties)):
        squares = add(load16(table, at + j * WIDTH), splat16(widen(penalties, j)))
        squares = minimum(squares, splat16(OVERFLOWED))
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


@allocating_routine
def _scratch(rows: int, columns: int) -> F64:
    """A matrix that starts on a cache line."""
    room = np.empty(rows * columns + _LINE)
    first = -(signed(room.ctypes.data) // 8) % _LINE
    return room[first : first + rows * columns].reshape(rows, columns)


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
    (k, d), wide, lanes = model.centers.shape, model.anchors.shape[1], signed(WIDTH)
    size = min(BATCH, (stop - start + WIDTH - 1) // WIDTH * WIDTH)
    # An odd number of cache lines to a row keeps a column from crowding into a few cache sets.
    stride, factors = wide + _LINE, size if len(moments) > OWN * k else 0
    rows, masses = _scratch(size, stride), np.empty(size)
    batch = Batch(
        rows, masses, np.empty(size + 1, np.int64), np.empty(size + 1),
        _scratch(factors, stride), _scratch(factors, stride),
    )  # fmt: skip
    columns, table = (
        _scratch(size // WIDTH, d * WIDTH),
        _scratch(size // WIDTH * k + ROWS, lanes),
    )
    room, verdict = _scratch(signed(2), d * WIDTH), np.empty(_VERDICT)
    for r in range(size):
        for c in range(d, wide):
            rows[r, c] = 0.0
    for head in range(start, stop, BATCH):
        strips, cost = (min(BATCH, stop - head) + WIDTH - 1) // WIDTH, 0.0
        for s in range(strips):
            gather(X, head + s * WIDTH, stop - 1, rows[s * WIDTH :], columns[s])
        measure(model, columns[:strips], stop - head == 1, room[0], room[1], table)
        for s in range(strips):
            first, at = head + s * WIDTH, s * k * WIDTH
            _least(model.penalties, table, at, verdict)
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
            moments[TOTALS, COST] += cost
            add_batch(batch, strips, table, model, moments)


@kernel
def sweep(
    X: Reads[Floats, "n, d"],
    weights: Reads[F64, "n or 0"],
    model: Components,
    below: float,
    scores: Writes[F64, "n"],
    labels: Writes[I32, "n"],
    shares: Writes[Floats, "n or 0, k"],
    parts: Writes[F64, "stripes, moments, padded"],
) -> None:
    """Score and label all rows, and add those that score ``below`` to each stripe's moments.

    If ``shares`` has rows, it is filled instead, and ``below`` must be zero.
    """
    for s in prange(len(parts)):
        start, stop = stripe(len(X), signed(s), len(parts))
        _sweep_rows(X, weights, model, below, start, stop, scores, labels, shares, parts[s])
