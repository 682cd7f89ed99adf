"""Rows in a Dask array or data frame. This module is imported only when one is passed."""

import functools
import math
import uuid
from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import Alias, Task, TaskRef

from fastclust.data.base import Block, Data, R, by_block
from fastclust.data.checks import check_header, float_type
from fastclust.data.dask.partitions import Layout, Partition, frame_rows
from fastclust.data.dask.schedulers import Cluster, Local, scheduler_for
from fastclust_kernels.arrays import I64, Floats


class _Call:
    """A function with all arguments but the block, in a form that Dask does not look into."""

    def __init__(self, function: Callable[..., Any], *args: Any) -> None:
        self.function, self.args = function, args

    def __call__(self, block: Block) -> Any:
        return self.function(block, *self.args)


def _pick(block: Block, rows: I64) -> Any:
    return block.X[rows - block.start]


def _of_each_row(
    call: _Call, layout: Layout, edges: I64 | None, empty: Any, values: Any, block_id: Any = None
) -> Any:
    index = block_id[0]
    if edges is None:
        partition = Partition(layout, 0, len(values))
        partition.name = f"Block {index} of X"
    else:
        partition = Partition(layout, int(edges[index]), int(edges[index + 1] - edges[index]))
    return partition.run(values, call) if partition.n else empty


def _frame_as_array(frame: Any) -> tuple[Any, Layout]:
    kinds = [getattr(dtype, "numpy_dtype", dtype) for dtype in frame.dtypes]
    for column, kind in zip(frame.columns, kinds, strict=True):
        if not (isinstance(kind, np.dtype) and kind.kind in "biuf"):
            raise ValueError(f"Column {column!r} of X holds {frame.dtypes[column]}, not numbers.")
    dtype = float_type(np.result_type(bool, *kinds))
    layout = Layout(len(kinds), dtype, tuple(frame.columns))
    check_header((math.nan, layout.width), dtype)
    parts, name = frame.to_delayed(), f"fastclust-frame-{uuid.uuid4().hex}"
    # dask.dataframe.from_delayed makes aliases with wrong keys, which fusing array tasks loses.
    graph = {
        key: Alias(key, task.target) if isinstance(task, Alias) else task
        for key, task in parts[0].dask.items()
    }
    convert = functools.partial(frame_rows, layout)
    for index, part in enumerate(parts):
        graph[name, index, 0] = Task((name, index, 0), convert, index, TaskRef(part.key))
    return da.Array(graph, name, ((math.nan,) * len(parts), (layout.width,)), dtype), layout


class Partitioned(Data):
    """Nothing is computed until it is needed, so that predictions stay lazy."""

    lazy = True

    def __init__(self, X: Any) -> None:
        if X.ndim != 2:
            raise ValueError(f"X must have rows and columns, but has {X.ndim} dimensions.")
        if not isinstance(X, da.Array):
            X, self._layout = _frame_as_array(X)
        else:
            check_header(X.shape, X.dtype)
            if math.isnan(X.shape[1]):
                raise ValueError("X has an unknown number of columns. Call compute_chunk_sizes().")
            self._layout = Layout(int(X.shape[1]), float_type(X.dtype), ())
            X = X.rechunk({1: -1}) if X.numblocks[1] > 1 else X
        self._array, self.dtype = X, self._layout.dtype
        self._edges = None if math.isnan(X.shape[0]) else np.cumsum([0, *X.chunks[0]])
        self.report_rows = max(1024, 2**17 // X.numblocks[0])

    @property
    def width(self) -> int:
        return self._layout.width

    @functools.cached_property
    def _scheduler(self) -> Local | Cluster:
        return scheduler_for(self._array)

    @property
    def rereads(self) -> bool:  # type: ignore[override]
        return self._scheduler.rereads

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

    @functools.cached_property
    def _run(self) -> Callable[[dict[int, Any]], list[Any]]:
        spans = zip(self.edges[:-1].tolist(), self.edges[1:].tolist(), strict=True)
        self._scheduler.place(
            [Partition(self._layout, a, b - a, self.weights[a:b]) for a, b in spans]
        )
        return self._scheduler.run

    def map(self, function: Callable[..., R], *args: Any) -> list[R]:
        filled = np.flatnonzero(np.diff(self.edges)).tolist()
        results = self._run(dict.fromkeys(filled, _Call(function, *args)))
        self.watch(self.shape[0], self.shape[0])
        return results

    def take(self, rows: I64) -> Floats:
        taken, places = (
            np.empty((len(rows), self.width), self.dtype),
            dict(by_block(rows, self.edges)),
        )
        parts = self._run({index: _Call(_pick, rows[at]) for index, at in places.items()})
        for at, part in zip(places.values(), parts, strict=True):
            taken[at] = part
        return taken

    def per_row(
        self, function: Callable[..., Any], *args: Any, dtype: Any, width: int | None = None
    ) -> Any:
        """Return a Dask array that depends on ``X`` alone, and so outlives the fit's memos."""
        empty = np.empty(0 if width is None else (0, width), dtype)
        rows = self._array.chunks[0] if self._edges is None else np.diff(self._edges).tolist()
        return self._array.map_blocks(
            functools.partial(
                _of_each_row, _Call(function, *args), self._layout, self._edges, empty
            ),
            name=f"fastclust-rows-{uuid.uuid4().hex}",
            chunks=(tuple(rows), *((size,) for size in empty.shape[1:])),
            drop_axis=1 if width is None else None,
            meta=empty,
        )
