"""Centres laid out one to a lane, and the calls of the kernel that reads them."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastclust.data.checks import check_finite
from fastclust.metrics.launching import SHORT, serial_twin
from fastclust.support.work import distance_work, scans, sparing_threads
from fastclust_kernels.arrays import F32, F64, I32, Floats, frozen
from fastclust_kernels.distance.lanes import search
from fastclust_kernels.runtime.threads import shares
from fastclust_kernels.simd.vector import LANES

_FLOAT32, _INT32 = np.dtype(np.float32), np.dtype(np.int32)
_NO_DISTANCES, _NO_LIST, _NO_TABLE = (np.empty((0, 0), kind) for kind in ("d", _INT32, _FLOAT32))


def on_cache_lines(values: Any) -> Any:
    """A read-only copy that starts on a cache line, so that no vector is loaded from two."""
    room = np.empty(values.nbytes + 64, np.uint8)
    copy = np.ndarray(values.shape, values.dtype, room, -room.ctypes.data % 64)
    copy[...] = values
    return frozen(copy)


class Lanes:
    """``zeros_at`` is 0, or else makes the search one among directions, as the kernel describes."""

    def __init__(self, centers: F64, zeros_at: float = 0.0) -> None:
        self._k, d = centers.shape
        few = centers[:: 1 + self._k // 9]
        with np.errstate(over="ignore"):  # the kernel measures what overflows
            self.is_exact = np.array_equal(centers.astype(np.float32), centers)
            """Whether float32 holds the centres. A shift would then only round them."""
            origin = np.zeros(d) if self.is_exact else np.sort(few, axis=0)[len(few) // 2]
            sizes = np.abs(few - origin).max(axis=1)
            exponent = math.frexp(np.median(sizes[sizes > 0]) if sizes.any() else 1.0)[1]
            limit = 120 if self.is_exact or zeros_at else 500
            scale = 2.0 ** -max(-limit, min(limit, exponent))
            padded = np.full((self._k + -self._k % LANES, d), np.inf, np.float32)
            padded[: self._k] = (centers - origin) * scale
        panels = on_cache_lines(padded.reshape(-1, LANES, d).mT)
        self._layout = centers, panels, frozen(origin), scale, zeros_at
        self._row_work = self._k * distance_work(d)
        self._turns = itertools.cycle((False, True))
        self._short: dict[np.dtype[Any], Callable[..., int]] = {}

    def _search(self, X: Floats, threshold: float, distances: F64, near: I32, table: F32) -> None:
        if len(X) * self._row_work >= SHORT:
            with sparing_threads(len(X) * self._row_work):
                for rows in scans(len(X), self._k, X.shape[1]):
                    out = distances[rows], near[rows], table[rows]
                    if search(*self._layout, shares(), False, X[rows], threshold, *out):
                        check_finite(X, "X")
            return
        if (short := self._short.get(X.dtype)) is None:
            short = functools.partial(serial_twin(search, X.dtype), *self._layout, 1)
            self._short[X.dtype] = short
        if short(next(self._turns), X, threshold, distances, near, table):
            check_finite(X, "X")

    def nearest(self, X: Floats, count: int, threshold: float = math.inf) -> tuple[F64, I32]:
        shape = len(X), count
        distances, nearest = np.empty(shape), np.empty(shape, _INT32)
        self._search(X, threshold, distances, nearest, _NO_TABLE)
        return distances, nearest

    def table(self, X: F32) -> F32:
        table = np.empty((len(X), self._k), _FLOAT32)
        self._search(X, math.inf, _NO_DISTANCES, _NO_LIST, table)
        return table
