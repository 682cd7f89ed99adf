"""Finding the rows that are equal to an earlier one."""

import numpy as np
from numba import prange

from fastclust_kernels.arrays import F64, I32, I64, U32, Reads, Writes, signed
from fastclust_kernels.runtime.jit import allocating_routine, inline_routine, kernel, routine
from fastclust_kernels.sample.random import mix
from fastclust_kernels.simd.rows import stripe, weight
from fastclust_kernels.simd.vector import prefetch

_AHEAD = 16  # rows whose slots are fetched before they are needed, as large tables are not cached


@routine
def _hash_rows(words: U32, start: int, stop: int, hashes: U32) -> None:
    for i in range(np.uint64(start), np.uint64(stop)):
        total, key = np.uint64(0), np.uint64(0x9E3779B97F4A7C15)
        for c in range(np.uint64(words.shape[1])):
            word = np.uint64(words[i, c])
            total += (word ^ (word >> np.uint64(16))) * key  # round floats end in many zero bits
            key *= np.uint64(0xD1342543DE82EF95)
        hashes[i] = mix(total) >> np.uint64(32)


@inline_routine
def _are_equal(words: U32, a: int, b: int) -> bool:
    bits = np.uint32(0)
    for c in range(np.uint64(words.shape[1])):
        bits |= words[np.uint64(a), c] ^ words[np.uint64(b), c]
    return not bits


@allocating_routine
def _match_share(words: U32, hashes: U32, share: int, shares: int, firsts: I32) -> None:
    """Look up, in a table of their own, the rows whose hashes fall to one share."""
    rows, count = np.empty(len(hashes) + _AHEAD, np.int32), 0
    for i in range(len(hashes)):
        rows[np.uint64(count)] = i
        count += signed(hashes[np.uint64(i)]) * shares >> 32 == share
    for pad in range(count, count + _AHEAD):
        rows[pad] = 0
    mask = 1
    while mask < count + count // 2:
        mask = 2 * mask + 1
    table = np.zeros(mask + 1, np.int32)  # a row's number plus 1, or 0 for a free slot
    for r in range(count):
        prefetch(table, signed(hashes[np.uint64(rows[r + _AHEAD])]) & mask)
        row = signed(rows[r])
        slot = signed(hashes[np.uint64(row)]) & mask
        while table[np.uint64(slot)] and not _are_equal(words, row, table[np.uint64(slot)] - 1):
            slot = (slot + 1) & mask
        if not table[np.uint64(slot)]:
            table[np.uint64(slot)] = row + 1
        firsts[np.uint64(row)] = table[np.uint64(slot)] - 1


@kernel
def number_rows(
    words: Reads[U32, "n, w"],
    weights: Reads[F64, "n or 0"],
    shares: int,
    numbers: Writes[I32, "n"],
    rows: Writes[I64, "n"],
    totals: Writes[F64, "n"],
) -> int:
    """Number the distinct rows of bits in the order in which they first appear, and count them.

    ``rows`` gets where each first appears, and ``totals`` the weight of all its repeats.
    """
    n, hashes = len(words), np.empty(len(words), np.uint32)
    for part in prange(shares):
        start, stop = stripe(n, signed(part), shares)
        _hash_rows(words, start, stop, hashes)
    for share in prange(shares):
        _match_share(words, hashes, signed(share), shares, numbers)
    count = 0
    for i in range(n):  # without a branch, which would be mispredicted
        first = np.uint64(numbers[i])
        numbers[i], rows[count], totals[count] = count, i, 0.0
        numbers[i] = numbers[first]
        totals[np.uint64(numbers[i])] += weight(weights, i)
        count += signed(first) == i
    return count


@kernel
def spread_ranks(
    numbers: Reads[I32, "n"],
    labels: Reads[I32, "distinct"],
    first: Reads[F64, "distinct"],
    second: Reads[F64, "distinct"],
    all_labels: Writes[I32, "n"],
    all_first: Writes[F64, "n"],
    all_second: Writes[F64, "n"],
) -> None:
    """Give each row the label and the two distances of the distinct row that it repeats."""
    for i in prange(len(numbers)):
        at = np.uint64(numbers[i])
        all_labels[i], all_first[i], all_second[i] = labels[at], first[at], second[at]
