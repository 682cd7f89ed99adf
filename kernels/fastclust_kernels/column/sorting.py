"""A column's distinct values in rising order, each with the weight of all its repeats."""

import numpy as np

from fastclust_kernels.arrays import F64, signed
from fastclust_kernels.runtime.jit import allocating_routine, inline_routine
from fastclust_kernels.simd.rows import weight

_BYTES, _DIGITS = 8, 256


@inline_routine
def _digit(value: float, place: int) -> np.uint64:
    """A byte of an unsigned integer that sorts as the value does."""
    bits = signed(np.float64(value).view(np.int64))
    key = (-(bits & (2**63 - 1)) if bits < 0 else bits) ^ -(2**63)
    return np.uint64(key >> (8 * place) & (_DIGITS - 1))


@allocating_routine
def _radix_sort(x: F64, w: F64) -> tuple[F64, F64]:
    """Sort values with their weights. Bytes that all share, as widened float32 do, take no pass."""
    n, ends = len(x), np.zeros((_BYTES, _DIGITS), np.int64)
    for i in range(n):
        for place in range(_BYTES):
            ends[place, _digit(x[i], place)] += 1
    next_x, next_w = np.empty(n), np.empty(n)
    for place in range(_BYTES):
        if ends[place, _digit(x[0], place)] == n:
            continue
        for digit in range(1, _DIGITS):
            ends[place, digit] += ends[place, digit - 1]
        for i in range(n - 1, -1, -1):
            value = x[np.uint64(i)]
            ends[place, _digit(value, place)] -= 1
            at = np.uint64(ends[place, _digit(value, place)])
            next_x[at], next_w[at] = value, w[np.uint64(i)]
        x, w, next_x, next_w = next_x, next_w, x, w
    return x, w


@allocating_routine
def tally(values: F64, weights: F64) -> tuple[F64, F64]:
    """Values without weight are left out. Some value must have weight."""
    x, w, n, rising = np.empty(len(values)), np.empty(len(values)), 0, True
    for i in range(len(values)):
        x[n], w[n] = values[i], weight(weights, i)
        rising &= i == 0 or values[i - 1] <= values[i]
        n += w[n] > 0.0
    if not rising:
        x, w = _radix_sort(x[:n], w[:n])
    last = 0
    for i in range(1, n):
        repeats = x[i] == x[last]
        mass = w[i] + (w[last] if repeats else 0.0)
        last += not repeats
        x[last], w[last] = x[i], mass
    return x[: last + 1], w[: last + 1]
