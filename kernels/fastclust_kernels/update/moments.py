"""Sums of a batch of rows, weighed by their shares in the components of a soft clustering.

The *moments* are a float64 matrix whose columns are padded to a multiple of ``WIDTH``. Each
component has ``OWN`` rows. ``TOTALS`` starts with its mass, ``FIRST`` is the weighted sum of
``x - anchor``, and ``SECOND`` that of its squares. Lower triangles of products may follow, each
padded to an even number of rows:

- One for each component holds the products of its differences, and replaces ``SECOND``.
- A single one, for components with an ``origin``, holds those of ``x - anchor`` with
  ``x - origin``, added up over the components. That takes one product for a row, and not k.

Sums have one column to a lane, and take in just the rows that have a share in the component.
"""

from typing import NamedTuple

import numpy as np

from fastclust_kernels.arrays import F64, I64, signed
from fastclust_kernels.distance.components import Components
from fastclust_kernels.runtime.jit import inline_routine, routine
from fastclust_kernels.simd.blocks import HEIGHT, WIDTH, outer_products
from fastclust_kernels.simd.vector import (
    add,
    load16,
    multiply,
    multiply_add,
    splat16,
    store,
    subtract,
    widen,
)

TOTALS, FIRST, SECOND, OWN = range(4)
MASS, COST = 0, 1
"""Columns of ``TOTALS``. The first component's ``COST`` is the objective of all rows."""


class Batch(NamedTuple):
    """Rows, and room to sum them. The three matrices have one shape."""

    rows: F64
    masses: F64
    """The factors that turn each row's entries in the table into its pulls."""
    members: I64
    pulls: F64
    left: F64
    right: F64
    """The two factors of the products."""


@routine
def _list_members(table: F64, j: int, k: int, strips: int, batch: Batch) -> int:
    """List the rows that pull on component ``j``, without a branch, and one more without pull."""
    count, members, pulls = np.uint64(0), batch.members, batch.pulls
    for s in range(strips):
        for lane in range(WIDTH):
            pull = widen(table, (s * k + j) * WIDTH + lane) * widen(batch.masses, s * WIDTH + lane)
            members[count], pulls[count] = s * WIDTH + lane, pull
            count += np.uint64(pull > 0.0)
    members[count], pulls[count] = members[0], 0.0
    return signed(count)


@routine
def _add_squares(batch: Batch, count: int, anchor: F64, out: F64) -> None:
    """Add the members to one component's first and second moments."""
    rows, _, members, pulls, _, _ = batch
    stride, wide = rows.shape[1], len(anchor)
    for c in range(0, wide, WIDTH):
        at = load16(anchor, c)
        first = second = other = splat16(0.0)
        for r in range(0, count, 2):  # one sum alone would wait for its own last step
            a = subtract(load16(rows, members[np.uint64(r)] * stride + c), at)
            b = subtract(load16(rows, members[np.uint64(r + 1)] * stride + c), at)
            pulled_a = multiply(a, splat16(widen(pulls, r)))
            pulled_b = multiply(b, splat16(widen(pulls, r + 1)))
            first = add(first, add(pulled_a, pulled_b))
            second, other = multiply_add(pulled_a, a, second), multiply_add(pulled_b, b, other)
        store(out, FIRST * wide + c, add(first, load16(out, FIRST * wide + c)))
        store(out, SECOND * wide + c, add(add(second, other), load16(out, SECOND * wide + c)))


@routine
def _list_factors(batch: Batch, count: int, anchor: F64, out: F64) -> None:
    """Add the members to one component's first moments, and list the factors of its products."""
    rows, _, members, pulls, left, right = batch
    stride, wide = rows.shape[1], len(anchor)
    for c in range(0, wide, WIDTH):
        at, first = load16(anchor, c), load16(out, FIRST * wide + c)
        for r in range(count):
            gap = subtract(load16(rows, members[np.uint64(r)] * stride + c), at)
            pulled = multiply(gap, splat16(widen(pulls, r)))
            first = add(first, pulled)
            store(left, r * stride + c, pulled)
            store(right, r * stride + c, gap)
        store(out, FIRST * wide + c, first)


@routine
def _pool(batch: Batch, count: int, anchor: F64) -> None:
    """Add the members' weighted differences to their rows of ``left``."""
    rows, _, members, pulls, left, _ = batch
    for r in range(count):
        at, pull = members[np.uint64(r)] * rows.shape[1], splat16(widen(pulls, r))
        for c in range(0, len(anchor), WIDTH):
            gap = subtract(load16(rows, at + c), load16(anchor, c))
            store(left, at + c, multiply_add(gap, pull, load16(left, at + c)))


@routine
def _start_pooling(batch: Batch, count: int, origin: F64, wide: int) -> None:
    """Rows without mass get factors of zero, since they may be too far for any product."""
    rows, masses, _, _, left, right = batch
    for r in range(count):
        for c in range(0, wide, WIDTH):
            store(left, r * rows.shape[1] + c, splat16(0.0))
            store(right, r * rows.shape[1] + c, splat16(0.0))
        for c in range(len(origin) if masses[r] > 0.0 else 0):
            right[r, c] = rows[r, c] - origin[c]


@inline_routine
def _add_block(batch: Batch, count: int, a: int, c: int, height: int, out: F64) -> None:
    stride, wide = batch.rows.shape[1], out.shape[1]
    sums = outer_products(batch.left, a, stride, batch.right, c, stride, count, height)
    for r in range(height):
        store(out, (a + r) * wide + c, add(sums[r], load16(out, (a + r) * wide + c)))


@routine
def _add_products(batch: Batch, count: int, out: F64) -> None:
    """Add the products of the first ``count`` factors to a lower triangle."""
    even = len(out)
    for a in range(0, even % HEIGHT, 2):
        _add_block(batch, count, a, signed(0), signed(2), out)
    for a in range(even % HEIGHT, even, HEIGHT):
        for c in range(0, a + HEIGHT, WIDTH):
            _add_block(batch, count, a, c, signed(HEIGHT), out)


@routine
def add_batch(batch: Batch, strips: int, table: F64, model: Components, moments: F64) -> None:
    """Add so many strips to the moments. Row ``s k + j`` of ``table`` has their shares in ``j``."""
    (k, d), anchors = model.centers.shape, model.anchors
    even, triangles = d + d % 2, moments[OWN * k :]
    pooled = len(triangles) > 0 and len(model.origin) > 0
    if pooled:
        _start_pooling(batch, strips * WIDTH, model.origin[0], anchors.shape[1])
    for j in range(k):
        count, own, mass = _list_members(table, j, k, strips, batch), moments[OWN * j :], 0.0
        if not count:
            continue
        for r in range(count):
            mass += widen(batch.pulls, r)
        own[TOTALS, MASS] += mass
        if len(triangles) and not pooled:
            _list_factors(batch, count, anchors[j], own)
            _add_products(batch, count, triangles[j * even : (j + 1) * even])
        else:
            _add_squares(batch, count, anchors[j], own)
        if pooled:
            _pool(batch, count, anchors[j])
    if pooled:
        _add_products(batch, strips * WIDTH, triangles)
