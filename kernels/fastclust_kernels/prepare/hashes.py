"""A hash of each row, by which it is known again in another order."""

import numpy as np
from numpy.typing import NDArray

from fastclust_kernels.arrays import U32, Reads, Writes
from fastclust_kernels.runtime.jit import serial_kernel
from fastclust_kernels.sample.random import mix

U64 = NDArray[np.uint64]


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
        hashes[i] = mix(total)
