"""Widening float16, which NumPy does one value at a time."""

import numpy as np
from numpy.typing import NDArray

from fastclust_kernels.arrays import F32, Reads, Writes
from fastclust_kernels.runtime.jit import serial_kernel

U16 = NDArray[np.uint16]


@serial_kernel
def widen_halves(halves: Reads[U16, "size"], out: Writes[F32, "size"]) -> None:
    """Turn the bits of float16 values into float32, exactly, without branches that hinder SIMD.

    It runs on one thread, since it is called by the thread that reads ahead, and by Dask's.
    """
    for i in range(len(out)):
        size, sign = np.uint32(halves[i] & 0x7FFF), np.uint32(halves[i] & 0x8000)
        # The exponent's bias goes from 15 to 127. That of infinity and NaN goes from 31 to 255.
        shift = np.uint32(224 << 23) if size >= 0x7C00 else np.uint32(112 << 23)
        normal = np.uint32(np.uint32(size << 13) + shift)
        subnormal = np.float32(np.float32(np.int32(size)) * np.float32(2.0**-24)).view(np.uint32)
        bits = subnormal if size < 0x400 else normal
        out[i] = np.uint32(bits | np.uint32(sign << 16)).view(np.float32)
