"""Products with, and coarsening of, a symmetric graph in compressed sparse rows."""

from numba import prange

from fastclust_kernels.arrays import F64, I32, I64, Reads, Writes
from fastclust_kernels.runtime.jit import kernel, routine, serial_kernel

_STRONG = 0.3
"""An edge is strong for a node from this share of the node's heaviest edge."""


@routine
def _gather(columns: I32, weights: F64, V: F64, own: float, mine: F64, out: F64) -> None:
    for c in range(len(out)):
        out[c] = own * mine[c]
    whole = len(columns) - len(columns) % 4
    for e in range(0, whole, 4):
        w0, w1, w2, w3 = weights[e], weights[e + 1], weights[e + 2], weights[e + 3]
        v0, v1, v2, v3 = V[columns[e]], V[columns[e + 1]], V[columns[e + 2]], V[columns[e + 3]]
        for c in range(len(out)):
            out[c] -= (w0 * v0[c] + w1 * v1[c]) + (w2 * v2[c] + w3 * v3[c])
    for e in range(whole, len(columns)):
        w0, v0 = weights[e], V[columns[e]]
        for c in range(len(out)):
            out[c] -= w0 * v0[c]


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
        _gather(columns[first:last], weights[first:last], V, diagonal[i], V[i], out[i])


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
