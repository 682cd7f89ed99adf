"""Two-means on listed rows, dense or sparse, which are read where they lie.

Sparse rows come as CSR arrays, with the values as one column. Their squared distances are
``|x|² + |c|² - 2 x·c``, and their means are held as sums, so that a move takes time in proportion
to the row's entries.
"""

import math
from typing import NamedTuple

import numpy as np

from fastclust_kernels.arrays import F64, I8, I32, I64, Floats, Reads, Writes, signed
from fastclust_kernels.layout import COST, COUNT, HEAD, HIGHEST_COST, PULL, WEIGHT
from fastclust_kernels.runtime.by_address import job
from fastclust_kernels.runtime.jit import (
    allocating_routine,
    inline_routine,
    reordering_routine,
    routine,
    serial_kernel,
)
from fastclust_kernels.simd.rows import squared_distance, stripe
from fastclust_kernels.simd.vector import (
    load16,
    multiply_add,
    prefetch,
    splat16,
    subtract,
    total,
    widen,
)
from fastclust_kernels.update.sums import add_row

UNDECIDED = -1
_ROUNDING = 1e-9  # of the terms of two squared distances: a smaller difference may be no real one
_CAUTION = 3.0  # a row is looked at again once this many times the mean drift could have moved it
_AHEAD = 4  # rows
_FETCHED = 2048  # bytes of a dense row; the processor follows the rest by itself


class _Rows(NamedTuple):
    X: Floats
    starts: I64
    """Empty for dense rows."""
    columns: I32


class _Halves(NamedTuple):
    vectors: F64
    """The two means, or for sparse rows the sums."""
    sizes: F64
    norms: F64
    """The squared lengths of those sums."""


@reordering_routine
def _product(a: F64, b: F64) -> float:
    result = 0.0
    for c in range(len(a)):
        result += a[c] * b[c]
    return result


