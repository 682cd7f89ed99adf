"""Cluster sums for rows whose labels are given, and need not be their nearest centres."""

from numba import prange

from fastclust_kernels.arrays import F64, I32, Floats, Reads, Writes, signed
from fastclust_kernels.runtime.jit import kernel
from fastclust_kernels.simd.rows import stripe
from fastclust_kernels.update.sums import add_row


@kernel
def add_labelled(
    X: Reads[Floats, "n, d"],
    rows: Reads[I32, "count"],
    weights: Reads[F64, "count"],
    labels: Reads[I32, "count"],
    centers: Reads[F64, "k, d"],
    parts: Writes[F64, "stripes, k, HEAD + d"],
) -> None:
    """Add each listed row to its stripe's k-means sums. The label ``k`` leaves a row out."""
    power = signed(2)
    for s in prange(len(parts)):
        start, stop = stripe(len(rows), signed(s), len(parts))
        sums = parts[s]
        for at in range(start, stop):
            if labels[at] < len(centers):
                add_row(X, signed(rows[at]), centers, signed(labels[at]), weights[at], power, sums)
