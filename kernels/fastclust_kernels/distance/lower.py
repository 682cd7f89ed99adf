"""Lower bounds on the distances from a few vectors to many rows that were packed beforehand.

They are the screen's bounds (``assign/screen.py``), for a caller whose rows stay while its centres
change. The screen would spend longer on packing the rows than on a few dozen centres.

A packed vector is its *words*, then what a 1 in them stands for, then its shrunken squared norm.
The words are float32 values, or for wide vectors pairs of 16-bit integers where those are faster.
"""

import math
from typing import Any

import numpy as np
from numba import prange

from fastclust_kernels.arrays import F32, F64, Floats, Reads, Writes, signed
from fastclust_kernels.assign.screen import TRUSTED, UNDERFLOW
from fastclust_kernels.runtime.jit import inline_routine, kernel, routine, serial_kernel
from fastclust_kernels.simd.products import difference, pack, packed_words
from fastclust_kernels.simd.vector import (
    FAST_PAIRS,
    LANES,
    ROUNDED_LENGTH,
    TILE,
    add,
    from_integers,
    load,
    multiply,
    multiply_add,
    pair_dot,
    root,
    splat,
    spread,
    store,
    where_less,
)

_PAIRS_FROM, _PAIRS_UP_TO = 64, 2**14  # columns


def packed_length(d: int) -> int:
    """The float32 values that a packed vector of ``d`` columns takes."""
    paired = FAST_PAIRS and _PAIRS_FROM <= d <= _PAIRS_UP_TO
    return 2 + (-(-d // (2 * LANES)) * LANES if paired else d)


@inline_routine
def error_of(d: int, words: int) -> float:
    """The share of two vectors' squared norms by which rounding may move their squared distance."""
    stretched = 1.0 + 0.51 * math.sqrt(d) / ROUNDED_LENGTH if words < d else 1.0
    return (d + 16) * 2.0**-23 + stretched * stretched - 1.0


@routine
def pack_one(vector: F32, d: int, square: float, out: F32) -> None:
    """``vector`` has zeros up to twice the words. One that is too long gets bounds of 0."""
    words = len(out) - 2
    if words < d:
        out[words] = pack(vector, square, words, out, signed(0))
    else:
        for c in range(d):
            out[c] = vector[c]
        out[words] = 1.0
    out[words + 1] = (
        square * (1.0 - error_of(d, words)) - UNDERFLOW if square < TRUSTED else -np.inf
    )


@serial_kernel
def pack_vectors(
    X: Reads[Floats, "n, d"], origin: Reads[F64, "d"], scale: float, out: Writes[F32, "n, length"]
) -> None:
    """Pack the vectors ``(X - origin) * scale``."""
    vector = np.zeros(2 * packed_words(len(origin)), np.float32)
    for i in range(len(X)):
        pack_one(vector, len(origin), difference(X[i], 1.0, origin, scale, vector), out[i])


@inline_routine
def _add_product(x: Any, y: Any, sums: Any, paired: bool) -> Any:
    return pair_dot(x, y, sums) if FAST_PAIRS and paired else multiply_add(x, y, sums)


@inline_routine
def _store_bounds(sums: Any, paired: bool, strip: F32, vector: F32, out: F32, at: int) -> None:
    words, zero = len(vector) - 2, splat(0.0)
    units = multiply(load(strip, words * TILE), splat(-2.0 * vector[words]))
    norms = add(load(strip, (words + 1) * TILE), spread(vector, words + 1))
    squares = multiply_add(from_integers(sums) if paired else sums, units, norms)
    store(out, at, root(where_less(zero, squares, squares, zero)))


@inline_routine
def _against_four(
    strip: F32, vectors: F32, j: int, paired: bool, out: F32, at: int, width: int
) -> None:
    """Past the end of ``vectors``, the last one repeats."""
    last = len(vectors) - 1
    j1, j2, j3 = min(j + 1, last), min(j + 2, last), min(j + 3, last)
    v0, v1, v2, v3 = vectors[j], vectors[j1], vectors[j2], vectors[j3]
    a0 = a1 = a2 = a3 = splat(0.0)
    if j == last:
        for p in range(vectors.shape[1] - 2):
            a0 = _add_product(load(strip, p * TILE), spread(v0, p), a0, paired)
        _store_bounds(a0, paired, strip, v0, out, j * width + at)
        return
    for p in range(vectors.shape[1] - 2):
        x = load(strip, p * TILE)
        a0 = _add_product(x, spread(v0, p), a0, paired)
        a1 = _add_product(x, spread(v1, p), a1, paired)
        a2 = _add_product(x, spread(v2, p), a2, paired)
        a3 = _add_product(x, spread(v3, p), a3, paired)
    _store_bounds(a0, paired, strip, v0, out, j * width + at)
    _store_bounds(a1, paired, strip, v1, out, j1 * width + at)
    _store_bounds(a2, paired, strip, v2, out, j2 * width + at)
    _store_bounds(a3, paired, strip, v3, out, j3 * width + at)


@routine
def against_all(strip: F32, vectors: F32, d: int, out: F32, at: int, width: int) -> None:
    """Write each vector's bounds for a strip, from ``out[at]`` on and ``width`` apart."""
    for j in range(0, len(vectors), 4):
        if vectors.shape[1] - 2 < d:  # apart, so that each is compiled without the test
            _against_four(strip, vectors, j, True, out, at, width)
        else:
            _against_four(strip, vectors, j, False, out, at, width)


@kernel
def lower_table(
    strips: Reads[F32, "strips, length, TILE"],
    vectors: Reads[F32, "t, length"],
    d: int,
    out: Writes[F32, "t, strips * TILE"],
) -> None:
    """Bound the scaled distance from each packed vector to each packed row, one to a lane."""
    for s in prange(len(strips)):
        against_all(strips[s], vectors, d, out, signed(s) * TILE, out.shape[1])
