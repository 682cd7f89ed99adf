"""Greedy choices for an exchange of centres, each of which rules out some later ones."""

import numpy as np

from fastclust_kernels.arrays import F64, I32, I64, Reads, Writes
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


@serial_kernel
def lead_groups(
    order: Reads[I64, "some"],
    near: Reads[I32, "n, few"],
    savings: Reads[F64, "n, few"],
    leaders: Writes[I64, "some"],
) -> int:
    """List the rows of ``order`` whose group shares no row with that of an earlier leader.

    A row's group is itself and those ``near`` it that it saves anything. Returns their number.
    """
    served, count = np.zeros(len(near), np.bool_), 0
    for row in order:
        taken = served[row]
        for place in range(near.shape[1]):
            taken |= savings[row, place] > 0.0 and served[near[row, place]]
        if not taken:
            leaders[count], served[row] = row, True
            for place in range(near.shape[1]):
                served[near[row, place]] |= savings[row, place] > 0.0
            count += 1
    return count
