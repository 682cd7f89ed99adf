"""The two steps of a blocked matrix product in float64: transposing, and summing outer products."""

from typing import Any

from numba import types

from fastclust_kernels.arrays import F64
from fastclust_kernels.runtime.jit import inline_routine
from fastclust_kernels.simd.vector import (
    LANES,
    _address,
    _index,
    _read,
    _shuffle,
    _write,
    intrinsic,
    load16,
    multiply_add,
    splat16,
    widen,
)

WIDTH = 16
SIDE = 8 if LANES == 16 else 4
"""The side of the squares that are transposed."""
HEIGHT = 6 if LANES == 16 else 2
"""The most rows of a block of products whose sums fit in the registers."""


@intrinsic
def transpose_square(typer: Any, source: Any, at: Any, stride: Any, out: Any, to: Any) -> Any:
    """Transpose the square at ``at``, with rows ``stride`` apart, into rows of ``WIDTH``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        starts = (builder.add(args[1], builder.mul(args[2], _index(r))) for r in range(SIDE))
        rows = [_read(context, builder, source, args[0], start, SIDE) for start in starts]
        for bit in (1 << place for place in range(SIDE.bit_length() - 1)):
            # Swap this bit between each value's row and its lane.
            low = [SIDE + lane - bit if lane & bit else lane for lane in range(SIDE)]
            for r in (r for r in range(SIDE) if not r & bit):
                pair = rows[r], rows[r + bit]
                rows[r] = _shuffle(builder, *pair, low)
                rows[r + bit] = _shuffle(builder, *pair, [lane + bit for lane in low])
        for r, row in enumerate(rows):
            place = builder.add(args[4], _index(r * WIDTH))
            _write(builder, row, _address(context, builder, out, args[3], place, SIDE))

    return types.void(source, types.int64, types.int64, out, types.int64), emit


@inline_routine
def outer_products(
    left: F64, at: int, left_step: int, right: F64, to: int, right_step: int, count: int, rows: int
) -> tuple[Any, ...]:
    """Sum ``count`` products of ``rows`` values from ``left[at]`` and 16 from ``right[to]``.

    Each product takes its values one step further on. ``rows`` is 1, 2 or ``HEIGHT``, and should be
    a constant, so that the tests of it are compiled away.
    """
    a0 = a1 = a2 = a3 = a4 = a5 = splat16(0.0)
    for _ in range(count):
        values = load16(right, to)
        a0 = multiply_add(values, splat16(widen(left, at)), a0)
        if rows > 1:
            a1 = multiply_add(values, splat16(widen(left, at + 1)), a1)
        if rows > 2:
            a2 = multiply_add(values, splat16(widen(left, at + 2)), a2)
            a3 = multiply_add(values, splat16(widen(left, at + 3)), a3)
            a4 = multiply_add(values, splat16(widen(left, at + 4)), a4)
            a5 = multiply_add(values, splat16(widen(left, at + 5)), a5)
        at, to = at + left_step, to + right_step
    return a0, a1, a2, a3, a4, a5
