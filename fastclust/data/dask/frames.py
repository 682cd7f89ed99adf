"""From a Dask data frame to a Dask array with the same partitions."""

import functools
import math
from typing import Any, Literal

import numpy as np
from dask.dataframe.api import are_co_aligned  # type: ignore[attr-defined]
from dask.task_spec import Alias

from fastclust.data.checks import check_header, float_type
from fastclust.data.dask.graphs import array_from
from fastclust.data.dask.order import row_hashes
from fastclust.data.dask.partitions import Layout
from fastclust.data.frames import number_type
from fastclust_kernels.arrays import Floats

Arbitrary = Literal["nothing", "equal index", "everything"]
"""Among which rows of a partition a shuffle has left the order to chance."""

WEIGHT = "fastclust-sample-weight"


def layout_of(frame: Any) -> Layout:
    kinds = list(map(number_type, frame.dtypes))
    for column, kind in zip(frame.columns, kinds, strict=True):
        if kind is None:
            raise ValueError(f"Column {column!r} of X holds {frame.dtypes[column]}, not numbers.")
    dtype = float_type(np.result_type(bool, *[kind for kind in kinds if kind is not None]))
    check_header((math.nan, len(kinds)), dtype)
    return Layout(len(kinds), dtype, tuple(frame.columns))


def share_partitions(frame: Any, series: Any) -> bool:
    """Whether both are made from the same partitions, which Dask then computes once for both."""
    return bool(are_co_aligned(frame.expr, series.expr))


def arbitrary_after_shuffle(frame: Any) -> Arbitrary:
    """A sort gives the order a meaning, which must be kept. A join or a plain shuffle does not."""
    steps = {type(step).__name__ for step in frame.expr.walk()}
    if "SortValues" in steps:
        return "nothing"
    return "equal index" if "SetIndex" in steps else "everything"


def frame_rows(layout: Layout, index: int, frame: Any) -> Floats:
    """Convert a partition, and its column of weights if the layout has one."""
    columns = list(frame.columns[: frame.shape[1] - layout.weighted])
    if tuple(columns) != layout.columns:
        raise ValueError(
            f"X should have the {layout.width} columns {list(layout.columns)}, but partition "
            f"{index} has the {len(columns)} columns {columns}."
        )
    return np.ascontiguousarray(frame.to_numpy(layout.stored.dtype, na_value=np.nan))


def _converted(layout: Layout, arbitrary: Arbitrary, index: int, frame: Any) -> Floats:
    if not layout.weighted and frame.shape[1] and frame.columns[-1] == WEIGHT:
        frame = frame.iloc[:, :-1]
    rows = frame_rows(layout, index, frame)
    if arbitrary == "everything":
        return rows.take(np.argsort(row_hashes(rows)), axis=0)
    if arbitrary == "equal index" and frame.index.is_monotonic_increasing:
        return rows.take(np.lexsort((row_hashes(rows), frame.index.factorize()[0])), axis=0)
    return rows


class FrameGraph:
    """The tasks that compute a frame's partitions."""

    def __init__(self, frame: Any) -> None:
        # Simplifying drops unused columns. A full optimisation would also merge small partitions,
        # so that results would no longer have as many blocks as the frame has partitions.
        parts = frame.simplify().to_delayed(optimize_graph=False)
        self._keys = [part.key for part in parts]
        # dask.dataframe.from_delayed makes aliases with wrong keys, which fusing array tasks loses.
        self._graph = {
            key: Alias(key, task.target) if isinstance(task, Alias) else task
            for key, task in parts[0].dask.items()
        }

    def array(self, layout: Layout, arbitrary: Arbitrary = "nothing") -> Any:
        """Rows whose order is ``arbitrary`` are sorted by content, so that a seed repeats a fit."""
        convert = functools.partial(_converted, layout, arbitrary)
        empty = np.empty((0, layout.stored.width), layout.stored.dtype)
        return array_from(self._graph, self._keys, convert, [math.nan] * len(self._keys), empty)
