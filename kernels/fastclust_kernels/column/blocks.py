"""Runs of sorted values, joined from blocks of 1, 2, 4, ... values in logarithmic time.

Every term is positive, so no digit is lost, whatever the offsets and the weights. The block of
``size`` values from a multiple of ``size`` on is stored in the row of its midpoint.
"""

import numpy as np

from fastclust_kernels.arrays import F64
from fastclust_kernels.runtime.jit import inline_routine, routine

Block = tuple[float, float, float, float]
"""Some consecutive values' weight, their mean's distance from the first and from the last of them,
and their weighted squared distances from that mean."""


@inline_routine
def _block(x: F64, w: F64, blocks: F64, start: int, size: int) -> Block:
    if size == 1:
        return w[np.uint64(start)], 0.0, 0.0, 0.0
    at = np.uint64(start + size // 2)
    return blocks[at, 0], blocks[at, 1], blocks[at, 2], blocks[at, 3]


@inline_routine
def _join(left: Block, gap: float, right: Block) -> Block:
    mass, apart = left[0] + right[0], left[2] + gap + right[1]
    to_right, to_left = apart * (right[0] / mass), apart * (left[0] / mass)
    return (
        mass,
        left[1] + to_right,
        right[2] + to_left,
        left[3] + right[3] + left[0] * to_right * apart,
    )


@routine
def _gather(x: F64, w: F64, blocks: F64, start: int, stop: int, most: float) -> tuple[Block, int]:
    """Join the values from ``start`` on, up to ``stop`` or as far as weight ``most`` reaches.

    Returns their block and its end. It has one value at least.
    """
    joined, at, size = (w[start], 0.0, 0.0, 0.0), start + 1, 1
    while at < stop:
        while at & size == 0 and at + 2 * size <= stop:
            size *= 2
        while size and (at + size > stop or joined[0] + _block(x, w, blocks, at, size)[0] > most):
            size //= 2
            stop = min(stop, at + 2 * size)
        if size:
            joined = _join(joined, x[at] - x[at - 1], _block(x, w, blocks, at, size))
            at += size
    return joined, at


@routine
def center_and_cost(x: F64, w: F64, blocks: F64, power: int, i: int, j: int) -> tuple[float, float]:
    """Of the values from ``i`` up to ``j``, to full precision."""
    everything = np.float64(np.inf)
    (mass, above_first, below_last, squares), _ = _gather(x, w, blocks, i, j, everything)
    if power == 2:
        return x[i] + above_first if above_first < below_last else x[j - 1] - below_last, squares
    median = i if w[i] >= mass / 2 else min(j - 1, _gather(x, w, blocks, i, j, mass / 2)[1])
    left = _gather(x, w, blocks, i, median + 1, everything)[0]
    right = _gather(x, w, blocks, median, j, everything)[0]
    return x[median], left[0] * left[2] + right[0] * right[1]


@routine
def fill_blocks(x: F64, w: F64, blocks: F64) -> None:
    for stop in range(2, len(x) + 1, 2):
        half = 1
        while stop & (2 * half - 1) == 0:
            at = stop - half
            left, right = _block(x, w, blocks, at - half, half), _block(x, w, blocks, at, half)
            joined = _join(left, x[at] - x[at - 1], right)
            blocks[at, 0], blocks[at, 1], blocks[at, 2], blocks[at, 3] = joined
            half *= 2
