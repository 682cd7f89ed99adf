"""Rows in a Dask data frame, whose weights and results must stay with them through a shuffle."""

import functools
from collections.abc import Callable
from typing import Any

import dask.dataframe as dd
import numpy as np

from fastclust.data.base import Block
from fastclust.data.dask.columns import Column, Unordered
from fastclust.data.dask.frames import (
    WEIGHT,
    Arbitrary,
    FrameGraph,
    arbitrary_after_shuffle,
    layout_of,
    share_partitions,
)
from fastclust.data.dask.partitioned import Partitioned
from fastclust.data.dask.partitions import Call
from fastclust.data.dask.series import series_of, series_of_labels
from fastclust.data.dask.ties import count_ties, labels_by_count


def _last_column(block: Block) -> Any:
    return block.X[:, -1].copy()


class Framed(Partitioned):
    """A Dask frame, read as an array with a block for each partition."""

    def __init__(self, X: Any) -> None:
        if X.ndim != 2:
            raise ValueError(f"X must have rows and columns, but has {X.ndim} dimensions.")
        self._frame = X.copy()  # the caller may add a column to X in place
        self._columns, self._graph = layout_of(X), FrameGraph(X)
        super().__init__(self._graph.array(self._columns))
        self._layout = self._columns

    @functools.cached_property
    def _arbitrary(self) -> Arbitrary:
        return arbitrary_after_shuffle(self._frame) if self._shuffled else "nothing"

    def _array_for_passes(self) -> Any:
        return self._graph.array(self._layout, self._arbitrary)

    def _may_reorder(self) -> bool:
        """Any frame may, unless its rows are sorted here or computed only once."""
        return not (self._arbitrary == "everything" or (self._shuffled and self.rereads))

    def weights_in_order(self, sample_weight: Any) -> Any:
        """A column of the same frame is computed with the rows, and travels beside them."""
        is_series = isinstance(sample_weight, dd.Series)
        if not (is_series and (self._shuffled or share_partitions(self._frame, sample_weight))):
            return super().weights_in_order(sample_weight)
        self._graph = FrameGraph(self._frame.assign(**{WEIGHT: sample_weight}))
        self._array = self._graph.array(self._columns)
        self._layout = self._columns._replace(weighted=True)
        self._place(self._layout.stored)
        return np.concatenate(self._scheduler.run(self._on_all(Call(_last_column))))

    def _column(self, array: Any, series: Callable[..., Any], *args: Any) -> Any:
        plan = functools.partial(series, self._frame, self._columns, *args)
        return (Unordered if self._shuffled else Column).of(array, plan)

    def per_row(
        self, function: Callable[..., Any], *args: Any, dtype: Any, width: int | None = None
    ) -> Any:
        array = super().per_row(function, *args, dtype=dtype, width=width)
        return array if width else self._column(array, series_of, Call(function, *args), dtype)

    def _labels_with_ties(self, call: Call, last_tie: int, index: int) -> Any:
        calls = self._on_all(Call(count_ties, call, last_tie))
        counts = dict(zip(calls, self._run(calls), strict=True))
        kept, dropped = map(sum, zip(*counts.values(), strict=True))
        array = self._lazily(Call(labels_by_count, call, last_tie, counts[index][0]), np.int32)
        return self._column(array, series_of_labels, call, last_tie, kept, dropped)
