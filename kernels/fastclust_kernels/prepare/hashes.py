"""A hash of each row, by which it is known again in another order."""

import numpy as np
from numpy.typing import NDArray

from fastclust_kernels.arrays import U32, Reads, Writes
from fastclust_kernels.runtime.jit import inline_routine, serial_kernel

U64 = NDArray[np.uint64]


@inline_routine
def _mix(x: np.uint64) -> np.uint64:
    """SplitMix64's finaliser: each bit of the input changes about half of the output's."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@serial_kernel
def hash_rows(words: Reads[U32, "n, w"], keys: Reads[U64, "w"], hashes: Writes[U64, "n"]) -> None:
    """Hash each row by its dot product with random odd ``keys``, modulo 2⁶⁴.

    A product keeps its factor's trailing zeros, of which round floats have many. So the high half
    of each word is first folded into the low half.
    """
    for i in range(len(words)):
        total = np.uint64(0)
        for j in range(len(keys)):
            word = np.uint64(words[i, j])
            total += (word ^ (word >> np.uint64(16))) * keys[j]
        hashes[i] = _mix(total)
