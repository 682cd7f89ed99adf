"""Inner products of vectors that lie along memory, for rows gathered from anywhere.

The screen transposes its rows, which pays against hundreds of centres. Against a few dozen it is
quicker to multiply along each vector and add up the lanes at the end.

A vector is *packed* as float32 words: as it is, or where 16-bit products are faster, stretched to
a fixed length and rounded, two values to a word.
"""

import math
from typing import Any

import numpy as np

from fastclust_kernels.arrays import F32, Floats
from fastclust_kernels.runtime.jit import inline_routine, reordering_routine
from fastclust_kernels.simd.vector import (
    FAST_PAIRS,
    LANES,
    ROUNDED_LENGTH,
    ROUNDER,
    from_integers,
    load1,
    multiply_add,
    pair_dot,
    pair_up,
    splat1,
    store,
    totals,
)

_PER_WORD = 2 if FAST_PAIRS else 1
_accumulate = pair_dot if FAST_PAIRS else multiply_add


@inline_routine
def packed_words(d: int) -> int:
    """The words of a packed vector of ``d`` values: a whole number of registers."""
    return (d + _PER_WORD * LANES - 1) // (_PER_WORD * LANES) * LANES


@reordering_routine
def difference(x: Floats, factor: Any, origin: Floats, scale: Any, out: F32) -> float:
    """Write ``(factor * x - origin) * scale``, in the rows' type, and return its square."""
    square = np.float32(0.0)
    for c in range(len(x)):
        value = np.float32((factor * x[c] - origin[c]) * scale)
        out[c] = value
        square += value * value
    return np.float64(square)


@inline_routine
def pack(vector: F32, square: float, words: int, out: F32, at: int) -> float:
    """Pack a vector, padded with zeros to twice ``words``. Return what a packed 1 stands for."""
    if not FAST_PAIRS:
        for p in range(0, words, LANES):
            store(out, at + p, load1(vector, p))
        return 1.0
    unit = math.sqrt(square + 1e-30) / ROUNDED_LENGTH
    factor, rounder = splat1(1.0 / unit), splat1(ROUNDER)
    for p in range(0, words, LANES):
        low = multiply_add(load1(vector, p), factor, rounder)
        store(out, at + p, pair_up(low, multiply_add(load1(vector, words + p), factor, rounder)))
    return unit


@inline_routine
def two_by_four(pair: F32, others: F32, at: int, words: int) -> tuple[Any, Any]:
    """The products of two packed vectors with the four from ``others[at]``, a quad for each."""
    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = splat1(0.0)
    for p in range(0, words, LANES):
        x, y = load1(pair, p), load1(pair, words + p)
        c = load1(others, at + p)
        a0, b0 = _accumulate(x, c, a0), _accumulate(y, c, b0)
        c = load1(others, at + words + p)
        a1, b1 = _accumulate(x, c, a1), _accumulate(y, c, b1)
        c = load1(others, at + 2 * words + p)
        a2, b2 = _accumulate(x, c, a2), _accumulate(y, c, b2)
        c = load1(others, at + 3 * words + p)
        a3, b3 = _accumulate(x, c, a3), _accumulate(y, c, b3)
    if FAST_PAIRS:
        a0, a1, a2, a3 = from_integers(a0), from_integers(a1), from_integers(a2), from_integers(a3)
        b0, b1, b2, b3 = from_integers(b0), from_integers(b1), from_integers(b2), from_integers(b3)
    return totals(a0, a1, a2, a3), totals(b0, b1, b2, b3)
