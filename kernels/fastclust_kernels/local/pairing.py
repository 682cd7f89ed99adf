"""Pairing the centres that are least needed with the places where one would gain most."""

import numpy as np

from fastclust_kernels.arrays import F64, I64, Reads, Writes
from fastclust_kernels.runtime.jit import serial_kernel


@serial_kernel
def pair_off(
    prices: Reads[F64, "k"],
    removals: Reads[I64, "k"],
    mates: Reads[I64, "k"],
    gains: Reads[F64, "k + more"],
    additions: Reads[I64, "k + more"],
    pairs: Writes[I64, "2, k"],
) -> int:
    """Pair ``removals`` with ``additions``, each in its order, while the gain exceeds the price.

    A removal takes up a cluster and its mate, and each of the first k additions takes up the
    cluster that it splits. No cluster is used twice. Returns the number of pairs.
    """
    busy, count, at = np.zeros(len(gains), np.bool_), 0, 0
    for removed in removals:
        if busy[removed] or busy[mates[removed]]:
            continue
        busy[removed] = busy[mates[removed]] = True
        while at < len(additions) and busy[additions[at]]:
            at += 1
        if at == len(additions) or not gains[additions[at]] > prices[removed]:
            break
        busy[additions[at]], pairs[0, count], pairs[1, count] = True, removed, additions[at]
        count += 1
    return count
