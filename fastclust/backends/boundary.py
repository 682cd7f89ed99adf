"""The boundary cache: one reading of a block gives the cut, the sums and the labels.

Trimming needs two passes, one to find the cut and one to sum the rows before it. Where rows come
from a disk or a network, the first pass does both. It sums the rows nearer than the band that
should hold the cut, and copies the few rows inside that band to the block's memo.
"""

import functools
import hashlib
import math
from typing import Any, NamedTuple

import numpy as np

from fastclust.backends.cut import Cut
from fastclust.backends.protocol import (
    Assignment,
    Backend,
    Band,
    Drawn,
    Importance,
    Members,
    Sampler,
    Step,
)
from fastclust.data import Block
from fastclust_kernels.arrays import F64, I32, frozen

_LARGEST_SHARE = 0.5  # of a block's rows: a wider band is not worth copying
_DEAR_SCAN = 2048  # values in the centres: from here a pass keeps its labels, in case it is last


class _Boundary(NamedTuple):
    question: tuple[Backend, int, bytes]
    band: Band
    members: Members
    rows: Any
    """A copy of the members."""
    inner_sums: F64
    """The sums of the rows below the band."""


class _CachedAssignment(Assignment):
    """Reads the block only for an answer that the boundary cache does not hold."""

    def __init__(self, backend: Backend, block: Block, centers: Any, power: int) -> None:
        self._backend, self._block, self._centers, self._power = backend, block, centers, power

    @functools.cached_property
    def _read(self) -> Assignment:
        return self._backend.assign(self._block, self._centers, self._power)

    @functools.cached_property
    def _question(self) -> tuple[Backend, int, bytes]:
        """The centres are known by their hash, since they may be larger than the whole memo."""
        return self._backend, self._power, hashlib.sha256(frozen(self._centers).data).digest()

    def _remember_labels(self, cut: Cut) -> None:
        narrow = np.min_scalar_type(-len(self._centers))
        self._block.memo["labels"] = self._question, cut, self._read.labels(cut).astype(narrow)

    def _recall(self, low: float, high: float) -> _Boundary | None:
        known: _Boundary | None = self._block.memo.get("boundary")
        if known is None or known.question != self._question:
            return None
        covers = known.band[0] <= low and high <= known.band[1] and low < math.inf
        return known if covers else None

    def nearest(self) -> I32:
        return self._read.nearest()

    def distances(self, step: int = 1) -> F64:
        return self._read.distances(step)

    def draw(self, cut: Cut, importance: Importance) -> Drawn:
        return self._read.draw(cut, importance)

    def in_band(self, band: Band) -> Members:
        block = self._block
        if known := self._recall(*band):
            rows, distances, above = known.members
            inside = (band[0] <= distances) & (distances <= band[1])
            above += float(block.weights_at(rows[distances > band[1]]).sum())
            return Members(rows[inside], distances[inside], above)
        block.memo.pop("boundary", None)
        block.memo.pop("labels", None)
        rows, distances, above = self._read.in_band(band)
        members = Members(rows.copy(), distances, above)  # a view would hold on to a whole column
        if len(rows) <= _LARGEST_SHARE * block.n and band[0] < math.inf:
            copy, inner_sums = block.X[rows], self._read.sums(Cut.below(band[0]))
            copy = frozen(copy) if isinstance(copy, np.ndarray) else copy  # or else it is sparse
            block.memo["boundary"] = _Boundary(self._question, band, members, copy, inner_sums)
            self._remember_labels(Cut.at(band[1]))
        return members

    def sums(self, cut: Cut) -> F64:
        if not (known := self._recall(cut.threshold, cut.threshold)):
            if np.size(self._centers) >= _DEAR_SCAN:
                self._remember_labels(cut)
            return self._read.sums(cut)
        rows, weights = known.members.rows, self._block.weights
        if not len(rows):
            return known.inner_sums
        boundary = cut.counted_from(self._block.start).row
        place = int(np.searchsorted(rows, boundary)) if boundary >= 0 else -1
        members = Block(known.rows, frozen(weights[rows]) if len(weights) else weights, 0, {})
        assigned = self._backend.assign(members, self._centers, self._power)
        return known.inner_sums + assigned.sums(cut._replace(row=place))

    def labels(self, cut: Cut) -> I32:
        question, labelled_at, stored = self._block.memo.get("labels", (None, None, None))
        if question is None or question != self._question:
            return self._read.labels(cut)
        labels: I32 = stored.astype(np.int32)
        if labelled_at == cut:
            return labels
        known = self._recall(cut.threshold, cut.threshold)
        if known is None or labelled_at != Cut.at(known.band[1]):
            return self._read.labels(cut)
        rows, distances, _ = known.members
        labels[rows[~cut.counted_from(self._block.start).keeps(distances, rows)]] = -1
        return labels


class Rereading(Backend):
    """Another back end with the boundary cache, for rows that each pass must fetch anew."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def assign(self, block: Block, centers: Any, power: int) -> Assignment:
        return _CachedAssignment(self._backend, block, centers, power)

    def two_nearest(self, block: Block, centers: Any) -> tuple[I32, F64, F64]:
        return self._backend.two_nearest(block, centers)

    def step(self, sums: F64, centers: F64, power: int) -> Step:
        return self._backend.step(sums, centers, power)

    def sampler(self, block: Block, m: float, power: int, centers: Any) -> Sampler:
        return self._backend.sampler(block, m, power, centers)

    def sampler_at(
        self, block: Block, m: float, power: int, distances: F64, cap: float | None = None
    ) -> Sampler:
        return self._backend.sampler_at(block, m, power, distances, cap)
