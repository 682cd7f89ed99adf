"""Rows in a Dask array or data frame. This module is imported only when one is passed."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastclust.data.base import Block, Data, R, by_block
from fastclust.data.checks import check_header, float_type
from fastclust.data.dask.columns import Unordered
from fastclust.data.dask.graphs import has_shuffle, map_rows, plans_queries
from fastclust.data.dask.partitions import Call, Layout, Partition, single_use
from fastclust.data.dask.schedulers import Scheduler, client_for, scheduler_for
from fastclust.data.dask.ties import count_ties, labels_by_count
from fastclust_kernels.arrays import I64, Floats
from fastclust_kernels.runtime.threads import serial

_MOST_ORDERED_ROWS = 2**25  # whose first order is kept in this process, at 8 bytes a row


def _rows(block: Block) -> Any:
    return block.X


def _pick(block: Block, rows: I64) -> Any:
    return block.X[rows - block.start]


def _of_each_row(
    call: Call, layout: Layout, edges: I64 | None, empty: Any, index: int, values: Any
) -> Any:
    if edges is None:
        start, n, name = 0, len(values), f"Block {index} of X"
    else:
        start, n, name = int(edges[index]), int(edges[index + 1] - edges[index]), "X"
    with serial():
        return call(single_use(values, layout, start, n, name)) if n else empty


class Partitioned(Data):
    """A Dask array. Nothing is computed until it is needed, so that predictions stay lazy."""

    lazy = True

    def __init__(self, X: Any) -> None:
        check_header(X.shape, X.dtype)
        if math.isnan(X.shape[1]):
            raise ValueError("X has an unknown number of columns. Call compute_chunk_sizes().")
        self._layout = Layout(int(X.shape[1]), float_type(X.dtype), ())
        self._array = X.rechunk({1: -1}) if X.numblocks[1] > 1 else X
        self.dtype = self._layout.dtype
        self._edges = None if math.isnan(X.shape[0]) else np.cumsum([0, *X.chunks[0]])
        self.report_rows = max(1024, 2**17 // X.numblocks[0])

    @property
    def width(self) -> int:
        return self._layout.width

    @functools.cached_property
    def _shuffled(self) -> bool:
        return has_shuffle(self._array)

    def _array_for_passes(self) -> Any:
        return self._array

    def _may_reorder(self) -> bool:
        """Whether a block may come again in another order, so that the first is worth keeping."""
        if self.rereads:
            return not self._shuffled  # without a cluster, a shuffle is run only once
        return self._shuffled  # a worker may be lost

    @functools.cached_property
    def _scheduler(self) -> Scheduler:
        return scheduler_for(self._array_for_passes(), self._shuffled)

    @functools.cached_property
    def rereads(self) -> bool:  # type: ignore[override]
        return client_for(self._array) is None

    @property
    def edges(self) -> I64:
        if self._edges is None:
            edges = np.cumsum([0, *self._scheduler.lengths()])
            check_header((int(edges[-1]), self.width), self.dtype)
            self._edges = edges
        return self._edges

    @functools.cached_property
    def shape(self) -> tuple[int, int]:  # type: ignore[override]
        return int(self.edges[-1]), self.width

    def _place(self, layout: Layout) -> None:
        spans = zip(self.edges[:-1].tolist(), self.edges[1:].tolist(), strict=True)
        partitions = [Partition(layout, a, b - a, self.weights[a:b]) for a, b in spans]
        # Weights given by position belong to no known order of rows that change places.
        matched = self._layout.weighted or not len(self.weights)
        keeps_order = matched and self.shape[0] <= _MOST_ORDERED_ROWS and self._may_reorder()
        for partition in partitions:
            partition.keeps_order = keeps_order
        self._scheduler.place(partitions)

    @functools.cached_property
    def _run(self) -> Callable[[dict[int, Any]], list[Any]]:
        self._place(self._layout)
        return self._scheduler.run

    def _on_all(self, call: Call) -> dict[int, Any]:
        return dict.fromkeys(np.flatnonzero(np.diff(self.edges)).tolist(), call)

    def weights_in_order(self, sample_weight: Any) -> Any:
        if self._shuffled and np.ndim(sample_weight):
            raise ValueError(
                "X comes from a join, sort or shuffle, so its rows have no fixed order in which "
                "to list sample_weight. Pass X as a Dask frame and sample_weight as a column of "
                "the same frame, or persist that frame first."
            )
        return sample_weight

    def map(self, function: Callable[..., R], *args: Any) -> list[R]:
        results = self._run(self._on_all(Call(function, *args)))
        self.watch(self.shape[0], self.shape[0])
        return results

    def take(self, rows: I64) -> Floats:
        taken, places = (
            np.empty((len(rows), self.width), self.dtype),
            dict(by_block(rows, self.edges)),
        )
        parts = self._run({index: Call(_pick, rows[at]) for index, at in places.items()})
        for at, part in zip(places.values(), parts, strict=True):
            taken[at] = part
        return taken

    def all_rows(self) -> Floats:
        return np.concatenate(self.map(_rows))

    def _lazily(self, call: Call, dtype: Any, width: int | None = None) -> Any:
        """Return a Dask array that depends on ``X`` alone, and so outlives the fit's memos."""
        empty = np.empty(0 if width is None else (0, width), dtype)
        # With query planning, Dask cannot compute an array of unknown length, so rows are counted.
        edges = self.edges if plans_queries() else self._edges
        rows = self._array.chunks[0] if edges is None else np.diff(edges).tolist()
        layout = self._layout._replace(weighted=False)
        function = functools.partial(_of_each_row, call, layout, edges, empty)
        results = map_rows(self._array, function, rows, empty)
        return Unordered.of(results) if self._shuffled else results

    def per_row(
        self, function: Callable[..., Any], *args: Any, dtype: Any, width: int | None = None
    ) -> Any:
        return self._lazily(Call(function, *args), dtype, width)

    def labels(self, function: Callable[..., Any], *args: Any, last_tie: int) -> Any:
        if self._edges is None or not 0 <= last_tie < self._edges[-1]:  # no tie is dropped
            return self.per_row(function, *args, dtype=np.int32)
        index = int(np.searchsorted(self._edges, last_tie, "right")) - 1
        return self._labels_with_ties(Call(function, *args), last_tie, index)

    def _labels_with_ties(self, call: Call, last_tie: int, index: int) -> Any:
        """``index`` is the block that holds ``last_tie``."""
        [(kept, _)] = self._run({index: Call(count_ties, call, last_tie)})
        return self._lazily(Call(labels_by_count, call, last_tie, kept), np.int32)