@inline_routine
def _fetch(data: _Rows, rows: I64, r: int) -> None:
    """Start loading a row that is a little further down the list than ``r``."""
    (X, starts, columns), last = data, len(rows) - 1
    i = rows[np.uint64(min(r + _AHEAD, last))]
    if not len(starts):
        for c in range(0, min(X.shape[1], _FETCHED // X.itemsize), 64 // X.itemsize):
            prefetch(X, i * X.shape[1] + c)
        return
    prefetch(starts, rows[np.uint64(min(r + 2 * _AHEAD, last))])
    start = starts[np.uint64(i)]
    for line in range(4):
        prefetch(X, start + line * (64 // X.itemsize))
    prefetch(columns, start)
    prefetch(columns, start + 16)


@inline_routine
def _dense_squares(X: Floats, i: int, pair: F64) -> tuple[float, float]:
    """Both in one reading of a wide row."""
    d = X.shape[1]
    if d < 32:
        return squared_distance(X, i, pair, signed(0)), squared_distance(X, i, pair, signed(1))
    first = second = splat16(0.0)
    for c in range(0, d - 15, 16):
        x = load16(X, i * d + c)
        one, other = subtract(x, load16(pair, c)), subtract(x, load16(pair, d + c))
        first, second = multiply_add(one, one, first), multiply_add(other, other, second)
    a, b = total(first), total(second)
    for c in range(d - d % 16, d):
        value = widen(X, i * d + c)
        a, b = a + (value - widen(pair, c)) ** 2, b + (value - widen(pair, d + c)) ** 2
    return a, b


@inline_routine
def _squares(data: _Rows, i: int, halves: _Halves) -> tuple[float, float, float]:
    """A row's squared distances to both means, and how far rounding may have put them apart."""
    (X, starts, columns), (vectors, sizes, norms) = data, halves
    if not len(starts):
        a, b = _dense_squares(X, i, vectors)
        return a, b, _ROUNDING * (a + b)
    own, a, b, d = 0.0, 0.0, 0.0, vectors.shape[1]
    for entry in range(starts[i], starts[i + 1]):
        value, c = widen(X, entry), signed(columns[np.uint64(entry)])
        own += value * value
        a, b = a + value * widen(vectors, c), b + value * widen(vectors, d + c)
    first, second = own + norms[0] / sizes[0] ** 2, own + norms[1] / sizes[1] ** 2
    a, b = max(first - 2 * a / sizes[0], 0.0), max(second - 2 * b / sizes[1], 0.0)
    return a, b, _ROUNDING * (first + second)


@routine
def _add(data: _Rows, i: int, mass: float, side: int, halves: _Halves) -> None:
    """Add a row to one half. A negative mass takes it out."""
    (X, starts, columns), vector = data, halves.vectors[side]
    halves.sizes[side] += mass
    if not len(starts):
        rate = mass / halves.sizes[side]
        for c in range(len(vector)):
            vector[c] += rate * (X[i, c] - vector[c])
        return
    change = 0.0
    for entry in range(starts[i], starts[i + 1]):
        value, at = mass * widen(X, entry), np.uint64(columns[np.uint64(entry)])
        change += value * (2 * vector[at] + value)
        vector[at] += value
    halves.norms[side] += change


@routine
def _between(data: _Rows, halves: _Halves) -> float:
    """What the two means save over one."""
    vectors, (a, b), norms = halves.vectors, (halves.sizes[0], halves.sizes[1]), halves.norms
    if len(data.starts):
        square = norms[0] / a**2 + norms[1] / b**2 - 2 * _product(vectors[0], vectors[1]) / (a * b)
    else:
        square = squared_distance(vectors, signed(0), vectors, signed(1))
    return float(a * (b / (a + b)) * square)


@allocating_routine
def _sweep(
    data: _Rows, rows: I64, masses: F64, drift: float, sides: I8, notes: F64, halves: _Halves
) -> tuple[float, float]:
    """Offer the rows that are due a move. Return the gain, and the mean change of their margins.

    ``notes`` has each row's last margin, and the ``drift`` at which it is next due.
    """
    gain, change, visits, sizes = 0.0, 0.0, 0, halves.sizes
    places, due, count = np.empty(len(rows), np.uint64), np.empty(len(rows), np.int64), 0
    for place in range(len(rows)):
        places[np.uint64(count)], due[np.uint64(count)] = place, rows[place]
        count += not notes[place, 1] > drift
    for at, r in enumerate(places[:count]):
        _fetch(data, due[:count], at)
        old, mass = signed(sides[r]), masses[r]
        if sizes[old] <= mass * (1.0 + 1e-6):
            continue
        a, b, doubt = _squares(data, rows[r], halves)
        margin = (a if old else b) * (sizes[1 - old] / (sizes[1 - old] + mass))
        margin -= (b if old else a) * (sizes[old] / (sizes[old] - mass))
        change, visits = change + abs(margin - notes[r, 0]), visits + 1
        if margin < -doubt:
            _add(data, rows[r], -mass, old, halves)
            _add(data, rows[r], mass, 1 - old, halves)
            sides[r], gain = 1 - old, gain - mass * margin
        notes[r, 0], notes[r, 1] = abs(margin), drift + abs(margin) / _CAUTION
    return gain, change / max(visits, 1)


@allocating_routine
def _at(pair: F64) -> _Halves:
    norms = np.empty(2)
    for side in range(2):
        norms[side] = _product(pair[side], pair[side])
    return _Halves(pair, np.ones(2), norms)


@allocating_routine
def _at_rows(data: _Rows, first: int, second: int, pair: F64) -> _Halves:
    halves = _Halves(pair, np.zeros(2), np.zeros(2))
    for c in range(pair.shape[1]):
        pair[0, c] = pair[1, c] = 0.0
    _add(data, first, 1.0, signed(0), halves)
    _add(data, second, 1.0, signed(1), halves)
    return halves


@routine
def _draw(masses: F64, costs: F64, uniform: float) -> int:
    rest = uniform * _product(masses, costs)
    for r in range(len(masses)):
        rest -= masses[r] * costs[r]
        if rest < 0.0:
            return r
    return 0


@serial_kernel
def seed(
    X: Reads[Floats, "n or entries, d or 1"],
    starts: Reads[I64, "0 or n + 1"],
    columns: Reads[I32, "0 or entries"],
    rows: Reads[I64, "count"],
    masses: Writes[F64, "count"],
    uniforms: Reads[F64, "3"],
    pair: Writes[F64, "2, d"],
) -> None:
    """Greedy k-means++ for two centres: a row by its mass, and the better of two by their cost."""
    data, costs = _Rows(X, starts, columns), np.ones(len(rows))
    first = rows[_draw(masses, costs, uniforms[0])]
    halves = _at_rows(data, first, first, pair)
    for r in range(len(rows)):
        costs[r] = min(_squares(data, rows[r], halves)[0], HIGHEST_COST)
    one, other = rows[_draw(masses, costs, uniforms[1])], rows[_draw(masses, costs, uniforms[2])]
    halves, lead = _at_rows(data, one, other, pair), 0.0
    for r in range(len(rows)):
        a, b, _ = _squares(data, rows[r], halves)
        lead += masses[r] * (min(b, costs[r]) - min(a, costs[r]))
    _at_rows(data, first, one if lead >= 0.0 else other, pair)


@serial_kernel
def two_means(
    X: Reads[Floats, "n or entries, d or 1"],
    starts: Reads[I64, "0 or n + 1"],
    columns: Reads[I32, "0 or entries"],
    rows: Reads[I64, "count"],
    masses: Reads[F64, "count"],
    sweeps: int,
    least_gain: float,
    pair: Writes[F64, "2, d"],
) -> float:
    """Improve a pair of centres by Hartigan's moves, and return what it saves over one centre.

    Sweeps end once one adds less than the share ``least_gain`` to that. Masses must be positive.
    If all rows are nearer to one of the centres, both stay and save nothing.
    """
    data, seeds = _Rows(X, starts, columns), _at(pair)
    halves = _Halves(np.zeros(pair.shape), np.zeros(2), np.zeros(2))
    sides, notes = np.empty(len(rows), np.int8), np.zeros((len(rows), 2))
    for r in range(len(rows)):
        _fetch(data, rows, r)
        a, b, doubt = _squares(data, rows[r], seeds)
        side = signed(b < a if abs(a - b) > doubt else r % 2 == 1)  # texts often tie
        _add(data, rows[r], masses[r], side, halves)
        sides[r], notes[r, 0] = side, abs(a - b)
    if not (halves.sizes[0] and halves.sizes[1]):
        return 0.0
    saved, drift = _between(data, halves), 0.0
    for _ in range(sweeps):
        gain, change = _sweep(data, rows, masses, drift, sides, notes, halves)
        saved, drift = saved + gain, drift + change
        if not gain > least_gain * saved:
            break
    if not math.isfinite(saved):
        return 0.0
    for side in range(2):
        rate = 1.0 / halves.sizes[side] if len(starts) else 1.0
        for c in range(pair.shape[1]):
            pair[side, c] = rate * halves.vectors[side, c]
    return saved


@job
def divide(
    part: int,
    X: Reads[Floats, "n or entries, d or 1"],
    starts: Reads[I64, "0 or n + 1"],
    columns: Reads[I32, "0 or entries"],
    rows: Reads[I64, "count"],
    masses: Reads[F64, "count"],
    pair: Writes[F64, "2, d"],
    sides: Writes[I8, "count"],
    distances: Writes[F64, "count"],
    parts: Writes[F64, "stripes, 2, HEAD + d"],
) -> None:
    """Give a stripe's rows their nearer centre and its distance, and fill the stripe's sums.

    A row is ``UNDECIDED``, and enters no sum, if rounding could have chosen its side.
    """
    data, halves, sums = _Rows(X, starts, columns), _at(pair), parts[part]
    start, stop = stripe(len(rows), part, len(parts))
    for r in range(start, stop):
        _fetch(data, rows, r)
        i, mass = rows[r], masses[r]
        a, b, doubt = _squares(data, i, halves)
        side = signed(b < a) if abs(a - b) > doubt else UNDECIDED
        sides[r], distances[r] = side, math.sqrt(min(a, b))
        if side == UNDECIDED or not mass > 0.0:
            continue
        if not len(starts):
            add_row(X, i, pair, side, mass, signed(2), sums)
            continue
        tally = sums[side]
        tally[WEIGHT] += mass
        tally[COST] += mass * min(a, b)
        tally[COUNT] += 1.0
        for entry in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            tally[np.uint64(HEAD + columns[entry])] += mass * widen(X, signed(entry))
    for side in range(2 if len(starts) else 0):
        size = sums[side, PULL] = sums[side, WEIGHT]
        for c in range(pair.shape[1]):
            sums[side, HEAD + c] -= size * pair[side, c]
