"""Finding a better cluster for each row, among those next to its own.

Rows and neighbours are taken relative to the cluster's own mean. Rounding errors are then small
beside the distances that matter, wherever the cluster lies and however tight it is.
"""

import math

import numpy as np

from fastclust_kernels.arrays import F32, F64, I32, I64, Floats, Reads, Writes, signed
from fastclust_kernels.assign.screen import aligned
from fastclust_kernels.local.members import factor_of, fetch_part, first_from, square_to
from fastclust_kernels.runtime.by_address import job
from fastclust_kernels.runtime.jit import inline_routine, routine
from fastclust_kernels.simd.products import difference, pack, packed_words, two_by_four
from fastclust_kernels.simd.rows import squared_distance, stripe
from fastclust_kernels.simd.vector import (
    add,
    load4,
    minimum,
    multiply,
    multiply_add,
    smallest,
    splat4,
    where_less,
)

_SQUARE, _UNIT, _DISCOUNT, _NUMBER = range(4)  # what is noted about each neighbour
_LEAST, _MOST = 1e-24, 1e24  # a scaled square beyond these has lost digits in float32


@inline_routine
def frame_scale(square: float, itemsize: int) -> float:
    """A power of two that brings a squared distance near 1, and that the rows' type can hold."""
    limit = 120 if itemsize == 4 else 500
    exponent = math.frexp(square)[1] // 2 if square < np.inf else limit
    return math.ldexp(1.0, -max(-limit, min(limit, exponent)))


@routine
def _pack_neighbours(
    means: F64,
    sizes: F64,
    mass: float,
    own: int,
    listed: I32,
    itemsize: int,
    gaps: F32,
    packed: F32,
    notes: F64,
) -> float:
    """Pack the listed means relative to mean ``own``, and return the scale of that frame."""
    words, typical = packed_words(means.shape[1]), listed[len(listed) // 2]
    scale = frame_scale(squared_distance(means, own, means, signed(typical)), itemsize)
    for place in range(notes.shape[1]):
        j = listed[min(place, len(listed) - 1)]
        square = difference(means[j], 1.0, means[own], scale, gaps)
        notes[_UNIT, place] = -2.0 * pack(gaps, square, words, packed, place * words)
        notes[_SQUARE, place], notes[_NUMBER, place] = square, j
        notes[_DISCOUNT, place] = sizes[j] / (sizes[j] + mass)
    return scale


@job
def propose(
    piece: int,
    pieces: int,
    X: Reads[Floats, "n, d"],
    scales: Reads[Floats, "n or 1"],
    masses: Reads[F64, "n"],
    order: Reads[I32, "n"],
    starts: Reads[I64, "k + 1"],
    means: Reads[F64, "k, d"],
    sizes: Reads[F64, "k"],
    neighbours: Reads[I32, "k, few"],
    usual_mass: float,
    start: int,
    stop: int,
    squares: Writes[F64, "n"],
    targets: Writes[I32, "n"],
) -> None:
    """Give a piece of ``order[start:stop]`` their squared distances to their means, and a target.

    That is the neighbour which it seems to pay most to join, by Hartigan's criterion, or else the
    row's own cluster.
    """
    first, last = stripe(stop - start, piece, pieces)
    start, stop = start + first, start + last
    words, width = packed_words(X.shape[1]), (neighbours.shape[1] + 3) // 4 * 4
    gaps, pair, packed = aligned(2 * words), aligned(2 * words), aligned(width * words)
    notes, origin, scale = np.empty((4, width)), np.empty(X.shape[1], X.dtype), np.empty(1, X.dtype)
    for c in range(2 * words):
        gaps[c] = 0.0
    ahead = 2 + 256 // (X.shape[1] + 8) * 2  # rows to fetch ahead: more, if they are short
    for own in range(max(0, first_from(starts, start) - 1), first_from(starts, stop)):
        first, last = max(start, starts[own]), min(stop, starts[own + 1])
        if first >= last:
            continue
        scale[0] = _pack_neighbours(
            means, sizes, usual_mass, own, neighbours[own], X.itemsize, gaps, packed, notes
        )
        for c in range(len(origin)):
            origin[c] = means[own, c]
        unscale = 1.0 / np.float64(scale[0]) ** 2
        for r in range(first, last, 2):
            a, b = signed(order[r]), signed(order[min(r + 1, last - 1)])
            a_square = difference(X[a], factor_of(scales, a), origin, scale[0], gaps)
            a_unit = splat4(pack(gaps, a_square, words, pair, signed(0)))
            b_square = difference(X[b], factor_of(scales, b), origin, scale[0], gaps)
            b_unit = splat4(pack(gaps, b_square, words, pair, words))
            a_next = signed(order[min(r + ahead, stop - 1)])
            b_next = signed(order[min(r + ahead + 1, stop - 1)])
            a_best = b_best = splat4(np.inf)
            a_target = b_target = splat4(own)
            for place in range(0, width, 4):
                fetch_part(X, a_next, place // 4, width // 4)
                fetch_part(X, b_next, place // 4, width // 4)
                a_dots, b_dots = two_by_four(pair, packed, place * words, words)
                square, unit = load4(notes, place), load4(notes, _UNIT * width + place)
                discount = load4(notes, _DISCOUNT * width + place)
                number = load4(notes, _NUMBER * width + place)
                price = multiply_add(multiply(a_dots, a_unit), unit, add(square, splat4(a_square)))
                price = multiply(price, discount)
                a_target, a_best = (
                    where_less(price, a_best, number, a_target),
                    minimum(price, a_best),
                )
                price = multiply_add(multiply(b_dots, b_unit), unit, add(square, splat4(b_square)))
                price = multiply(price, discount)
                b_target, b_best = (
                    where_less(price, b_best, number, b_target),
                    minimum(price, b_best),
                )
            for i, own_square, best, target in (
                (a, a_square, a_best, a_target),
                (b, b_square, b_best, b_target),
            ):
                least = smallest(best)
                chosen = smallest(where_less(splat4(least), best, splat4(np.inf), target))
                worth = least * (sizes[own] - masses[i]) < own_square * sizes[own]
                targets[i] = signed(chosen) if worth else own
                squares[i] = own_square * unscale
                if not _LEAST < own_square < _MOST:
                    squares[i] = square_to(X[i], factor_of(scales, i), means[own])
