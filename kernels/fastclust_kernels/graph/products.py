"""Products with, and coarsening of, a symmetric graph in compressed sparse rows."""

from numba import prange

from fastclust_kernels.arrays import F64, I32, I64, Reads, Writes, signed
from fastclust_kernels.runtime.jit import kernel, routine, serial_kernel
from fastclust_kernels.simd.vector import load4, multiply, multiply_add, splat4, store

_STRONG = 0.3
"""An edge is strong for a node from this share of the node's heaviest edge."""


@routine
def _gather(columns: I32, weights: F64, V: F64, own: float, i: int, out: F64) -> None:
    """Row ``i`` of the product, four quads at a time. Those that would pass its end overlap."""
    width = V.shape[1]
    if width < 4:
        for c in range(width):
            value = own * V[i, c]
            for e in range(len(columns)):
                value -= weights[e] * V[columns[e], c]
            out[i, c] = value
        return
    last, mine, scale = width - 4, i * width, splat4(own)
    for c in range(0, width, 16):
        c0, c1, c2, c3 = min(c, last), min(c + 4, last), min(c + 8, last), min(c + 12, last)
        s0, s1 = multiply(scale, load4(V, mine + c0)), multiply(scale, load4(V, mine + c1))
        s2, s3 = multiply(scale, load4(V, mine + c2)), multiply(scale, load4(V, mine + c3))
        for e in range(len(columns)):
            weight, at = splat4(-weights[e]), columns[e] * width
            s0 = multiply_add(weight, load4(V, at + c0), s0)
            s1 = multiply_add(weight, load4(V, at + c1), s1)
            s2 = multiply_add(weight, load4(V, at + c2), s2)
            s3 = multiply_add(weight, load4(V, at + c3), s3)
        store(out, mine + c0, s0)
        store(out, mine + c1, s1)
        store(out, mine + c2, s2)
        store(out, mine + c3, s3)


@kernel
def laplacian_product(
    starts: Reads[I64, "n + 1"],
    columns: Reads[I32, "edges"],
    weights: Reads[F64, "edges"],
    diagonal: Reads[F64, "n"],
    V: Reads[F64, "n, vectors"],
    out: Writes[F64, "n, vectors"],
) -> None:
    """Compute ``out = (diag(diagonal) - W) V``."""
    for i in prange(len(diagonal)):
        first, last = starts[i], starts[i + 1]
        _gather(columns[first:last], weights[first:last], V, diagonal[i], signed(i), out)


@serial_kernel
def aggregate(
    starts: Reads[I64, "n + 1"],
    columns: Reads[I32, "edges"],
    weights: Reads[F64, "edges"],
    heaviest: Reads[F64, "n"],
    visit: Reads[I64, "n"],
    groups: Writes[I32, "n"],
) -> int:
    """Merge nodes along strong edges, and return the number of groups.

    ``heaviest`` is each node's heaviest edge, or infinity for a node that must join no other.
    ``groups`` starts at -1. A node gathers the free neighbours that are strongly tied to it;
    one that finds none joins its best neighbour.
    """
    count = 0
    for i in visit:
        if groups[i] >= 0:
            continue
        alone, best = True, -1
        for e in range(starts[i], starts[i + 1]):
            j = columns[e]
            if groups[j] < 0 and weights[e] >= _STRONG * heaviest[j]:
                groups[j], alone = count, False
            if weights[e] == heaviest[i]:
                best = j
        if alone and best >= 0 and groups[best] >= 0:
            groups[i] = groups[best]
            continue
        if alone and best >= 0:
            groups[best] = count
        groups[i] = count
        count += 1
    return count
