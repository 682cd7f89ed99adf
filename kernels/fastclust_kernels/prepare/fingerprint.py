"""A hash of a whole array, at the speed of reading it, by which to notice that it was changed."""

import numpy as np

from fastclust_kernels.arrays import U32, Reads, signed
from fastclust_kernels.runtime.jit import serial_kernel

_STEPS = np.uint32(0x9E3779B1), np.uint32(0x85EBCA6B)  # odd, so that no key repeats


@serial_kernel
def fingerprint(words: Reads[U32, "size"]) -> int:
    """The NH hash (Black et al. 1999): add keys to two words, and sum such pairs' full products.

    The keys follow from the place, so words that trade places change the hash too.
    """
    half = len(words) // 2
    front, back = words[:half], words[len(words) - half :]
    total = np.uint64(words[half]) if len(words) % 2 else np.uint64(0)
    for at in range(half):
        first = np.uint32(front[at] + np.uint32(at + 1) * _STEPS[0])
        second = np.uint32(back[at] + np.uint32(at + 1) * _STEPS[1])
        total += np.uint64(first) * np.uint64(second)
    return signed(total)
