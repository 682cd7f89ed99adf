"""Centres laid out one to a lane, and the calls of the kernel that reads them."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastclust.data.checks import check_finite
from fastclust.metrics.launching import SHORT, serial_twin
from fastclust.metrics.lower import PackedRows, on_cache_lines
from fastclust.support.work import distance_work, scans, sparing_threads
from fastclust_kernels.arrays import F32, F64, I32, Floats, frozen
from fastclust_kernels.distance.lanes import search
from fastclust_kernels.distance.lower import packed_length
from fastclust_kernels.runtime.threads import shares
from fastclust_kernels.simd.vector import LANES, TILE

_FLOAT32, _INT32 = np.dtype(np.float32), np.dtype(np.int32)
_NO_DISTANCES, _NO_LIST, _NO_TABLE = (np.empty((0, 0), kind) for kind in ("d", _INT32, _FLOAT32))
_MANY_VALUES = 2**14  # of all centres: fewer are read before a row is rounded to 16 bits
_CROWD = 16
"""Bounds do not pay if they leave more than one centre in so many in doubt."""


class _Layout:
    """One form of the centres, as the first arguments of the kernel."""

    def __init__(
        self, centers: F64, panels: F32, origin: F64, scale: float, zeros_at: float
    ) -> None:
        self._layout, (self._k, d) = (centers, panels, origin, scale, zeros_at), centers.shape
        self._row_work = self._k * distance_work(d)
        self.is_packed: bool = panels.shape[2] == TILE
        self._turns = itertools.cycle((False, True))
        self._short: dict[np.dtype[Any], Callable[..., int]] = {}

    def search(self, X: Floats, threshold: float, distances: F64, near: I32, table: F32) -> None:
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


def _bounds_are_sharp(packed: PackedRows, centers: F64) -> bool:
    """Whether they tell most of a few centres from nearly all others."""
    few = centers[:: 1 + len(centers) // 9]
    blurred = (packed.bounds(few)[:, : len(centers)] == 0).sum(axis=1) - 1
    trusted = np.isfinite(packed.strips[:, -1]).all()
    return bool(trusted and np.median(blurred) * _CROWD <= len(centers))


class Lanes:
    """``zeros_at`` is 0, or else makes the search one among directions, as the kernel describes."""

    def __init__(self, centers: F64, zeros_at: float = 0.0) -> None:
        self._centers, self._zeros_at = centers, zeros_at
        with np.errstate(over="ignore"):
            self.is_exact = np.array_equal(centers.astype(np.float32), centers)
            """Whether float32 holds the centres. A shift would then only round them."""

    @functools.cached_property
    def _floats(self) -> _Layout:
        centers, (k, d) = self._centers, self._centers.shape
        few = centers[:: 1 + k // 9]
        with np.errstate(over="ignore"):  # the kernel measures what overflows
            origin = np.zeros(d) if self.is_exact else np.sort(few, axis=0)[len(few) // 2]
            sizes = np.abs(few - origin).max(axis=1)
            exponent = math.frexp(np.median(sizes[sizes > 0]) if sizes.any() else 1.0)[1]
            limit = 120 if self.is_exact or self._zeros_at else 500
            scale = 2.0 ** -max(-limit, min(limit, exponent))
            padded = np.full((k + -k % LANES, d), np.inf, np.float32)
            padded[:k] = (centers - origin) * scale
        panels = on_cache_lines(padded.reshape(-1, LANES, d).mT)
        return _Layout(centers, panels, frozen(origin), scale, self._zeros_at)

    @functools.cached_property
    def _for_lists(self) -> _Layout:
        centers, (k, d) = self._centers, self._centers.shape
        if packed_length(d) < d and k >= TILE and centers.size >= _MANY_VALUES:
            packed = PackedRows(centers)
            if _bounds_are_sharp(packed, centers):
                return _Layout(
                    centers, packed.strips, packed.origin, 1 / packed.unit, self._zeros_at
                )
        return self._floats

    @property
    def lists_by_products(self) -> bool:
        return self._for_lists.is_packed

    def nearest(self, X: Floats, count: int, threshold: float = math.inf) -> tuple[F64, I32]:
        shape = len(X), count
        distances, nearest = np.empty(shape), np.empty(shape, _INT32)
        self._for_lists.search(X, threshold, distances, nearest, _NO_TABLE)
        return distances, nearest

    def table(self, X: F32) -> F32:
        table = np.empty((len(X), len(self._centers)), _FLOAT32)
        self._floats.search(X, math.inf, _NO_DISTANCES, _NO_LIST, table)
        return table
