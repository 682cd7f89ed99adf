"""Rows laid out once, for quick lower bounds on their Euclidean distances to many candidates."""

import math
from typing import Any

import numpy as np

from fastclust.support.work import calls
from fastclust_kernels.arrays import F32, F64, Floats, frozen
from fastclust_kernels.distance.lower import lower_table, pack_vectors, packed_length
from fastclust_kernels.simd.vector import TILE

_PROBES = 16  # rows that stand for all in choosing the origin and the unit


def on_cache_lines(values: Any) -> Any:
    """A read-only copy that starts on a cache line, so that no vector is loaded from two."""
    room = np.empty(values.nbytes + 64, np.uint8)
    copy = np.ndarray(values.shape, values.dtype, room, -room.ctypes.data % 64)
    copy[...] = values
    return frozen(copy)


class PackedRows:
    """A squared bound is short by at most about a thousandth of the squared distances of its two
    ends from the middle of the rows. A caller measures what that leaves in doubt."""

    def __init__(self, X: Floats) -> None:
        few = X[:: 1 + len(X) // _PROBES].astype(np.float64)
        self.origin = frozen(np.sort(few, axis=0)[len(few) // 2])
        with np.errstate(over="ignore"):
            sizes = np.abs(few - self.origin).max(axis=1)
        exponent = math.frexp(np.median(sizes[sizes > 0]) if sizes.any() else 1.0)[1]
        self.unit: float = 2.0 ** max(-400, min(400, exponent))
        """The distance that a bound of 1 stands for."""
        packed = np.pad(self._packed(X), ((0, -len(X) % TILE), (0, 0)))
        self.strips = on_cache_lines(packed.reshape(-1, TILE, packed.shape[1]).mT)

    def _packed(self, X: Floats) -> F32:
        packed = np.empty((len(X), packed_length(X.shape[1])), np.float32)
        pack_vectors(frozen(X), self.origin, 1 / self.unit, packed)
        return packed

    def reach(self, distances: F64) -> F32:
        """A limit for each row's bound, which admits all that is nearer than its distance."""
        limits = np.full(len(self.strips) * TILE, -1.0, np.float32)
        with np.errstate(over="ignore"):
            limits[: len(distances)] = distances * ((1 + 2.0**-22) / self.unit)
        return limits

    def bounds(self, candidates: Floats) -> F32:
        """A line for each candidate, with a bound for each row and then some padding."""
        packed = self._packed(candidates)
        table = np.empty((len(packed), len(self.strips) * TILE), np.float32)
        for part in calls(len(packed), self.strips.size):
            lower_table(self.strips, packed[part], len(self.origin), table[part])
        return table
