"""Random numbers that are a function of a seed and a position, so that threads share no state."""

import numpy as np

from fastclust_kernels.arrays import I64, signed
from fastclust_kernels.runtime.jit import inline_routine


@inline_routine
def mix(x: np.uint64) -> np.uint64:
    """SplitMix64's finaliser: each bit of the input changes about half of the output's."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@inline_routine
def uniform(seed: int, position: int) -> float:
    """The number in [0, 1) at a position of a seed's sequence."""
    bits = mix(np.uint64(seed) + np.uint64(position) * np.uint64(0x9E3779B97F4A7C15))
    return float(signed(bits >> np.uint64(11))) * 2.0**-53


@inline_routine
def next_uniform(stream: I64) -> float:
    """The next number of a stream, which holds a seed and a position."""
    stream[1] += 1
    return uniform(stream[0], stream[1])
