"""Greedy choices for an exchange of centres, each of which rules out some later ones."""

import numpy as np

from fastclust_kernels.arrays import F64, I32, I64, Bools, Reads, Writes
from fastclust_kernels.runtime.jit import serial_kernel


@serial_kernel
def pair_off(
    prices: Reads[F64, "k"],
    removals: Reads[I64, "k"],
    mates: Reads[I64, "k"],
    light: Reads[Bools, "k"],
    gains: Reads[F64, "k + more"],
    additions: Reads[I64, "k + more"],
    pairs: Writes[I64, "2, k"],
) -> int:
    """Pair ``removals`` with ``additions``, each in its order, while the gain exceeds the price.

    Each of the first k additions splits the cluster of that number. A cluster is removed, split or
    joined by its like only once. But it can also take in any number of ``light`` ones, which hardly
    change it: one giant cluster is often the only mate, and also the only one worth a split.
    Returns the number of pairs.
    """
    busy, count, at = np.zeros(len(gains), np.bool_), 0, 0
    gone, joined = np.zeros(len(prices), np.bool_), np.zeros(len(prices), np.bool_)
    for removed in removals:
        mate = mates[removed]
        if busy[removed] or joined[removed] or gone[mate] or (busy[mate] and not light[removed]):
            continue
        busy[removed] = gone[removed] = joined[mate] = True
        busy[mate] |= not light[removed]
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
