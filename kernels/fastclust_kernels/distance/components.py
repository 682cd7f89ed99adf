"""Squared distances from a batch of rows to the components of a soft clustering.

A batch is held as *strips* of ``WIDTH`` rows, one row to a lane, so a row's result never depends
on its neighbours.
"""

from typing import Any, NamedTuple

import numpy as np

from fastclust_kernels.arrays import F64, Floats, Reads, Writes, signed
from fastclust_kernels.distance.gram import ROWS, few_rows
from fastclust_kernels.runtime.jit import inline_routine, reordering_routine, routine, serial_kernel
from fastclust_kernels.simd.blocks import HEIGHT, SIDE, WIDTH, outer_products, transpose_square
from fastclust_kernels.simd.vector import (
    load16,
    multiply,
    multiply_add,
    splat16,
    store,
    subtract,
    widen,
)


class Components(NamedTuple):
    """Each component's squared distance is its ``penalty`` plus one of four forms.

    The plain one is ``|x - center|²``. With ``scales`` it is ``|(x - center) scales|²``, and with a
    root for each component ``|(x - center) root|²``. With an ``origin``, ``x`` first becomes
    ``(x - origin) roots[0]``.
    """

    centers: Reads[F64, "k, d"]
    scales: Reads[F64, "0 or k, d"]
    roots: Reads[F64, "0 or 1 or k, d, d"]
    """Upper triangular."""
    origin: Reads[F64, "0 or 1, d"]
    penalties: Reads[F64, "k"]
    """Not negative."""
    fuzziness: float
    anchors: Reads[F64, "k, padded"]
    """The points about which moments are taken, padded to a multiple of ``WIDTH``."""


@routine
def gather(X: Floats, first: int, last: int, rows: F64, strip: F64) -> None:
    """Copy a strip both ways: to ``rows``, and transposed. Row ``last`` pads it."""
    d, stride = X.shape[1], rows.shape[1]
    whole = d - d % WIDTH
    for lane in range(WIDTH):
        source = min(first + lane, last) * d
        for c in range(0, whole, WIDTH):
            store(rows, lane * stride + c, load16(X, source + c))
        for c in range(whole, d):
            value = widen(X, source + c)
            rows[np.uint64(lane), np.uint64(c)] = strip[np.uint64(c * WIDTH + lane)] = value
    for c in range(0, whole, SIDE):
        for lane in range(0, WIDTH, SIDE):
            transpose_square(rows, lane * stride + c, stride, strip, c * WIDTH + lane)


@inline_routine
def _whiten_block(gaps: F64, root: F64, c: int, count: int, out: F64) -> None:
    sums = outer_products(root, c, len(root), gaps, signed(0), signed(WIDTH), c + count, count)
    for r in range(count):
        store(out, (c + r) * WIDTH, sums[r])


@reordering_routine
def _add_multiple(values: F64, factor: float, total: F64) -> None:
    for c in range(len(values)):
        total[c] += factor * values[c]


@routine
def _whiten_one(gaps: F64, step: int, root: F64, out: F64) -> None:
    """Whiten every ``step``-th of ``gaps``, with the very roundings of a strip."""
    d = len(root)
    for c in range(d):
        out[c] = 0.0
    whole = d - d % WIDTH
    for c in range(0, whole, 4):  # from a whole vector on, through the zeros below the diagonal
        a, b = splat16(gaps[c * step]), splat16(gaps[(c + 1) * step])
        e, f = splat16(gaps[(c + 2) * step]), splat16(gaps[(c + 3) * step])
        for at in range(c - c % WIDTH, whole, WIDTH):
            sums = multiply_add(load16(root, c * d + at), a, load16(out, at))
            sums = multiply_add(load16(root, (c + 1) * d + at), b, sums)
            sums = multiply_add(load16(root, (c + 2) * d + at), e, sums)
            store(out, at, multiply_add(load16(root, (c + 3) * d + at), f, sums))
    for c in range(d if whole < d else 0):
        _add_multiple(root[c, max(c, whole) :], gaps[c * step], out[max(c, whole) : d])


@routine
def _whiten(strip: F64, lone: bool, center: F64, root: F64, gaps: F64, out: F64) -> None:
    """Write ``(x - center) root``. A ``lone`` row, in all lanes, reads the root along memory."""
    d = len(root)
    for c in range(d):
        store(gaps, c * WIDTH, subtract(load16(strip, c * WIDTH), splat16(widen(center, c))))
    if lone:
        _whiten_one(gaps, signed(WIDTH), root, out)
        for c in range(d - 1, -1, -1):
            store(out, c * WIDTH, splat16(widen(out, c)))
        return
    if d % 2:  # the first columns are the shortest, so they take the smaller blocks
        _whiten_block(gaps, root, signed(0), signed(1), out)
    for c in range(d % 2, d % HEIGHT, 2):
        _whiten_block(gaps, root, c, signed(2), out)
    for c in range(d % HEIGHT, d, HEIGHT):
        _whiten_block(gaps, root, c, signed(HEIGHT), out)


@serial_kernel
def whiten(points: Reads[F64, "k, d"], root: Reads[F64, "d, d"], out: Writes[F64, "k, d"]) -> None:
    """``points @ root`` for an upper triangular root, rounded as the rows will be."""
    for j in range(len(points)):
        _whiten_one(points[j], signed(1), root, out[j])


@inline_routine
def _add_scaled(values: Any, model: Components, at: int, squares: Any) -> Any:
    gap = subtract(values, splat16(widen(model.centers, at)))
    gap = multiply(gap, splat16(widen(model.scales, at)))
    return multiply_add(gap, gap, squares)


@routine
def measure(
    model: Components, strips: F64, lone: bool, gaps: F64, whitened: F64, table: F64
) -> None:
    """Write strip ``s``'s squared distances to component ``j`` in row ``s k + j`` of ``table``.

    They lack the penalties. ``table`` must have ``ROWS`` rows to spare.
    A batch of one row is ``lone``.
    """
    centers, scales, roots, origin, _, _, _ = model
    k, d = centers.shape
    if len(roots) > len(origin):
        for j in range(k):  # all strips meet a root while it is in cache
            for s in range(len(strips)):
                _whiten(strips[s], lone, centers[j], roots[j], gaps, whitened)
                squares = splat16(0.0)
                for c in range(d):
                    values = load16(whitened, c * WIDTH)
                    squares = multiply_add(values, values, squares)
                store(table, (s * k + j) * WIDTH, squares)
        return
    for s in range(len(strips)):
        strip = strips[s]
        if len(origin):
            _whiten(strip, lone, origin[0], roots[0], gaps, strip)
        for j in range(0, 0 if len(scales) else k, ROWS):
            few_rows(centers, j, strip, d, True, table, (s * k + j) * WIDTH)
        for j in range(0, len(scales), 2):  # one sum alone would wait for its own last step
            one, other, second = splat16(0.0), splat16(0.0), min(j + 1, k - 1)
            for c in range(d):
                values = load16(strip, c * WIDTH)
                one = _add_scaled(values, model, j * d + c, one)
                other = _add_scaled(values, model, second * d + c, other)
            store(table, (s * k + j) * WIDTH, one)
            store(table, (s * k + second) * WIDTH, other)
